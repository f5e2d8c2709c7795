"""Read the new lines of a file that is appended to, and now and then replaced or cut."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from typing import BinaryIO

from pidexd.core.text import sniff_encoding

_BATCH_BYTES = 8 * 1024 * 1024
_SIGNED_BYTES = 4096
_HISTORY_BYTES = 128 * 1024


@dataclass(frozen=True)
class Cursor:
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


def _signature(file: BinaryIO, offset: int) -> str:
    before = _read(file, max(0, offset - _SIGNED_BYTES), offset)
    return hashlib.sha256(before).hexdigest()[:16] if offset else ""


def _line_ends(data: bytes, encoding: str) -> list[int]:
    newline = "\n".encode(encoding)
    ends, found = [], data.find(newline)
    while found >= 0:
        if found % len(newline) == 0:
            ends.append(found + len(newline))
        found = data.find(newline, found + 1)
    return ends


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
    with open(path, "rb") as file:
        info = os.fstat(file.fileno())
        encoding = sniff_encoding(_read(file, 0, 64))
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
        head = _read(file, 0, min(length, _HISTORY_BYTES))
        end = _read(file, max(len(head), length - _HISTORY_BYTES), length)
    return _text(head + end, sniff_encoding(head)).split("\n")


def read_batch(path: str, cursor: Cursor, longest_line: int) -> Batch:
    with open(path, "rb") as file:
        info = os.fstat(file.fileno())
        replaced = info.st_ino != cursor.inode and not cursor.history
        rewound = cursor.offset > 0 and (
            replaced or _signature(file, cursor.offset) != cursor.signature
        )
        if rewound:
            cursor = Cursor()
        encoding = sniff_encoding(_read(file, 0, 64))
        end = min(info.st_size, cursor.offset + max(_BATCH_BYTES, 2 * longest_line))
        data = _read(file, cursor.offset, end)

        lines, used, skipping = [], 0, cursor.inside_long_line
        ends = _line_ends(data, encoding)
        rest = data[max(ends, default=0) :]
        unended = len(rest) > longest_line
        if unended or (rest and _is_whole_row(rest, encoding)):
            ends.append(len(data) - (len(data) % len("\n".encode(encoding))))
        for line_end in ends:
            if line_end - used > longest_line and not skipping:
                lines.append(Line(cursor.offset + used, None))
            elif not skipping and (text := _text(data[used:line_end], encoding)):
                lines.append(Line(cursor.offset + used, text))
            used, skipping = line_end, False
        offset, more = cursor.offset + used, end < info.st_size
        cursor = replace(
            cursor,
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
        self._number = 1

    def at(self, offset: int) -> int:
        with open(self._path, "rb") as file:
            encoding = sniff_encoding(_read(file, 0, 64))
            for start in range(self._offset, offset, _BATCH_BYTES):
                chunk = _read(file, start, min(offset, start + _BATCH_BYTES))
                self._number += chunk.decode(encoding, "replace").count("\n")
        self._offset = offset
        return self._number
