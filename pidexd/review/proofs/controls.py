"""Altered copies of a file that show whether a script runs its code or only reads its text."""

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pidexd.review.proofs.edits import Edit, join_lines, split_lines

# A syntax error in nearly every language and data format. YAML objects only to the first mark.
_SYNTAX_ERROR = "]})( "


@dataclass(frozen=True)
class Language:
    comment: str
    # These two enclose whole lines that then have no effect.
    block: tuple[str, str] | None = None


_PYTHON = Language("#", ("r'''", "'''"))
SHELL = Language("#", (": <<'PIDEXD_END'", "PIDEXD_END"))
_LIKE_C = Language("//", ("/*", "*/"))
_LANGUAGES = (
    (_PYTHON, "py"),
    (SHELL, "sh bash zsh"),
    (_LIKE_C, "js mjs cjs jsx ts mts cts tsx"),
    (_LIKE_C, "c h cc cpp cxx hpp cs go java kt rs scala swift dart"),
    (Language("#"), "rb pl pm r ex exs jl awk mk toml yaml yml tf"),
    (Language("--"), "lua sql hs"),
)


def language_of(path: str, data: bytes | None) -> Language | None:
    extension = posixpath.splitext(path)[1][1:].lower()
    if program := re.match(rb"#![^\n]*?\b(python|node|(?:ba|da|z)?sh\b)", data or b""):
        extension = {b"python": "py", b"node": "js"}.get(program[1], "sh")
    return next((language for language, names in _LANGUAGES if extension in names.split()), None)


def disguised(data: bytes, language: Language, edits: Sequence[Edit]) -> bytes:
    """Give the same program, which now also holds the text that the edits would add."""
    annotated = _with_edits_as_comments(data, language, edits)
    return _with_inert_text(annotated, language, [line for edit in edits for line in edit.lines])


def _with_inert_text(data: bytes, language: Language, text: Sequence[str]) -> bytes:
    """The same program, with these lines in it as a comment and its own lines moved down by one."""
    lines = split_lines(data)
    # An interpreter line or an encoding line works only where it is.
    top = 0
    while top < min(2, len(lines)) and lines[top].startswith(("#", "\ufeff")):
        top += 1
    lines.insert(top, "\n")
    plain = [line.rstrip("\r\n") for line in text]
    block = language.block
    if block and not any(block[1] in line or "/*" in line for line in plain):
        inert = [block[0], *plain, block[1]]
    else:
        inert = [f"{language.comment} {line}" for line in plain]
    if language is SHELL:
        # A script's status is that of its last command, which must stay the last one to run.
        inert = ['pidexd_text() { return "$1"', *inert, "}"]
        return join_lines([*lines[:top], "\n".join(inert), *lines[top:]])
    return join_lines([*lines, "\n", *(line + "\n" for line in inert)])


def _with_edits_as_comments(data: bytes, language: Language, edits: Sequence[Edit]) -> bytes:
    """The same program, with each new line as a comment just where its edit would put it."""
    lines = split_lines(data)
    for edit in sorted(edits, reverse=True):
        above = "".join(lines[: edit.start])
        # Inside a string or a continued line, a comment would change what the program does.
        if above.count('"""') % 2 or above.count("'''") % 2 or above.rstrip().endswith("\\"):
            continue
        lines[edit.start : edit.start] = [f"{language.comment} {s.rstrip()}\n" for s in edit.lines]
    return join_lines(lines)


def broken(data: bytes) -> bytes:
    """The same text on the same lines, which can no longer be run."""
    # To make, the marks at the start of a rule are only one more target.
    return _SYNTAX_ERROR.encode() + data + f"\n{_SYNTAX_ERROR}\n".encode()


def with_only(data: bytes, edits: Sequence[Edit], chosen: Collection[str]) -> bytes:
    """The unpatched program, with just the chosen lines of the patch added."""
    lines = split_lines(data)
    for edit in sorted(edits, reverse=True):
        lines[edit.start : edit.start] = [f"{s.rstrip()}\n" for s in edit.lines if s in chosen]
    return join_lines(lines)
