"""A lane's log on disk: redacted, printable and capped. It keeps the start and the end."""

import contextlib
import functools
import os
import re
from collections.abc import Collection
from pathlib import Path

from pidexd.core.capture import Tail, WholeLines
from pidexd.core.errors import StorageError
from pidexd.core.files import write_atomically
from pidexd.core.redact import (
    KEY_REACH,
    PRIVATE_KEY,
    hard_coded_secrets,
    hide_values,
    redact_code,
    with_secrets_of,
)
from pidexd.core.text import printable

# While a lane runs past the cap, the end of its log is in a file with this suffix.
LIVE_END_SUFFIX = ".end"

_LONGEST_LINE = 16 * 1024
# Beyond this much, what is left out of a log is not searched for secrets either.
_MOST_SEARCHED = 8 * 1024 * 1024
_KEY_START = "-----BEGIN PRIVATE KEY-----"
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z ]{0,30}PRIVATE KEY")
_CUT_WORD = re.compile(r"\S{1,300}(?= \[[\d,]+ more bytes on this line\]$)")


class TranscriptWriter:
    def __init__(self, path: str, limit: int, prompt: str = "") -> None:
        self._path = path
        self._prompt = prompt
        self._end = Tail(limit // 4)
        self._limit = limit
        self._streams = {name: WholeLines(_LONGEST_LINE) for name in ("stdout", "stderr")}
        # What must be put before the next lines, so that a key which began earlier is known.
        self._key_start = ""
        self.has_unshown_end = False
        # The hard-coded secrets in the lane's output, which it may repeat without their names.
        self.seen: frozenset[str] = frozenset()

    @functools.cached_property
    def _room(self) -> int:
        """An earlier start of the same lane has used some of it."""
        used = os.path.getsize(self._path) if os.path.exists(self._path) else 0
        return self._limit - self._limit // 4 - 100 - used

    @functools.cached_property
    def _secrets_in_prompt(self) -> set[str]:
        return hard_coded_secrets(self._prompt)

    def write(self, stream: str, chunk: bytes, seen: Collection[str] = ()) -> None:
        """`seen` holds the secrets in those parts of the lane's output that no chunk shows."""
        self.seen |= set(seen)
        self._add(self._streams[stream].feed(chunk))

    def close(self) -> None:
        for lines in self._streams.values():
            self._add(lines.finish())
        self._append(self._held_back())
        hide_in_transcript(self._path, self.seen)
        with contextlib.suppress(OSError):
            os.unlink(self._path + LIVE_END_SUFFIX)

    def show_end(self) -> None:
        """Let a reader follow the log although its end cannot be appended yet."""
        self.has_unshown_end = False
        with contextlib.suppress(StorageError):
            write_atomically(Path(self._path + LIVE_END_SUFFIX), self._held_back())

    def _held_back(self) -> bytes:
        end, note, key_start = self._end.value(), "", self._key_start
        if self._end.dropped:
            note = f"\n[{self._end.dropped:,} bytes left out]\n"
            # What was left out may hold a key's first line, or its last.
            if first_edge := _KEY_EDGE.search(end.decode("utf-8", "replace")):
                self._key_start = _KEY_START if first_edge[1] == "END" else ""
        cleaned = self._clean(end)
        self._key_start = key_start
        return note.encode() + cleaned

    def _add(self, block: bytes) -> None:
        if self._end.dropped < _MOST_SEARCHED:
            self.seen = with_secrets_of(printable(block.decode("utf-8", "replace")), self.seen)
        if self._room > 0 and block:
            fits = block.rfind(b"\n", 0, self._room) + 1
            cleaned = self._clean(block[:fits])[: self._room]
            self._append(cleaned)
            self._room = self._room - max(fits, len(cleaned)) if fits == len(block) else 0
            block = block[fits:]
        self._end.add(block)
        self.has_unshown_end |= bool(block)

    def _clean(self, block: bytes) -> bytes:
        text = printable(block.decode("utf-8", "replace"))
        # A key's lines may arrive one at a time, and the redactor knows it by its first.
        whole = self._key_start + text
        if self._key_start and text and PRIVATE_KEY.match(whole):
            text = _KEY_START + text
        self._key_start = _open_key(whole)
        text = redact_code(text, self._secrets_in_prompt | self.seen)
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


def hide_in_transcript(path: str, secrets: Collection[str]) -> None:
    """Hide secrets that were found only after they had been written.

    No other byte moves, since a reader who follows the log asks for the rest by its offset.
    """
    if secrets:
        with contextlib.suppress(OSError), open(path, "r+b") as file:
            text = file.read().decode("utf-8", "surrogateescape")
            file.seek(0)
            file.write(
                hide_values(text, secrets, same_size=True).encode("utf-8", "surrogateescape")
            )


def _open_key(text: str) -> str:
    """The start of a key that has not ended, or of what the next lines may show to be one."""
    edges = list(_KEY_EDGE.finditer(text))
    if not edges or edges[-1][1] == "END":
        return ""
    rest = text[edges[-1].start() :]
    if any(key.end() == len(text) for key in PRIVATE_KEY.finditer(text)):
        return _KEY_START
    return rest if len(rest) < KEY_REACH else ""
