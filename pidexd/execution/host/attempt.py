"""One job on this machine: its sandbox, its command, its limits and its artifact."""

import contextlib
import dataclasses
import functools
import os
import shutil

from anyio.to_thread import run_sync

from pidexd.config.settings import Settings
from pidexd.core.errors import StorageError
from pidexd.core.processes import descendant, kill_by_environment
from pidexd.execution import limits
from pidexd.execution.fence.base import Fence, FenceSpec, remove_scratch
from pidexd.execution.fence.overlay.mounts import HeldMounts
from pidexd.execution.fence.overlay.patch import PatchExportError
from pidexd.execution.fence.overlay.view import usable_mounts
from pidexd.execution.host import environment, go_cache
from pidexd.execution.host.home import imitate_home
from pidexd.execution.host.project_tools import project_variables
from pidexd.execution.isolation import refusals
from pidexd.execution.isolation.gateway import Gateway
from pidexd.execution.isolation.ignored import IgnoredFiles
from pidexd.execution.isolation.programs import top_of_the_change
from pidexd.execution.isolation.sandbox import sandbox_for
from pidexd.execution.isolation.secrets import keys_of
from pidexd.execution.isolation.sight import Sight
from pidexd.execution.outcome import ArtifactContent, ArtifactExistsError, response_in_place_of
from pidexd.execution.supervisor import Launch, Watchdog, local_signaller
from pidexd.records.job import LaneJob
from pidexd.records.run import ADVISORY_ERRORS, FenceReport, LaneOutcome, Restriction
from pidexd.runners.base import Answer
from pidexd.runners.registry import RUNNERS
from pidexd.source import files
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.host import is_disk_full

_CHECK_SECONDS = 0.5
_PROOF_CHECK_SECONDS = 0.05
# A shorter one is likely a local server's placeholder, which the project's code may hold too.
_SHORTEST_KEY = 20


class HostAttempt:
    def __init__(
        self,
        job: LaneJob,
        fence: Fence,
        spec: FenceSpec,
        mounts: HeldMounts,
        settings: Settings,
        ignored: IgnoredFiles,
    ) -> None:
        self._job = job
        self._sandbox = sandbox_for(job)
        self._fence = fence
        self._spec = spec
        self._mounts = mounts
        self._settings = settings
        self._ignored_files = ignored
        self._ignored: list[str] | None = None
        # Those of the sandbox's restrictions that the fence can hold.
        self._held: frozenset[Restriction] = frozenset()
        self._gateway: Gateway | None = None
        self.secrets: list[str] = []
        self._is_set_up = False
        # Process 1 of the lane's own namespace, if it has one.
        self._first_process: int | None = None

    async def set_up(self) -> Launch:
        self._is_set_up = True
        if self._sandbox.restricted:
            self._held = self._sandbox.restricted & await self._fence.restrictions()
        if "files" in self._held:
            self._ignored = await self._list_ignored()
        await run_sync(self._prepare)
        self._restrict_network()
        if self._home.renewal:
            await self._home.renewal.before_start(self._job)
        await self._fence.before(self._spec)
        return await run_sync(self._launch)

    async def _list_ignored(self) -> list[str] | None:
        root = self._job.workspace
        if self._fence.private_view:
            return await self._ignored_files.seen_by(root, self._job.view)
        return await self._ignored_files.seen_by(await run_sync(top_of_the_change, root), [])

    def _restrict_network(self) -> None:
        is_own = "network" in self._held
        by_port = self._fence.limits_ports and "network" in self._sandbox.restricted
        port = None
        if self._sandbox.calls_a_model and (is_own or by_port):
            allowed = [*self._home.hosts, *self._settings.network.allow]
            self._gateway = Gateway(allowed, has_own_network=is_own)
            port = self._gateway.port
        self._spec = dataclasses.replace(self._spec, own_network=is_own, proxy_port=port)

    def _prepare(self) -> None:
        job, spec = self._job, self._spec
        if spec.scratch.exists():
            remove_scratch(spec.scratch)
        spec.tmp.mkdir(parents=True)
        self._home = home = RUNNERS[job.runner].make_home(spec.tmp / f".{job.runner}", job)
        watched = home.program_files
        if not self._fence.prevents:
            watched += _inputs_elsewhere(job, spec)
        self._spec = dataclasses.replace(
            spec,
            program_files=watched,
            mounts=usable_mounts(job.workspace, job.view) if self._fence.private_view else (),
        )
        self._search_path = environment.search_path(self._sandbox, spec)
        self._argv = RUNNERS[job.runner].argv(job)
        if "files" in self._held and self._fence.private_view:
            self._spec = self._sight().restrict(self._spec)
        elif "files" in self._held:
            self._spec = self._sight().restrict_in_place(self._spec)
        else:
            self._spec = dataclasses.replace(self._spec, home=self._choose_home())

    def _sight(self) -> Sight:
        readable = [*self._settings.isolation.read, *self._home.readable]
        return Sight(
            self._job, self._sandbox, self._search_path, self._argv[0], readable, self._ignored
        )

    def _choose_home(self) -> str:
        """The path of the lane's throw-away HOME."""
        spec = self._spec
        if spec.real_home:
            return spec.real_home
        folder = spec.tmp / ".home"
        imitate_home(os.path.realpath(os.path.expanduser("~")), folder, spec.hidden)
        return str(folder)

    def _launch(self) -> Launch:
        copy = self._home.login_copy
        self._environment = self._make_environment()
        self._note_keys()
        return Launch(
            argv=self._fence.wrap(self._spec, self._command()),
            cwd=self._job.workspace,
            environment=self._environment,
            signaller=local_signaller(self._fence.wrapper_generations),
            watchdog=self._watch,
            on_ready=self._on_ready,
            kill_leftovers=functools.partial(kill_leftovers, self._spec),
            around=copy.kept_in_step if copy else contextlib.nullcontext,
        )

    def _command(self) -> list[str]:
        """The program is looked for on the user's PATH first, so the project cannot replace it."""
        program, *arguments = self._argv
        if "/" not in program:
            program = shutil.which(program, path=self._search_path) or program
        return [program, *arguments]

    def _make_environment(self) -> dict[str, str]:
        job, spec, home = self._job, self._spec, self._home
        allowed = self._settings.isolation.variables
        found = environment.inherited_variables(self._sandbox, spec, home, allowed)
        found["PATH"] = self._search_path
        if self._sandbox.runs_the_project:
            found |= project_variables(job, spec, found)
        if job.script and job.script.build_cache:
            self._spec, for_go = go_cache.lend(job.script.build_cache, spec, found)
            found |= for_go
        if self._fence.prevents and not (self._fence.private_view and spec.isolation):
            # Java ignores TMPDIR, and this job cannot write to /tmp.
            options = f'{found.get("JAVA_TOOL_OPTIONS", "")} "-Djava.io.tmpdir={spec.tmp}"'
            found["JAVA_TOOL_OPTIONS"] = options.lstrip()
        return found | environment.own_variables(job, spec, home)

    def _note_keys(self) -> None:
        if self._held:
            self.secrets += keys_of(self._home, self._environment)

    async def _on_ready(self, wrapper: int) -> None:
        def find_first_process() -> int | None:
            self._mounts.hold(wrapper)
            return descendant(wrapper, self._fence.wrapper_generations)

        pid: int | None = wrapper
        if self._fence.private_view:
            self._first_process = pid = await run_sync(find_first_process)
        if pid is None and self._held:
            raise WorkspaceError("the job's process cannot be found, so it cannot be isolated")
        if pid and self._job.script:
            await run_sync(limits.restrict, pid, self._job.script)
        if pid and self._gateway:
            await self._gateway.listen_beside(pid)

    async def _watch(self) -> str:
        """Run all that lives beside the job, until one of them gives a reason to stop it."""
        seconds = _PROOF_CHECK_SECONDS if self._job.script else _CHECK_SECONDS
        beside: list[Watchdog] = [functools.partial(limits.watch, self._check_space, seconds)]
        if self._job.script:
            beside.append(functools.partial(limits.watch, self._check_processes, seconds))
        if self._gateway:
            beside.append(self._gateway.serve)
        return await limits.first_of(*beside)

    def _check_processes(self) -> str | None:
        if self._first_process and self._job.script:
            return limits.check_processes(self._first_process, self._job.script)
        return None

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
        folders = ["/", *spec.isolation.caches] if spec.isolation else []
        if spec.home and spec.real_home:
            folders.append(spec.home)
        if spec.scratch_copy:
            folders.append(str(spec.copy))
        return folders

    async def reset(self) -> bool:
        if self._home.renewal and not await self._home.renewal.after_refusal(self._job):
            return False
        await run_sync(self._mounts.unmount)
        return True

    async def compare(self) -> FenceReport:
        # The lane may have refreshed its login, and seen the new token.
        await run_sync(self._note_keys)
        report = await self._fence.after(self._spec)
        report.isolated = sorted(self._held)
        report.warnings += self._home.warnings
        if missing := " or ".join(sorted(self._sandbox.restricted - self._held)):
            report.warnings.append(f"the {self._fence.name} fence could not restrict its {missing}")
        if self._gateway and self._gateway.proxy.denied:
            report.denied_hosts = self._gateway.proxy.denied
            report.warnings.append(refusals.refused_hosts(report.denied_hosts, self._settings))
        return report

    async def read_artifact(self, answer: Answer) -> ArtifactContent:
        """The file that the lane wrote, or else its response where the job allows that."""
        job = self._job
        content = await run_sync(read_artifact, self._spec.written_root, job)
        self._written = content.data
        return await run_sync(response_in_place_of, content, job, answer) or content

    async def settle(self, outcome: LaneOutcome, content: ArtifactContent) -> None:
        await run_sync(self._blame_full_scratch, outcome)
        if self._held and outcome.error in ADVISORY_ERRORS:
            refusals.explain_failure(outcome, self._home, self._environment, self._settings)
            # The proxy's 403 reads like a provider's, but says nothing of the login.
            if (
                self._gateway
                and outcome.fence.denied_hosts
                and not self._gateway.proxy.has_connected
            ):
                outcome.warning_type = "tooling-error"
        if self._fence.private_view and outcome.artifact:
            await run_sync(self._publish, outcome, content)
        elif outcome.artifact and content.data != self._written:
            await run_sync(self._replace, self._job.artifact, content.data)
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
            patch = self._spec.patch.read_bytes()
            if any(os.fsencode(key) in patch for key in self.secrets if len(key) >= _SHORTEST_KEY):
                raise PatchExportError("its patch holds the lane's own key, so it is not kept")
            self._replace(job.patch, patch)
            outcome.patch = job.patch
        try:
            files.publish(job.published_in, job.artifact, content.data)
        except FileExistsError:
            raise ArtifactExistsError(job) from None

    def _replace(self, path: str, data: bytes) -> None:
        files.publish(self._job.published_in, path, data, replace=True)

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
