"""Which change is under review, in real repositories."""

import os
import subprocess

import pytest

from pidexd.core.errors import UsageError
from pidexd.source.git import Git
from pidexd.source.git_folder import NO_COMMIT, read_head
from pidexd.source.pin.changes import ChangeReader
from tests.support.pins import commit_file, is_noise
from tests.support.project import Project


def clone_of(project, path, *options):
    project.git("clone", "--quiet", *options, f"file://{project}", str(path))
    return Project(path)


async def test_edits_new_files_and_deletions_count_but_not_noise(pins, project):
    for name in ("staged.py", "new dir/ünï.py", "empty.py", "x.pyc", "x.log", "agents.output/a.md"):
        project.write(name, "" if name == "empty.py" else "x = 1\n")
    project.write("logo.png", b"\x89PNG\0\0\0")
    project.git("add", "staged.py")
    (project.path / "README.md").unlink()

    assert await pins.change(project) == (
        "merge-base",
        ["README.md", "app/db.py", "empty.py", "logo.png", "new dir/ünï.py", "staged.py"],
    )


async def test_a_branch_counts_from_where_it_left_the_default_branch(pins, project):
    project.commit()
    project.git("switch", "--quiet", "--create", "feature")
    commit_file(project, "one.py")
    commit_file(project, "two.py")
    project.git("switch", "--quiet", "main")
    commit_file(project, "elsewhere.py")
    project.git("switch", "--quiet", "feature")

    assert await pins.change(project) == ("merge-base", ["one.py", "two.py"])
    assert await pins.change(project, base="main") == ("request", ["one.py", "two.py"])
    assert await pins.change(project, base="HEAD~1") == ("request", ["two.py"])


async def test_on_the_default_branch_the_pipelines_start_or_the_last_commit_counts(pins, project):
    began = project.commit()
    commit_file(project, "one.py")
    head = commit_file(project, "two.py")

    assert await pins.change(project) == ("previous-commit", ["two.py"])
    assert await pins.change(project, pipeline_head=began) == (
        "pipeline-start",
        ["one.py", "two.py"],
    )
    assert await pins.change(project, pipeline_head=head) == ("pipeline-start", [])


async def test_commits_not_yet_pushed_count(pins, project, tmp_path):
    project.git("clone", "--quiet", ".", str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")
    commit_file(clone, "one.py")
    commit_file(clone, "two.py")

    assert await pins.change(clone) == ("merge-base", ["one.py", "two.py"])


async def test_a_repository_with_no_commit(pins, tmp_path):
    project = Project.empty(tmp_path / "new")
    project.write("staged.py", "x = 1\n")
    project.git("add", "staged.py")
    project.write("new.py", "y = 1\n")

    assert read_head(str(project)) == NO_COMMIT
    assert await pins.change(project) == ("no-commit", ["new.py", "staged.py"])
    project.commit()
    assert (await pins.change(project, pipeline_head=NO_COMMIT))[1] == ["new.py", "staged.py"]


async def test_a_lone_commit_has_no_earlier_one_to_differ_from(pins, tmp_path):
    project = Project.empty(tmp_path / "new")
    commit_file(project, "app.py")

    assert await pins.change(project) == ("merge-base", [])


async def test_a_linked_worktree_has_its_own_change(pins, project, tmp_path):
    project.git("worktree", "add", "--quiet", "-b", "feature", str(tmp_path / "linked"))
    linked = Project(tmp_path / "linked")
    head = commit_file(linked, "one.py")
    linked.write("two.py", "x = 1\n")
    project.git("pack-refs", "--all")

    assert read_head(str(linked)) == head
    assert await pins.change(linked) == ("merge-base", ["one.py", "two.py"])


async def test_a_project_in_a_subfolder_sees_its_own_part(pins, project):
    project.write("other/x.py", "x = 1\n")

    assert await pins.change(project.path / "app") == ("merge-base", ["db.py"])


async def test_a_touched_file_is_no_change_and_the_index_is_left_alone(pins, project):
    head = project.commit()
    os.utime(project.path / "app/db.py", (1, 1))
    index = (project.path / ".git/index").read_bytes()

    assert await pins.change(project, base=head) == ("request", [])
    assert (project.path / ".git/index").read_bytes() == index


async def test_a_rename_is_one_change(pins, project):
    project.commit()
    project.git("mv", "app/db.py", "notes.md")

    [file] = (await pins.files(await pins.pin(project))).values()

    assert (file.old_path, file.path) == ("app/db.py", "notes.md")
    assert "rename from app/db.py" in file.patch


async def test_a_new_link_does_not_show_what_it_leads_to(pins, project, tmp_path):
    (tmp_path / "outside").write_text("not for reviewers\n")
    (project.path / "link").symlink_to(tmp_path / "outside")
    pin = await pins.pin(project)

    assert "not for reviewers" not in (await pins.files(pin))["link"].patch
    assert await pin.read(["link"], 100) == {}


async def test_an_unknown_base_is_named(pins, project):
    with pytest.raises(UsageError, match="base: release names no commit"):
        await pins.change(project, base="release")


async def test_a_commit_is_reviewed_against_its_first_parent(pins, project):
    root = project.git("rev-parse", "HEAD")
    project.commit()
    project.git("switch", "--quiet", "--create", "side")
    commit_file(project, "side.py")
    project.git("switch", "--quiet", "main")
    commit_file(project, "main.py")
    project.git("merge", "--quiet", "--no-edit", "side")
    project.write("uncommitted.py", "x = 1\n")

    assert await pins.change(project, commit="HEAD") == ("commit", ["side.py"])
    assert (await pins.change(project, commit=root))[1] == [".gitignore", "README.md", "app/db.py"]
    pin = await pins.pin(project, commit="side")
    assert pin.snapshot.tree == project.git("rev-parse", "side^{tree}")


@pytest.mark.parametrize("span", ["main..side", "main...side", "..side", "side"])
async def test_a_range_starts_at_the_merge_base(pins, project, span):
    project.commit()
    project.git("switch", "--quiet", "--create", "side")
    commit_file(project, "one.py")
    commit_file(project, "two.py")
    project.git("switch", "--quiet", "main")
    commit_file(project, "main.py")
    pin = await pins.pin(project, range=span)

    assert sorted(await pins.files(pin)) == ["one.py", "two.py"]
    assert pin.snapshot.revisions.branch == "side"


async def test_a_lone_revision_with_nothing_to_start_from_is_reviewed_whole(pins, project):
    assert (await pins.change(project, range="main"))[1] == [".gitignore", "README.md", "app/db.py"]


async def test_a_detached_head_has_no_branch(pins, project):
    project.commit()
    project.git("switch", "--quiet", "--detach")
    commit_file(project, "one.py")
    commit_file(project, "two.py")
    pin = await pins.pin(project)

    assert (pin.snapshot.revisions.branch, sorted(await pins.files(pin))) == (
        None,
        ["one.py", "two.py"],
    )


async def test_other_peoples_commits_are_no_part_of_the_change(pins, project, tmp_path):
    project.commit()
    fork = clone_of(clone_of(project, tmp_path / "fork"), tmp_path / "clone")
    commit_file(project, "theirs.py")
    fork.git("remote", "add", "canonical", str(project))
    fork.git("fetch", "--quiet", "canonical")
    fork.git("switch", "--quiet", "--create", "topic", "--track", "canonical/main")
    commit_file(fork, "mine.py")
    assert await pins.change(fork) == ("merge-base", ["mine.py"])

    fork.git("branch", "--quiet", "--set-upstream-to", "canonical/main", "main")
    pin = await pins.pin(fork, base="main")
    assert sorted(await pins.files(pin)) == ["mine.py"]
    assert "behind canonical/main" in pin.snapshot.revisions.warnings[0]


async def test_the_last_commit_never_stands_in_for_uncommitted_work(pins, project):
    project.write("other/x.py", "x = 1\n")
    project.commit()
    project.write("README.md", "staged\n")
    project.git("add", "README.md")
    project.write("README.md", "# Shop\n")
    pin = await pins.pin(project)

    assert (pin.snapshot.revisions.base_source, await pins.files(pin)) == ("merge-base", {})
    assert "README.md" in pin.snapshot.revisions.warnings[0]
    assert await pins.change(project, staged=True) == ("head", ["README.md"])
    assert await pins.change(project.path / "app") == ("merge-base", [])
    project.git("reset", "--quiet")
    assert await pins.change(project, staged=True) == ("head", [])


async def test_a_shallow_clone_says_that_a_commits_parent_is_missing(pins, project, tmp_path):
    project.commit()
    pin = await pins.pin(clone_of(project, tmp_path / "clone", "--depth=1"), commit="HEAD")

    assert "--unshallow" in pin.snapshot.revisions.warnings[0]


async def test_a_blobless_clone_names_what_it_cannot_show(pins, project, tmp_path):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("switch", "--quiet", "--create", "feature")
    commit_file(project, "new.py")
    project.git("switch", "--quiet", "main")
    clone = clone_of(project, tmp_path / "clone", "--filter=blob:none", "--branch=feature")
    files = await pins.files(await pins.pin(clone))

    assert {path: file.omitted for path, file in files.items()} == {
        "app/db.py": "unreadable",
        "new.py": None,
    }
    clone.git("show", "origin/main:app/db.py")
    assert not (await pins.files(await pins.pin(clone)))["app/db.py"].omitted


@pytest.mark.parametrize("base", [None, "main"])
async def test_an_unfinished_merge_brings_none_of_the_default_branchs_work(pins, project, base):
    project.git("checkout", "--quiet", "-b", "topic")
    project.commit()
    project.git("checkout", "--quiet", "main")
    commit_file(project, "theirs.py")
    project.git("checkout", "--quiet", "topic")
    project.git("merge", "--quiet", "--no-commit", "main")

    assert (await pins.change(project, base=base))[1] == ["app/db.py"]


@pytest.mark.parametrize(("strategy", "files"), [("recursive", ["app/db.py"]), ("ours", [])])
async def test_a_branch_that_is_being_merged_in_is_the_change(pins, project, strategy, files):
    project.git("checkout", "--quiet", "-b", "topic")
    project.commit()
    project.git("checkout", "--quiet", "main")
    commit_file(project, "earlier.py")
    project.git("merge", "--quiet", "--no-commit", f"--strategy={strategy}", "topic")

    assert await pins.change(project) == ("merge-base", files)


async def test_with_no_default_branch_unpushed_commits_count(pins, project, tmp_path):
    project.git("branch", "--move", "develop")
    clone = clone_of(project, tmp_path / "clone")
    clone.git("remote", "set-head", "origin", "--delete")
    commit_file(clone, "one.py")
    commit_file(clone, "two.py")

    assert await pins.change(clone) == ("merge-base", ["one.py", "two.py"])
    assert (await pins.pin(clone)).snapshot.revisions.warnings == []


async def test_a_branch_with_no_default_branch_to_start_from_is_warned_of(pins, project):
    project.git("branch", "--move", "develop")
    project.git("checkout", "--quiet", "-b", "topic")
    [warning] = (await pins.pin(project)).snapshot.revisions.warnings

    assert warning.startswith("no default branch was found")


async def test_an_unfinished_merge_of_the_remote_outruns_a_lagging_base(pins, project, tmp_path):
    clone = clone_of(project, tmp_path / "clone")
    commit_file(project, "theirs.py")
    clone.git("checkout", "--quiet", "-b", "topic")
    commit_file(clone, "mine.py")
    clone.git("fetch", "--quiet")
    clone.git("merge", "--quiet", "--no-commit", "origin/main")

    assert await pins.change(clone, base="main") == ("request", ["mine.py"])


async def test_an_orphan_branch_is_warned_of(pins, project):
    project.git("checkout", "--quiet", "--orphan", "fresh")
    project.commit("A new root")
    commit_file(project, "last.py")
    [warning] = (await pins.pin(project)).snapshot.revisions.warnings

    assert "earlier commits may be left out" in warning


async def test_a_negated_revision_names_no_commit(pins, project):
    with pytest.raises(UsageError, match="names no commit"):
        await pins.pin(project, commit="^HEAD")


def merge_with_a_conflict(project, path):
    """Their side also adds a file, and a line to the one in conflict. The conflict is resolved."""
    middle = "#\n" * 9
    project.write(path, f"a = 0\n{middle}")
    project.commit()
    project.git("switch", "--quiet", "--create", "theirs")
    project.write(path, f"a = 1\n{middle}their_line = 1\n")
    commit_file(project, "theirs.py")
    project.git("switch", "--quiet", "main")
    project.write(path, f"a = 2\n{middle}")
    commit_file(project, "earlier.py")
    with pytest.raises(subprocess.CalledProcessError):
        project.git("merge", "theirs")
    project.write(path, f"a = 3\n{middle}their_line = 1\n")
    project.git("add", path)


async def test_of_a_staged_merge_only_the_users_own_part_counts(pins, project):
    merge_with_a_conflict(project, "both.py")
    project.git("add", project.write("slipped_in.py", "x = 1\n"))

    assert await pins.change(project, staged=True) == ("merge", ["both.py", "slipped_in.py"])
    pin = await pins.pin(project, staged=True)
    patch = (await pins.files(pin))["both.py"].patch
    assert "+a = 3" in patch and "their_line" not in patch
    reader = ChangeReader(pin, is_noise, lambda path: False)
    assert await reader.commit_messages(Git(pin.workspace)) == ""


async def test_edits_from_a_stash_do_not_pass_for_part_of_the_merge(pins, project):
    project.commit()
    project.write("README.md", "Mine.\n")
    project.git("stash")
    merge_with_a_conflict(project, "both.py")
    project.git("stash", "pop")
    project.git("add", "README.md")

    assert "README.md" in (await pins.change(project, staged=True))[1]


async def test_a_conflict_in_the_project_file_leaves_heads_rules_in_force(pins, project):
    merge_with_a_conflict(project, ".pidexd.toml")

    assert await pins.change(project, staged=True) == ("head", [".pidexd.toml", "theirs.py"])
