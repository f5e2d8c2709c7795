"""Keep a bounded part of an unbounded stream."""


class Tail:
    """The last `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self.dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        excess = len(self._kept) - self._limit
        if excess > 0:
            del self._kept[:excess]
            self.dropped += excess

    def value(self) -> bytes:
        if not self.dropped:
            return bytes(self._kept)
        # The first word is dropped: it may be the end of a secret, which no pattern would match.
        return b"".join(bytes(self._kept).split(None, 1)[1:])


class WholeLines:
    """Regroups chunks into blocks of whole lines, cutting any line longer than `limit`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pending = bytearray()
        self._cut = 0

    def feed(self, chunk: bytes) -> bytes:
        first, last = chunk.find(b"\n"), chunk.rfind(b"\n")
        if first < 0:
            self._hold(chunk)
            return b""
        self._hold(chunk[:first])
        block = self._release() + chunk[first : last + 1]
        self._hold(chunk[last + 1 :])
        return block

    def finish(self) -> bytes:
        return self._release() + b"\n" if self._pending else b""

    def _hold(self, part: bytes) -> None:
        room = self._limit - len(self._pending)
        self._pending += part[:room]
        self._cut += max(0, len(part) - room)

    def _release(self) -> bytes:
        line = bytes(self._pending)
        if self._cut:
            line += f" [{self._cut:,} more bytes on this line]".encode()
        self._pending, self._cut = bytearray(), 0
        return line
