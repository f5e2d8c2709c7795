"""Store each step of a run together with its event, then wake whoever is waiting."""

from collections.abc import Callable

import anyio
import structlog
from pydantic import BaseModel

from pidexd.engine.store.runs import RunStore
from pidexd.records.events import EventType, RunEvent
from pidexd.records.run import Lane, Run

log = structlog.get_logger()

Observer = Callable[[RunEvent, Run, Lane | None], None]


class Signal:
    """An event that can fire again. Take `next` before looking for changes, to miss none."""

    def __init__(self) -> None:
        self.next = anyio.Event()

    def fire(self) -> None:
        self.next.set()
        self.next = anyio.Event()


class Journal:
    def __init__(self, store: RunStore, owner: str | None) -> None:
        self.store = store
        self.owner = owner
        self.published = Signal()
        self.observers: list[Observer] = [_log]

    async def open(self, run: Run, request: BaseModel, key: str | None) -> None:
        events = [RunEvent.of("run.accepted", run)]
        if run.state == "finished":
            events.append(RunEvent.of("run.finished", run))
        await self.store.insert(run, request, events, key, self.owner)
        self._publish(events[-1], run, None)

    async def commit(
        self,
        type: EventType,
        run: Run,
        lane: Lane | None = None,
        *,
        request: BaseModel | None = None,
    ) -> None:
        event = RunEvent.of(type, run, lane)
        await self.store.update(run, event, request)
        self._publish(event, run, lane)

    def _publish(self, event: RunEvent, run: Run, lane: Lane | None) -> None:
        for observe in self.observers:
            observe(event, run, lane)
        self.published.fire()


def _log(event: RunEvent, run: Run, lane: Lane | None) -> None:
    facts: dict[str, object] = {"run_id": run.run_id, "project": run.project_key}
    facts |= {"trigger": run.trigger, "state": run.state}
    if lane:
        facts |= lane.model_dump(
            include={"lane_id", "role", "status", "error", "warning_type", "message"}
            | {"verdict", "duration_ms"},
            exclude_none=True,
        )
    elif event.type == "run.finished":
        facts |= {"gate": run.gate, "skipped": run.skipped, "reviewed": run.reviewed}
        facts |= {"error": run.error, "message": run.message}
    if lane:
        is_warning = lane.status == "failed"
    else:
        is_warning = run.gate == "blocked" or bool(run.config_errors)
    (log.warning if is_warning else log.info)(event.type, **facts)
