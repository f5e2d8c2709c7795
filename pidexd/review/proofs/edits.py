"""Exact changes to known files, and the patch for `git apply` that makes them."""

import difflib
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

# A file's content by its path from the project's root. None stands for a file that does not exist.
Files = Mapping[str, bytes | None]


@dataclass(frozen=True, order=True)
class Edit:
    """Replaces the lines from `start` up to `end`, counted from 0. Lines keep their endings."""

    path: str
    start: int
    end: int
    lines: tuple[str, ...]
    deletes_file: bool = False

    def clashes_with(self, other: "Edit") -> bool:
        if self.path != other.path or self == other:
            return False
        # Two insertions at one place have no known order.
        is_same_place = (self.start, self.end) == (other.start, other.end)
        return is_same_place or (self.start < other.end and other.start < self.end)


def split_lines(data: bytes | None) -> list[str]:
    """Bytes that are not UTF-8 survive, so that an edit leaves the rest of a file as it was."""
    return re.findall(r"[^\n]*\n|[^\n]+", (data or b"").decode("utf-8", "surrogateescape"))


def join_lines(lines: Iterable[str]) -> bytes:
    return "".join(lines).encode("utf-8", "surrogateescape")


def digest(data: bytes | None) -> str | None:
    """Ignores line endings, which git may convert between its own copy and the user's."""
    return None if data is None else hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def edited(files: Files, edits: Iterable[Edit]) -> dict[str, bytes | None]:
    """The new content of each file that the edits change."""
    changed: dict[str, bytes | None] = {}
    # The last edit is made first, so that it does not move the lines of the others.
    for edit in sorted(set(edits), reverse=True):
        lines = split_lines(changed.get(edit.path, files.get(edit.path)))
        lines[edit.start : edit.end] = edit.lines
        changed[edit.path] = None if edit.deletes_file else join_lines(lines)
    return {path: data for path, data in changed.items() if data != files.get(path)}


def undoing(lines: Sequence[str], edits: Iterable[Edit]) -> list[Edit]:
    """The edits that bring one file's `lines` back, once the given ones have been made."""
    inverse, shift = [], 0
    for edit in sorted(set(edits)):
        start, removed = edit.start + shift, tuple(lines[edit.start : edit.end])
        inverse.append(Edit(edit.path, start, start + len(edit.lines), removed))
        shift += len(edit.lines) - len(removed)
    return inverse


def write_patch(before: Files, after: Files, context: int = 3) -> str:
    patch = []
    for path in sorted(after):
        old, new = before.get(path), after[path]
        # Git needs a tab after a name that holds a space.
        end = "\t" if " " in path else ""
        patch.append("--- /dev/null\n" if old is None else f"--- a/{path}{end}\n")
        patch.append("+++ /dev/null\n" if new is None else f"+++ b/{path}{end}\n")
        hunks = list(difflib.unified_diff(split_lines(old), split_lines(new), n=context))[2:]
        for line in hunks:
            patch.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(patch)
