"""A run that this process is carrying out, and how it may end."""

from dataclasses import dataclass, field
from typing import Protocol

import anyio

from pidexd.core.clock import timestamp
from pidexd.core.redact import safe_message
from pidexd.engine.journal import Signal
from pidexd.records.run import Gate, Run, SkipReason


@dataclass(frozen=True)
class RunOutcome:
    gate: Gate
    message: str
    error: str | None = None
    route_to: str | None = None
    skipped: SkipReason | None = None

    def applied_to(self, run: Run) -> Run:
        """A finished copy, so that nobody sees a gate that has not been stored."""
        ended = run.model_copy()
        ended.lanes = [lane.model_copy() for lane in run.lanes]
        ended.adjudicator = run.adjudicator and run.adjudicator.model_copy()
        for lane in ended.all_lanes:
            if lane.unfinished:
                lane.end("skipped" if self.skipped else "cancelled", safe_message(self.message))
        ended.state, ended.finished_at = "finished", timestamp()
        ended.gate, ended.error, ended.message = self.gate, self.error, safe_message(self.message)
        ended.route_to, ended.skipped = self.route_to, self.skipped
        ended.reviewed = any(lane.status == "success" for lane in ended.lanes)
        return ended


@dataclass
class ActiveRun:
    run: Run
    # The JSON that its conductor needs to start or resume it.
    request: str
    resumed: bool = False
    cancelled: bool = False
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    # Fired when something from outside, such as the primary's artifact, has arrived.
    updated: Signal = field(default_factory=Signal)
    done: anyio.Event = field(default_factory=anyio.Event)


class Conductor(Protocol):
    """Takes one kind of run from wherever it stands to its outcome."""

    async def conduct(self, active: ActiveRun) -> RunOutcome: ...


class Recorder(Protocol):
    """Hears of a run's outcome before the run shows as finished."""

    async def run_finished(self, run: Run) -> None: ...
