"""Split a patch, as a model wrote it, into hunks.

`source.patches` reads what git wrote, and believes its counts. Here the counts, the headers and the
marks of context lines may all be wrong or missing.
"""

import re
from dataclasses import dataclass, field

from pidexd.source.patches import unquote_path

# Each changed line may be searched for in a whole file, so their number has a bound.
_MOST_CHANGED_LINES = 400
_HUNK = re.compile(r"@@(?: *-(\d{1,9})(?:,\d+)?)?")
_NAMED_FILE = re.compile(r"\*\*\* (Update|Add|Delete) File: *(.+)")
# These name a file even where the usual pair of lines is missing.
_GIT_HEADER = re.compile(r"diff --git a/.* (b/.+)")
_LONE_HEADER = re.compile(r"(?:--- (?=a/)|\+\+\+ (?=b/))(.+)")
_NOISE = re.compile(
    r"diff -|index [0-9a-z]+\.\.|Index: |={20}|(?:new|deleted) file mode |\*\*\* |\\ No newline"
)
_UNSUPPORTED = re.compile(r"rename from |copy from |old mode |GIT binary patch|\*\*\* Move to:")
_ELLIPSIS = re.compile(r"\s*(?:(?:#|//) *)?(?:\.\.\.|…)[ \w]*(?:\.\.\.)?\s*")


class PatchError(Exception):
    """The message completes the words "the patch"."""


@dataclass
class Hunk:
    # As it was written, with any `a/` or `b/`. None if the patch names no file.
    path: str | None
    creates: bool = False
    deletes: bool = False
    # The first line of the old file that the header names, counted from 1.
    line: int | None = None
    # Each line's mark, which is a space, `-` or `+`, and its text.
    lines: list[tuple[str, str]] = field(default_factory=list)
    # What follows the header's numbers, which is usually the first line of a function.
    heading: str = ""


def read_hunks(patch: str) -> list[Hunk]:
    lines = patch.replace("\r\n", "\n").strip("\n").split("\n")
    hunks = [Hunk(None)]
    index = 0
    while index < len(lines):
        line, last = lines[index], hunks[-1]
        index += 1
        if line.startswith("--- ") and index < len(lines) and lines[index].startswith("+++ "):
            old, new = _name(line), _name(lines[index])
            hunks.append(Hunk(new or old, creates=old is None, deletes=new is None))
            index += 1
        elif named := _NAMED_FILE.match(line):
            hunks.append(Hunk(named[2].strip(), named[1] == "Add", named[1] == "Delete"))
        elif named := _GIT_HEADER.match(line) or _LONE_HEADER.match(line):
            hunks.append(Hunk(named[1].strip()))
        elif header := _HUNK.match(line):
            number = int(header[1]) if header[1] else None
            heading = line.rpartition("@@")[2].strip()
            hunks.append(Hunk(last.path, last.creates, last.deletes, number, heading=heading))
        elif _UNSUPPORTED.match(line):
            raise PatchError("renames a file, changes a mode or is binary, which is not supported")
        elif not _NOISE.match(line):
            last.lines.append(_marked(line))
    changing = [hunk for hunk in hunks if hunk.deletes or any(m != " " for m, _ in hunk.lines)]
    if not changing:
        raise PatchError("has no line that starts with + or -")
    if sum(mark != " " for hunk in changing for mark, _ in hunk.lines) > _MOST_CHANGED_LINES:
        raise PatchError(f"changes more than {_MOST_CHANGED_LINES} lines")
    return changing


def is_ellipsis(text: str) -> bool:
    """Whether a context line may stand for lines that were left out."""
    return bool(_ELLIPSIS.fullmatch(text))


def _name(header: str) -> str | None:
    name = unquote_path(header[4:].partition("\t")[0].strip().strip("`"))
    return None if name.endswith("dev/null") else name


def _marked(line: str) -> tuple[str, str]:
    if line[:1] in ("+", "-", " "):
        return line[0], line[1:]
    return " ", line
