"""Edit the `lanes` setting in pidexd.toml."""

import contextlib
import os
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from pidexd.config.lane_names import parse_lane_name, parse_lane_names
from pidexd.config.places import Places
from pidexd.config.settings import load_settings
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.files import locked
from pidexd.records.request import Name, Request

_VARIABLE = "PIDEXD_LANES"


class LaneChange(Request):
    """One lane at a time, so that what an editor has changed meanwhile stays."""

    remove: Name | None = None
    add: Name | None = Field(None, description="It takes the place of the one that is removed.")


class LaneEdit(Request):
    """The list around a change, as TOML, so that an undo brings its comments back too."""

    before: str
    after: str


def is_editable() -> bool:
    return not os.environ.get(_VARIABLE)


def change_lanes(places: Places, change: LaneChange) -> LaneEdit:
    with _editing_lanes(places) as (document, runners):
        before = document["lanes"].as_string()
        _apply(document["lanes"], change, runners)
        return LaneEdit(before=before, after=document["lanes"].as_string())


def undo_lanes(places: Places, edit: LaneEdit) -> None:
    import tomlkit

    with _editing_lanes(places) as (document, runners):
        if document["lanes"].as_string() != edit.after:
            raise _changed("the lanes have changed again")
        document["lanes"] = tomlkit.array(edit.before)
        parse_lane_names(map(str, document["lanes"]), runners)


@contextlib.contextmanager
def _editing_lanes(places: Places) -> Iterator[tuple[Any, Container[str]]]:
    """Yield pidexd.toml, in which `lanes` is a list, and the names of its command runners.

    A file with any error is refused, since the daemon would go on with its last good settings.
    """
    # Imported here, so that a daemon whose lanes are never edited does not pay for it.
    from pidexd.config.toml_edit import editing

    if not is_editable():
        raise UsageError(
            f"{_VARIABLE} sets the lanes: change that variable", code="config-read-only"
        )
    with locked(f"{places.private}/config.lock"), editing(Path(places.settings_file)) as document:
        settings = load_settings(places)
        if not settings.lanes and places.uses_pidex():
            raise _changed("the file no longer lists any lanes")
        if isinstance(document.setdefault("lanes", []), str):
            document["lanes"] = [document["lanes"]]
        try:
            yield document, settings.runners
        except ValueError as error:
            raise UsageError(f"lanes: {error}") from None


def _apply(lanes: Any, change: LaneChange, runners: Container[str]) -> None:
    def positions(name: str) -> list[int]:
        wanted = parse_lane_name(name, runners).identity
        listed = (parse_lane_name(str(lane), runners).identity for lane in lanes)
        return [position for position, lane in enumerate(listed) if lane == wanted]

    if change.add and positions(change.add):
        raise ValueError(f"{change.add} is already chosen")
    if change.remove is None:
        if change.add:
            lanes.append(change.add)
        return
    removed = positions(change.remove)
    if not removed:
        raise _changed(f"{change.remove} is no longer in the file")
    if change.add:
        lanes[removed.pop(0)] = change.add
    for position in reversed(removed):
        del lanes[position]
    if not lanes:
        raise ValueError("the last lane stays, since an empty list would bring back other lanes")


def _changed(cause: str) -> PidexdError:
    return PidexdError(f"{cause}, so nothing was changed", code="config-changed", status=409)
