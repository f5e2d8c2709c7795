"""What the host remembers of one container between lanes, runs and restarts.

It is changed only by whoever holds the container's lock, and no lane can reach it.
"""

import contextlib
import marshal
import time
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pidexd.config.places import Places
from pidexd.core.errors import StorageError
from pidexd.core.files import write_atomically
from pidexd.execution.container.fence import ContainerBaseline
from pidexd.records.run import LaneOutcome
from pidexd.source.base import WorkspaceError

_UNCLAIMED_OUTCOME_SECONDS = 30 * 86400
_Record = TypeVar("_Record", bound=BaseModel)


class ContainerRecords:
    def __init__(self, places: Places, container_name: str) -> None:
        self.folder = Path(places.private, "sandboxes", container_name)
        self._baseline = self.folder / "unjudged-lane"

    def make(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot make {self.folder}: {error.strerror}") from None
        # A one-off command that was killed never comes back for its outcomes.
        for path in self.folder.glob("*.outcome"):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < time.time() - _UNCLAIMED_OUTCOME_SECONDS:
                    path.unlink()

    def begin_lane(self, baseline: ContainerBaseline) -> None:
        write_atomically(self._baseline, marshal.dumps(tuple(baseline)))

    def unjudged_lane(self) -> ContainerBaseline | None:
        try:
            return ContainerBaseline._make(marshal.loads(self._baseline.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, EOFError, ValueError, TypeError):
            raise _damaged(self._baseline) from None

    def end_lane(self, job_name: str, outcome: LaneOutcome | None) -> None:
        if outcome:
            write_atomically(self._outcome(job_name), outcome.model_dump_json().encode())
        self._baseline.unlink(missing_ok=True)

    def outcome(self, job_name: str) -> LaneOutcome | None:
        return read_record(self._outcome(job_name), LaneOutcome)

    def drop_outcome(self, job_name: str) -> None:
        self._outcome(job_name).unlink(missing_ok=True)

    def _outcome(self, job_name: str) -> Path:
        return self.folder / f"{job_name}.outcome"


def read_record(path: Path, kind: type[_Record]) -> _Record | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError):
        raise _damaged(path) from None


def _damaged(path: Path) -> WorkspaceError:
    return WorkspaceError(f"{path} is damaged; check the container's workspace, then remove it")
