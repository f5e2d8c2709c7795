"""Fetch commits for a repository into a folder beside it, and write nothing to the repository.

A pin keeps its `objects`, and perhaps `shallow`, laid out as in a git folder. So git can borrow
from them, and a fence can lay them over the user's own.
"""

import glob
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from pidexd.core.environment import child_environment
from pidexd.source.base import WorkspaceError
from pidexd.source.command import run_helper
from pidexd.source.git_process import git_command
from pidexd.source.repository import Repository

_TIMEOUT_SECONDS = 1800
_VARIABLES = {"GIT_DIR": ".", "GIT_ALLOW_PROTOCOL": "https:http:ssh:file"}
# Unpacking would touch the time of each object that the user's repository has already.
_SETTINGS = {"fetch.unpackLimit": "1", "maintenance.auto": "false"}


async def fetch_commits(
    repository: Repository,
    url: str,
    commits: Sequence[str],
    folder: Path,
    settings: Mapping[str, str],
) -> str:
    """Fill the empty folder with as much of these commits' history as the repository lacks.

    Returns the id of the first, which may be given as a ref.
    The user's global git config applies, for proxies and certificates. `settings` are added to it
    through the environment, so they may hold a token.
    """

    async def git(*arguments: str) -> str:
        argv, variables = git_command(folder, arguments, {**_SETTINGS, **settings}, _VARIABLES)
        environment = child_environment() | variables
        done = await run_helper(
            argv, cwd="/", environment=environment, limit=1 << 20, timeout=_TIMEOUT_SECONDS
        )
        if done.exit_code:
            raise WorkspaceError(f"cannot fetch from {url}: {done.stderr}")
        return done.stdout.decode().strip()

    await git("init", "--bare", "--template=", f"--object-format={repository.object_format}")
    deepen = await run_sync(_borrow, repository, folder)
    await git("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *deepen, url, *commits)
    return await git("rev-parse", "FETCH_HEAD")


def _borrow(repository: Repository, folder: Path) -> list[str]:
    """Let the fetch build on the user's objects. Returns the options that this calls for."""
    objects = f"{repository.common_dir}/objects"
    # A partial clone has commits without their files, and the server would leave those files out.
    if glob.glob("pack/*.promisor", root_dir=objects):
        return []
    (folder / "objects/info/alternates").write_bytes(os.fsencode(f"{objects}\n"))
    if not repository.is_shallow:
        return []
    shutil.copyfile(f"{repository.common_dir}/shallow", folder / "shallow")
    return ["--unshallow"]


def link_tree(source: str, target: Path) -> None:
    """Keep what was fetched, without using more of the disk."""
    if not target.exists():
        ignore = shutil.ignore_patterns("HEAD", "FETCH_HEAD", "config", "refs", "reftable", "info")
        shutil.copytree(source, target, ignore=ignore, copy_function=os.link)
