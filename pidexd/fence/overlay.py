"""The overlay fence: bubblewrap gives the lane a private, writable view of the workspace.

The lane's writes land in an upper folder, which is therefore its exact before/after difference.
"""

import os
import shutil
import stat
from collections.abc import Sequence

import anyio.to_thread

from pidexd.core.processes import LANE_MARKER
from pidexd.fence import keeper, kernel
from pidexd.fence.base import Cell, Login, ask_git
from pidexd.fence.patch import write_patch
from pidexd.fence.policy import judge
from pidexd.fence.upper import preview, read_changes
from pidexd.records.run import FenceReport
from pidexd.workspace.base import WorkspaceError
from pidexd.workspace.host import HostWorkspace

# Process 1 of the lane's namespace. The kernel ends every other process when it exits.
_INIT = 'echo; read -r _ || exit 125; "$@"; exit $?'
UNSHARED_LOCK = (
    "this kernel has no Landlock, so lanes share the login file but not its lock; "
    "two token refreshes at the same moment could log you out"
)


class OverlayFence:
    name = "overlay"
    prevents = True
    private_view = True
    wrapper_generations = 1

    def __init__(self) -> None:
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise WorkspaceError("bubblewrap (bwrap) is not on PATH; install 0.11 or later")
        self._bwrap = bwrap
        self._has_landlock = kernel.landlock_version() > 0

    async def before(self, cell: Cell) -> None:
        (cell.scratch / "work").mkdir()
        # Made here, because an ordinary user cannot copy up a folder that someone else owns.
        upper, lower = self.written_root(cell), cell.workspace
        for name in ("", *cell.rules.artifact.split("/")[:-1]):
            upper, lower = os.path.join(upper, name), os.path.join(lower, name)
            os.mkdir(upper)
            if os.path.isdir(lower):
                os.chmod(upper, stat.S_IMODE(os.stat(lower).st_mode))

    def wrap(self, cell: Cell, argv: Sequence[str]) -> list[str]:
        workspace, tmp = cell.workspace, str(cell.tmp)
        layers = (self.written_root(cell), f"{cell.scratch}/work")
        mounts = {
            "/dev": ["--dev", "/dev"],
            "/proc": ["--proc", "/proc"],
            **{path: _hide(path) for path in cell.hidden},
            workspace: ["--overlay-src", workspace, "--overlay", *layers, workspace],
            tmp: ["--bind", tmp, tmp],
        }
        inner = ["/bin/sh", "-c", _INIT, LANE_MARKER, *argv]
        if cell.login and cell.login.locked and self._has_landlock:
            # Only Landlock can allow a lock folder beside the login and no new file.
            mounts |= _share_with_lock(cell.login)
            writable = [workspace, tmp, "/dev", cell.login.file]
            inner = keeper.command({"write": writable, "login": [cell.login.file]}, list(argv))
        elif cell.login:
            mounts |= _share_file_only(cell.login)
        return [
            self._bwrap,
            *("--ro-bind", "/", "/"),
            # Sorted, so that a mount comes after those of the folders above it.
            *(word for path in sorted(mounts) for word in mounts[path]),
            *("--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent"),
            *("--cap-drop", "ALL", "--chdir", workspace, "--", *inner),
        ]

    def written_root(self, cell: Cell) -> str:
        return f"{cell.scratch}/upper"

    async def after(self, cell: Cell, *, interrupted: bool = False) -> FenceReport:
        if interrupted:
            return FenceReport(backend=self.name)
        upper = self.written_root(cell)
        changes = await anyio.to_thread.run_sync(read_changes, upper, cell)
        facts = await ask_git(HostWorkspace(cell.workspace), changes, cell.rules)
        judgement = judge(changes, cell.rules, facts)
        unshared = cell.login and cell.login.locked and not self._has_landlock
        report = judgement.report(self.name, [UNSHARED_LOCK] if unshared else [])
        # Only of tracked files: an ignored one, such as .env, may hold secrets.
        shown = [change for change in judgement.violations if change.path in facts.tracked]
        if shown:
            report.preview = await anyio.to_thread.run_sync(preview, upper, cell.workspace, shown)
        if judgement.wanted and not judgement.violations:
            report.warnings += await write_patch(upper, cell, judgement.wanted)
        return report


def _hide(path: str) -> list[str]:
    if os.path.isdir(path):
        return ["--tmpfs", path]
    return ["--ro-bind", "/dev/null", path] if os.path.exists(path) else []


def _share_with_lock(login: Login) -> dict[str, list[str]]:
    folder = os.path.dirname(login.file)
    mounts = {folder: ["--bind", folder, folder]}
    # Read-only as well, since Landlock would let a lane change their modes.
    for entry in os.scandir(folder):
        if entry.path != login.file and not entry.is_symlink() and not entry.name.endswith(".lock"):
            mounts[entry.path] = ["--ro-bind-try", entry.path, entry.path]
    return mounts


def _share_file_only(login: Login) -> dict[str, list[str]]:
    mounts = {login.file: ["--bind", login.file, login.file]}
    if login.locked:
        folder = os.path.dirname(login.file)
        mounts[folder] = ["--overlay-src", folder, "--tmp-overlay", folder]
    return mounts
