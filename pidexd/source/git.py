"""Ask git about a repository whose config is not trusted, and write nothing to it."""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping

from pidexd.source.base import Completed, Workspace, WorkspaceError
from pidexd.source.git_process import git_command

# --config-env came with 2.31, and GIT_CONFIG_GLOBAL with 2.32.
_OLDEST_VERSION = (2, 32)
_LISTING_LIMIT = 512 * 1024 * 1024
_MOST_NAMED = 100


class NotARepositoryError(WorkspaceError):
    pass


def too_old(version_line: str) -> str | None:
    """What to say about the git that printed this, if pidexd cannot use it."""
    found = re.search(r"version ((\d+)\.(\d+)\S*)", version_line)
    if found and (int(found[2]), int(found[3])) < _OLDEST_VERSION:
        oldest = ".".join(map(str, _OLDEST_VERSION))
        return f"git {found[1]} is too old; pidexd needs git {oldest} or later"
    return None


def split_names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


def path_list(*folders: str) -> str:
    """Git reads a quoted entry as a C string, so a path may hold a colon."""
    return ":".join(json.dumps(folder, ensure_ascii=False) for folder in folders)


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
        self.settings = dict(settings or {})
        self.environment = dict(environment or {})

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
        argv, variables = git_command(self.directory, arguments, settings, self.environment)
        done = await self.workspace.execute(argv, environment=variables, stdin=stdin, limit=limit)
        if done.exit_code in accept:
            return done
        if "--config-env" in done.stderr:
            await self.check_version()
        kind = NotARepositoryError if "not a git repository" in done.stderr else WorkspaceError
        raise kind(f"git {arguments[0]} failed in {self.directory}: {done.stderr}")

    async def check_version(self) -> None:
        done = await self.workspace.execute(
            ["git", "--version"], environment={}, stdin=b"", limit=200
        )
        if complaint := too_old(os.fsdecode(done.stdout)):
            raise WorkspaceError(complaint)

    async def answer(self, *arguments: str) -> str | None:
        """The output of a query that exits 1 when it has no answer."""
        done = await self.run(*arguments, accept=(0, 1))
        return os.fsdecode(done.stdout).strip() or None

    async def commit(self, revision: str) -> str | None:
        found = await self.answer("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
        # Git also verifies `^REV`, which stands for all commits but those of REV.
        return None if found and found.startswith("^") else found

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

    async def ignored(self, paths: Collection[str], *, strict: bool = False) -> set[str]:
        """Return those of the paths that an ignore rule matches.

        Git gives up outside a repository, and at a path beyond a link. What it has not listed by
        then counts as not ignored, unless `strict` makes that an error.
        """
        if not paths:
            return set()
        accept = (0, 1) if strict else (0, 1, 128)
        # "./" keeps a leading colon from being read as pathspec magic.
        names = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths)
        try:
            listing = await self.run(
                "check-ignore", "--no-index", "--stdin", "-z", stdin=names, accept=accept
            )
        except NotARepositoryError:
            if strict:
                raise
            # A container may have no git at all.
            return set()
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
