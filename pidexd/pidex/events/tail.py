"""Read the new lines of a file that is appended to, and now and then replaced or cut."""

import hashlib
import json
import os
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

_BATCH_BYTES = 8 * 1024 * 1024
_SIGNED_BYTES = 4096
_TELLING_BYTES = 4
_HISTORY_BYTES = 128 * 1024
# The `history` of a file that had some and was rewritten, so only a row's time can tell.
SOMEWHERE = -1


class Cursor(NamedTuple):
    """Stored as a list, so a new field goes last."""

    offset: int = 0
    # Of the bytes just before the offset: it shows whether the file still starts as it did.
    signature: str = ""
    inode: int = 0
    # How many bytes were there before pidexd first started, and were never acted on.
    history: int = 0
    inside_long_line: bool = False
    # The file's size and change time when it was last read to its end.
    seen: str = ""


@dataclass(frozen=True)
class Line:
    start: int
    # None for a line that is too long.
    text: str | None


@dataclass(frozen=True)
class Batch:
    lines: list[Line]
    cursor: Cursor
    # The file is not what it was, so it has been read from the top.
    rewound: bool
    more: bool
    modified: float


def stamp(info: os.stat_result) -> str:
    return f"{info.st_size}:{info.st_ctime_ns}"


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    return os.pread(file.fileno(), max(0, end - start), start)


def _encoding(file: BinaryIO) -> str:
    """From the first bytes alone, so that it cannot change as the file grows."""
    head = _read(file, 0, _TELLING_BYTES)
    encoding = json.detect_encoding(head).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        # Rows are decoded one by one, without the mark that gives the byte order.
        encoding += "-le" if head[0] == 0xFF else "-be"
    return encoding


def _signature(file: BinaryIO, offset: int) -> str:
    before = _read(file, max(0, offset - _SIGNED_BYTES), offset)
    return hashlib.sha256(before).hexdigest()[:16] if offset else ""


def _line_ends(data: bytes, encoding: str) -> list[int]:
    """CRLF counts as two, with a blank line between them."""
    ends = []
    for ending in ("\n".encode(encoding), "\r".encode(encoding)):
        found = data.find(ending)
        while found >= 0:
            if found % len(ending) == 0:
                ends.append(found + len(ending))
            found = data.find(ending, found + 1)
    return sorted(ends)


def _text(data: bytes, encoding: str) -> str:
    return data.decode(encoding, "replace").lstrip("\ufeff").strip()


def _is_whole_row(data: bytes, encoding: str) -> bool:
    """No beginning of a JSON object is an object itself, so this need not wait for its newline."""
    try:
        return isinstance(json.loads(data.decode(encoding).lstrip("\ufeff")), dict)
    except (ValueError, RecursionError):
        return False


def skip_history(path: str) -> Cursor:
    """A cursor after the file's last whole row. Only the file's end is read."""
    try:
        return _after_last_row(path)
    except FileNotFoundError:
        raise
    except OSError:
        return Cursor(history=SOMEWHERE)


def _after_last_row(path: str) -> Cursor:
    with open(path, "rb", buffering=0) as file:
        info = os.fstat(file.fileno())
        encoding = _encoding(file)
        offset = info.st_size
        if not _read(file, max(0, offset - 4), offset).endswith("\n".encode(encoding)):
            start = max(0, offset - _HISTORY_BYTES) // 4 * 4
            end = _read(file, start, offset)
            last = max(_line_ends(end, encoding), default=0)
            offset = offset if _is_whole_row(end[last:], encoding) else start + last
        return Cursor(offset, _signature(file, offset), info.st_ino, offset, seen=stamp(info))


def read_history(path: str, length: int) -> list[str]:
    """The first and the last lines of what was skipped."""
    with open(path, "rb") as file:
        encoding = _encoding(file)
        head = _read(file, 0, min(length, _HISTORY_BYTES))
        end = _read(file, max(len(head), length - _HISTORY_BYTES), length)
    return _text(head + end, encoding).replace("\r", "\n").split("\n")


def still_fits(path: str, cursor: Cursor) -> bool:
    with open(path, "rb") as file:
        return _signature(file, cursor.offset) == cursor.signature


def back_to(path: str, cursor: Cursor, line: Line) -> Cursor:
    """The cursor from which this line is read next."""
    with open(path, "rb") as file:
        signature = _signature(file, line.start)
    return Cursor(line.start, signature, cursor.inode, cursor.history)


def read_batch(path: str, cursor: Cursor, longest_line: int) -> Batch:
    with open(path, "rb") as file:
        info = os.fstat(file.fileno())
        replaced = info.st_ino != cursor.inode and cursor.history <= 0
        rewound = cursor.offset > 0 and (
            replaced or _signature(file, cursor.offset) != cursor.signature
        )
        if rewound:
            cursor = Cursor(history=SOMEWHERE if cursor.history else 0)
        encoding = _encoding(file)
        end = min(info.st_size, cursor.offset + max(_BATCH_BYTES, 2 * longest_line))
        data = _read(file, cursor.offset, end) if end >= _TELLING_BYTES else b""

        lines, used, skipping = [], 0, cursor.inside_long_line
        ends = _line_ends(data, encoding)
        rest = data[max(ends, default=0) :]
        unended = len(rest) > longest_line
        starts_a_line = bool(ends) or not skipping
        if unended or (rest and starts_a_line and _is_whole_row(rest, encoding)):
            ends.append(len(data) - (len(data) % len("\n".encode(encoding))))
        for line_end in ends:
            if line_end - used > longest_line and not skipping:
                lines.append(Line(cursor.offset + used, None))
            elif not skipping and (text := _text(data[used:line_end], encoding)):
                lines.append(Line(cursor.offset + used, text))
            used, skipping = line_end, False
        offset, more = cursor.offset + used, end < info.st_size
        cursor = cursor._replace(
            offset=offset,
            signature=_signature(file, offset),
            inode=info.st_ino,
            inside_long_line=skipping or unended,
            seen="" if more else stamp(info),
        )
        return Batch(lines, cursor, rewound, more, info.st_mtime)


class LineNumbers:
    """Counted only when a bad row needs one, so that old history costs nothing otherwise."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._offset = 0
        self._feeds = self._returns = 0

    def at(self, offset: int) -> int:
        with open(self._path, "rb") as file:
            encoding = _encoding(file)
            for start in range(self._offset, offset, _BATCH_BYTES):
                chunk = _read(file, start, min(offset, start + _BATCH_BYTES))
                text = chunk.decode(encoding, "replace")
                self._feeds += text.count("\n")
                self._returns += text.count("\r")
        self._offset = offset
        return 1 + max(self._feeds, self._returns)
