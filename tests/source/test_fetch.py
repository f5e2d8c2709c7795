"""Commits are fetched beside a repository, and pinned as if it had them."""

import shutil
import subprocess

import pytest

from pidexd.source.base import WorkspaceError
from pidexd.source.fetch import fetch_commits
from pidexd.source.git import Git
from pidexd.source.host import HostWorkspace
from pidexd.source.repository import find_repository
from tests.support.pins import commit_file
from tests.support.project import Project


@pytest.fixture
def server(tmp_path):
    """Its main branch has 20 commits, and has moved on since the branch `old` left it."""
    server = Project.empty(tmp_path / "server")
    server.git("config", "uploadpack.allowFilter", "true")
    for number in range(20):
        commit_file(server, f"main-{number}.txt")
    server.git("branch", "old", "HEAD~5")
    return server


def clone(server, *options):
    server.git("clone", "--quiet", *options, f"file://{server}", "../clone")
    return Project(server.path.parent / "clone")


def push_a_branch(server):
    server.git("checkout", "--quiet", "old")
    return server.git("rev-parse", "main"), commit_file(server, "theirs.txt")


def stamps(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


async def fetch(project, server, commits):
    folder = server.path.parent / "fetched"
    folder.mkdir()
    repository = await find_repository(Git(HostWorkspace(str(project))))
    await fetch_commits(repository, f"file://{server}", commits, folder, {})
    return folder


@pytest.mark.parametrize("kind", ["", "--depth=1", "--filter=blob:none", "--sparse"])
async def test_the_change_is_pinned_and_the_clone_stays_as_it_was(server, pins, kind):
    project = clone(server, *kind.split())
    base, head = push_a_branch(server)
    before = stamps(project.path)

    folder = await fetch(project, server, [base, head])
    pin = await pins.pin(project, range=f"{base}..{head}", fetched=str(folder), trusted=False)
    shutil.rmtree(folder)

    assert list(await pins.files(pin)) == ["theirs.txt"]
    assert pin.snapshot.revisions.base == server.git("rev-parse", "main~5")
    assert pin.snapshot.revisions.warnings == []
    assert await pin.read(["main-3.txt"], 100) == {"main-3.txt": b"main-3.txt\n"}
    assert stamps(project.path) == before


async def test_only_what_the_clone_lacks_is_fetched(server):
    project = clone(server)

    folder = await fetch(project, server, push_a_branch(server))

    [index] = folder.glob("objects/pack/*.idx")
    listed = subprocess.check_output(["git", "show-index"], input=index.read_bytes())
    # A commit, a tree and a file, and the earlier tree on which the new one's delta builds.
    assert len(listed.splitlines()) <= 4


async def test_a_commit_that_the_server_lacks_is_named(server):
    with pytest.raises(WorkspaceError, match=r"cannot fetch from file://.*1111111"):
        await fetch(clone(server), server, ["1" * 40])
