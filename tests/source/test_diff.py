"""The change under review, in real repositories."""

import os

import pytest

from pidexd.core.errors import UsageError
from pidexd.source.diff import DiffReader, Start
from pidexd.source.git_folder import NO_COMMIT, read_head
from pidexd.source.host import HostWorkspace
from pidexd.source.patches import parse_diff
from tests.support.project import Project


async def change_in(project, **start):
    reader = DiffReader(HostWorkspace(str(project)), is_noise=lambda path: path.endswith(".pyc"))
    diff = await reader.read(Start(**start))
    return diff.base_source, sorted(parse_diff(diff.text))


def commit_file(project, name):
    project.write(name, f"{name}\n")
    return project.commit()


async def test_edits_new_files_and_deletions_count_but_not_noise(project):
    for name in ("staged.py", "new dir/ünï.py", "empty.py", "x.pyc", "x.log", "agents.output/a.md"):
        project.write(name, "" if name == "empty.py" else "x = 1\n")
    project.write("logo.png", b"\x89PNG\0\0\0")
    project.git("add", "staged.py")
    (project.path / "README.md").unlink()

    assert await change_in(project) == (
        "merge-base",
        ["README.md", "app/db.py", "empty.py", "logo.png", "new dir/ünï.py", "staged.py"],
    )


async def test_a_branch_counts_from_where_it_left_the_default_branch(project):
    project.commit()
    project.git("switch", "--quiet", "--create", "feature")
    commit_file(project, "one.py")
    commit_file(project, "two.py")
    project.git("switch", "--quiet", "main")
    commit_file(project, "elsewhere.py")
    project.git("switch", "--quiet", "feature")

    assert await change_in(project) == ("merge-base", ["one.py", "two.py"])
    assert await change_in(project, base="main") == ("request", ["one.py", "two.py"])
    assert await change_in(project, base="HEAD~1") == ("request", ["two.py"])


async def test_on_the_default_branch_the_pipelines_start_or_the_last_commit_counts(project):
    began = project.commit()
    commit_file(project, "one.py")
    head = commit_file(project, "two.py")

    assert await change_in(project) == ("previous-commit", ["two.py"])
    assert await change_in(project, pipeline_head=began) == ("pipeline-start", ["one.py", "two.py"])
    assert await change_in(project, pipeline_head=head) == ("pipeline-start", [])


async def test_commits_not_yet_pushed_count(project, tmp_path):
    project.git("clone", "--quiet", ".", str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")
    commit_file(clone, "one.py")
    commit_file(clone, "two.py")

    assert await change_in(clone) == ("merge-base", ["one.py", "two.py"])


async def test_a_repository_with_no_commit(tmp_path):
    project = Project.empty(tmp_path / "new")
    project.write("staged.py", "x = 1\n")
    project.git("add", "staged.py")
    project.write("new.py", "y = 1\n")

    assert read_head(str(project)) == NO_COMMIT
    assert await change_in(project) == ("no-commit", ["new.py", "staged.py"])
    project.commit()
    assert (await change_in(project, pipeline_head=NO_COMMIT))[1] == ["new.py", "staged.py"]


async def test_a_lone_commit_has_no_earlier_one_to_differ_from(tmp_path):
    project = Project.empty(tmp_path / "new")
    commit_file(project, "app.py")

    assert await change_in(project) == ("merge-base", [])


async def test_a_linked_worktree_has_its_own_change(project, tmp_path):
    project.git("worktree", "add", "--quiet", "-b", "feature", str(tmp_path / "linked"))
    linked = Project(tmp_path / "linked")
    head = commit_file(linked, "one.py")
    linked.write("two.py", "x = 1\n")
    project.git("pack-refs", "--all")

    assert read_head(str(linked)) == head
    assert await change_in(linked) == ("merge-base", ["one.py", "two.py"])


async def test_a_project_in_a_subfolder_sees_its_own_part(project):
    project.write("other/x.py", "x = 1\n")

    assert await change_in(project.path / "app") == ("merge-base", ["db.py"])


async def test_a_touched_file_is_no_change_and_the_index_is_left_alone(project):
    head = project.commit()
    os.utime(project.path / "app/db.py", (1, 1))
    index = (project.path / ".git/index").read_bytes()

    assert await change_in(project, base=head) == ("request", [])
    assert (project.path / ".git/index").read_bytes() == index


async def test_a_rename_shows_both_names(project):
    project.commit()
    project.git("mv", "app/db.py", "notes.md")

    assert (await change_in(project))[1] == ["app/db.py", "notes.md"]


async def test_a_new_link_does_not_show_what_it_leads_to(project, tmp_path):
    (tmp_path / "outside").write_text("not for reviewers\n")
    (project.path / "link").symlink_to(tmp_path / "outside")
    diff = await DiffReader(HostWorkspace(str(project)), is_noise=lambda _: False).read(Start())

    assert "link" in parse_diff(diff.text)
    assert "not for reviewers" not in diff.text


async def test_an_unknown_base_is_named(project):
    with pytest.raises(UsageError, match="base: release names no commit"):
        await change_in(project, base="release")
