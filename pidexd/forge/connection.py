"""Connect to the forge that holds a pull request, by its API or by git."""

import base64
import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from pidexd.core.redact import remember_secret
from pidexd.forge.api import Api, open_client
from pidexd.forge.base import Forge, ForgeError, PullRequest
from pidexd.forge.clients.gitea import Gitea
from pidexd.forge.clients.github import GitHub
from pidexd.forge.clients.gitlab import GitLab
from pidexd.forge.locate import Location
from pidexd.source.base import WorkspaceError
from pidexd.source.fetch import fetch_commits
from pidexd.source.repository import Repository

_CLIENTS: dict[str, Callable[[Api], Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}
_PAUSES_FOR_A_FORK = (1, 3)


@contextlib.asynccontextmanager
async def connect(location: Location) -> AsyncIterator[Forge]:
    async with await run_sync(open_client, location) as client:
        yield _CLIENTS[location.kind](Api(client, location))


async def fetch(location: Location, pull: PullRequest, repository: Repository, folder: Path) -> str:
    """Fetch the commits that the forge has named, so that a push meanwhile changes nothing.

    The target is fetched too, and its commit is returned.
    """
    url = f"{location.url}/{location.repository}.git"
    # Git would send the header on to wherever it is redirected.
    settings = {"http.followRedirects": "false"}
    if location.token:
        login = base64.b64encode(f"x-access-token:{location.token}".encode()).decode()
        remember_secret(login)
        settings[f"http.{url}.extraHeader"] = f"Authorization: Basic {login}"
    wanted, pauses = [pull.target, pull.base, pull.head], list(_PAUSES_FOR_A_FORK)
    while True:
        try:
            return await fetch_commits(repository, url, wanted, folder, settings)
        except WorkspaceError as error:
            # A push to a fork takes a moment to reach the repository that it asks to change.
            if not pauses or "not our ref" not in error.message:
                raise ForgeError(error.message) from None
            await anyio.sleep(pauses.pop(0))
