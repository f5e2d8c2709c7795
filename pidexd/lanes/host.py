"""The life of one lane on this machine: fence it, run it, judge it, publish its artifact."""

import contextlib
import dataclasses
import functools
import os
import re
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import anyio
import anyio.to_thread

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.environment import child_environment
from pidexd.core.files import remove_tree
from pidexd.fence.base import Cell, Fence, Login
from pidexd.fence.choice import BACKENDS, FenceChooser
from pidexd.fence.hidden import hidden_paths, visible_search_path
from pidexd.fence.policy import Rules
from pidexd.lanes.outcome import Written, conclude, failed, violated
from pidexd.lanes.scratch import scratch_folders, scratch_for, watch_size
from pidexd.lanes.supervisor import Ended, Launch, local_signaller, supervise
from pidexd.lanes.turns import Turns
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
from pidexd.runners.registry import RUNNERS
from pidexd.workspace import files
from pidexd.workspace.base import WorkspaceError
from pidexd.workspace.host import HostWorkspace

_STARTS_FOR_A_PASSING_FAULT = 4


class HostSite:
    _fence: Fence
    _scratch: Path
    _hidden: tuple[str, ...]
    stops_at_fence_failure = False

    def __init__(
        self, root: str, places: Places, settings: Settings, fences: FenceChooser, turns: Turns
    ) -> None:
        self.workspace = HostWorkspace(root)
        self._places = places
        self._settings = settings
        self._fences = fences
        self._turns = turns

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
        self._fence = await self._fences.choose(self._settings.fence, self._scratch)
        self._hidden = hidden_paths(self._places, str(self._scratch))
        run.fence = self._fence.name
        if not self._fence.prevents:
            run.warn(
                f"the {self._fence.name} fence can only detect stray writes, not prevent them; "
                "`pidexd doctor` says why no better one is in use"
            )

    def turn(self) -> AbstractAsyncContextManager[None]:
        if self._fence.prevents:
            return contextlib.nullcontext()
        return self._turns.take(self.workspace.root)

    async def run(self, job: LaneJob) -> LaneOutcome:
        for path in job.inputs:
            if not os.path.exists(os.path.join(job.workspace, path)):
                return self._unstarted("expected-input-missing", f"the input {path} is gone")
        if os.path.lexists(os.path.join(job.workspace, job.artifact)):
            return self._unstarted("expected-output-exists", f"{job.artifact} already exists")
        try:
            return await self._run_fenced(job)
        except (WorkspaceError, OSError) as error:
            if not self._fence.private_view:
                _withdraw_if_empty(job)
            code = error.code if isinstance(error, WorkspaceError) else FENCE_FAILED
            return self._unstarted(code, str(error))

    async def salvage(self, job: LaneJob, backend: str | None) -> LaneOutcome | None:
        cell = self._cell(job)
        if backend == "overlay":
            # Published only after a clean run, so its being there proves that one ended.
            written = _read_artifact(job.workspace, job)
            if not written.data:
                if job.patch:
                    files.withdraw(job.workspace, job.patch)
                return None
            outcome = conclude(job, Ended(0, Answer()), written, FenceReport(backend=backend))
            if job.patch and os.path.exists(os.path.join(job.workspace, job.patch)):
                outcome.patch = job.patch
            return outcome
        if backend in BACKENDS and (cell.scratch / "before").exists():
            try:
                report = await BACKENDS[backend]().after(cell, interrupted=True)
            except (WorkspaceError, OSError) as error:
                return self._unstarted(FENCE_FAILED, str(error))
            if report.violations:
                return violated(report)
        files.withdraw(job.workspace, job.artifact)
        return None

    async def release(self, job: LaneJob) -> None:
        await anyio.to_thread.run_sync(remove_tree, self._scratch / job.name)

    async def archive(self, run: Run, lane: Lane) -> None:
        """The artifact is on the host already."""

    async def _run_fenced(self, job: LaneJob) -> LaneOutcome:
        cell, fence, runner = self._cell(job), self._fence, RUNNERS[job.runner]
        if cell.scratch.exists():
            await self.release(job)
        cell.tmp.mkdir(parents=True)
        home = runner.make_home(cell.tmp / f".{job.runner}")
        cell = dataclasses.replace(cell, login=home.login, program_files=home.program_files)
        commands_before = _commands_in(home.login)
        await fence.before(cell)
        launch = self._launch(job, cell, home)
        for start in range(1, _STARTS_FOR_A_PASSING_FAULT + 1):
            ended = await supervise(launch, job, runner.reader(job))
            if not ended.answer.worth_retrying or start == _STARTS_FOR_A_PASSING_FAULT:
                break
            await anyio.sleep(start * 0.5)

        # The model has been paid by now, so a cancellation waits for its work to be kept.
        with anyio.CancelScope(shield=True):
            report = await fence.after(cell)
            if home.login and _commands_in(home.login) - commands_before:
                report.violations.append(Violation(path=home.login.file, change="modified"))
                report.violation_count += 1
            written = self._written(job, cell, ended.answer)
            outcome = conclude(job, ended, written, report)
        return self._publish(job, cell, outcome, written)

    def _written(self, job: LaneJob, cell: Cell, answer: Answer) -> Written:
        written = _read_artifact(self._fence.written_root(cell), job)
        if job.response_is_artifact and written == Written.of(b"", 0):
            written = Written.of(answer.response.encode("utf-8", "replace"), job.max_artifact_bytes)
            if written.data and not self._fence.private_view:
                files.publish(job.workspace, job.artifact, written.data, replace=True)
        return written

    def _publish(
        self, job: LaneJob, cell: Cell, outcome: LaneOutcome, written: Written
    ) -> LaneOutcome:
        if self._fence.private_view and outcome.artifact:
            # The patch comes first: after a crash, the artifact is the sign that all is there.
            if job.patch and cell.patch.exists():
                files.publish(job.workspace, job.patch, cell.patch.read_bytes(), replace=True)
                outcome.patch = job.patch
            try:
                files.publish(job.workspace, job.artifact, written.data)
            except FileExistsError:
                return self._unstarted("expected-output-exists", f"{job.artifact} already exists")
        elif not self._fence.private_view and not outcome.artifact:
            # A violator may have moved one of the user's files to the artifact's path.
            moved_something = any(item.change == "deleted" for item in outcome.fence.violations)
            if not moved_something:
                files.withdraw(job.workspace, job.artifact)
        return outcome

    def _launch(self, job: LaneJob, cell: Cell, home: Home) -> Launch:
        fence = self._fence
        environment = {**child_environment(), **job.environment, **home.environment}
        environment |= {"TMPDIR": str(cell.tmp), "PWD": job.workspace}
        environment["PATH"] = visible_search_path(environment.get("PATH", os.defpath), cell.hidden)
        writable = [str(cell.scratch), os.path.join(job.workspace, job.artifact)]
        return Launch(
            argv=fence.wrap(cell, RUNNERS[job.runner].argv(job, fence.name)),
            cwd=job.workspace,
            environment=environment,
            signaller=local_signaller(fence.wrapper_generations),
            watchdog=functools.partial(watch_size, writable, job.max_scratch_bytes),
        )

    def _cell(self, job: LaneJob) -> Cell:
        return Cell(
            workspace=job.workspace,
            rules=Rules(
                artifact=job.artifact,
                cache_paths=tuple(job.cache_paths),
                discards=self._fence.private_view,
                housekeeping_moves=RUNNERS[job.runner].housekeeping_moves,
                targets=tuple(job.target_paths) if self._fence.private_view else (),
            ),
            scratch=self._scratch / job.name,
            hidden=self._hidden,
            unwatched=self._own_folders,
            max_manifest_files=job.max_manifest_files,
        )

    @functools.cached_property
    def _own_folders(self) -> tuple[str, ...]:
        if self._fence.private_view:
            return ()
        scratch = scratch_folders(self._places, self._settings)
        return (*self._places.written_by_pidexd(), *map(str, scratch))

    def _unstarted(self, error: str, message: str) -> LaneOutcome:
        outcome = failed(error, message)
        outcome.fence = FenceReport(backend=self._fence.name)
        return outcome


def _read_artifact(root: str, job: LaneJob) -> Written:
    parent, _, name = job.artifact.rpartition("/")
    try:
        with files.open_folder(root, parent) as folder:
            data = files.read_regular(name, job.max_artifact_bytes + 1, folder=folder)
    except files.NotRegularError as error:
        return Written(problem=f"is {error}, not a regular file")
    except (FileNotFoundError, WorkspaceError):
        data = b""
    except OSError as error:
        return Written(problem=f"cannot be read: {error.strerror}")
    return Written.of(data, job.max_artifact_bytes)


def _withdraw_if_empty(job: LaneJob) -> None:
    if files.read_inside(job.workspace, job.artifact, 1) == b"":
        files.withdraw(job.workspace, job.artifact)


def _commands_in(login: Login | None) -> set[bytes]:
    """Pi runs a key that starts with `!`, so the login file is a place to plant a command."""
    try:
        text = Path(login.file).read_bytes() if login else b""
    except OSError:
        return set()
    return set(re.findall(rb'"(?:!|\\u0021)(?:[^"\\]|\\.)*', text))
