"""A workspace in a container."""

import errno
import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from pidexd.core.errors import StorageError, UsageError
from pidexd.execution.container import manifest
from pidexd.execution.container.container import Container
from pidexd.source.base import CONTAINER_ROOT, Completed, WorkspaceError
from pidexd.source.git import NotARepositoryError
from pidexd.source.host import MAX_BYTES_IN_ONE_READ, MAX_FILES_IN_AN_INPUT_FOLDER

Reach = Literal["anywhere", "within_workspace", "without_links"]

_LONGEST_LISTING = 512 * 1024 * 1024
_LONGEST_RECORD = 4200
_MOST_FILES_SEEN_IN_A_FOLDER = 100_000
_NOT_FOUND = 127
_DIGEST_ROW = re.compile(r"^([0-9a-f]{64})  \./(.*)$", re.MULTILINE)
# `sha256sum` prints such names differently from one maker to the next.
_AWKWARD = re.compile(r"[\\\n\r]")


class ContainerWorkspace:
    root = CONTAINER_ROOT

    def __init__(self, container: Container) -> None:
        self.container = container
        # Set by each write, and cleared by whoever has archived it.
        self.changed = False

    async def execute(
        self, argv: Sequence[str], *, environment: Mapping[str, str], stdin: bytes, limit: int
    ) -> Completed:
        variables = (f"{name}={value}" for name, value in environment.items())
        done = await self.container.call(
            "with_program", argv[0], "env", *variables, *argv, stdin=stdin, limit=limit
        )
        if argv[0] == "git" and done.exit_code == _NOT_FOUND and not done.stderr:
            raise NotARepositoryError("the container has no git")
        return done

    async def read(
        self, paths: Collection[str], limit: int, reach: Reach = "within_workspace"
    ) -> dict[str, bytes]:
        named = [path for path in paths if _is_a_name(path)]
        if not named:
            return {}
        done = await self.container.ask(
            "read_files", reach, str(limit), *named, limit=MAX_BYTES_IN_ONE_READ
        )
        sections = zip(named, self.container.shell.sections(done.stdout), strict=False)
        return {path: section[1 : limit + 1] for path, section in sections if section}

    async def read_inputs(self, paths: Sequence[str], limit: int) -> dict[str, bytes]:
        named = []
        for path, kind in zip(paths, await self.kinds(paths), strict=True):
            if kind in ("absent", "other"):
                cause = "does not exist" if kind == "absent" else "is not a regular file"
                raise _missing(f"{path} {cause} in the container")
            named += await self._files_below(path) if kind == "folder" else [path]
        found = await self.read(named, limit, "anywhere")
        if unread := [path for path in named if path not in found]:
            raise _missing(
                f"cannot read {unread[0]} in the container: it is closed to the container's "
                f"user, or the inputs exceed {MAX_BYTES_IN_ONE_READ >> 20} MiB"
            )
        return found

    async def publish(self, path: str, data: bytes, *, replace: bool = False) -> None:
        self.changed = True
        folder, _, name = path.rpartition("/")
        done = await self.container.call("publish", folder, name, "yes" * replace, stdin=data)
        if done.exit_code == errno.EEXIST:
            raise FileExistsError(errno.EEXIST, "it exists", path)
        if done.exit_code:
            raise StorageError(f"cannot write {self.root}/{path} in the container: {done.stderr}")

    async def withdraw(self, path: str) -> None:
        """Remove an artifact of pidexd's own."""
        folder, _, name = path.rpartition("/")
        await self.container.call("withdraw", folder, name)

    async def kinds(self, paths: Sequence[str]) -> list[str]:
        """For each path: absent, folder, file or other."""
        if not paths:
            return []
        return (await self.container.ask("kinds", *paths)).stdout.decode().split()

    async def digests(self, paths: Collection[str]) -> dict[str, str]:
        """The SHA-256 of most of these regular files."""
        plain = [path for path in paths if not _AWKWARD.search(path)]
        if not plain:
            return {}
        done = await self.container.ask("digests", *plain, limit=MAX_BYTES_IN_ONE_READ)
        return {path: digest for digest, path in _DIGEST_ROW.findall(os.fsdecode(done.stdout))}

    async def listing(self, *words: str, most: int) -> bytes:
        """The records that a listing function of helpers.sh prints."""
        room = min(_LONGEST_LISTING, (most + 1) * _LONGEST_RECORD)
        done = await self.container.ask(*words, limit=room)
        if done.truncated or done.stdout.count(manifest.RECORD_END) > most + 1:
            raise WorkspaceError(
                f"{self.root} holds too many files to list; at most {most:,} are allowed "
                "(limits.manifest_files)"
            )
        return done.stdout

    async def _files_below(self, folder: str) -> list[str]:
        unwanted = ("(", "-name", ".git", "-o", "-name", "node_modules", ")", "-prune", "-o")
        listing = await self.listing(
            "list_in", folder, *unwanted, "-type", "f", most=_MOST_FILES_SEEN_IN_A_FOLDER
        )
        names = sorted(manifest.entries(listing))[:MAX_FILES_IN_AN_INPUT_FOLDER]
        return [f"{folder.rstrip('/')}/{name}" for name in names]


def _is_a_name(path: str) -> bool:
    """A lane may cite any text as a file."""
    try:
        return b"\0" not in path.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return False


def _missing(why: str) -> UsageError:
    return UsageError(f"inputs: {why}", code="expected-input-missing")
