"""The overlay fence: bubblewrap gives the lane a private, writable view of the workspace.

The lane's writes land in an upper folder, which is therefore its exact before/after difference.
"""

import stat
from collections.abc import Sequence

import anyio.to_thread

from pidexd.core.processes import LANE_MARKER
from pidexd.execution.fence import index
from pidexd.execution.fence.base import FenceSpec, judge_with_git
from pidexd.execution.fence.overlay.bubblewrap import Bubblewrap, Overlay
from pidexd.execution.fence.overlay.layout import Table, mount_table
from pidexd.execution.fence.overlay.mounts import mount_inside
from pidexd.execution.fence.overlay.patch import write_patch
from pidexd.execution.fence.overlay.upper import join_uppers, make_uppers, preview, read_changes
from pidexd.execution.fence.overlay.view import Layers
from pidexd.execution.fence.policy import Change
from pidexd.records.run import FenceReport, Restriction
from pidexd.source.base import WorkspaceError
from pidexd.source.command import run_helper
from pidexd.source.host import HostWorkspace

# Process 1 of the lane's namespace. The kernel ends every other process when it exits.
_INIT = 'echo; read -r _ || exit 125; "$@"; exit $?'
_OWN_NAMESPACES = ("--unshare-net", "--unshare-uts", "--unshare-cgroup-try")
_INDEX = ".git/index"


class OverlayFence:
    name = "overlay"
    meaning = "a lane writes to a private view, and your files never change"
    prevents = True
    private_view = True
    limits_ports = False

    def __init__(self) -> None:
        self._bubblewrap = Bubblewrap()
        self.wrapper_generations = self._bubblewrap.generations
        self._fit_devices: set[int] = set()
        self._has_own_network = False

    async def check(self, workspace: str) -> None:
        if mount := await anyio.to_thread.run_sync(mount_inside, workspace):
            raise WorkspaceError(f"{mount} is a mount point, which an overlay cannot show")
        device = (await anyio.Path(workspace).stat()).st_dev
        if device in self._fit_devices:
            return
        # Some file systems cannot lie under an overlay, such as those that ignore letter case.
        if complaint := await self._try({workspace: Overlay([workspace])}, ()):
            raise WorkspaceError(f"{workspace} cannot lie under an overlay: {complaint}")
        self._fit_devices.add(device)

    async def restrictions(self) -> frozenset[Restriction]:
        if not self._has_own_network and await self._try({}, _OWN_NAMESPACES):
            return frozenset({"files", "variables"})
        self._has_own_network = True
        return frozenset({"files", "variables", "network"})

    async def _try(self, table: Table, options: Sequence[str]) -> str | None:
        table = {"/": ["--ro-bind", "/", "/"], **table}
        trial = self._bubblewrap.command(table, options, ["/bin/sh", "-c", ":"])
        done = await run_helper(trial, cwd="/", environment={}, limit=4096)
        return (done.stderr or "a trial command failed") if done.exit_code else None

    async def before(self, spec: FenceSpec) -> None:
        await anyio.to_thread.run_sync(make_uppers, spec)

    def wrap(self, spec: FenceSpec, argv: Sequence[str]) -> list[str]:
        table, read_only = mount_table(spec, self._bubblewrap)
        inner = ["/bin/sh", "-c", _INIT, LANE_MARKER, *argv]
        options = [word for path in read_only for word in ("--remount-ro", path)]
        options += ["--unshare-pid", "--unshare-ipc", "--as-pid-1", "--new-session"]
        if spec.own_network:
            options += _OWN_NAMESPACES
        return self._bubblewrap.command(table, [*options, "--chdir", spec.workspace], inner)

    async def after(self, spec: FenceSpec, *, interrupted: bool = False) -> FenceReport:
        if interrupted:
            return FenceReport(backend=self.name)
        await anyio.to_thread.run_sync(join_uppers, spec)
        changes = await anyio.to_thread.run_sync(read_changes, spec)
        judgement, facts = await judge_with_git(HostWorkspace(spec.workspace), changes, spec.rules)
        if not judgement.violations and await _staged_something(spec, changes):
            judgement.violations.append(Change(_INDEX, "modified"))
        report = judgement.report(self.name)
        # Only of tracked files: an ignored one, such as .env, may hold secrets.
        shown = [change for change in judgement.violations if change.path in facts.tracked]
        if shown:
            report.preview = await anyio.to_thread.run_sync(preview, spec, shown)
        if judgement.wanted and not judgement.violations:
            report.warnings += await write_patch(spec, judgement.wanted)
        return report


async def _staged_something(spec: FenceSpec, changes: Sequence[Change]) -> bool:
    upper = spec.written_root
    if not any(change.path == _INDEX and not change.contested for change in changes):
        return False
    if not stat.S_ISREG((await anyio.Path(upper, _INDEX).lstat()).st_mode):
        return True
    old = await anyio.to_thread.run_sync(Layers(spec.workspace, spec.mounts).find, _INDEX)
    if old is None:
        return True
    if not await index.list_differently(spec.workspace, old, f"{upper}/{_INDEX}"):
        return False
    # The two also differ if the user has staged something since the lane began.
    began = await anyio.Path(spec.scratch).stat()
    return (await anyio.Path(old).stat()).st_ctime_ns <= began.st_mtime_ns
