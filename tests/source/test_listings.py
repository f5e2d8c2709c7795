"""The quick listing of new and ignored files agrees with git's own two listings."""

import random

import pytest

from pidexd.source.git import Git
from pidexd.source.host import HostWorkspace
from pidexd.source.pin.scanning.listings import list_untracked, walk_twice
from pidexd.source.repository import find_repository
from tests.support.project import Project

FOLDERS = ["", "a/", "b/", "a/b/", "b/a/", "a/b/a/", ":c/"]
NAMES = ["x.py", "y.log", ".env"]
PATTERNS = ["*", "*/", "a", "a/", "/a", "a/*", "a/**", "b/", "b/*", "**/b/*", "*.log", "*.py", ".*"]


async def both_listings(project):
    workspace = HostWorkspace(str(project))
    repository = await find_repository(Git(workspace, str(project)))
    git = repository.git(workspace)
    return await list_untracked(git, repository), await walk_twice(git, repository)


def covered(ignored, files):
    folders = tuple(path for path in ignored if path.endswith("/"))
    return {path for path in files if path in ignored or path.startswith(folders)}


@pytest.mark.parametrize(
    ("name", "rules"), [(".gitignore", "a/*\n!a/x.py\n"), ("a/.gitignore", "*\n!x.py\n")]
)
async def test_a_file_that_a_later_rule_brings_back_is_new(tmp_path, name, rules):
    project = Project.empty(tmp_path / "project")
    project.write(name, rules)
    project.write("a/x.py", "")
    project.write("a/y.log", "")
    quick, _ = await both_listings(project)

    assert "a/x.py" in quick.new
    assert "a/y.log" in quick.ignored


@pytest.mark.parametrize("seed", range(60))
async def test_generated_trees_and_rules(tmp_path, seed):
    chance = random.Random(seed)
    project = Project.empty(tmp_path / "project")
    files = chance.sample([folder + name for folder in FOLDERS for name in NAMES], 9)
    for path in files:
        project.write(path, "")
    project.git("add", "--", *(f"./{path}" for path in files[: chance.randrange(3)]))
    for folder in ["", *chance.sample(FOLDERS[1:], chance.randrange(3))]:
        rules = [chance.choice(["", "", "!"]) + rule for rule in chance.sample(PATTERNS, 4)]
        project.write(f"{folder}.gitignore", "\n".join(rules))
    quick, gits = await both_listings(project)

    assert quick.new == sorted(gits.new)
    assert covered(quick.ignored, files) == covered(gits.ignored, files)
