"""The life of one lane inside a Project Sandbox."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import anyio
import anyio.to_thread

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import PidexdError
from pidexd.core.redact import safe_message
from pidexd.execution.container import fence
from pidexd.execution.container.container import Container, SandboxUnavailableError, find_container
from pidexd.execution.container.fence import Baseline, Comparison, ContainerFence
from pidexd.execution.container.launch import launch_in
from pidexd.execution.container.manifest import Difference
from pidexd.execution.container.records import ContainerRecords, Stray
from pidexd.execution.container.workspace import ContainerWorkspace
from pidexd.execution.locks import WorkspaceLocks
from pidexd.execution.outcome import ArtifactContent, conclude, failed, violated
from pidexd.execution.place import Place
from pidexd.execution.supervisor import supervise
from pidexd.pidex.archive.exclusions import MAX_FILE_BYTES, MAX_FILES, is_archived_path
from pidexd.pidex.archive.sync import sync_archive
from pidexd.records.job import LaneJob
from pidexd.records.run import FENCE_FAILED, FenceReport, Lane, LaneOutcome, Run
from pidexd.runners.registry import RUNNERS
from pidexd.source.base import WorkspaceError

_STARTS_FOR_A_PASSING_FAULT = 4


async def open_sandbox(
    run: Run, places: Places, settings: Settings, locks: WorkspaceLocks
) -> Place:
    container = await find_container(run.project_id or "", places, settings)
    return ContainerPlace(run, container, places, settings, locks)


class ContainerPlace:
    waits_for_primary = True
    stops_at_fence_failure = True

    def __init__(
        self,
        run: Run,
        container: Container,
        places: Places,
        settings: Settings,
        locks: WorkspaceLocks,
    ) -> None:
        self.workspace = ContainerWorkspace(container)
        self._run = run
        self._container = container
        self._settings = settings
        self._locks = locks
        self._fence = ContainerFence(container, self.workspace)
        self._records = ContainerRecords(places, container.name)
        self._archive = Path(places.state, "project-archives", run.project_id or "")
        # What the last sync archived, and what it had to say. None if it failed.
        self._archived: set[str] | None = None
        self._sync_warning: str | None = None
        self._has_synced = False

    async def prepare(self, run: Run) -> None:
        self._records.make()
        run.fence = fence.NAME
        run.project_run_id = run.project_run_id or run.run_id

    @contextlib.asynccontextmanager
    async def lock(self) -> AsyncIterator[None]:
        async with self._locks.hold(str(self._records.folder)):
            yield
            # Within the turn, since a sync would copy what another lane is in the midst of.
            if self.workspace.changed:
                with anyio.CancelScope(shield=True):
                    await self._sync()

    async def run(self, job: LaneJob) -> LaneOutcome:
        try:
            await self._judge_unjudged_lane()
            *inputs, artifact = await self.workspace.kinds([*job.inputs, job.artifact])
            if "absent" in inputs:
                gone = job.inputs[inputs.index("absent")]
                return _unstarted("expected-input-missing", f"the input {gone} is gone")
            if artifact != "absent":
                return _unstarted("expected-output-exists", f"{job.artifact} already exists")
            return await self._run_fenced(job)
        except WorkspaceError as error:
            if fault := (await self._container.state()).fault:
                raise self._unavailable(fault) from None
            return _unstarted(FENCE_FAILED, error.message)

    async def recover(self, job: LaneJob, backend: str | None) -> LaneOutcome | None:
        try:
            await self._judge_unjudged_lane()
            outcome = self._records.outcome(job.name)
        except WorkspaceError as error:
            return _unstarted(FENCE_FAILED, error.message)
        self.workspace.changed |= outcome is not None
        return outcome

    async def release(self, job: LaneJob) -> None:
        self._records.drop_outcome(job.name)

    async def archive(self, run: Run, lane: Lane) -> None:
        if lane.archive_sync_status:
            return
        if not self._has_synced:
            async with self.lock():
                self.workspace.changed = True
        is_there = lane.artifact in (self._archived or ())
        is_complete = self._archived is not None and (is_there or not lane.artifact)
        lane.archive_sync_status = "complete" if is_complete else "failed"
        lane.archive_context_file = f"{self._archive}/{lane.artifact}" if is_there else None

    async def _run_fenced(self, job: LaneJob) -> LaneOutcome:
        baseline = await self._fence.before(job)
        await anyio.to_thread.run_sync(self._records.begin_lane, baseline)
        self.workspace.changed = True
        ids = {
            "PIDEX_PROJECT_PIPELINE_CHILD": "1",
            "PIDEX_PROJECT_ID": self._run.project_id or "",
            "PIDEX_PROJECT_RUN_ID": self._run.project_run_id or "",
        }
        launch = launch_in(self._container, job, baseline.mark, ids)
        # The lane has the same user, so the shell that will judge it must not be there to meet.
        self._container.shell.dismiss()
        for start in range(1, _STARTS_FOR_A_PASSING_FAULT + 1):
            ended = await supervise(launch, job, RUNNERS[job.runner].reader(job))
            if not ended.answer.worth_retrying or start == _STARTS_FOR_A_PASSING_FAULT:
                break
            await anyio.sleep(start * 0.5)

        # The model has been paid by now, so a cancellation waits for its work to be kept.
        with anyio.CancelScope(shield=True):
            if await self._fence.was_restarted(baseline):
                raise self._unavailable("was restarted while a lane ran")
            comparison = await self._fence.after(baseline)
            outcome = conclude(job, ended, await self._read_artifact(job), comparison.report)
            await self._close(baseline, comparison, outcome)
        return outcome

    async def _read_artifact(self, job: LaneJob) -> ArtifactContent:
        path, limit = job.artifact, job.max_artifact_bytes
        data = (await self.workspace.read([path], limit + 1, "without_links")).get(path)
        if data is None and await self.workspace.kinds([path]) != ["absent"]:
            return ArtifactContent(problem="is not a regular file that can be read")
        return ArtifactContent.of(data or b"", limit)

    async def _judge_unjudged_lane(self) -> None:
        """The last lane in this container, of whichever run or process, if it was cut short."""
        baseline = await anyio.to_thread.run_sync(self._records.unjudged_lane)
        if baseline is None:
            return
        comparison = await self._fence.after(baseline, interrupted=True)
        outcome = violated(comparison.report) if comparison.report.violations else None
        if outcome and not baseline.job_name.startswith(self._run.run_id):
            run_id = baseline.job_name.rpartition("-")[0]
            self._run.warn(f"run {run_id} was cut short in this container, and {outcome.message}")
        await self._close(baseline, comparison, outcome)

    async def _close(
        self, baseline: Baseline, comparison: Comparison, outcome: LaneOutcome | None
    ) -> None:
        accepted = outcome.artifact if outcome else None
        # A violator may have moved one of the user's files to the artifact's path.
        moved_something = any(item.new is None for item in comparison.rewritten)
        withdraws = not accepted and not (moved_something and comparison.report.violations)
        if withdraws:
            await self.workspace.withdraw(baseline.artifact)
        settled = baseline.artifact if accepted or withdraws else None
        await self._note_strays(
            [i for i in comparison.rewritten if is_archived_path(i.path) and i.path != settled]
        )
        self._records.end_lane(baseline.job_name, outcome)

    async def _note_strays(self, found: Sequence[Difference]) -> None:
        if not found:
            return
        written = [item for item in found if item.new and item.new.is_file]
        paths = [item.path for item in written[:MAX_FILES]]
        contents = await self.workspace.read(paths, MAX_FILE_BYTES + 1, "without_links")
        strays = self._records.strays()
        for item in written:
            size_before = item.old.size if item.old else 0
            strays.add(item.path, Stray.of(contents.get(item.path), size_before))
        for item in found:
            if item.old and not (item.new and item.new.is_file):
                strays.add(item.path, None)
        self._records.keep_strays(strays)

    async def _sync(self) -> None:
        run = self._run
        self.workspace.changed, self._has_synced = False, True
        try:
            await self._judge_unjudged_lane()
            strays = self._records.strays()
            selection = await sync_archive(
                self.workspace,
                self._archive,
                strays,
                first={lane.assigned_artifact for lane in run.all_lanes},
                most_listed=self._settings.limits.manifest_files,
            )
            self._records.keep_strays(strays)
            self._archived, warning = set(selection.files), selection.summary()
        except PidexdError as error:
            self._archived = None
            warning = safe_message(f"the archive was not updated: {error.message}")
        # Only the last sync describes the archive.
        run.warnings = [text for text in run.warnings if text != self._sync_warning]
        self._sync_warning = warning
        if warning:
            run.warn(warning)

    def _unavailable(self, fault: str) -> SandboxUnavailableError:
        return SandboxUnavailableError(f"the container {self._container.name} {fault}")


def _unstarted(error: str, message: str) -> LaneOutcome:
    outcome = failed(error, message)
    outcome.fence = FenceReport(backend=fence.NAME)
    return outcome
