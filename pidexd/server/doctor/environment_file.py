"""Look at the service's environment file as systemd would. Its values are never kept."""

import json
import re
from pathlib import Path

_ASSIGNMENT = re.compile(rb"^[ \t]*([A-Za-z_]\w*)[ \t]*=[ \t]*\S", re.MULTILINE)
_FAULTS = (
    (re.compile(rb"\s*export\s"), "starts with `export`, so systemd ignores it"),
    (re.compile(rb"""\s*\w+\s*=\s*"?(?:\$[({A-Z_]|`)"""), "needs a shell; systemd expands nothing"),
    (re.compile(rb"""\s*\w+\s*=\s*[^\s"']+\s+#"""), "ends in a comment, which joins the value"),
)


def _content(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


def assigned_names(path: str) -> set[str]:
    return {name.decode() for name in _ASSIGNMENT.findall(_content(path))}


def faults(path: str) -> list[str]:
    """What a shell or an editor accepts, and systemd misreads."""
    content = _content(path)
    if json.detect_encoding(content) != "utf-8":
        return ["it is not UTF-8 without a byte order mark"]
    return [
        f"line {number} {cause}"
        for number, line in enumerate(content.splitlines(), 1)
        for sign, cause in _FAULTS
        if sign.match(line)
    ]
