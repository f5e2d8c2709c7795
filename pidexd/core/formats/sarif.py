"""Find one's way in a SARIF 2.1.0 log, in which any part may be missing or misshapen."""

import posixpath
import re
from typing import Any, NamedTuple
from urllib.parse import unquote

_LONGEST_TEXT = 4000


class ResultLocation(NamedTuple):
    file: str | None
    line: int | None
    # None unless the result goes on beyond its first line.
    end_line: int | None


def value_at(value: Any, *path: str | int | None) -> Any:
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and 0 <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def text_at(value: Any, *path: str | int | None) -> str:
    found = value_at(value, *path)
    return found[:_LONGEST_TEXT] if isinstance(found, str) else ""


def number_at(value: Any, *path: str) -> int | None:
    found = value_at(value, *path)
    whole = isinstance(found, int | float | str) and re.fullmatch(
        r"([0-9]{1,9})(?:\.0)?", str(found)
    )
    return int(whole[1]) if whole else None


def items_at(value: Any, *path: str) -> list[Any]:
    found = value_at(value, *path)
    return found if isinstance(found, list) else []


def is_sarif(value: Any) -> bool:
    return isinstance(value_at(value, "runs"), list) and ("version" in value or "$schema" in value)


def ran_to_the_end(log: Any) -> bool:
    """False when an empty log means that the tool failed, not that the code is clean."""
    runs = items_at(log, "runs")
    calls = [call for run in runs for call in items_at(run, "invocations")]
    has_failed = any(value_at(call, "executionSuccessful") is False for call in calls)
    return not has_failed and all(isinstance(value_at(run, "results"), list) for run in runs)


def location_of(result: Any, run: Any) -> ResultLocation:
    physical = value_at(result, "locations", 0, "physicalLocation")
    line = number_at(physical, "region", "startLine") or None
    end_line = number_at(physical, "region", "endLine") or 0
    if number_at(physical, "region", "endColumn") == 1:
        end_line -= 1  # The end is exclusive.
    file = _file(value_at(physical, "artifactLocation"), run)
    return ResultLocation(file, line, end_line if line and end_line > line else None)


def _file(location: Any, run: Any) -> str | None:
    if not text_at(location, "uri"):
        location = value_at(run, "artifacts", number_at(location, "index"), "location")
    uri = text_at(location, "uri")
    if uri and not uri.startswith("file:"):
        base = text_at(run, "originalUriBaseIds", text_at(location, "uriBaseId"), "uri")
        uri = posixpath.join(base, uri)
    return unquote(re.sub(r"^file:(?://[^/]*)?", "", uri)) or None
