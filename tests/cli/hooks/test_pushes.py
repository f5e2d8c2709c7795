import pytest

from pidexd.cli.hooks.pushes import PushedRef, parse_refs, ranges_to_review
from pidexd.cli.project.repository import LocalRepository
from tests.support.project import Project

NONE = "0" * 40


@pytest.fixture
def clone(tmp_path):
    """On the branch `work`, whose remote has `main` and has moved on since."""
    project = Project.empty(tmp_path / "clone")
    add(project, "start")
    project.git("branch", "work")
    add(project, "theirs")
    project.git("update-ref", "refs/remotes/origin/main", "main")
    project.git("checkout", "--quiet", "work")
    project.git("branch", "--delete", "--force", "main")
    return project


def add(project, name):
    project.write(name, name)
    return project.commit(name)


def pushed(project, ref, old=NONE, to=None):
    return PushedRef(ref, project.git("rev-parse", ref), to or ref, old)


def reviewed(project, *refs):
    """The files of each review."""
    ranges = ranges_to_review(LocalRepository(str(project)), refs)
    return [project.git("diff", "--name-only", r.base, r.tip).split() for r in ranges]


def test_a_first_push_is_the_branchs_own_work(clone):
    add(clone, "one"), add(clone, "two")

    assert reviewed(clone, pushed(clone, "refs/heads/work")) == [["one", "two"]]


def test_a_later_push_is_only_what_is_new(clone):
    old, _ = add(clone, "one"), add(clone, "two")

    assert reviewed(clone, pushed(clone, "refs/heads/work", old)) == [["two"]]


@pytest.mark.parametrize("update", ["rebase", "merge"])
def test_catching_up_brings_nobody_elses_commits_under_review(clone, update):
    old = add(clone, "one")
    clone.git(update, "--quiet", "origin/main")
    add(clone, "two")

    assert reviewed(clone, pushed(clone, "refs/heads/work", old)) == [["one", "two"]]


def test_a_forced_push_over_a_commit_that_was_never_fetched(clone):
    add(clone, "one")

    assert reviewed(clone, pushed(clone, "refs/heads/work", "f" * 40)) == [["one"]]


def test_commits_on_another_remote_branch_are_reviewed_on_their_way_to_main(clone):
    clone.git("merge", "--quiet", "origin/main")
    old = clone.git("rev-parse", "HEAD")
    clone.git("update-ref", "refs/remotes/origin/work", add(clone, "one"))

    assert reviewed(clone, pushed(clone, "refs/heads/work", old, "refs/heads/main")) == [["one"]]


def test_a_remote_with_nothing_gets_the_whole_history_reviewed(clone):
    add(clone, "one")
    clone.git("update-ref", "-d", "refs/remotes/origin/main")

    assert reviewed(clone, pushed(clone, "refs/heads/work")) == [["one", "start"]]


def test_tags_deletions_and_copies_add_no_run(clone):
    for name in ("v1", "v2"):
        add(clone, name)
        clone.git("tag", "--annotate", "--message", name, name)
    clone.git("tag", "file", "HEAD:v1")
    clone.git("notes", "add", "--message", "A note")
    names = ("heads/work", "tags/v1", "tags/v2", "tags/file", "notes/commits")
    refs = [pushed(clone, f"refs/{name}") for name in names]
    refs += parse_refs(f"(delete) {NONE} refs/heads/old {clone.git('rev-parse', 'HEAD')}\n")
    refs += [pushed(clone, "origin/main", to="refs/heads/copy")]

    assert reviewed(clone, *refs) == [["v1", "v2"]]
