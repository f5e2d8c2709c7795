"""What a pipeline adds to a review: its primary reviewer, its routes and its own skip."""

from dataclasses import dataclass
from typing import Protocol

from pidexd.engine.active import ActiveRun
from pidexd.records.reading import Reading
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Run
from pidexd.review.accepted import AcceptedReview
from pidexd.source.base import Workspace

ORCHESTRATOR = "orchestrator"


@dataclass(frozen=True)
class Terms:
    """A pipeline's facts for the gate. The defaults are those of a review without one."""

    # The routes by which an adjudicator may go on, and those that no rejection may take.
    forward: tuple[str, ...] = (ORCHESTRATOR,)
    later: tuple[str, ...] = ()
    on_approval: str = ORCHESTRATOR
    on_rejection: str = ORCHESTRATOR
    correction: str = ORCHESTRATOR
    # The route of a run that goes on with no lane's review.
    unreviewed: str | None = None
    # Why the pipeline goes on whatever anybody finds.
    closed: str | None = None
    # What only the user can settle.
    question: str | None = None
    # Why the primary sends the work back.
    objection: str | None = None
    # Nobody else will review this work.
    needs_a_lane: bool = False
    is_out_of_corrections: bool = False
    # Warnings for a run that is sent back.
    on_correction: tuple[str, ...] = ()


class Pipeline(Protocol):
    """A review works without one: each method's own body is what it then does."""

    async def complete(self, accepted: AcceptedReview) -> None:
        """Fill in what the request leaves out and the pipeline knows."""
        return

    async def attach(self, run: Run, request: ReviewRequest) -> None:
        """Give a new run its primary review, as far as that can be read yet."""
        return

    def spares_lanes(self, run: Run, request: ReviewRequest) -> str | None:
        """Why the run should have no lanes, by the pipeline's own rule."""
        return None

    def is_unread(self, run: Run) -> bool:
        """Whether a run without lanes must still wait for its primary, or read it."""
        return False

    async def read_primary(self, run: Run, workspace: Workspace) -> None:
        """Bring the run's primary up to date, unless it is still awaited."""
        return

    async def wait_for_primary(
        self, active: ActiveRun[AcceptedReview], workspace: Workspace
    ) -> None:
        """Wait until the primary is there, and read it. Raises PidexdError if it never comes."""
        return

    def reading_of(self, run: Run, text: str) -> Reading:
        """The findings in the primary's artifact."""
        return Reading()

    def terms(self, run: Run, request: ReviewRequest) -> Terms:
        return Terms()


class NoPipeline(Pipeline):
    """Reviews that stand alone."""
