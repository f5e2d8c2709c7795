"""Work out where a pull request is, and which token may be sent there."""

import contextlib
import os
import re
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from pidexd.config.forge import ForgeKind, ForgeSettings
from pidexd.core.environment import child_environment
from pidexd.core.errors import UsageError
from pidexd.core.redact import redact, remember_secret
from pidexd.source.base import WorkspaceError
from pidexd.source.command import run_helper
from pidexd.source.git import Git

_TOKEN_VARIABLES = {
    "github": ("GITHUB_TOKEN", "GH_TOKEN"),
    "gitlab": ("GITLAB_TOKEN",),
    "gitea": ("GITEA_TOKEN",),
}
_PAGES = {"github": "pull", "gitlab": "-/merge_requests", "gitea": "pulls"}
_ADDRESS = r"/([\w./-]+?)/(?:-/)?(?:pulls?|merge_requests)/([0-9]{1,9})(?:[/?#].*)?"
# A remote's address as a URL, or in the short form `git@host:team/shop.git`.
_REMOTE = r"(?:[\w+]+://)?(?:[^/]*@)?{host}(?::[0-9]*/|[:/])(?:{folder}/)?(.+/.+?)(?:\.git)?/?"
_HOW_TO_NAME = "give its `kind` and `url` under [forge] in pidexd.toml"


@dataclass(frozen=True)
class Location:
    kind: ForgeKind
    url: str
    repository: str = ""
    number: int = 0
    token: str | None = field(default=None, repr=False)

    @property
    def address(self) -> str:
        return f"{self.url}/{self.repository}/{_PAGES[self.kind]}/{self.number}"

    @property
    def token_advice(self) -> str:
        return (
            f"set {_TOKEN_VARIABLES[self.kind][0]} to a token of {self.url}; "
            "if a daemon is running, it needs that in pidexd.env"
        )


async def locate(name: str, git: Git, settings: ForgeSettings) -> Location:
    """Find the pull request with this number or address, for the repository of `git`."""
    servers = _known_servers(settings)
    name = name.strip().lstrip("#!")
    if re.fullmatch(r"[0-9]{1,9}", name):
        location = replace(await _of_repository(servers, git, settings), number=int(name))
        return replace(location, token=await _token(location, servers))
    for server in servers:
        if found := re.fullmatch(re.escape(server.url) + _ADDRESS, name, re.IGNORECASE):
            location = replace(server, repository=found[1], number=int(found[2]))
            return replace(location, token=await _token(location, servers))
    raise UsageError(
        f"pr: {redact(name)} is neither a number nor a pull request's address on "
        f"{', '.join(server.url for server in servers)}; for another server, {_HOW_TO_NAME}"
    )


def _known_servers(settings: ForgeSettings) -> list[Location]:
    """The only servers that are ever called: the user's own, if any, then the public ones."""
    public = [Location("github", "https://github.com"), Location("gitlab", "https://gitlab.com")]
    variable = os.environ.get
    if settings.kind:
        url = settings.url or f"https://{settings.kind}.com"
        return [Location(settings.kind, url, settings.repository or ""), *public]
    if variable("GITLAB_CI") and (url := variable("CI_SERVER_URL", "")):
        return [Location("gitlab", url, variable("CI_MERGE_REQUEST_PROJECT_PATH", "")), *public]
    if variable("GITHUB_ACTIONS") and (url := variable("GITHUB_SERVER_URL", "")):
        kind: ForgeKind = "gitea" if variable("GITEA_ACTIONS") else "github"
        return [Location(kind, url.rstrip("/"), variable("GITHUB_REPOSITORY", "")), *public]
    return public


async def _of_repository(servers: list[Location], git: Git, settings: ForgeSettings) -> Location:
    if servers[0].repository:
        return servers[0]
    remotes = (await git.answer("remote") or "").split()
    # A fork's clone calls the repository that holds the pull requests `upstream`.
    for remote in sorted(remotes, key=lambda name: (name != "upstream", name != "origin")):
        url = await git.answer("remote", "get-url", "--", remote) or ""
        for server in servers:
            address = urlsplit(server.url)
            host, folder = re.escape(address.hostname or ""), re.escape(address.path[1:])
            if found := re.fullmatch(_REMOTE.format(host=host, folder=folder), url, re.IGNORECASE):
                return replace(server, repository=settings.repository or found[1])
    raise UsageError(
        f"pr: no remote of this repository is on a forge that pidexd knows; {_HOW_TO_NAME}, "
        "and its `repository` if no remote names that server"
    )


async def _token(location: Location, servers: list[Location]) -> str | None:
    """A variable's token belongs to the first known server of its kind, and goes to no other."""
    owner = next(server for server in servers if server.kind == location.kind)
    names = _TOKEN_VARIABLES[location.kind] if owner.url == location.url else ()
    token = next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)
    if not token and location.kind == "github":
        with contextlib.suppress(WorkspaceError):
            asked = ["gh", "auth", "token", "--hostname", urlsplit(location.url).netloc]
            done = await run_helper(asked, cwd="/", environment=child_environment(), limit=4096)
            token = None if done.exit_code else os.fsdecode(done.stdout).strip()
    if token and not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"the token holds a space or an odd character; {location.token_advice}")
    remember_secret(token or "")
    return token
