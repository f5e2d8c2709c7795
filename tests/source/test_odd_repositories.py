"""Repositories and git settings that could make a pin fail, or leave a change out."""

import shutil
import subprocess

import pytest

from tests.support.pins import commit_file, left_out
from tests.support.project import BUGGY_LINE, Project


def add_library(project):
    library = Project.empty(project.path.parent / "library")
    commit_file(library, "lib.py")
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library))
    project.commit()
    return Project(project.path / "library")


async def omissions(pins, project, **selection):
    files = await pins.files(await pins.pin(project, **selection))
    return {path: file.omitted for path, file in files.items()}


@pytest.mark.parametrize("staged", [False, True])
async def test_a_split_index_is_pinned(pins, project, staged):
    project.git("config", "core.splitIndex", "true")
    project.git("add", "--all")
    files = await pins.files(await pins.pin(project, staged=staged))

    assert BUGGY_LINE in files["app/db.py"].patch


@pytest.mark.parametrize("staged", [False, True])
async def test_a_submodule_that_git_is_told_to_ignore_is_still_quoted(pins, project, staged):
    library = add_library(project)
    project.git("config", "--file=.gitmodules", "submodule.library.ignore", "all")
    project.commit()
    moved = commit_file(library, "later.py")
    project.git("update-index", "--cacheinfo", f"160000,{moved},library")

    [file] = (await pins.files(await pins.pin(project, staged=staged))).values()
    assert (file.path, file.omitted) == ("library", None)
    assert f"+Subproject commit {moved}" in file.patch


async def test_staged_attributes_hide_no_text(pins, project):
    project.write(".gitattributes", "*.yml -diff\n")
    project.write("words.yml", "挨拶: こんにちは世界のみなさん\n")
    project.git("add", "--all")
    files = await pins.files(await pins.pin(project))

    assert "+挨拶: こんにちは世界のみなさん" in files["words.yml"].patch


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("setting", ["true", "yes"])
async def test_a_sparse_index_gets_no_objects_written_for_it(pins, project, setting, staged):
    commit_file(project, "far/away.py")
    project.git("sparse-checkout", "set", "--sparse-index", "app")
    project.git("config", "--worktree", "index.sparse", setting)
    project.git("add", project.write("app/new.py", "x = 1\n"))
    project.write("far/new.py", "y = 1\n")
    before = set((project.path / ".git").rglob("*"))
    pin = await pins.pin(project, staged=staged)

    assert sorted(await pins.files(pin)) == ["app/new.py", "far/new.py"][: 1 if staged else 2]
    assert await pin.moved_paths(left_out) == []
    assert set((project.path / ".git").rglob("*")) == before


@pytest.mark.parametrize("name", [".GIT/run.py", "git~1"])
async def test_a_name_that_git_refuses_is_a_gap(pins, project, name):
    project.write(name, "x = 1\n")
    project.write("new.py", "x = 1\n")

    assert await omissions(pins, project) == {name: "unreadable", "app/db.py": None, "new.py": None}


async def test_a_conflicted_file_that_became_a_folder_is_deleted(pins, project):
    project.git("checkout", "--quiet", "-b", "other")
    project.commit()
    project.git("checkout", "--quiet", "main")
    commit_file(project, "app/db.py")
    with pytest.raises(subprocess.CalledProcessError):
        project.git("merge", "other")
    (project.path / "app/db.py").unlink()
    project.write("app/db.py/inner.py", "x = 1\n")

    assert await omissions(pins, project) == {"app/db.py": None, "app/db.py/inner.py": None}


async def test_files_in_a_submodule_without_its_repository_are_a_gap(pins, project):
    add_library(project)
    project.git("submodule", "--quiet", "deinit", "library")
    project.write("new.py", "x = 1\n")
    assert await omissions(pins, project) == {"new.py": None}

    project.write("library/lib.py", "edited\n")
    assert await omissions(pins, project) == {"new.py": None, "library": "unreadable"}


async def test_a_folder_whose_files_were_all_deleted_is_no_ignored_project(pins, project):
    project.git("rm", "--quiet", "--force", "-r", "app")
    project.write("app/left.log", "")

    assert await omissions(pins, project.path / "app") == {"db.py": None}


async def test_committing_a_filtered_file_does_not_make_a_pin_stale(pins, project):
    project.git("config", "filter.vault.clean", "base64")
    project.write(".gitattributes", "secret filter=vault\n")
    project.commit()
    project.write("secret", "first\n")
    pin = await pins.pin(project)
    project.commit()
    assert await pin.moved_paths(left_out) == []

    project.write("secret", "second\n")
    project.commit()
    assert await pin.moved_paths(left_out) == ["secret"]


async def test_a_conflicted_file_keeps_the_line_ends_and_mode_that_git_would(pins, project):
    project.write("run", "first\r\n")
    (project.path / "run").chmod(0o755)
    project.commit()
    for branch in ("theirs", "ours"):
        project.git("checkout", "--quiet", "-b", branch, "main")
        project.write("run", f"{branch}\r\n")
        project.commit()
    with pytest.raises(subprocess.CalledProcessError):
        project.git("merge", "theirs")
    project.git("config", "core.fileMode", "false")
    project.git("config", "core.autocrlf", "true")
    project.write("run", "both\r\n")
    pin = await pins.pin(project)
    project.git("add", "--all")

    assert pin.snapshot.tree == project.git("write-tree")


@pytest.mark.parametrize("selection", [{"staged": True}, {"commit": "HEAD"}], ids=str)
async def test_a_new_submodule_can_be_quoted_while_its_files_are_the_subjects(
    pins, project, selection
):
    async def readable():
        return await (await pins.pin(project, **selection)).read(["library/lib.py"], 100)

    library = add_library(project)
    if "staged" in selection:
        project.git("reset", "--soft", "HEAD~1")
    assert await readable() == {"library/lib.py": b"lib.py\n"}

    library.write("lib.py", "edited\n")
    assert await readable() == {}
    library.commit()
    assert await readable() == {}
    shutil.rmtree(library.path)
    assert await readable() == {}
