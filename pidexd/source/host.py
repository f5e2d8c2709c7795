"""A workspace on this machine."""

import itertools
import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence

import anyio.to_thread

from pidexd.core.environment import child_environment
from pidexd.core.errors import UsageError
from pidexd.records.run import ARTIFACT_FOLDER
from pidexd.source import files
from pidexd.source.base import Completed
from pidexd.source.command import run_helper

MAX_FILES_IN_AN_INPUT_FOLDER = 200
MAX_BYTES_IN_ONE_READ = 64 * 1024 * 1024
_MIN_FREE_BYTES = 256 * 1024


def existing_project(path: str) -> str:
    """The project's real path."""
    if not os.path.isdir(path):
        cause = "is not a folder" if os.path.exists(path) else "does not exist"
        raise UsageError(f"project: {path} {cause}", code="project-not-found")
    return os.path.realpath(path)


def is_disk_full(folder: str) -> bool:
    try:
        return shutil.disk_usage(folder).free < _MIN_FREE_BYTES
    except OSError:
        return False


class HostWorkspace:
    def __init__(self, root: str, artifact_root: str | None = None) -> None:
        self.root = root
        # Paths in the artifacts' folder start here.
        self.artifact_root = artifact_root or root

    async def execute(
        self, argv: Sequence[str], *, environment: Mapping[str, str], stdin: bytes, limit: int
    ) -> Completed:
        environment = {**child_environment(), **environment}
        return await run_helper(
            argv, cwd=self.root, environment=environment, stdin=stdin, limit=limit
        )

    async def read(self, paths: Collection[str], limit: int) -> dict[str, bytes]:
        return await anyio.to_thread.run_sync(self._read, paths, limit) if paths else {}

    async def read_inputs(self, paths: Sequence[str], limit: int) -> dict[str, bytes]:
        return await anyio.to_thread.run_sync(self._read_inputs, paths, limit) if paths else {}

    async def publish(self, path: str, data: bytes, *, replace: bool = False) -> None:
        await anyio.to_thread.run_sync(
            lambda: files.publish(self._root_of(path), path, data, replace=replace)
        )

    def _root_of(self, path: str) -> str:
        if path.startswith(f"{ARTIFACT_FOLDER}/"):
            return self.artifact_root
        return self.root

    def _read(self, paths: Collection[str], limit: int) -> dict[str, bytes]:
        found, room = {}, MAX_BYTES_IN_ONE_READ
        for path in paths:
            if (data := files.read_inside(self._root_of(path), path, min(limit, room))) is not None:
                found[path] = data
                room -= len(data)
        return found

    def _read_inputs(self, paths: Sequence[str], limit: int) -> dict[str, bytes]:
        found, room = {}, MAX_BYTES_IN_ONE_READ
        for path in paths:
            real = os.path.realpath(os.path.join(self.root, path))
            if os.path.isdir(real):
                inner = itertools.islice(_regular_files(real), MAX_FILES_IN_AN_INPUT_FOLDER)
                named = {os.path.join(path, os.path.relpath(file, real)): file for file in inner}
            else:
                named = {path: real}
            for name, file in named.items():
                try:
                    found[name] = files.read_regular(file, min(limit, room))
                except (OSError, files.NotRegularError) as error:
                    cause = error.strerror if isinstance(error, OSError) else f"it is {error}"
                    raise UsageError(
                        f"inputs: cannot read {name}: {cause}", code="expected-input-missing"
                    ) from None
                room -= len(found[name])
        return found


def _regular_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in (".git", "node_modules"))
        for path in (os.path.join(parent, name) for name in sorted(names)):
            if os.path.isfile(path) and not os.path.islink(path):
                yield path
