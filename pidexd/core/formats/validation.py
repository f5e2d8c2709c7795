"""Word pydantic's errors for a user, without echoing a value that may be a secret."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails

MOST_FAULTS_SHOWN = 10
_WORDING = {"extra_forbidden": "unknown field", "missing": "this field is required"}
_TOML_WORDING = {
    "missing": "is required",
    "list_type": 'must be a list, such as ["one", "two"]',
    "model_type": "must be a table",
    "dict_type": "must be a table",
}


def describe_errors(error: "ValidationError") -> str:
    return "; ".join(_describe(fault, _WORDING) for fault in error.errors()[:MOST_FAULTS_SHOWN])


def describe_setting_fault(fault: "ErrorDetails", keys: Iterable[tuple[str, ...]]) -> str:
    """For a TOML file. An unknown key is given the nearest of the file's `keys`."""
    # Of two keys with one name, that of the fault's own table wins, and else the outer one.
    table = tuple(step for step in fault["loc"][:-1] if isinstance(step, str))
    known = {key[-1]: key for key in sorted(keys, key=lambda key: (key[:-1] == table, -len(key)))}
    unknown = "unknown field"
    name = str(fault["loc"][-1]).lower() if fault["loc"] else ""
    if close := difflib.get_close_matches(name, known, 1, cutoff=0.7):
        meant = known[close[0]]
        # In TOML, a key that follows a table's heading belongs to that table.
        where = ", above the first [table]" if len(meant) == 1 < len(fault["loc"]) else ""
        unknown += f" (did you mean {'.'.join(meant)}{where}?)"
    return _describe(fault, _TOML_WORDING | {"extra_forbidden": unknown})


def _describe(fault: "ErrorDetails", wording: dict[str, str]) -> str:
    field = ".".join(map(str, fault["loc"]))
    cause = wording.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{field}: {cause}" if field else cause
