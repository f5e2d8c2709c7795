"""A project's files and git repository, on the host or in a container."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.text import display_path
from pidexd.records.run import FENCE_FAILED, OUTPUT_FOLDER

CONTAINER_ROOT = "/workspace"


class WorkspaceError(PidexdError):
    """The workspace cannot be read or written safely, so nothing can be fenced in it."""

    code = FENCE_FAILED


@dataclass(frozen=True)
class Completed:
    exit_code: int
    stdout: bytes
    stderr: str
    truncated: bool = False


class Workspace(Protocol):
    root: str

    async def execute(
        self, argv: Sequence[str], *, environment: Mapping[str, str], stdin: bytes, limit: int
    ) -> Completed:
        """Run one of pidexd's own helpers in the root, keeping `limit` bytes of its output."""

    async def read(self, paths: Collection[str], limit: int) -> dict[str, bytes]:
        """The first `limit` bytes of each relative path that is a regular file in the workspace."""

    async def read_inputs(self, paths: Sequence[str], limit: int) -> dict[str, bytes]:
        """Like `read`, for what a caller named: absolute paths and folders count too.

        A path that cannot be read raises a UsageError with the code expected-input-missing.
        """

    async def publish(self, path: str, data: bytes, *, replace: bool = False) -> None:
        """Write one of pidexd's artifacts whole, following no link."""


def artifact_path(root: str, path: str, field: str) -> str:
    """The path relative to the root, which must lie under agents.output/."""
    relative = posixpath.relpath(posixpath.join(root, path), root)
    if not relative.startswith(f"{OUTPUT_FOLDER}/"):
        raise UsageError(f"{field}: {path} is not under {OUTPUT_FOLDER}/ in {root}")
    return relative


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def list_names(names: Sequence[str], most: int = 5) -> str:
    listed = ", ".join(map(display_path, names[:most]))
    return listed + (f" and {len(names) - most:,} more" if len(names) > most else "")
