"""Accept runs, carry each out as a task, and take them up again after a restart."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio
import structlog
from anyio.abc import TaskGroup
from pydantic import BaseModel, ValidationError

from pidexd.config.lanes import split_lane_id
from pidexd.config.settings import Settings
from pidexd.core.errors import TRY_AGAIN, NotFoundError, PidexdError, StorageError
from pidexd.core.processes import is_alive
from pidexd.core.tasks import shielded
from pidexd.engine.active import CANCELLED, ActiveRun, Conductor, RunOutcome
from pidexd.engine.journal import Journal
from pidexd.engine.keys import KeyConflictError, RequestKey
from pidexd.engine.recorders import HealthRecorder, health_id
from pidexd.engine.store.runs import Unfinished
from pidexd.records.run import Run

QUEUE_FULL = "queue-full"

_POLL_SECONDS = 0.1
_SETTLE_SECONDS = 2
_STORAGE_RETRY_SECONDS = 1
_ORPHANED = RunOutcome("blocked", "the command that ran it was killed", "interrupted")

log = structlog.get_logger()


class StoppingError(PidexdError):
    code = "daemon-stopping"
    status = TRY_AGAIN

    def __init__(self) -> None:
        super().__init__("the daemon is stopping; unfinished runs go on when it is started again")


class Engine:
    def __init__(
        self,
        journal: Journal,
        tasks: TaskGroup,
        settings: Callable[[], Settings],
        health: HealthRecorder,
        conductor_of: Callable[[str], Conductor],
    ) -> None:
        self.journal = journal
        self._conductor_of = conductor_of
        # Called with each run whose gate has been stored, to free what it held.
        self.release: Callable[[Run], Awaitable[None]] | None = None
        # Called with each run that was carried out here, before its waiters hear of its gate.
        self.deliver: Callable[[Run], Awaitable[None]] | None = None
        self.active: dict[str, ActiveRun[Any]] = {}
        # Held from looking for an existing run to storing a new one.
        self.admission = anyio.Lock(fast_acquire=True)
        self.stopping = False
        self._store = journal.store
        self._tasks = tasks
        self._settings = settings
        self._health = health
        self._started = anyio.Event()

    async def accept(self, run: Run, request: BaseModel, key: RequestKey | None = None) -> Run:
        """Store and start the run, which may be finished already. Hold `admission` for this."""
        if self.stopping:
            raise StoppingError
        for lane in run.lanes:
            # An id under which no health can be recorded is refused before a model is paid.
            split_lane_id(health_id(lane))
        limit = self._settings().limits.queue
        if run.state != "finished" and len(self.active) >= limit:
            raise PidexdError(
                f"{limit} runs are unfinished (limits.queue); try again when some have ended",
                code=QUEUE_FULL,
                status=TRY_AGAIN,
            )
        with anyio.CancelScope(shield=True):
            await self.journal.open(run, request, key.stored if key else None)
            if run.state != "finished":
                self._start_task(ActiveRun(run, request))
            elif run.gate == "blocked":
                await self._health.run_finished(run)
        return run

    def of_pipeline(self, pipeline_id: str) -> list[ActiveRun[Any]]:
        """The active runs with that pipeline id, in any project, oldest first."""
        return [active for active in self.active.values() if active.run.pipeline_id == pipeline_id]

    async def by_key(self, key: RequestKey | None) -> Run | None:
        found = await self._store.by_key(key) if key else None
        if not (key and found):
            return None
        run_id, body = found
        if body and key.body and body != key.body:
            raise KeyConflictError(
                f"idempotency_key: {key.key} was used for another request, which is run {run_id}"
            )
        return await self.get(run_id)

    async def get(self, run_id: str) -> Run:
        active = self.active.get(run_id)
        run = active.run if active else await self._store.get(run_id)
        if run is None:
            raise NotFoundError(f"there is no run {run_id}", code="run-not-found")
        return run

    async def wait(self, run_id: str) -> Run:
        if active := self.active.get(run_id):
            await active.done.wait()
            if active.run.state == "finished":
                return active.run
        # Another process has it.
        while (run := await self.get(run_id)).state != "finished":
            if self.stopping:
                raise StoppingError
            await self._end_if_orphaned(run_id)
            await anyio.sleep(_POLL_SECONDS)
        return run

    async def cancel(self, run_id: str) -> None:
        run = await self.get(run_id)
        is_finished = run.state == "finished"
        if active := self.active.get(run_id):
            active.cancel()
        if is_finished:
            return
        await self._store.request_cancel(run_id)
        if not active:
            # If its daemon is down, the next one would otherwise pay for its children.
            await self._cancel_children(run_id)
            await self._end_if_orphaned(run_id)

    @contextlib.asynccontextmanager
    async def as_parent(
        self, parent: ActiveRun[Any], tidy: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[None]:
        """Enclose the work of a run that starts others. They end with it, and then `tidy` runs.

        A daemon that merely stops leaves them all unfinished, and takes them up when it starts.
        """
        try:
            yield
        except* StoppingError:
            # This is no failure of the parent, and `abandon` soon ends the wait.
            await anyio.sleep_forever()
        finally:
            parent.run.progress = None
            if parent.cancelled or not self.stopping:
                with anyio.CancelScope(shield=True):
                    for child in await self._cancel_children(parent.run.run_id):
                        await child.done.wait()
                    await tidy()

    async def _cancel_children(self, parent_id: str) -> list[ActiveRun[Any]]:
        """Returns those that are still active in this process."""
        for item in await self._store.unfinished():
            if item.run.parent_run_id == parent_id:
                await self.cancel(item.run.run_id)
        return [active for active in self.active.values() if active.run.parent_run_id == parent_id]

    async def load_unfinished(self) -> None:
        """Load a daemon's runs. They wait for `start`, so that a pipeline's end can cancel them."""
        for item in await self._store.unfinished():
            if item.owner is None:
                await self._resume(item)
            else:
                await self._end_if_orphaned(item.run.run_id)

    def start(self) -> None:
        self._started.set()

    async def follow_cancel_requests(self) -> None:
        """Poll the store, the only way for another command to reach a one-off process's runs."""
        while True:
            await anyio.sleep(2 * _POLL_SECONDS)
            for run_id in await self._store.cancel_requests():
                if active := self.active.get(run_id):
                    active.cancel()

    async def settle(self) -> None:
        """Give runs whose lanes have all ended a moment to reach their gate."""
        with anyio.move_on_after(_SETTLE_SECONDS):
            for active in list(self.active.values()):
                run = active.run
                awaits_primary = run.primary and run.primary.state == "awaited"
                if not awaits_primary and not any(lane.unfinished for lane in run.all_lanes):
                    await active.done.wait()

    async def abandon(self) -> None:
        """Stop all work. A daemon's runs stay unfinished; nobody would resume any other's."""
        self.stopping = True
        # The lock waits for a run that is being stored just now.
        async with self.admission:
            for active in self.active.values():
                active.cancelled |= self.journal.owner is not None
                active.scope.cancel()
        self.start()
        for active in list(self.active.values()):
            await active.done.wait()

    async def _resume(self, item: Unfinished) -> None:
        run = item.run
        run.resumes += 1
        try:
            request = await self._store.request(
                run.run_id, self._conductor_of(run.kind).request_type
            )
        except ValidationError as error:
            unreadable = RunOutcome("blocked", f"its request is damaged: {error}", "internal-error")
            await self._store_finished(unreadable.applied_to(run))
        else:
            self._start_task(ActiveRun(run, request, resumed=True, cancelled=item.cancel_requested))

    async def _end_if_orphaned(self, run_id: str) -> None:
        # A waiter that hangs up must not leave a run claimed and unfinished.
        await shielded(self._end_orphan(run_id))

    async def _end_orphan(self, run_id: str) -> None:
        item = next(iter(await self._store.unfinished(run_id)), None)
        if item is None or (item.owner and is_alive(item.owner)):
            return
        if item.owner is None and not item.cancel_requested:
            raise PidexdError(
                f"run {run_id} belongs to a daemon that is not running; "
                "`pidexd serve` takes it up again",
                code="daemon-not-running",
                status=409,
            )
        if await self._store.claim(run_id, item.owner, self.journal.owner):
            outcome = CANCELLED if item.cancel_requested else _ORPHANED
            await self.journal.commit("run.finished", outcome.applied_to(item.run))
            if self.release:
                await self.release(item.run)

    def _start_task(self, active: ActiveRun[Any]) -> None:
        self.active[active.run.run_id] = active
        self._tasks.start_soon(self._run_to_end, active, name=f"run {active.run.run_id}")

    async def _run_to_end(self, active: ActiveRun[Any]) -> None:
        run = active.run
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(
            run_id=run.run_id, project=run.project_key, trigger=run.trigger
        )
        try:
            if not self._started.is_set():
                await self._started.wait()
            outcome = await self._conduct(active)
            active.closing = True
            if active.cancelled:
                outcome = CANCELLED
            if outcome:
                await self._finish(active, outcome)
            if outcome and self.deliver and not self.stopping:
                # A cancellation now ends the delivery alone, and the stored gate stands.
                with anyio.CancelScope() as active.scope:
                    await self.deliver(active.run)
        finally:
            del self.active[run.run_id]
            active.done.set()

    async def _conduct(self, active: ActiveRun[Any]) -> RunOutcome | None:
        """The outcome, or None if the run was stopped."""
        if active.cancelled:
            return None
        try:
            with active.scope:
                outcome = await self._conductor_of(active.run.kind).conduct(active)
                if active.storage_error:
                    raise active.storage_error
                return outcome
        except Exception as raised:
            error = first_cause(raised)
            if isinstance(error, PidexdError):
                return RunOutcome("blocked", error.message, error.code)
            log.exception("run.crashed")
            return RunOutcome("blocked", f"{type(error).__name__}: {error}", "internal-error")
        return None

    async def _finish(self, active: ActiveRun[Any], outcome: RunOutcome) -> None:
        ended = outcome.applied_to(active.run)
        try:
            await self._store_finished(ended)
        except StorageError as error:
            # A gate that is not stored must not pass. Waiters are told so at once.
            log.error("run.not-stored", message=error.message)
            active.run = RunOutcome("blocked", error.message, error.code).applied_to(active.run)
            active.done.set()
            await self._store_when_possible(active.run)
        else:
            active.run = ended
        if self.release:
            await shielded(self.release(active.run))

    async def _store_when_possible(self, run: Run) -> None:
        while not self.stopping:
            await anyio.sleep(_STORAGE_RETRY_SECONDS)
            with contextlib.suppress(StorageError):
                await self._store_finished(run)
                return

    async def _store_finished(self, run: Run) -> None:
        await self._health.run_finished(run)
        await self.journal.commit("run.finished", run)


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
