"""Take a batch from its stored run to its synthesis. Each step can be repeated after a restart."""

import contextlib
import shlex
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import anyio

from pidexd.batch import conclusions
from pidexd.batch.prompting import reports_in_response, task_prompt
from pidexd.batch.reports import checked_findings, load_results
from pidexd.batch.service import AcceptedBatch
from pidexd.batch.synthesis import render_synthesis, synthesis_path
from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.redact import safe_message
from pidexd.engine.active import CANCELLED, ActiveRun, RunOutcome
from pidexd.engine.dispatcher import Dispatcher
from pidexd.engine.jobs import make_job
from pidexd.engine.journal import Journal
from pidexd.execution.place import Place
from pidexd.records.job import LaneJob
from pidexd.records.run import FENCE_FAILED, Lane, LaneStatus, Run, TaskFacts
from pidexd.review.subject.pinning import Pins
from pidexd.review.subject.view import View
from pidexd.source.base import is_within
from pidexd.source.pin.pin import Pin

_SYNTHESIS_GRACE_SECONDS = 5


@dataclass(frozen=True)
class BatchConductor:
    request_type = AcceptedBatch

    places: Places
    settings: Callable[[], Settings]
    journal: Journal
    dispatcher: Dispatcher
    open_place: Callable[[Run], Awaitable[Place]]
    pins: Pins

    async def conduct(self, active: ActiveRun[AcceptedBatch]) -> RunOutcome:
        batch = _Batch(self, active)
        try:
            await batch.run_tasks()
            return await batch.conclude(conclusions.outcome(active.run))
        except anyio.get_cancelled_exc_class():
            # A cancelled batch still reports its finished tasks. One that a stopping daemon
            # interrupts does not, because it will be resumed.
            if active.cancelled:
                with (
                    anyio.move_on_after(_SYNTHESIS_GRACE_SECONDS, shield=True),
                    contextlib.suppress(PidexdError),
                ):
                    await batch.conclude(CANCELLED)
            raise


class _Batch:
    def __init__(self, parts: BatchConductor, active: ActiveRun[AcceptedBatch]) -> None:
        assert active.run.batch
        self._parts = parts
        self._active = active
        self._run = active.run
        self._facts = active.run.batch
        self._settings = parts.settings()
        self._scopes = active.request.scopes
        self._slots = anyio.Semaphore(self._facts.max_concurrency, fast_acquire=True)
        # Prompts are built one at a time, so that tasks queue in the plan's order.
        self._one_thread = anyio.CapacityLimiter(1)
        self._places: dict[str, Place] = {}
        self._pins: dict[str, Pin] = {}
        self._views: dict[str, View] = {}
        self._fence_errors: dict[str, PidexdError] = {}
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)

    async def run_tasks(self) -> None:
        run = self._run
        for root in dict.fromkeys(map(run.root_of, run.lanes)):
            place = await self._parts.open_place(run.model_copy(update={"project": root}))
            try:
                await place.prepare(run)
                pin = self._pins[root] = await self._parts.pins.of_workspace(run, root)
                self._views[root] = await self._parts.pins.views.open(run, pin, place)
            except PidexdError as error:
                self._fence_errors[root] = error
            self._places[root] = place
        async with anyio.create_task_group() as tasks:
            for lane in run.lanes:
                tasks.start_soon(self._run_task, lane, name=lane.lane_id)

    async def conclude(self, outcome: RunOutcome) -> RunOutcome:
        run = self._run
        for lane in run.lanes:
            if lane.unfinished:
                lane.end("cancelled", outcome.message)
            if lane.task and lane.patch:
                # A user's apply.whitespace setting would otherwise refuse or alter the patch.
                words = ["git", "-C", lane.task.workspace, "apply", "--whitespace=nowarn"]
                lane.task.apply_command = shlex.join([*words, lane.patch])
        results = await load_results(run, self._settings.limits.artifact_kb * 1024)
        run.findings = await checked_findings(results, self._pins)
        self._facts.conflicts = conclusions.conflicts(results, run.findings)
        self._facts.next_actions = conclusions.next_actions(run, results)
        await self._publish(render_synthesis(run, results, outcome).encode("utf-8", "replace"))
        return outcome

    async def _publish(self, synthesis: bytes) -> None:
        """Save the synthesis in the first workspace that can take it."""
        run, path = self._run, synthesis_path(self._run)
        refusals = []
        for root, place in self._places.items():
            if root in self._fence_errors:
                continue
            try:
                async with place.lock():
                    await place.workspace.publish(path, synthesis, replace=True)
            except (PidexdError, OSError) as error:
                refusals.append(str(error))
            else:
                run.merge_artifact = path if root == run.project else f"{root}/{path}"
                return
        if refusals:
            raise StorageError(f"the synthesis could not be saved: {refusals[0]}")

    async def _run_task(self, lane: Lane) -> None:
        assert lane.task
        place = self._places[lane.task.workspace]
        if lane.unfinished:
            try:
                await self._dispatch(place, lane, lane.task)
            except (PidexdError, OSError) as error:
                # A workspace that has gone, or is read-only, must not stop the other tasks.
                code = error.code if isinstance(error, PidexdError) else FENCE_FAILED
                if not lane.unfinished:
                    raise
                await self._end(lane, "failed", str(error), code)
        await self._parts.dispatcher.record(self._active, place, lane)

    async def _dispatch(self, place: Place, lane: Lane, task: TaskFacts) -> None:
        if error := self._fence_errors.get(task.workspace):
            raise error
        if task.changing and not place.private_view:
            why = (
                "a task that changes files needs a private view of the workspace, which only "
                f"the overlay fence gives, and the {self._run.fence} fence is in use"
            )
            await self._end(lane, "skipped", why, conclusions.NO_PRIVATE_VIEW)
            return
        job = await anyio.to_thread.run_sync(self._job, lane, task, limiter=self._one_thread)
        async with self._workspace_lock(place, task), self._slots:
            # A cooldown would let one task's failure stop the other tasks of its agent.
            await self._parts.dispatcher.run(self._active, place, lane, job, heed_cooldown=False)

    def _workspace_lock(
        self, place: Place, task: TaskFacts
    ) -> contextlib.AbstractAsyncContextManager[object]:
        """Where a fence cannot tell writers apart, tasks that share files wait, holding no slot."""
        if not place.waits_for_primary:
            return contextlib.nullcontext()
        return self._locks[min(root for root in self._places if is_within(task.workspace, root))]

    def _job(self, lane: Lane, task: TaskFacts) -> LaneJob:
        run, places = self._run, self._parts.places
        prompt = task_prompt(run, lane, task, self._scopes[lane.lane_id], places.prompts)
        job = make_job(run, lane, places, self._settings, workspace=task.workspace, prompt=prompt)
        job = self._views[task.workspace].job(job)
        job = job.model_copy(
            update={"tools": task.allowed_tools, "response_is_artifact": reports_in_response(task)}
        )
        if not task.changing:
            return job
        patch = f"{lane.assigned_artifact.removesuffix('.md')}.patch"
        return job.model_copy(update={"target_paths": task.target_paths, "patch": patch})

    async def _end(self, lane: Lane, status: LaneStatus, message: str, error: str) -> None:
        lane.end(status, safe_message(message), error)
        await self._parts.journal.commit("lane.finished", self._run, lane)
