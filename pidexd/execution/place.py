"""The interface of a place where lanes run: the host, or a container."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol

from pidexd.records.job import LaneJob
from pidexd.records.run import FenceReport, Lane, LaneOutcome, Run
from pidexd.runners.base import Answer
from pidexd.source.base import Workspace, WorkspaceError

# These bring in all that reads a review, which a request that starts no lane must not pay for.
if TYPE_CHECKING:
    from pidexd.execution.checking import Mailbox
    from pidexd.execution.outcome import ArtifactContent
    from pidexd.execution.supervisor import Launch


class Attempt(Protocol):
    """One job inside its fence. `lifecycle.run_lane` calls these in the order given here."""

    # What must be taken out of whatever the job wrote.
    secrets: list[str]

    async def set_up(self) -> Launch:
        """Take the fence's first snapshot, and give the command that runs the job inside it."""

    async def reset(self) -> bool:
        """Get ready to start the program again. False if that could not help."""

    async def compare(self) -> FenceReport:
        """Take the second snapshot and judge the difference."""

    async def read_artifact(self, answer: Answer) -> ArtifactContent: ...

    async def settle(self, outcome: LaneOutcome, content: ArtifactContent) -> None:
        """Publish the artifact if the outcome names it, and otherwise remove it."""

    async def abandon(self) -> None:
        """Called in place of the remaining steps when one of them has failed."""


class Place(Protocol):
    """One run's view of that place."""

    @property
    def workspace(self) -> Workspace: ...

    @property
    def fence_name(self) -> str: ...

    @property
    def private_view(self) -> bool:
        """Its fence shows lanes a frozen view, and throws their writes away."""

    @property
    def waits_for_primary(self) -> bool:
        """Its fence cannot tell writers apart, so lanes start once the primary has finished."""

    @property
    def stops_at_fence_failure(self) -> bool: ...

    async def prepare(self, run: Run) -> None:
        """Choose the fence and note it on the run. Called only once lanes are sure to run."""

    def lock(self) -> AbstractAsyncContextManager[None]:
        """Held around each lane and each write of pidexd's own, where they must not overlap."""

    async def why_no_isolation(self) -> str | None:
        """What keeps proofs and untrusted lanes from running here. Call `prepare` first."""

    async def existing(self, job: LaneJob, paths: Sequence[str]) -> set[str]:
        """Those of the paths that the job would find when it starts."""

    async def mailbox(self, job: LaneJob) -> Mailbox | None:
        """Where the job's checker can go, once its attempt is set up. None if it can go nowhere."""

    def attempt(self, job: LaneJob) -> Attempt: ...

    async def recover(self, job: LaneJob, backend: str | None) -> LaneOutcome | None:
        """The outcome of an attempt that was cut short. Without one, the job can be run again."""

    async def release(self, job: LaneJob) -> None:
        """Drop what `recover` would have needed. Called once the outcome is stored."""

    async def archive(self, run: Run, lane: Lane) -> None:
        """Bring the lane's artifact to the host, if it is elsewhere, and note that on the lane."""


async def require_isolation(place: Place) -> None:
    if reason := await place.why_no_isolation():
        raise WorkspaceError(f"untrusted code cannot be reviewed here: {reason}")
