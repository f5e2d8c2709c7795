"""What the host remembers of one container between lanes, runs and restarts.

It is changed only by whoever holds the container's turn, and no lane can reach it.
"""

import contextlib
import hashlib
import marshal
import time
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pidexd.config.places import Places
from pidexd.core.errors import StorageError
from pidexd.core.files import write_atomically
from pidexd.core.text import display_path
from pidexd.execution.container.fence import Baseline
from pidexd.records.run import LaneOutcome
from pidexd.source.base import WorkspaceError

_UNCLAIMED_OUTCOME_SECONDS = 30 * 86400


class Stray(BaseModel):
    """Content that a lane left at a path that was not its own."""

    size: int
    # None if it could not be read. Then nothing at that path is trusted until it has gone.
    digest: str | None
    # Whether it still counts with more text after it. A file that was cut short does not, or the
    # restored original would.
    as_prefix: bool

    @classmethod
    def of(cls, data: bytes | None, size_before: int) -> "Stray":
        if data is None:
            return cls(size=0, digest=None, as_prefix=False)
        digest = hashlib.sha256(data).hexdigest()
        return cls(size=len(data), digest=digest, as_prefix=len(data) >= max(1, size_before))

    def is_in(self, data: bytes) -> bool:
        part = data[: self.size] if self.as_prefix else data
        return self.digest in (None, hashlib.sha256(part).hexdigest())


class Strays(BaseModel):
    """What lanes did under the archived folders, and the archive must not follow."""

    written: dict[str, list[Stray]] = {}
    deleted: set[str] = set()

    def add(self, path: str, stray: Stray | None) -> None:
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


class ContainerRecords:
    def __init__(self, places: Places, container_name: str) -> None:
        self.folder = Path(places.private, "sandboxes", container_name)
        self._baseline = self.folder / "unjudged-lane"
        self._strays = self.folder / "strays.json"

    def make(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot make {self.folder}: {error.strerror}") from None
        # Those of a command that was killed, which nobody takes up again.
        for path in self.folder.glob("*.outcome"):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < time.time() - _UNCLAIMED_OUTCOME_SECONDS:
                    path.unlink()

    def begin_lane(self, baseline: Baseline) -> None:
        write_atomically(self._baseline, marshal.dumps(tuple(baseline)))

    def unjudged_lane(self) -> Baseline | None:
        try:
            return Baseline._make(marshal.loads(self._baseline.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, EOFError, ValueError, TypeError):
            raise _damaged(self._baseline) from None

    def end_lane(self, job_name: str, outcome: LaneOutcome | None) -> None:
        if outcome:
            write_atomically(self._outcome(job_name), outcome.model_dump_json().encode())
        self._baseline.unlink(missing_ok=True)

    def outcome(self, job_name: str) -> LaneOutcome | None:
        try:
            return LaneOutcome.model_validate_json(self._outcome(job_name).read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):
            raise _damaged(self._outcome(job_name)) from None

    def drop_outcome(self, job_name: str) -> None:
        self._outcome(job_name).unlink(missing_ok=True)

    def strays(self) -> Strays:
        try:
            return Strays.model_validate_json(self._strays.read_bytes())
        except FileNotFoundError:
            return Strays()
        except (OSError, ValidationError):
            raise _damaged(self._strays) from None

    def keep_strays(self, strays: Strays) -> None:
        if strays.written or strays.deleted or self._strays.exists():
            write_atomically(self._strays, strays.model_dump_json().encode(), durable=True)

    def _outcome(self, job_name: str) -> Path:
        return self.folder / f"{job_name}.outcome"


def _damaged(path: Path) -> WorkspaceError:
    return WorkspaceError(f"{path} is damaged; check the container's workspace, then remove it")
