"""The interface of a place where lanes execute."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from pidexd.records.job import LaneJob
from pidexd.records.run import Lane, LaneOutcome, Run
from pidexd.source.base import Workspace


class Place(Protocol):
    """One run's view of that place."""

    @property
    def workspace(self) -> Workspace: ...

    @property
    def waits_for_primary(self) -> bool:
        """Its fence cannot tell writers apart, so lanes start once the primary has finished."""

    @property
    def stops_at_fence_failure(self) -> bool: ...

    async def prepare(self, run: Run) -> None:
        """Choose the fence and note it on the run. Called only once lanes are sure to run."""

    def lock(self) -> AbstractAsyncContextManager[None]:
        """Held around each lane and each write of pidexd's own, where they must not overlap."""

    async def run(self, job: LaneJob) -> LaneOutcome:
        """Run the lane in its fence and publish its artifact."""

    async def recover(self, job: LaneJob, backend: str | None) -> LaneOutcome | None:
        """After an attempt was cut short: its outcome if it has one, else clear the way."""

    async def release(self, job: LaneJob) -> None:
        """Drop what `recover` would have needed. Called once the outcome is stored."""

    async def archive(self, run: Run, lane: Lane) -> None:
        """Bring the lane's artifact to the host, if it is elsewhere, and note that on the lane."""
