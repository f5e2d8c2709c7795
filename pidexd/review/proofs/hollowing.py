"""A copy of a file that still loads, but whose every function ends the program when it is called.

A script that passes on it never ran the code that it is about, or hid what happened there.
"""

import ast
import re

from pidexd.review.proofs.controls import JAVASCRIPT, PYTHON, SHELL, Language
from pidexd.review.proofs.edits import join_lines, split_lines
from pidexd.review.proofs.signs import parse_python

_OPENS_A_FUNCTION = {
    JAVASCRIPT: re.compile(
        r"(?:.*\bfunction\b.*|.*=>|\s*(?:(?:static|async|get|set|public|private) )*"
        r"(?!(?:if|for|while|switch|catch|with)\b)\w+\(.*\)(?::.*)?) *\{$"
    ),
    SHELL: re.compile(r"\s*(?:function [\w:-]+|[\w:-]+ *\(\)) *\{$"),
}
# Unlike an exception, these cannot be taken for one that the script expects.
_STOP = {
    PYTHON: "__import__('os')._exit(97)",
    JAVASCRIPT: "process.exit(97);",
    SHELL: "echo stopped; exit 97",
}
_PYTHON_STOP = ast.parse(_STOP[PYTHON]).body[0]
_LONGEST_HEADER = 300


def hollowed(data: bytes, language: Language | None, line: int | None) -> bytes | None:
    """None if that line is in no function, since loading the file may then be test enough."""
    lines = split_lines(data)
    if line is None or not 0 < line <= len(lines) or language not in _STOP:
        return None
    if language is PYTHON:
        return _hollowed_python(lines, line)
    assert language
    opens = _OPENS_A_FUNCTION[language].match
    headers = {n for n, s in enumerate(lines) if len(s) < _LONGEST_HEADER and opens(s.rstrip())}
    if headers.isdisjoint(_enclosing(lines, line - 1)):
        return None
    return join_lines(
        f"{text.rstrip()} {_STOP[language]}\n" if n in headers else text
        for n, text in enumerate(lines)
    )


def _enclosing(lines: list[str], index: int) -> list[int]:
    """That line, and those above it that open the blocks which it is indented in."""
    found: list[int] = []
    for n in range(index, -1, -1):
        if lines[n].strip() and (not found or _depth(lines[n]) < _depth(lines[found[-1]])):
            found.append(n)
    return found


def _depth(text: str) -> int:
    return len(text) - len(text.lstrip())


def _hollowed_python(lines: list[str], line: int) -> bytes | None:
    tree = parse_python(lines)
    if tree is None:
        return None
    functions = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    if not any(function.lineno <= line <= (function.end_lineno or 0) for function in functions):
        return None
    for function in functions:
        function.body.insert(0, _PYTHON_STOP)
    shebang = lines[0] if lines[0].startswith("#!") else ""
    try:
        return join_lines([shebang, ast.unparse(tree), "\n"])
    except (RecursionError, ValueError):
        return None
