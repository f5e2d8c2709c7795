"""What lanes wrote to paths that were not their own, which the archive must not copy."""

import hashlib
from collections.abc import Collection

from pydantic import BaseModel

from pidexd.core.text import display_path


class StrayWrite(BaseModel):
    """Content that a lane left at a path that was not its own."""

    size: int
    # None if it could not be read. Then nothing at that path is trusted until it has gone.
    digest: str | None
    # Whether it still counts with more text after it. A file that was cut short does not, or the
    # restored original would.
    as_prefix: bool

    @classmethod
    def of(cls, data: bytes | None, size_before: int) -> "StrayWrite":
        if data is None:
            return cls(size=0, digest=None, as_prefix=False)
        digest = hashlib.sha256(data).hexdigest()
        return cls(size=len(data), digest=digest, as_prefix=len(data) >= max(1, size_before))

    def is_in(self, data: bytes) -> bool:
        part = data[: self.size] if self.as_prefix else data
        return self.digest in (None, hashlib.sha256(part).hexdigest())


class StrayWrites(BaseModel):
    """What lanes did under the archived folders, and the archive must not follow."""

    written: dict[str, list[StrayWrite]] = {}
    deleted: set[str] = set()

    def add(self, path: str, stray: StrayWrite | None) -> None:
        path = display_path(path)
        if stray is None:
            self.deleted.add(path)
        elif stray not in (known := self.written.setdefault(path, [])):
            known.append(stray)

    def taints(self, path: str, data: bytes) -> bool:
        return any(stray.is_in(data) for stray in self.written.get(path, ()))

    def forget_mended(self, present: Collection[str]) -> None:
        self.deleted.difference_update(present)
        for path in self.written.keys() - present:
            self.written[path] = [stray for stray in self.written[path] if stray.digest]
            if not self.written[path]:
                del self.written[path]
