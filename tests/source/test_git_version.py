"""The git that pidexd runs: how old it may be, and whose settings it gets."""

import os
import shutil

import pytest

from pidexd.source.base import WorkspaceError
from pidexd.source.git import Git
from pidexd.source.host import HostWorkspace
from pidexd.source.repository import find_repository


@pytest.fixture
def git_says(tmp_path, monkeypatch):
    def pretend(version):
        (tmp_path / "bin").mkdir()
        real = shutil.which("git")
        script = f'case "$*" in *version) echo git version {version};; *) exec {real} "$@";; esac'
        (tmp_path / "bin/git").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin/git").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    return pretend


@pytest.mark.parametrize("version", ["2.30.2", "2.9.5", "1.8.3.1"])
async def test_an_old_git_is_refused_by_name(project, git_says, version):
    git_says(version)

    with pytest.raises(WorkspaceError, match=f"git {version} is too old; .* 2.32 or later"):
        await find_repository(Git(HostWorkspace(str(project))))


@pytest.mark.parametrize("version", ["2.32.0", "2.100.1.vfs.0", "3.0.0-rc1"])
async def test_a_newer_git_is_used(project, git_says, version):
    git_says(version)

    assert (await find_repository(Git(HostWorkspace(str(project))))).top == str(project)


async def test_the_users_own_settings_are_kept_and_cannot_undo_ours(project, monkeypatch):
    for number, key in enumerate(("user.name", "core.hooksPath")):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", "theirs")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "2")
    git = Git(HostWorkspace(str(project)))

    assert await git.answer("config", "user.name") == "theirs"
    assert await git.answer("config", "core.hooksPath") == "/dev/null"
