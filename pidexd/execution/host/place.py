"""This machine as a place for lanes."""

import contextlib
import os
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.execution.fence.base import Fence, FenceSpec, remove_scratch
from pidexd.execution.fence.choice import BACKENDS, BEST, FenceChooser, has_private_view
from pidexd.execution.fence.hidden import hidden_paths
from pidexd.execution.fence.overlay.mounts import HeldMounts
from pidexd.execution.fence.policy import Rules
from pidexd.execution.host.attempt import HostAttempt, kill_leftovers, read_artifact
from pidexd.execution.host.mailbox import HostMailbox
from pidexd.execution.isolation.ignored import IgnoredFiles
from pidexd.execution.isolation.sandbox import EVERY_RESTRICTION
from pidexd.execution.locks import WorkspaceLocks
from pidexd.execution.outcome import conclude, fence_failed, violated
from pidexd.execution.place import require_isolation
from pidexd.execution.scratch import scratch_folders, scratch_for
from pidexd.execution.supervisor import ProcessResult
from pidexd.records.job import LaneJob
from pidexd.records.run import ARTIFACT_FOLDER, FenceReport, Lane, LaneOutcome, Run
from pidexd.runners.base import Answer
from pidexd.runners.registry import RUNNERS
from pidexd.source import files
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.git_folder import git_folders
from pidexd.source.host import HostWorkspace


class HostPlace:
    _fence: Fence
    stops_at_fence_failure = False

    def __init__(
        self,
        root: str,
        places: Places,
        settings: Settings,
        fences: FenceChooser,
        locks: WorkspaceLocks,
        artifact_root: str | None = None,
    ) -> None:
        self.workspace = HostWorkspace(root, artifact_root)
        self._places = places
        self._settings = settings
        self._fences = fences
        self._locks = locks
        self._mounts: dict[str, HeldMounts] = {}
        self._ignored = IgnoredFiles(self.workspace)

    @property
    def fence_name(self) -> str:
        return self._fence.name

    @property
    def private_view(self) -> bool:
        return self._fence.private_view

    @property
    def waits_for_primary(self) -> bool:
        return not self._fence.prevents

    async def prepare(self, run: Run) -> None:
        await run_sync(self._find_folders)
        choice = self._settings.fence
        self._fence = await self._fences.choose(choice, self._scratch, self.workspace.root)
        run.fence = self._fence.name
        if run.untrusted:
            await require_isolation(self)
        self._overlaid_home = await self._home_to_overlay()
        if not self._fence.prevents:
            why = (
                "`pidexd doctor` says why"
                if choice == "auto"
                else "the `fence` setting asks for it"
            )
            run.warn(
                f"the {self._fence.name} fence is in use, which can only detect stray writes, "
                f"not prevent them; {why}"
            )

    async def _home_to_overlay(self) -> str | None:
        home = await run_sync(os.path.realpath, os.path.expanduser("~"))
        if not self._fence.private_view or home == "/" or is_within(home, self.workspace.root):
            return None
        try:
            await self._fence.check(home)
        except (WorkspaceError, OSError):
            return None
        return home

    def _find_folders(self) -> None:
        root, artifacts = self.workspace.root, self.workspace.artifact_root
        try:
            if artifacts != root:
                os.makedirs(artifacts, mode=0o700, exist_ok=True)
            with (
                contextlib.suppress(FileNotFoundError),
                files.open_folder(artifacts, ARTIFACT_FOLDER),
            ):
                pass
            os.stat(root)
        except OSError as error:
            raise WorkspaceError(f"cannot open {error.filename}: {error.strerror}") from None
        self._scratch = scratch_for(root, self._places, self._settings)
        scratches = list(map(str, scratch_folders(self._places, self._settings, root)))
        self._hidden = hidden_paths(self._places, root, *scratches)
        self._own_folders = (*self._places.written_by_pidexd(), *scratches)
        # Projects in one repository watch the same git folder, and may lie inside each other.
        folders = git_folders(root)
        self._locked_folder = folders[1] if folders and os.path.isdir(folders[1]) else root

    def lock(self) -> AbstractAsyncContextManager[None]:
        if self._fence.prevents:
            return contextlib.nullcontext()
        return self._locks.hold(self._locked_folder)

    async def why_no_isolation(self) -> str | None:
        fence = self._fence
        if fence.private_view:
            if missing := EVERY_RESTRICTION - await fence.restrictions():
                return f"the {fence.name} fence cannot make a namespace for the {min(missing)}"
            return None
        if self._settings.fence == "auto":
            try:
                await self._fences.choose(BEST, self._scratch, self.workspace.root)
            except WorkspaceError as error:
                return error.message
        return f'the {fence.name} fence is in use; set fence = "auto", and restart pidexd'

    async def existing(self, job: LaneJob, paths: Sequence[str]) -> set[str]:
        def exists(path: str) -> bool:
            # A broken link is no input, but it does take the artifact's path.
            if path == job.artifact:
                return os.path.lexists(os.path.join(job.published_in, path))
            # A frozen view holds the inputs as they were pinned.
            return bool(job.view) or os.path.exists(os.path.join(job.workspace, path))

        return await run_sync(lambda: set(filter(exists, paths)))

    async def mailbox(self, job: LaneJob) -> HostMailbox:
        return HostMailbox(self._spec(job, self.private_view).tmp)

    def attempt(self, job: LaneJob) -> HostAttempt:
        mounts = self._mounts.setdefault(job.name, HeldMounts())
        spec = self._spec(job, self._fence.private_view)
        return HostAttempt(job, self._fence, spec, mounts, self._settings, self._ignored)

    async def recover(self, job: LaneJob, backend: str | None) -> LaneOutcome | None:
        if has_private_view(backend):
            return await run_sync(_published_outcome, job, backend)
        spec = self._spec(job, private_view=False)
        await run_sync(kill_leftovers, spec)
        if backend in BACKENDS and await run_sync((spec.scratch / "before").exists):
            try:
                report = await BACKENDS[backend]().after(spec, interrupted=True)
            except (WorkspaceError, OSError) as error:
                return fence_failed(self.fence_name, error)
            if report.violations:
                return violated(report)
        await run_sync(files.withdraw, job.workspace, job.artifact)
        return None

    async def release(self, job: LaneJob) -> None:
        await run_sync(remove_scratch, self._scratch / job.name, self._mounts.pop(job.name, None))

    async def archive(self, run: Run, lane: Lane) -> None:
        """The artifact is on the host already."""

    def _spec(self, job: LaneJob, private_view: bool) -> FenceSpec:
        return FenceSpec(
            workspace=job.workspace,
            rules=Rules(
                artifact=job.artifact,
                cache_paths=tuple(job.cache_paths),
                discards=private_view,
                housekeeping_moves=RUNNERS[job.runner].housekeeping_moves,
                targets=tuple(job.target_paths) if private_view else (),
            ),
            scratch=self._scratch / job.name,
            hidden=self._hidden,
            unwatched=() if private_view else self._own_folders,
            max_manifest_files=job.max_manifest_files,
            real_home=self._overlaid_home,
            scratch_copy=job.scratch_copy and private_view,
        )


def _published_outcome(job: LaneJob, backend: str | None) -> LaneOutcome | None:
    """A private view's artifact is published only after a clean run, so it proves that one."""
    content = read_artifact(job.published_in, job)
    if not content.data:
        if job.patch:
            files.withdraw(job.published_in, job.patch)
        return None
    outcome = conclude(job, ProcessResult(0, Answer()), content, FenceReport(backend=backend))
    if job.patch and os.path.exists(os.path.join(job.published_in, job.patch)):
        outcome.patch = job.patch
    return outcome
