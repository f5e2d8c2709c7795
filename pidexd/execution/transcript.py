"""A lane's log on disk: redacted, printable and capped. It keeps the start and the end."""

import contextlib
import functools
import os
import re

from pidexd.core.capture import Tail, WholeLines
from pidexd.core.redact import redact
from pidexd.core.text import printable

_LONGEST_LINE = 16 * 1024
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z ]{0,30}PRIVATE KEY")
_CUT_WORD = re.compile(r"\S{1,300}(?= \[[\d,]+ more bytes on this line\]$)")


class Transcript:
    def __init__(self, path: str, limit: int) -> None:
        self._path = path
        self._end = Tail(limit // 4)
        self._limit = limit
        self._streams = {name: WholeLines(_LONGEST_LINE) for name in ("stdout", "stderr")}
        self._inside_key = False

    @functools.cached_property
    def _room(self) -> int:
        """An earlier start of the same lane has used some of it."""
        used = os.path.getsize(self._path) if os.path.exists(self._path) else 0
        return self._limit - self._limit // 4 - 100 - used

    def write(self, stream: str, chunk: bytes) -> None:
        self._add(self._streams[stream].feed(chunk))

    def close(self) -> None:
        for lines in self._streams.values():
            self._add(lines.finish())
        if self._end.dropped:
            self._append(f"\n[{self._end.dropped:,} bytes left out]\n".encode())
        end = self._end.value()
        if self._end.dropped:
            # What was left out may hold a key's first line, or its last.
            first_edge = _KEY_EDGE.search(end.decode("utf-8", "replace"))
            self._inside_key = first_edge[1] == "END" if first_edge else self._inside_key
        self._append(self._clean(end))

    def _add(self, block: bytes) -> None:
        if self._room > 0 and block:
            fits = block.rfind(b"\n", 0, self._room) + 1
            cleaned = self._clean(block[:fits])[: self._room]
            self._append(cleaned)
            self._room = self._room - max(fits, len(cleaned)) if fits == len(block) else 0
            block = block[fits:]
        self._end.add(block)

    def _clean(self, block: bytes) -> bytes:
        text = printable(block.decode("utf-8", "replace"))
        # A key's lines may arrive one at a time, and the redactor knows it by its first.
        if self._inside_key and text:
            text = f"-----BEGIN PRIVATE KEY-----{text}"
        if edges := _KEY_EDGE.findall(text):
            self._inside_key = edges[-1] == "BEGIN"
        text = redact(text)
        if " more bytes on this line]" in text:
            # The cut may have gone through a secret.
            text = "\n".join(
                line[:-400] + _CUT_WORD.sub("…", line[-400:]) for line in text.split("\n")
            )
        return text.encode()

    def _append(self, data: bytes) -> None:
        # A log that cannot be written is no reason to lose the review.
        with contextlib.suppress(OSError):
            if data:
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
                with open(self._path, "ab") as file:
                    file.write(data)
