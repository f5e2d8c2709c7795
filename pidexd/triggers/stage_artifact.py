"""Find the artifact of a stage whose row may not name it."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator

from pidexd.core.errors import UsageError
from pidexd.core.text import decode
from pidexd.records.routing import read_routing
from pidexd.records.run import ARTIFACT_FOLDER, OUTPUT_FOLDER
from pidexd.triggers.rows import Row
from pidexd.workspace.base import artifact_path, is_within
from pidexd.workspace.files import read_inside

_PATH_IN_PROSE = re.compile(
    r"(?=(agents\.output/[^\n`\"'<>]{1,300}?\.(?:md|txt|json|sarif|patch|diff))(?!\w))", re.I
)
_LONGEST_ARTIFACT = 4 * 1024 * 1024
_MOST_OPENED = 50
# A file's time comes from a coarser clock than a row's.
_CLOCK_TICK_SECONDS = 0.011


def named_artifact(row: Row, *, apart_from: Collection[str]) -> str | None:
    in_prose = [
        path for path in _PATH_IN_PROSE.findall(row.message or "") if path not in apart_from
    ]
    for written in filter(None, [row.said("context_file"), *in_prose]):
        with contextlib.suppress(UsageError, ValueError):
            real = os.path.realpath(os.path.join(row.project, written))
            path = artifact_path(row.project, real, "context_file")
            if os.path.isfile(real):
                return path
    return None


def newest_artifact(project: str, since: float, *, apart_from: Collection[str]) -> str | None:
    """The newest file written since then that ends in a verdict."""
    recent = (
        (modified, path)
        for modified, path in _output_files(project)
        if modified >= since - _CLOCK_TICK_SECONDS and path not in apart_from
    )
    for _, path in sorted(recent, reverse=True)[:_MOST_OPENED]:
        routing = read_routing(decode(read_inside(project, path, _LONGEST_ARTIFACT) or b""))
        if routing and routing.verdict:
            return path
    return None


def _output_files(project: str) -> Iterator[tuple[float, str]]:
    for folder, _, names in os.walk(f"{project}/{OUTPUT_FOLDER}"):
        relative = os.path.relpath(folder, project)
        for name in () if is_within(relative, ARTIFACT_FOLDER) else names:
            with contextlib.suppress(OSError):
                yield os.lstat(f"{folder}/{name}").st_mtime, f"{relative}/{name}"
