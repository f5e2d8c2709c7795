"""Repositories and git settings that could make a pin fail, or leave a change out."""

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
async def test_a_submodule_that_git_is_told_to_ignore_is_still_named(pins, project, staged):
    library = add_library(project)
    project.git("config", "--file=.gitmodules", "submodule.library.ignore", "all")
    project.commit()
    moved = commit_file(library, "later.py")
    project.git("update-index", "--cacheinfo", f"160000,{moved},library")

    assert await omissions(pins, project, staged=staged) == {"library": "unreadable"}


async def test_staged_attributes_hide_no_text(pins, project):
    project.write(".gitattributes", "*.yml -diff\n")
    project.write("words.yml", "挨拶: こんにちは世界\n")
    project.git("add", "--all")
    files = await pins.files(await pins.pin(project))

    assert "+挨拶: こんにちは世界" in files["words.yml"].patch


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
