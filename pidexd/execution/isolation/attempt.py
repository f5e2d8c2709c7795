"""A job that gets the subject, the system's programs and little else: a proof or untrusted lane."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence

import anyio
from anyio.to_thread import run_sync

from pidexd.config.isolation import IsolationSettings, NetworkSettings
from pidexd.core.redact import is_secret_variable, redact, remember_secret
from pidexd.execution import limits
from pidexd.execution.fence.base import Fence, FenceSpec, Isolation
from pidexd.execution.fence.overlay.mounts import HeldMounts
from pidexd.execution.fence.overlay.view import View
from pidexd.execution.host.attempt import HostAttempt
from pidexd.execution.isolation import masks, proxy, variables
from pidexd.execution.isolation.programs import (
    VisiblePaths,
    outside_the_change,
    private_system_paths,
    with_project_tools,
)
from pidexd.execution.supervisor import Launch
from pidexd.records.job import IsolatedJob, LaneJob, Mount
from pidexd.records.run import FenceReport
from pidexd.runners.registry import agent_programs
from pidexd.source import files
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.git_folder import git_folders

_PROOF_CHECK_SECONDS = 0.05
_LONGEST_PATH = 1024
_SHORTEST_SECRET = 8
_LARGEST_LOGIN = 1024 * 1024
_TOKEN_IN_A_LOGIN = re.compile(rb':\s*"((?!https?:)[\w.~+/=:-]{20,})"')


@dataclasses.dataclass(frozen=True)
class Surroundings:
    """What an isolated job needs from its place."""

    settings: IsolationSettings
    network: NetworkSettings
    # Gives a live folder's ignored files and folders, or None outside a repository.
    ignored: Callable[[str], Awaitable[list[str] | None]]


class _IsolatedAttempt(HostAttempt):
    def __init__(
        self, job: LaneJob, fence: Fence, spec: FenceSpec, mounts: HeldMounts, around: Surroundings
    ) -> None:
        super().__init__(job, fence, spec, mounts)
        self._around = around
        self._ignored: list[str] | None = None

    async def _list_ignored(self, *, in_workspace: bool) -> None:
        """Submodules and nested repositories are always live, and have ignored files too."""
        root = self._job.workspace
        if in_workspace:
            self._ignored = await self._around.ignored(root)

        def repositories() -> list[str]:
            live = (m.path for m in self._job.view if m.path in m.layers and m.path != root)
            return [folder for folder in live if os.path.lexists(f"{folder}/.git")]

        for folder in await run_sync(repositories):
            self._ignored = [*(self._ignored or ()), *(await self._around.ignored(folder) or ())]

    def _choose_home(self) -> str:
        """An empty folder at the usual path, so that what is installed below it is still found."""
        home = os.path.realpath(os.path.expanduser("~"))
        shown = (self._job.workspace, *(mount.path for mount in self._job.view))
        return "/tmp/home" if home == "/" or any(is_within(home, p) for p in shown) else home

    def _prepare(self) -> None:
        super()._prepare()
        spec = self._spec
        self._search_path = super()._environment()["PATH"]
        searched = outside_the_change(self._search_path.split(os.pathsep), spec.workspace)
        self._safe_search_path = os.pathsep.join(searched)
        visible = VisiblePaths(os.path.realpath(os.path.expanduser("~")), self._safe_search_path)
        visible.add(*map(os.path.expanduser, self._around.settings.read))
        visible.add(*variables.allowed_variables(variables.CERTIFICATE_VARIABLES).values())
        self._add_programs(visible)

        mounts = {mount.path: mount for mount in spec.mounts}
        folders = git_folders(spec.workspace)
        self._git_folders = {folders[1]} if folders and os.path.isdir(folders[1]) else set()
        for folder in self._git_folders:
            if not View(spec.workspace, spec.mounts).covers(folder):
                mounts[folder] = Mount(path=folder, layers=[folder])
        self._spec = spec = dataclasses.replace(
            spec, mounts=tuple(mounts[p] for p in sorted(mounts))
        )

        view = View(spec.workspace, spec.mounts)
        masked = self._masks()
        for folder in self._git_folders:
            masked |= masks.git_masks(view, folder)
        self._spec = dataclasses.replace(
            spec,
            mounts=masks.lay_over(spec.workspace, spec.mounts, masked, spec.layers),
            hidden=(*spec.hidden, *private_system_paths()),
            real_home=None,
            isolation=Isolation(*visible.mounts()),
        )

    def _add_programs(self, visible: VisiblePaths) -> None:
        raise NotImplementedError

    def _masks(self) -> masks.Masks:
        raise NotImplementedError

    def _inherited(self, names: Sequence[str]) -> dict[str, str]:
        return {
            **variables.allowed_variables([*variables.CERTIFICATE_VARIABLES, *names]),
            "PATH": self._search_path,
            "HOME": self._spec.home or "/",
            # The user's own list of safe folders is out of sight, with the rest of their config.
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "safe.directory",
            "GIT_CONFIG_VALUE_0": "*",
        }

    def _in_memory(self) -> list[str]:
        return ["/", *super()._in_memory()]


class ProofAttempt(_IsolatedAttempt):
    """It has no network but its own loopback, and sees the ignored files that hold no secrets."""

    @property
    def _script(self) -> IsolatedJob:
        assert self._job.script
        return self._job.script

    async def set_up(self) -> Launch:
        await self._list_ignored(in_workspace=True)
        return await super().set_up()

    def _add_programs(self, visible: VisiblePaths) -> None:
        visible.add_toolchains()
        visible.add(*variables.allowed_variables(variables.TOOLCHAIN_VARIABLES).values())
        for path in self._ignored or ():
            visible.add_base_python(path)
        self._search_path = with_project_tools(
            self._search_path, self._spec.workspace, self._ignored or ()
        )

    def _masks(self) -> masks.Masks:
        spec = self._spec
        untracked = self._ignored
        if untracked is None:
            untracked = [f"{spec.workspace}/{name}" for name in os.listdir(spec.workspace)]
        masked: masks.Masks = dict.fromkeys(masks.find_secrets(untracked))
        self._git_folders |= {f"{mount.path}/.git" for mount in spec.mounts}
        for path, content in self._script.files.items():
            if {"", ".", ".."} & set(path.split("/")):
                raise WorkspaceError(f"{path} does not lie inside the project")
            masked[f"{spec.workspace}/{path}"] = content
        return masked

    def _environment(self) -> dict[str, str]:
        return self._inherited(variables.TOOLCHAIN_VARIABLES) | self._own_variables()

    async def _on_ready(self, wrapper: int) -> None:
        await super()._on_ready(wrapper)
        if self._first_process is None:
            raise WorkspaceError("the proof's process cannot be found, so it cannot be limited")
        await run_sync(limits.restrict, self._first_process, self._script)

    async def _watch(self) -> str:
        def check() -> str | None:
            pid = self._first_process
            return limits.check_processes(pid, self._script) if pid else None

        return await limits.first_of(
            lambda: limits.watch(check, _PROOF_CHECK_SECONDS),
            lambda: limits.watch(self._check_space, _PROOF_CHECK_SECONDS),
        )


class UntrustedAttempt(_IsolatedAttempt):
    """It reaches its provider through the proxy, and finds none of the change's agent settings."""

    async def set_up(self) -> Launch:
        # A frozen workspace holds no ignored files to begin with.
        view = self._job.view
        is_live = not view or any(self._job.workspace in mount.layers for mount in view)
        await self._list_ignored(in_workspace=is_live)
        launch = await super().set_up()
        try:
            self._proxy = proxy.Proxy([*self._home.hosts, *self._around.network.allow])
        except ValueError as error:
            raise WorkspaceError(f"the provider's host cannot be allowed: {error}") from None
        self._is_listening = anyio.Event()
        return launch

    def _add_programs(self, visible: VisiblePaths) -> None:
        argv = super()._argv()
        self._program = visible.add_program(argv[0]) or argv[0]
        # A runner may start its program through a shell.
        visible.add_program(self._job.command[0])
        # A command names its script or its settings, perhaps as --option=PATH.
        named = [
            word.rpartition("=")[2] for word in self._job.command[1:] if len(word) < _LONGEST_PATH
        ]
        visible.add(*outside_the_change(named, self._job.workspace), *self._home.readable)
        self._search_path = self._safe_search_path

    def _argv(self) -> list[str]:
        return [self._program, *super()._argv()[1:]]

    def _masks(self) -> masks.Masks:
        job, spec = self._job, self._spec
        needed = [os.path.join(job.workspace, path) for path in (job.artifact, *job.inputs)]
        hidden = []
        if self._ignored:
            hidden = masks.all_but(self._ignored, [*needed, *masks.pinned_files(spec.mounts)])
        of_runners = {
            name for agent in agent_programs().values() for name in agent.configuring_files
        }
        patterns = (*masks.CONFIGURING_FILES, *sorted(of_runners))
        if not self._git_folders:
            patterns += masks.SECRET_FILES
        trees = [m for m in spec.mounts if not any(is_within(m.path, g) for g in self._git_folders)]
        for path in masks.find_named(trees, patterns, skipped=set(hidden)):
            if path.endswith("/.git"):
                self._git_folders.add(path)
            else:
                hidden.append(path)
        return dict.fromkeys(hidden)

    def _environment(self) -> dict[str, str]:
        names = [*self._home.variables, *self._around.settings.variables]
        environment = self._inherited(names) | self._own_variables()
        self._note_secrets(v for name, v in environment.items() if is_secret_variable(name, v))
        self._note_secrets(self._home.secrets)
        self._note_login()
        return environment | variables.proxy_variables(proxy.PORT)

    def _note_login(self) -> None:
        if self._home.login_copy:
            self._note_secrets(list(self._home.login_copy.secrets))
        if self._home.login:
            with contextlib.suppress(OSError, files.NotRegularError):
                text = files.read_regular(self._home.login.file, _LARGEST_LOGIN)
                self._note_secrets(token.decode() for token in _TOKEN_IN_A_LOGIN.findall(text))

    def _note_secrets(self, values: Iterable[str]) -> None:
        for value in map(str.strip, values):
            if len(value) >= _SHORTEST_SECRET:
                remember_secret(value)
                self.secrets.append(value)

    async def _on_ready(self, wrapper: int) -> None:
        await super()._on_ready(wrapper)
        if self._first_process is None:
            raise WorkspaceError("the lane's process cannot be found, so it cannot have a proxy")
        self._listener = await run_sync(proxy.listen_beside, self._first_process)
        self._is_listening.set()

    async def _watch(self) -> str:
        async def serve() -> str:
            await self._is_listening.wait()
            # A program that is started again gets a new namespace, and so a new socket.
            self._is_listening = anyio.Event()
            await self._proxy.serve(self._listener)
            return "the proxy stopped"

        return await limits.first_of(serve, super()._watch)

    async def compare(self) -> FenceReport:
        # The lane may have refreshed its login, and seen the new token.
        await run_sync(self._note_login)
        report = await super().compare()
        report.denied_hosts = denied = [redact(host) for host in self._proxy.denied]
        if denied:
            report.warnings.append(
                f"the proxy refused {', '.join(denied[:5])}; "
                "the setting network.allow lists the hosts that a lane may reach"
            )
        return report
