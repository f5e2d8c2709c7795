"""Ask git about a repository whose config is not trusted, and write nothing to it."""

import os
from collections.abc import Collection, Iterable, Mapping

from pidexd.source.base import Completed, Workspace, WorkspaceError

_LISTING_LIMIT = 512 * 1024 * 1024
_MOST_NAMED = 100
_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone fetches missing objects, through whatever program its config names.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_SETTINGS = {"core.fsmonitor": "false", "core.hooksPath": "/dev/null", "core.quotePath": "false"}


class NotARepositoryError(WorkspaceError):
    pass


def split_names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


class Git:
    """`git diff` is never run on the user's files, because it would rewrite the index."""

    def __init__(
        self,
        workspace: Workspace,
        directory: str | None = None,
        environment: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.workspace = workspace
        self.directory = directory or workspace.root
        self.settings = {**_SETTINGS, **(settings or {})}
        self._environment = {**_ENVIRONMENT, **(environment or {})}

    async def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        limit: int = _LISTING_LIMIT,
        reads_files: bool = False,
        accept: Collection[int] = (0,),
    ) -> Completed:
        """`reads_files` is for commands that would pass work-tree files through filters."""
        settings = {**self.settings, **(await self._disabled_filters() if reads_files else {})}
        environment = {**self._environment, "GIT_CONFIG_COUNT": str(len(settings))}
        for index, (key, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        done = await self.workspace.execute(
            ["git", "-C", self.directory, "--no-pager", "-c", "core.fsmonitor=false", *arguments],
            environment=environment,
            stdin=stdin,
            limit=limit,
        )
        if done.exit_code in accept:
            return done
        kind = NotARepositoryError if "not a git repository" in done.stderr else WorkspaceError
        raise kind(f"git {arguments[0]} failed in {self.directory}: {done.stderr}")

    async def answer(self, *arguments: str) -> str | None:
        """The output of a query that exits 1 when it has no answer."""
        done = await self.run(*arguments, accept=(0, 1))
        return os.fsdecode(done.stdout).strip() or None

    async def commit(self, revision: str) -> str | None:
        return await self.answer("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    async def tracked(self, paths: Collection[str]) -> set[str]:
        paths = [path for path in paths if not path.startswith("../")]
        if not paths:
            return set()
        # Each name is matched against the whole index, so many are better served by one list.
        named = [f":(literal){path}" for path in paths] if len(paths) <= _MOST_NAMED else []
        try:
            listing = await self.run("ls-files", "-z", "--recurse-submodules", "--", *named)
        except NotARepositoryError:
            return set()
        return set(paths).intersection(split_names(listing.stdout))

    async def ignored(self, paths: Collection[str]) -> set[str]:
        if not paths:
            return set()
        # "./" keeps a leading colon from being read as pathspec magic. Exit 128 means that
        # there is no repository or a path lies beyond a link; what was not listed is not ignored.
        names = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths)
        listing = await self.run(
            "check-ignore", "--no-index", "--stdin", "-z", stdin=names, accept=(0, 1, 128)
        )
        return {name.removeprefix("./") for name in split_names(listing.stdout)}

    async def _disabled_filters(self) -> dict[str, str]:
        keys = await self.run(
            "config", "-z", "--name-only", "--get-regexp", r"^filter\.", accept=(0, 1)
        )
        return filters_off(filter_drivers(split_names(keys.stdout)))


def filter_drivers(config_keys: Iterable[str]) -> list[str]:
    named = (key.removeprefix("filter.") for key in config_keys if key.startswith("filter."))
    return sorted({key.rpartition(".")[0] for key in named})


def filters_off(drivers: Iterable[str]) -> dict[str, str]:
    off = {"clean": "", "smudge": "", "process": "", "required": "false"}
    return {f"filter.{driver}.{key}": value for driver in drivers for key, value in off.items()}
