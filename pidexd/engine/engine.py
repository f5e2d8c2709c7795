"""Accept runs, carry each out as a task, and take them up again after a restart."""

from collections.abc import Callable, Mapping, Sequence

import anyio
import structlog
from anyio.abc import TaskGroup

from pidexd.config.lanes import split_lane_id
from pidexd.config.settings import Settings
from pidexd.core.errors import TRY_AGAIN, NotFoundError, PidexdError, StorageError
from pidexd.core.processes import is_alive
from pidexd.engine.active import ActiveRun, Conductor, Recorder, RunOutcome
from pidexd.engine.journal import Journal
from pidexd.engine.recorders import health_id
from pidexd.engine.store.runs import Unfinished
from pidexd.records.run import Run

_POLL_SECONDS = 0.1
_SETTLE_SECONDS = 2
_STORAGE_RETRY_SECONDS = 1
_CANCELLED = RunOutcome("cancelled", "the run was cancelled")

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
        recorders: Sequence[Recorder],
    ) -> None:
        self.journal = journal
        self.conductors: Mapping[str, Conductor] = {}
        self.active: dict[str, ActiveRun] = {}
        # Held from looking for an existing run to storing a new one.
        self.admission = anyio.Lock(fast_acquire=True)
        self.stopping = False
        self._store = journal.store
        self._tasks = tasks
        self._settings = settings
        self._recorders = recorders
        self._started = anyio.Event()

    async def accept(self, run: Run, request: str, key: str | None = None) -> Run:
        """Once this returns, the run survives a crash. It may be finished already."""
        if self.stopping:
            raise StoppingError
        for lane in run.lanes:
            # Refused now, and not once it has been paid for and its health is to be recorded.
            split_lane_id(health_id(lane))
        limit = self._settings().limits.queue
        if run.state != "finished" and len(self.active) >= limit:
            raise PidexdError(
                f"{limit} runs are unfinished (limits.queue); try again when some have ended",
                code="queue-full",
                status=TRY_AGAIN,
            )
        with anyio.CancelScope(shield=True):
            await self.journal.open(run, request, key)
            if run.state != "finished":
                self._take_on(ActiveRun(run, request))
            elif run.gate == "blocked":
                await self._record(run)
        return run

    def get(self, run_id: str) -> Run:
        active = self.active.get(run_id)
        run = active.run if active else self._store.get(run_id)
        if run is None:
            raise NotFoundError(f"there is no run {run_id}", code="run-not-found")
        return run

    async def wait(self, run_id: str) -> Run:
        if active := self.active.get(run_id):
            await active.done.wait()
            if active.run.state == "finished":
                return active.run
        # Another process has it.
        while (run := self.get(run_id)).state != "finished":
            if self.stopping:
                raise StoppingError
            await self._end_if_orphaned(run_id)
            await anyio.sleep(_POLL_SECONDS)
        return run

    async def cancel(self, run_id: str) -> None:
        if self.get(run_id).state == "finished":
            return
        if active := self.active.get(run_id):
            active.cancelled = True
            active.scope.cancel()
        await self._store.request_cancel(run_id)
        if not active:
            await self._end_if_orphaned(run_id)

    async def load_unfinished(self) -> None:
        """For the daemon. The runs wait for `start`, so that a pipeline's end can cancel them."""
        for item in self._store.unfinished():
            if item.owner is None:
                self._resume(item)
            else:
                await self._end_if_orphaned(item.run.run_id)

    def start(self) -> None:
        self._started.set()

    async def follow_cancel_requests(self) -> None:
        """For a one-off process, whose runs another command can reach only through the store."""
        while True:
            await anyio.sleep(2 * _POLL_SECONDS)
            for run_id in self.active.keys() & self._store.cancel_requests():
                self.active[run_id].cancelled = True
                self.active[run_id].scope.cancel()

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
        for active in list(self.active.values()):
            active.cancelled |= self.journal.owner is not None
            active.scope.cancel()
        self.start()
        for active in list(self.active.values()):
            await active.done.wait()

    def _resume(self, item: Unfinished) -> None:
        item.run.resumes += 1
        active = ActiveRun(item.run, item.request, resumed=True, cancelled=item.cancel_requested)
        self._take_on(active)

    async def _end_if_orphaned(self, run_id: str) -> None:
        item = next((i for i in self._store.unfinished() if i.run.run_id == run_id), None)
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
            interrupted = RunOutcome("blocked", "the command that ran it was killed", "interrupted")
            outcome = _CANCELLED if item.cancel_requested else interrupted
            await self.journal.commit("run.finished", outcome.applied_to(item.run))

    def _take_on(self, active: ActiveRun) -> None:
        self.active[active.run.run_id] = active
        self._tasks.start_soon(self._carry_out, active, name=f"run {active.run.run_id}")

    async def _carry_out(self, active: ActiveRun) -> None:
        run = active.run
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(
            run_id=run.run_id, project=run.project_key, trigger=run.trigger
        )
        try:
            if not self._started.is_set():
                await self._started.wait()
            outcome = None if active.cancelled else await self._conduct(active)
            if outcome := (_CANCELLED if active.cancelled else outcome):
                await self._finish(active, outcome)
        finally:
            del self.active[run.run_id]
            active.done.set()

    async def _conduct(self, active: ActiveRun) -> RunOutcome | None:
        try:
            with active.scope:
                return await self.conductors[active.run.kind].conduct(active)
        except Exception as raised:
            error = first_cause(raised)
            if isinstance(error, PidexdError):
                return RunOutcome("blocked", error.message, error.code)
            log.exception("run.crashed")
            return RunOutcome("blocked", f"{type(error).__name__}: {error}", "internal-error")
        return None

    async def _finish(self, active: ActiveRun, outcome: RunOutcome) -> None:
        ended = outcome.applied_to(active.run)
        try:
            await self._record(ended)
            await self.journal.commit("run.finished", ended)
        except StorageError as error:
            # Never a gate that was not stored. Waiters hear of it now; the store, when it can.
            log.error("run.not-stored", message=error.message)
            active.run = RunOutcome("blocked", error.message, error.code).applied_to(active.run)
            active.done.set()
            await self._store_when_possible(active.run)
        else:
            active.run = ended

    async def _store_when_possible(self, run: Run) -> None:
        while not self.stopping:
            await anyio.sleep(_STORAGE_RETRY_SECONDS)
            try:
                await self._record(run)
                await self.journal.commit("run.finished", run)
            except StorageError:
                continue
            return

    async def _record(self, run: Run) -> None:
        for recorder in self._recorders:
            await recorder.run_finished(run)


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
