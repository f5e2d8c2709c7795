"""A run that this process is carrying out, and how it may end."""

from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import anyio
from pydantic import BaseModel

from pidexd.core.clock import timestamp
from pidexd.core.errors import StorageError
from pidexd.core.redact import safe_message
from pidexd.engine.journal import Signal
from pidexd.records.run import Gate, Run, SkipReason

Accepted_co = TypeVar("Accepted_co", bound=BaseModel, covariant=True)


@dataclass(frozen=True)
class RunOutcome:
    gate: Gate
    message: str
    error: str | None = None
    route_to: str | None = None
    skipped: SkipReason | None = None

    def applied_to(self, run: Run) -> Run:
        """Return a finished copy, so that nobody sees a gate before it has been stored."""
        ended = run.model_copy()
        ended.lanes = [lane.model_copy() for lane in run.lanes]
        ended.follow_ups = [call.model_copy() for call in run.follow_ups]
        ended.adjudicator = run.adjudicator and run.adjudicator.model_copy()
        for lane in ended.all_lanes:
            if lane.unfinished:
                lane.end("skipped" if self.skipped else "cancelled", safe_message(self.message))
        ended.state, ended.finished_at = "finished", timestamp()
        ended.gate, ended.error, ended.message = self.gate, self.error, safe_message(self.message)
        ended.route_to, ended.skipped = self.route_to, self.skipped
        ended.reviewed = ended.has_a_review
        return ended


CANCELLED = RunOutcome("cancelled", "the run was cancelled")


@dataclass
class ActiveRun(Generic[Accepted_co]):
    run: Run
    _request: Accepted_co
    resumed: bool = False
    cancelled: bool = False
    # Its conductor has returned, and the outcome is being stored.
    closing: bool = False
    # It blocks the run once its conductor has finished, so that no other lane is cut short.
    storage_error: StorageError | None = None
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    # Fired when something from outside, such as the primary's artifact, has arrived.
    updated: Signal = field(default_factory=Signal)
    done: anyio.Event = field(default_factory=anyio.Event)

    @property
    def request(self) -> Accepted_co:
        """What its conductor needs to start or resume it. A request that joins may add to it."""
        return self._request

    def cancel(self) -> None:
        self.cancelled = True
        self.scope.cancel()


class Conductor(Protocol):
    """Takes one kind of run from wherever it stands to its outcome."""

    @property
    def request_type(self) -> type[BaseModel]: ...

    async def conduct(self, active: ActiveRun[Any]) -> RunOutcome: ...
