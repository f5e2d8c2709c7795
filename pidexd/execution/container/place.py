"""A Project Sandbox's container as a place for lanes."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Protocol

import anyio
from anyio.to_thread import run_sync

from pidexd.execution.container import fence
from pidexd.execution.container.fence import Comparison, ContainerBaseline, ContainerFence
from pidexd.execution.container.launch import launch_in
from pidexd.execution.container.mailbox import ContainerMailbox
from pidexd.execution.container.records import ContainerRecords
from pidexd.execution.container.workspace import ContainerWorkspace
from pidexd.execution.fence.differences import Difference
from pidexd.execution.locks import WorkspaceLocks
from pidexd.execution.outcome import ArtifactContent, fence_failed, response_in_place_of, violated
from pidexd.execution.place import require_isolation
from pidexd.execution.supervisor import Launch
from pidexd.records.job import LaneJob
from pidexd.records.run import FenceReport, Lane, LaneOutcome, Run
from pidexd.runners.base import Answer
from pidexd.source.base import WorkspaceError


class Archive(Protocol):
    """The host's copy of the container's artifacts."""

    has_synced: bool

    async def note_stray_writes(self, found: Sequence[Difference]) -> None:
        """Keep these changes, which a lane made to paths not its own, out of the copy."""

    async def sync(self, first: Callable[[], Awaitable[None]]) -> None:
        """Run `first`, then copy. A failure of either becomes a warning on the run."""

    def note_on(self, lane: Lane) -> None: ...


class ContainerPlace:
    fence_name = fence.NAME
    private_view = False
    waits_for_primary = True
    stops_at_fence_failure = True

    def __init__(
        self,
        run: Run,
        workspace: ContainerWorkspace,
        records: ContainerRecords,
        archive: Archive,
        locks: WorkspaceLocks,
    ) -> None:
        self.run = run
        self.workspace = workspace
        self.records = records
        self.fence = ContainerFence(workspace)
        self._archive = archive
        self._locks = locks

    async def prepare(self, run: Run) -> None:
        if run.untrusted:
            await require_isolation(self)
        await run_sync(self.records.make)
        run.fence = fence.NAME
        run.project_run_id = run.project_run_id or run.run_id
        self.variables = {
            "PIDEX_PROJECT_PIPELINE_CHILD": "1",
            "PIDEX_PROJECT_ID": run.project_id or "",
            "PIDEX_PROJECT_RUN_ID": run.project_run_id,
        }

    @contextlib.asynccontextmanager
    async def lock(self) -> AsyncIterator[None]:
        async with self._locks.hold(str(self.records.folder)):
            yield
            # This stays inside the lock, or it could copy a file that another lane is writing.
            if self.workspace.changed:
                with anyio.CancelScope(shield=True):
                    self.workspace.changed = False
                    await self._archive.sync(first=self._judge_unjudged_lane)

    async def why_no_isolation(self) -> str | None:
        return "pidexd cannot cut a process in a Project Sandbox off from its network and logins"

    async def existing(self, job: LaneJob, paths: Sequence[str]) -> set[str]:
        # A lane that was cut short may have left a file at one of the paths.
        await self._judge_unjudged_lane()
        kinds = await self.workspace.kinds(paths)
        return {path for path, kind in zip(paths, kinds, strict=True) if kind != "absent"}

    async def mailbox(self, job: LaneJob) -> ContainerMailbox | None:
        return await ContainerMailbox.find(self.workspace.container)

    def attempt(self, job: LaneJob) -> "ContainerAttempt":
        return ContainerAttempt(job, self)

    async def recover(self, job: LaneJob, backend: str | None) -> LaneOutcome | None:
        try:
            await self._judge_unjudged_lane()
            outcome = await run_sync(self.records.outcome, job.name)
        except WorkspaceError as error:
            return fence_failed(fence.NAME, error)
        self.workspace.changed |= outcome is not None
        return outcome

    async def release(self, job: LaneJob) -> None:
        await run_sync(self.records.drop_outcome, job.name)

    async def archive(self, run: Run, lane: Lane) -> None:
        if lane.archive_sync_status:
            return
        if not self._archive.has_synced:
            async with self.lock():
                self.workspace.changed = True
        self._archive.note_on(lane)

    async def _judge_unjudged_lane(self) -> None:
        """The last lane in this container, of whichever run or process, if it was cut short."""
        baseline = await run_sync(self.records.unjudged_lane)
        if baseline is None:
            return
        comparison = await self.fence.after(baseline, interrupted=True)
        outcome = violated(comparison.report) if comparison.report.violations else None
        if outcome and not baseline.job_name.startswith(self.run.run_id):
            run_id = baseline.job_name.rpartition("-")[0]
            self.run.warn(f"run {run_id} was cut short in this container, and {outcome.message}")
        await self.end_lane(baseline, comparison, outcome)

    async def end_lane(
        self, baseline: ContainerBaseline, comparison: Comparison, outcome: LaneOutcome | None
    ) -> None:
        accepted = outcome.artifact if outcome else None
        # A violator may have moved one of the user's files to the artifact's path.
        moved_something = any(item.new is None for item in comparison.rewritten)
        withdraws = not accepted and not (moved_something and comparison.report.violations)
        if withdraws:
            await self.workspace.withdraw(baseline.artifact)
        settled = baseline.artifact if accepted or withdraws else None
        await self._archive.note_stray_writes(
            [i for i in comparison.rewritten if i.path != settled]
        )
        await run_sync(self.records.end_lane, baseline.job_name, outcome)


class ContainerAttempt:
    def __init__(self, job: LaneJob, place: ContainerPlace) -> None:
        self._job = job
        self._place = place
        self.secrets: list[str] = []
        self._container = place.workspace.container

    async def set_up(self) -> Launch:
        place = self._place
        self._baseline = await place.fence.before(self._job)
        await run_sync(place.records.begin_lane, self._baseline)
        place.workspace.changed = True
        # The lane runs as the same user, so it could tamper with the shell that will judge it.
        self._container.shell.dismiss()
        return launch_in(self._container, self._job, self._baseline.mark, place.variables)

    async def reset(self) -> bool:
        return True

    async def compare(self) -> FenceReport:
        # The checker may have started that shell again, to read the subject.
        self._container.shell.dismiss()
        if await self._place.fence.was_restarted(self._baseline):
            raise self._container.unavailable("was restarted while a lane ran")
        self._comparison = await self._place.fence.after(self._baseline)
        return self._comparison.report

    async def read_artifact(self, answer: Answer) -> ArtifactContent:
        workspace, path = self._place.workspace, self._job.artifact
        limit = self._job.max_artifact_bytes
        data = (await workspace.read([path], limit + 1, "without_links")).get(path)
        if data is None and await workspace.kinds([path]) != ["absent"]:
            return ArtifactContent(problem="is not a regular file that can be read")
        content = ArtifactContent.of(data or b"", limit)
        self._written = content.data
        return await run_sync(response_in_place_of, content, self._job, answer) or content

    async def settle(self, outcome: LaneOutcome, content: ArtifactContent) -> None:
        if outcome.artifact and content.data != self._written:
            await self._place.workspace.publish(outcome.artifact, content.data, replace=True)
        await self._place.end_lane(self._baseline, self._comparison, outcome)

    async def abandon(self) -> None:
        """A container that has stopped fails the whole run, and not just this lane's fence."""
        if fault := (await self._container.state()).fault:
            raise self._container.unavailable(fault)
