"""The overlay fence: bubblewrap gives the lane a private, writable view of the workspace.

The lane's writes land in an upper folder, which is therefore its exact before/after difference.
"""

import stat
from collections.abc import Sequence

import anyio.to_thread

from pidexd.core.processes import LANE_MARKER
from pidexd.execution.fence import index, kernel, reaper
from pidexd.execution.fence.base import FenceSpec, judge_with_git
from pidexd.execution.fence.overlay.bubblewrap import Bubblewrap, Overlay
from pidexd.execution.fence.overlay.layout import Table, login_alone, login_with_lock, mount_table
from pidexd.execution.fence.overlay.mounts import mount_inside
from pidexd.execution.fence.overlay.patch import write_patch
from pidexd.execution.fence.overlay.upper import join_uppers, make_uppers, preview, read_changes
from pidexd.execution.fence.overlay.view import View
from pidexd.execution.fence.policy import Change
from pidexd.records.run import FenceReport
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.command import run_helper
from pidexd.source.host import HostWorkspace

# Process 1 of the lane's namespace. The kernel ends every other process when it exits.
_INIT = 'echo; read -r _ || exit 125; "$@"; exit $?'
_OWN_NAMESPACES = ("--unshare-net", "--unshare-uts", "--unshare-cgroup-try")
_INDEX = ".git/index"
UNSHARED_LOCK = (
    "this kernel has no Landlock, so lanes share the login file but not its lock; "
    "two token refreshes at the same moment could log you out"
)


class OverlayFence:
    name = "overlay"
    prevents = True
    private_view = True

    def __init__(self) -> None:
        self._bubblewrap = Bubblewrap()
        self.wrapper_generations = self._bubblewrap.generations
        self._has_landlock = kernel.landlock_version() > 0
        self._fit_devices: set[int] = set()
        self._can_isolate = False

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

    async def check_isolation(self) -> None:
        if not self._can_isolate and (complaint := await self._try({}, _OWN_NAMESPACES)):
            raise WorkspaceError(f"bubblewrap cannot make a network namespace: {complaint}")
        self._can_isolate = True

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
        login = spec.login
        if login and (spec.isolation or is_within(login.file, spec.workspace)):
            table[login.file] = ["--bind", login.file, login.file]
        elif login and login.locked and self._has_landlock:
            # Only Landlock can allow a lock folder beside the login and no new file.
            table = login_with_lock(login) | table
            writable = [spec.workspace, str(spec.tmp), "/dev", login.file]
            inner = reaper.command({"write": writable, "login": [login.file]}, list(argv))
        elif login:
            table = login_alone(login) | table
        options = [word for path in read_only for word in ("--remount-ro", path)]
        options += ["--unshare-pid", "--unshare-ipc", "--as-pid-1", "--new-session"]
        if spec.isolation:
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
        unshared = spec.login and spec.login.locked and not (self._has_landlock or spec.isolation)
        report = judgement.report(self.name, [UNSHARED_LOCK] if unshared else [])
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
    old = await anyio.to_thread.run_sync(View(spec.workspace, spec.mounts).find, _INDEX)
    if old is None:
        return True
    if not await index.list_differently(spec.workspace, old, f"{upper}/{_INDEX}"):
        return False
    # The two also differ if the user has staged something since the lane began.
    began = await anyio.Path(spec.scratch).stat()
    return (await anyio.Path(old).stat()).st_ctime_ns <= began.st_mtime_ns
