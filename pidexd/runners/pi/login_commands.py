"""Pi runs a key that starts with `!`, so the login file is a place to plant a command."""

import re

from pidexd.runners.base import Login
from pidexd.source import files

_LARGEST_LOGIN = 4 * 1024 * 1024


def commands_in(login: Login | None) -> set[bytes]:
    try:
        text = files.read_regular(login.file, _LARGEST_LOGIN) if login else b""
    except (OSError, files.NotRegularError):
        return set()
    if len(text) == _LARGEST_LOGIN:
        return {b"whatever lies beyond the limit"}
    return set(re.findall(rb'"(?:!|\\u0021)(?:[^"\\]|\\.)*', text))
