"""Find the place of each hunk by its text. A hunk that fits two places equally is refused."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pidexd.review.proofs.edits import Edit, Files, split_lines
from pidexd.review.proofs.hunks import Hunk, PatchError, is_ellipsis

_MOST_CONTEXT = 3
# Lines are compared exactly first, then without trailing spaces, then without any spacing.
_COMPARISONS: tuple[Callable[[str], str], ...] = (str, str.rstrip, lambda s: "".join(s.split()))


@dataclass(frozen=True)
class Target:
    """The project's root, and the place that the finding names."""

    root: str
    file: str | None
    line: int | None = None


@dataclass(frozen=True)
class _Block:
    """A run of changed lines, and its offset among the old lines of its hunk."""

    offset: int
    removed: list[str]
    added: list[str]


def candidate_paths(hunk: Hunk, target: Target) -> list[str]:
    """The files that the hunk may mean, the likeliest first."""
    written = (hunk.path or target.file or "").replace("\\", "/")
    names = [written[2:], written] if written.startswith(("a/", "b/")) else [written]
    root = target.root.strip("/") + "/"
    paths = [posixpath.normpath(n.removeprefix("/" + root).removeprefix(root)) for n in names]
    if not is_project_path(paths[0]):
        raise PatchError("names no file inside the project")
    file = target.file
    if file and any(file.endswith("/" + path) or path.endswith("/" + file) for path in paths):
        paths.append(file)
    # A project may have a folder named `a`, so the finding's own file settles it.
    return sorted(paths, key=lambda path: not (path == file == written))


def is_project_path(path: str) -> bool:
    parts = path.lower().split("/")
    return path.isprintable() and '"' not in path and not {"", ".", "..", ".git"} & set(parts)


def locate(hunks: Sequence[Hunk], files: Files, target: Target) -> list[Edit]:
    edits: list[Edit] = []
    for hunk in hunks:
        paths = candidate_paths(hunk, target)
        if hunk.creates:
            edits.append(_creation(hunk, paths[0], files))
            continue
        path = next((path for path in paths if files.get(path) is not None), None)
        if path is None:
            raise PatchError(f"changes {paths[0]}, which is not a file of the subject")
        lines = split_lines(files[path])
        if hunk.deletes:
            edits.append(Edit(path, 0, len(lines), (), deletes_file=True))
        else:
            edits += _edits_of(hunk, path, lines, target.line if path == target.file else None)
    if any(one.clashes_with(other) for one, other in itertools.combinations(edits, 2)):
        raise PatchError("changes the same lines twice")
    return edits


def _creation(hunk: Hunk, path: str, files: Files) -> Edit:
    if files.get(path) is not None:
        raise PatchError(f"creates {path}, which exists")
    return Edit(path, 0, 0, tuple(f"{text}\n" for mark, text in hunk.lines if mark == "+"))


def _edits_of(hunk: Hunk, path: str, lines: list[str], cited: int | None) -> Iterator[Edit]:
    bare = [line.rstrip("\r\n").lstrip("\ufeff") for line in lines]
    old = [text for mark, text in hunk.lines if mark != "+"]
    versions = [[compare(line) for line in bare] for compare in _COMPARISONS]
    for block in _blocks(hunk):
        if any(text.strip() for text in old):
            starts, first, last = _matches(block, old, versions)
            stated = None if hunk.line is None else hunk.line - 1 + block.offset
            section = _section(hunk.heading, bare) if len(starts) > 1 else range(0)
            start = _choose(starts, len(block.removed), stated, cited, section, path)
            pairs = list(zip(old[first:last], bare[start - block.offset + first :], strict=False))
            # A context line that lacks its mark has lost one space, which is no shift.
            pairs = [(quoted, real) for quoted, real in pairs if real != f" {quoted}"]
            pairs = list(zip(block.removed, bare[start:], strict=False)) + pairs
        elif not old and hunk.line is not None and hunk.line <= len(lines):
            start, pairs = hunk.line, []
        else:
            raise PatchError(f"does not say where in {path} it belongs")
        added = [_reindented(text, pairs) for text in block.added]
        yield _edit(path, lines, start, start + len(block.removed), added)


def _blocks(hunk: Hunk) -> Iterator[_Block]:
    offset = 0
    for is_context, run in itertools.groupby(hunk.lines, lambda line: line[0] == " "):
        lines = list(run)
        old = [text for mark, text in lines if mark != "+"]
        if not is_context:
            yield _Block(offset, old, [text for mark, text in lines if mark == "+"])
        offset += len(old)


def _matches(block: _Block, old: list[str], versions: list[list[str]]) -> tuple[set[int], int, int]:
    """Where the block could start, and the range of the hunk's old lines that matched there.

    The whole hunk is tried first. Then ever less context counts, since models misquote it.
    """
    end = block.offset + len(block.removed)
    levels = [[(0, len(old))]]
    for total in range(2 * _MOST_CONTEXT, -1, -1):
        sides = [(above, total - above) for above in range(total + 1)]
        levels.append([(block.offset - above, end + below) for above, below in sides])
    for level in levels:
        for compare, lines in zip(_COMPARISONS, versions, strict=True):
            starts: set[int] = set()
            for first, last in level:
                if first < 0 or last > len(old) or not _is_telling(old[first:last]):
                    continue
                if found := _find([compare(text) for text in old[first:last]], lines):
                    starts |= {index + block.offset - first for index in found}
                    matched = first, last
            if starts:
                # With two ranges at work, only the removed lines are sure to lie at the choice.
                return (starts, *matched) if len(starts) == 1 else (starts, block.offset, end)
    return set(), 0, 0


def _is_telling(lines: list[str]) -> bool:
    return any(text.strip() and not is_ellipsis(text) for text in lines)


def _find(wanted: list[str], lines: list[str]) -> list[int]:
    first, size = wanted[0], len(wanted)
    return [n for n, line in enumerate(lines) if line == first and lines[n : n + size] == wanted]


def _section(heading: str, lines: list[str]) -> range:
    """The lines that are indented under the heading, if the file has it just once."""
    opens = re.compile(rf"\s*{re.escape(heading)}(?!\w)").match
    found = [n for n, line in enumerate(lines) if heading and opens(line)]
    if len(found) != 1:
        return range(0)
    (top,) = found
    depth = len(_indent(lines[top]))
    ends = (
        n
        for n in range(top + 1, len(lines))
        if lines[n].strip() and len(_indent(lines[n])) <= depth
    )
    return range(top + 1, next(ends, len(lines)))


def _choose(
    starts: set[int], size: int, stated: int | None, cited: int | None, section: range, path: str
) -> int:
    """Of equal places, only one that the header or the finding names exactly is taken."""
    if not starts:
        raise PatchError(f"does not apply: its lines are not in {path}")
    named = {start for start in starts if start == stated}
    if cited is not None:
        named |= {start for start in starts if start < cited <= start + size}
    named = named or {start for start in starts if start in section}
    if len(starts) > 1 and len(named) != 1:
        raise PatchError(f"fits {len(starts)} places in {path}")
    return (named or starts).pop()


def _indent(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _reindented(text: str, pairs: list[tuple[str, str]]) -> str:
    """Shift an added line as the quoted lines had to be shifted to match the file."""
    indents = [(_indent(quoted), _indent(real)) for quoted, real in pairs if real.strip()]
    if not indents or not text.strip():
        return text
    own = _indent(text)
    quoted, real = indents[0]
    if quoted == real:
        return text
    if "\t" in real and "\t" not in quoted and len(quoted) >= len(real):
        return "\t" * (len(own) // (len(quoted) // len(real))) + text.lstrip()
    if own.startswith(quoted):
        return real + text.removeprefix(quoted)
    return real[: max(0, len(real) - len(quoted) + len(own))] + text.lstrip()


def _edit(path: str, lines: list[str], start: int, end: int, added: list[str]) -> Edit:
    """The new lines take the file's own line ending and keep its byte order mark."""
    near = lines[max(0, min(start, len(lines) - 2))] if lines else ""
    ending = "\r\n" if near.endswith("\r\n") else "\n"
    new = [text + ending for text in added]
    if new and start == 0 and lines and lines[0].startswith("\ufeff"):
        if end == 0:
            new, end = [*new, lines[0][1:]], 1
        new[0] = "\ufeff" + new[0].lstrip("\ufeff")
    if new and lines and end == len(lines) and not lines[-1].endswith("\n"):
        if start == end:
            start, new = start - 1, [lines[-1] + ending, *new]
        new[-1] = new[-1].removesuffix(ending)
    return Edit(path, start, end, tuple(new))
