"""Edit the `lanes` setting in pidexd.toml."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field

from pidexd.config.lane_names import parse_lane_names
from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.files import locked
from pidexd.records.request import Name, Request

_VARIABLE = "PIDEXD_LANES"


class LaneChange(Request):
    """One lane at a time, so that what an editor has changed meanwhile stays."""

    remove: Name | None = None
    add: Name | None = Field(None, description="It takes the place of the one that is removed.")


def is_editable() -> bool:
    return not os.environ.get(_VARIABLE)


def change_lanes(places: Places, settings: Settings, change: LaneChange) -> None:
    # Imported here, so that a daemon whose lanes are never edited does not pay for it.
    from pidexd.config.toml_edit import editing

    if not is_editable():
        raise UsageError(
            f"{_VARIABLE} sets the lanes: change that variable", code="config-read-only"
        )
    with locked(f"{places.private}/config.lock"), editing(Path(places.settings_file)) as document:
        if isinstance(document.get("lanes", ""), str):
            document["lanes"] = [document["lanes"]] if "lanes" in document else []
        try:
            _apply(document["lanes"], change, settings)
        except ValueError as error:
            raise UsageError(f"lanes: {error}") from None


def _apply(lanes: Any, change: LaneChange, settings: Settings) -> None:
    def name(text: str) -> str:
        return str(parse_lane_names([text], settings.runners)[0])

    names = [name(str(lane)) for lane in lanes]
    added = change.add and name(change.add)
    if added in names:
        raise ValueError(f"{added} is listed already")
    if change.remove is None:
        lanes.extend([added] if added else [])
    elif change.remove not in names:
        message = f"{change.remove} is no longer in the file, so nothing was changed"
        raise PidexdError(message, code="config-changed", status=409)
    elif added:
        lanes[names.index(change.remove)] = added
    elif len(names) == 1:
        raise ValueError("the last lane stays, since an empty list would bring back other lanes")
    else:
        del lanes[names.index(change.remove)]
