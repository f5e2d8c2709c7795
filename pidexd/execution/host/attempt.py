"""One job on this machine: its home, its environment, its command and its artifact."""

import contextlib
import dataclasses
import functools
import os

from anyio.to_thread import run_sync

from pidexd.core.environment import child_environment
from pidexd.core.errors import StorageError
from pidexd.core.processes import descendant, kill_by_environment
from pidexd.execution import limits
from pidexd.execution.fence.base import Fence, FenceSpec, remove_scratch
from pidexd.execution.fence.hidden import visible_search_path
from pidexd.execution.fence.overlay.mounts import HeldMounts
from pidexd.execution.fence.overlay.view import usable_mounts
from pidexd.execution.host.home import home_variables, imitate_home
from pidexd.execution.outcome import ArtifactContent, ArtifactExistsError, response_in_place_of
from pidexd.execution.supervisor import Launch, local_signaller
from pidexd.records.job import LaneJob
from pidexd.records.run import FenceReport, LaneOutcome, Violation
from pidexd.runners.base import Answer
from pidexd.runners.registry import RUNNERS
from pidexd.source import files
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.host import is_disk_full

_CHECK_SECONDS = 0.5


class HostAttempt:
    def __init__(self, job: LaneJob, fence: Fence, spec: FenceSpec, mounts: HeldMounts) -> None:
        self._job = job
        self._fence = fence
        self._spec = spec
        self._mounts = mounts
        self.secrets: list[str] = []
        self._is_set_up = False
        # Process 1 of the lane's own namespace, if it has one.
        self._first_process: int | None = None

    async def set_up(self) -> Launch:
        self._is_set_up = True
        await run_sync(self._prepare)
        if self._home.renewal:
            await self._home.renewal.before_start(self._job)
        await self._fence.before(self._spec)
        return await run_sync(self._launch)

    def _prepare(self) -> None:
        job, spec = self._job, self._spec
        if spec.scratch.exists():
            remove_scratch(spec.scratch)
        spec.tmp.mkdir(parents=True)
        self._home = home = RUNNERS[job.runner].make_home(spec.tmp / f".{job.runner}", job)
        self._login_commands = home.login.commands() if home.login else set()
        watched = home.program_files
        if not self._fence.prevents:
            watched += _inputs_elsewhere(job, spec)
        unwatched = (*spec.unwatched, home.login.file) if home.login else spec.unwatched
        self._spec = dataclasses.replace(
            spec,
            login=home.login,
            program_files=watched,
            unwatched=unwatched,
            mounts=usable_mounts(job.workspace, job.view) if self._fence.private_view else (),
            home=self._choose_home(),
        )

    def _choose_home(self) -> str:
        """The path of the lane's throw-away HOME."""
        spec, login = self._spec, self._home.login
        # A login's lock needs Landlock, and a right to write in the real home would cover the
        # login's folder too.
        if spec.real_home and not (login and login.locked):
            return spec.real_home
        folder = spec.tmp / ".home"
        if not spec.real_home:
            imitate_home(os.path.realpath(os.path.expanduser("~")), folder, spec.hidden)
        return str(folder)

    def _launch(self) -> Launch:
        copy = self._home.login_copy
        return Launch(
            argv=self._fence.wrap(self._spec, self._argv()),
            cwd=self._job.workspace,
            environment=self._environment(),
            signaller=local_signaller(self._fence.wrapper_generations),
            watchdog=self._watch,
            on_ready=self._on_ready if self._fence.private_view else None,
            kill_leftovers=functools.partial(kill_leftovers, self._spec),
            around=copy.kept_in_step if copy else contextlib.nullcontext,
        )

    def _argv(self) -> list[str]:
        return RUNNERS[self._job.runner].argv(self._job, self._fence.name)

    def _environment(self) -> dict[str, str]:
        spec, environment = self._spec, child_environment()
        if spec.home and spec.home != spec.real_home:
            environment |= home_variables(environment, spec.home)
        for name in self._home.withheld:
            environment.pop(name, None)
        environment |= self._own_variables()
        environment["PATH"] = visible_search_path(environment.get("PATH", os.defpath), spec.hidden)
        return environment

    def _own_variables(self) -> dict[str, str]:
        job, spec = self._job, self._spec
        folders = {"TMPDIR": str(spec.tmp), "PWD": job.workspace}
        if spec.scratch_copy:
            folders["PIDEX_LANE_SCRATCH"] = str(spec.copy)
        return {**job.environment, **folders, **self._home.environment}

    async def _on_ready(self, wrapper: int) -> None:
        def note() -> None:
            self._mounts.hold(wrapper)
            self._first_process = descendant(wrapper, self._fence.wrapper_generations)

        await run_sync(note)

    async def _watch(self) -> str:
        return await limits.watch(self._check_space, _CHECK_SECONDS)

    def _check_space(self) -> str | None:
        job, spec, pid = self._job, self._spec, self._first_process
        paths = [str(spec.tmp), os.path.join(job.workspace, job.artifact)]
        if self._fence.private_view:
            paths = [str(spec.scratch)]
        in_memory = [f"/proc/{pid}/root{path}" for path in self._in_memory()] if pid else []
        return limits.check_space(paths, in_memory, job.max_scratch_bytes)

    def _in_memory(self) -> list[str]:
        """The lane's folders whose writes are kept in memory."""
        spec = self._spec
        home = [spec.home] if spec.home and spec.real_home else []
        return [*home, str(spec.copy)] if spec.scratch_copy else home

    async def reset(self) -> bool:
        if self._home.renewal and not await self._home.renewal.after_refusal(self._job):
            return False
        await run_sync(self._mounts.unmount)
        return True

    async def compare(self) -> FenceReport:
        report = await self._fence.after(self._spec)
        login = self._home.login
        if login and await run_sync(login.commands) - self._login_commands:
            report.violations.append(Violation(path=login.file, change="modified"))
            report.violation_count += 1
        return report

    async def read_artifact(self, answer: Answer) -> ArtifactContent:
        """The file that the lane wrote, or else its response where the job allows that."""
        job = self._job
        content = await run_sync(read_artifact, self._spec.written_root, job)
        saved = await run_sync(response_in_place_of, content, job, answer.response)
        if saved and saved.data and not self._fence.private_view:
            await run_sync(self._replace, job.artifact, saved.data)
        return saved or content

    async def settle(self, outcome: LaneOutcome, content: ArtifactContent) -> None:
        await run_sync(self._blame_full_scratch, outcome)
        if self._fence.private_view and outcome.artifact:
            await run_sync(self._publish, outcome, content)
        elif not self._fence.private_view and not outcome.artifact:
            # A violator may have moved one of the user's files to the artifact's path.
            report = outcome.fence
            is_cut = report.violation_count > len(report.violations)
            if not is_cut and all(item.change != "deleted" for item in report.violations):
                await run_sync(files.withdraw, self._job.workspace, self._job.artifact)

    def _blame_full_scratch(self, outcome: LaneOutcome) -> None:
        """A lane that had no room for its verdict may have rejected, so the run cannot go on."""
        has_verdict = outcome.verdict not in (None, "COMPLETE")
        if has_verdict or outcome.fence.violations or self._job.role != "secondary":
            return
        scratch = self._spec.scratch
        if is_disk_full(str(scratch)):
            outcome.status, outcome.error, outcome.warning_type = "failed", StorageError.code, None
            outcome.message = f"cannot write to {scratch.parent}: No space left on device"

    def _publish(self, outcome: LaneOutcome, content: ArtifactContent) -> None:
        job = self._job
        # The patch comes first, because after a crash the artifact is the sign that all is there.
        if job.patch and self._spec.patch.exists():
            self._replace(job.patch, self._spec.patch.read_bytes())
            outcome.patch = job.patch
        try:
            files.publish(job.workspace, job.artifact, content.data)
        except FileExistsError:
            raise ArtifactExistsError(job) from None

    def _replace(self, path: str, data: bytes) -> None:
        files.publish(self._job.workspace, path, data, replace=True)

    async def abandon(self) -> None:
        """Remove the empty artifact that Landlock needs to exist beforehand."""
        root, path = self._job.workspace, self._job.artifact
        may_be_ours = self._is_set_up and not self._fence.private_view
        if may_be_ours and await run_sync(files.read_inside, root, path, 1) == b"":
            await run_sync(files.withdraw, root, path)


def read_artifact(root: str, job: LaneJob) -> ArtifactContent:
    parent, _, name = job.artifact.rpartition("/")
    try:
        with files.open_folder(root, parent) as folder:
            data = files.read_regular(name, job.max_artifact_bytes + 1, folder=folder)
    except files.NotRegularError as error:
        return ArtifactContent(problem=f"is {error}, not a regular file")
    except (FileNotFoundError, WorkspaceError):
        data = b""
    except OSError as error:
        return ArtifactContent(problem=f"cannot be read: {error.strerror}")
    return ArtifactContent.of(data, job.max_artifact_bytes)


def kill_leftovers(spec: FenceSpec) -> None:
    kill_by_environment("TMPDIR", str(spec.tmp))


def _inputs_elsewhere(job: LaneJob, spec: FenceSpec) -> tuple[str, ...]:
    """A folder that holds the workspace or pidexd's state is left out, because those do change."""
    inputs = (os.path.realpath(os.path.join(job.workspace, path)) for path in job.inputs)
    return tuple(
        path
        for path in inputs
        if not is_within(path, job.workspace)
        and not any(is_within(busy, path) for busy in (job.workspace, *spec.unwatched))
    )
