"""Word pydantic's errors for a user, without echoing a value that may be a secret."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_MOST_SHOWN = 10
_WORDING = {"extra_forbidden": "unknown field", "missing": "this field is required"}


def describe_errors(error: "ValidationError") -> str:
    faults = []
    for fault in error.errors()[:_MOST_SHOWN]:
        field = ".".join(map(str, fault["loc"]))
        cause = _WORDING.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        faults.append(f"{field}: {cause}" if field else cause)
    return "; ".join(faults)
