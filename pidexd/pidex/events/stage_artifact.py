"""Find the artifact of a stage whose row may not name it."""

import contextlib
import hashlib
import os
import re
from collections.abc import Collection, Iterator

from pidexd.core.text import decode
from pidexd.pidex.events.rows import AUTHORS, Row
from pidexd.pidex.primary.outcome_block import read_block
from pidexd.records.routing import read_routing
from pidexd.records.run import ARTIFACT_FOLDER, OUTPUT_FOLDER
from pidexd.source.base import is_within
from pidexd.source.files import read_inside

_PATH_IN_PROSE = re.compile(
    r"(?=(agents\.output/[^\n`\"'<>]{1,300}?\.(?:md|txt|json|sarif|patch|diff))(?!\w))", re.I
)
_LONGEST_ARTIFACT = 4 * 1024 * 1024
_MOST_OPENED = 50
# A file's time comes from a coarser clock than a row's.
_CLOCK_TICK_SECONDS = 0.011


def named_artifact(row: Row, *, apart_from: Collection[str]) -> str | None:
    """A plan may lie anywhere in the project; a review lies under agents.output/."""
    named = _existing(row.project, row.said("context_file") or "")
    if named and (row.actor in AUTHORS or is_within(named[1], OUTPUT_FOLDER)):
        return named[1]
    # Prose may also name what the stage read, which is older than what it wrote.
    in_prose = (_existing(row.project, path) for path in _PATH_IN_PROSE.findall(row.message or ""))
    for _, path in sorted(filter(None, in_prose), reverse=True):
        is_ours = is_within(path, ARTIFACT_FOLDER)
        if is_within(path, OUTPUT_FOLDER) and not is_ours and path not in apart_from:
            return path
    return None


def _existing(project: str, written: str) -> tuple[float, str] | None:
    """The time and the relative path of a file in the project."""
    with contextlib.suppress(OSError, ValueError):
        real = os.path.realpath(os.path.join(project, written))
        if is_within(real, project) and os.path.isfile(real):
            return os.path.getmtime(real), os.path.relpath(real, project)
    return None


def newest_artifact(
    project: str, since: float, until: float, *, apart_from: Collection[str]
) -> str | None:
    """The newest file written in that time that has a verdict."""
    recent = (
        (modified, path)
        for modified, path in _output_files(project)
        if since - _CLOCK_TICK_SECONDS <= modified <= until and path not in apart_from
    )
    for _, path in sorted(recent, reverse=True)[:_MOST_OPENED]:
        text = decode(read_inside(project, path, _LONGEST_ARTIFACT) or b"")
        routing, block = read_routing(text), read_block(text)
        if (routing and routing.verdict) or block.outcome or block.fault:
            return path
    return None


def artifact_with_digest(project: str, digest: str) -> str | None:
    """PIDEX's receipt for a review gives the artifact's SHA-256, and not its path."""
    for _, path in sorted(_output_files(project), reverse=True)[:_MOST_OPENED]:
        data = read_inside(project, path, _LONGEST_ARTIFACT)
        if data is not None and hashlib.sha256(data).hexdigest() == digest:
            return path
    return None


def _output_files(project: str) -> Iterator[tuple[float, str]]:
    for folder, _, names in os.walk(f"{project}/{OUTPUT_FOLDER}"):
        relative = os.path.relpath(folder, project)
        for name in () if is_within(relative, ARTIFACT_FOLDER) else names:
            with contextlib.suppress(OSError):
                yield os.lstat(f"{folder}/{name}").st_mtime, f"{relative}/{name}"
