"""Find the function around a line by its indentation, whatever the language."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_LONGEST_FUNCTION = 400
_DECLARED = re.compile(r"\b(?:def|function|func|fn|fun|sub) (?:\([^()]*\) ?)?(?:self\.)?(\w+)")
_BEFORE_BRACE = re.compile(
    r"\b(?!(?:if|for|while|switch|catch|with|elif|match|async|return|function)\b)(\w+)"
    r"(?: ?[=:] ?(?:async )?(?:function ?)?)?\(.*(?:\{|\)|=>)$"
)


class Function(NamedTuple):
    name: str
    line: int


def enclosing_function(lines: Mapping[int, str], number: int) -> Function | None:
    margin = None
    for above in range(number, max(0, number - _LONGEST_FUNCTION), -1):
        line = lines.get(above, "")[:300].rstrip()
        code = line.lstrip()
        indent = len(line) - len(code)
        # A bracket that opens a line ends a signature of several lines, or stands below one.
        if not code or code[0] in "){}#/" or (margin is not None and indent >= margin):
            continue
        header = _DECLARED.search(code)
        if not header and margin is not None and not code.startswith(("if", "for", "while", "}")):
            header = _BEFORE_BRACE.search(code)
        if header:
            return Function(header[1], above)
        margin = indent
    return None
