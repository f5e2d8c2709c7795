"""The events that every step of a run publishes."""

from typing import Literal

from pydantic import BaseModel, Field

from pidexd.core.clock import timestamp
from pidexd.records.run import Gate, Lane, LaneStatus, Run, RunState

EventType = Literal["run.accepted", "run.changed", "lane.started", "lane.finished", "run.finished"]


class RunEvent(BaseModel):
    type: EventType
    time: str = Field(default_factory=timestamp)
    run_id: str
    state: RunState
    gate: Gate | None = None
    lane_id: str | None = None
    status: LaneStatus | None = None

    @classmethod
    def of(cls, type: EventType, run: Run, lane: Lane | None = None) -> "RunEvent":
        return cls(
            type=type,
            run_id=run.run_id,
            state=run.state,
            gate=run.gate,
            lane_id=lane.lane_id if lane else None,
            status=lane.status if lane else None,
        )
