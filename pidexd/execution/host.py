"""The life of one lane on this machine: fence it, run it, judge it, publish its artifact."""

import contextlib
import dataclasses
import functools
import os
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import anyio
import anyio.to_thread

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.environment import child_environment
from pidexd.core.errors import ConfigError
from pidexd.core.processes import kill_by_environment
from pidexd.execution import artifact
from pidexd.execution.fence.base import Fence, FenceSpec, remove_scratch
from pidexd.execution.fence.choice import BACKENDS, FenceChooser
from pidexd.execution.fence.hidden import hidden_paths, visible_search_path
from pidexd.execution.fence.overlay.mounts import HeldMounts
from pidexd.execution.fence.policy import Rules
from pidexd.execution.locks import WorkspaceLocks
from pidexd.execution.outcome import conclude, failed, violated
from pidexd.execution.scratch import scratch_folders, scratch_for, watch_size
from pidexd.execution.supervisor import Launch, ProcessResult, local_signaller, supervise
from pidexd.records.job import LaneJob
from pidexd.records.run import (
    ARTIFACT_FOLDER,
    FENCE_FAILED,
    FenceReport,
    Lane,
    LaneOutcome,
    Run,
    Violation,
)
from pidexd.runners.base import Answer, Home
from pidexd.runners.pi.login_commands import commands_in
from pidexd.runners.registry import RUNNERS
from pidexd.source import files
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.git_folder import git_folders
from pidexd.source.host import HostWorkspace

_STARTS_FOR_A_PASSING_FAULT = 4


class HostPlace:
    _fence: Fence
    _scratch: Path
    _hidden: tuple[str, ...]
    stops_at_fence_failure = False

    def __init__(
        self,
        root: str,
        places: Places,
        settings: Settings,
        fences: FenceChooser,
        locks: WorkspaceLocks,
    ) -> None:
        self.workspace = HostWorkspace(root)
        self._places = places
        self._settings = settings
        self._fences = fences
        self._locks = locks
        self._mounts: dict[str, HeldMounts] = {}

    @property
    def waits_for_primary(self) -> bool:
        return not self._fence.prevents

    async def prepare(self, run: Run) -> None:
        root = self.workspace.root
        try:
            with contextlib.suppress(FileNotFoundError), files.open_folder(root, ARTIFACT_FOLDER):
                pass
            os.stat(root)
        except OSError as error:
            raise WorkspaceError(f"cannot open {error.filename}: {error.strerror}") from None
        self._scratch = scratch_for(root, self._places, self._settings)
        self._fence = await self._fences.choose(self._settings.fence, self._scratch, root)
        self._hidden = hidden_paths(self._places, root, *self._scratch_folders)
        run.fence = self._fence.name
        if not self._fence.prevents:
            is_chosen = self._settings.fence != "auto"
            why = "the `fence` setting asks for it" if is_chosen else "`pidexd doctor` says why"
            run.warn(
                f"the {self._fence.name} fence is in use, which can only detect stray writes, "
                f"not prevent them; {why}"
            )

    def lock(self) -> AbstractAsyncContextManager[None]:
        if self._fence.prevents:
            return contextlib.nullcontext()
        # Projects in one repository watch the same git folder, and may lie inside each other.
        folders = git_folders(self.workspace.root)
        shared = folders[1] if folders and os.path.isdir(folders[1]) else self.workspace.root
        return self._locks.hold(shared)

    async def run(self, job: LaneJob) -> LaneOutcome:
        for path in job.inputs:
            if not os.path.exists(os.path.join(job.workspace, path)):
                return self._unstarted("expected-input-missing", f"the input {path} is gone")
        if os.path.lexists(os.path.join(job.workspace, job.artifact)):
            return self._unstarted("expected-output-exists", f"{job.artifact} already exists")
        try:
            return await self._run_fenced(job)
        except ConfigError as error:
            return self._unstarted("child-pi-failed", error.message)
        except (WorkspaceError, OSError) as error:
            if not self._fence.private_view:
                artifact.withdraw_if_empty(job)
            code = error.code if isinstance(error, WorkspaceError) else FENCE_FAILED
            return self._unstarted(code, str(error))

    async def recover(self, job: LaneJob, backend: str | None) -> LaneOutcome | None:
        if backend == "overlay":
            # Published only after a clean run, so its being there proves that one ended.
            written = artifact.read(job.workspace, job)
            if not written.data:
                if job.patch:
                    files.withdraw(job.workspace, job.patch)
                return None
            outcome = conclude(
                job, ProcessResult(0, Answer()), written, FenceReport(backend=backend)
            )
            if job.patch and os.path.exists(os.path.join(job.workspace, job.patch)):
                outcome.patch = job.patch
            return outcome
        spec = self._spec(job, private_view=False)
        await anyio.to_thread.run_sync(_sweep, spec)
        if backend in BACKENDS and (spec.scratch / "before").exists():
            try:
                report = await BACKENDS[backend]().after(spec, interrupted=True)
            except (WorkspaceError, OSError) as error:
                return self._unstarted(FENCE_FAILED, str(error))
            if report.violations:
                return violated(report)
        files.withdraw(job.workspace, job.artifact)
        return None

    async def release(self, job: LaneJob) -> None:
        def release(mounts: HeldMounts | None) -> None:
            remove_scratch(self._scratch / job.name)
            if mounts:
                mounts.unmount_in_background()

        await anyio.to_thread.run_sync(release, self._mounts.pop(job.name, None))

    async def archive(self, run: Run, lane: Lane) -> None:
        """The artifact is on the host already."""

    async def _run_fenced(self, job: LaneJob) -> LaneOutcome:
        fence, runner = self._fence, RUNNERS[job.runner]
        spec = self._spec(job, private_view=fence.private_view)
        if spec.scratch.exists():
            await self.release(job)
        spec.tmp.mkdir(parents=True)
        home = runner.make_home(spec.tmp / f".{job.runner}")
        watched = (*home.program_files, *(() if fence.prevents else _inputs_elsewhere(job, spec)))
        spec = dataclasses.replace(spec, login=home.login, program_files=watched)
        if home.login:
            spec = dataclasses.replace(spec, unwatched=(*spec.unwatched, home.login.file))
        commands_before = commands_in(home.login)
        if home.renewal:
            await home.renewal.before_start(job)
        await fence.before(spec)
        mounts = self._mounts[job.name] = HeldMounts()
        launch = self._launch(job, spec, home, mounts)
        for start in range(1, _STARTS_FOR_A_PASSING_FAULT + 1):
            ended = await supervise(launch, job, runner.reader(job))
            if not ended.answer.worth_retrying or start == _STARTS_FOR_A_PASSING_FAULT:
                break
            if home.renewal and not await home.renewal.after_refusal(job):
                break
            await anyio.to_thread.run_sync(mounts.unmount)
            await anyio.sleep(start * 0.5)

        # The model has been paid by now, so a cancellation waits for its work to be kept.
        with anyio.CancelScope(shield=True):
            report = await fence.after(spec)
            if home.login and commands_in(home.login) - commands_before:
                report.violations.append(Violation(path=home.login.file, change="modified"))
                report.violation_count += 1
            written = artifact.collect(fence, spec, job, ended.answer)
            outcome = conclude(job, ended, written, report)
        if fence.private_view and outcome.artifact:
            try:
                artifact.publish(spec, job, outcome, written)
            except FileExistsError:
                return self._unstarted("expected-output-exists", f"{job.artifact} already exists")
        elif not fence.private_view and not outcome.artifact:
            artifact.withdraw_after_failure(job, outcome.fence)
        return outcome

    def _launch(self, job: LaneJob, spec: FenceSpec, home: Home, mounts: HeldMounts) -> Launch:
        fence = self._fence
        environment = {**child_environment(), **job.environment}
        environment |= {"TMPDIR": str(spec.tmp), "PWD": job.workspace, **home.environment}
        environment["PATH"] = visible_search_path(environment.get("PATH", os.defpath), spec.hidden)
        in_place = os.path.join(job.workspace, job.artifact)
        writable = [str(spec.tmp), fence.written_root(spec) if fence.private_view else in_place]
        return Launch(
            argv=fence.wrap(spec, RUNNERS[job.runner].argv(job, fence.name)),
            cwd=job.workspace,
            environment=environment,
            signaller=local_signaller(fence.wrapper_generations),
            watchdog=functools.partial(watch_size, writable, job.max_scratch_bytes),
            on_ready=mounts.hold if fence.private_view else None,
            sweep=functools.partial(_sweep, spec),
        )

    def _spec(self, job: LaneJob, *, private_view: bool) -> FenceSpec:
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
        )

    @functools.cached_property
    def _own_folders(self) -> tuple[str, ...]:
        return (*self._places.written_by_pidexd(), *self._scratch_folders)

    @functools.cached_property
    def _scratch_folders(self) -> list[str]:
        return list(map(str, scratch_folders(self._places, self._settings)))

    def _unstarted(self, error: str, message: str) -> LaneOutcome:
        outcome = failed(error, message)
        outcome.fence = FenceReport(backend=self._fence.name)
        return outcome


def _inputs_elsewhere(job: LaneJob, spec: FenceSpec) -> list[str]:
    """Less any folder that holds the workspace or pidexd's state, which do change."""
    inputs = (os.path.realpath(os.path.join(job.workspace, path)) for path in job.inputs)
    return [
        path
        for path in inputs
        if not is_within(path, job.workspace)
        and not any(is_within(busy, path) for busy in (job.workspace, *spec.unwatched))
    ]


def _sweep(spec: FenceSpec) -> None:
    kill_by_environment("TMPDIR", str(spec.tmp))
