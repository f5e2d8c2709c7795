"""The overlay fence: bubblewrap gives the lane a private, writable view of the workspace.

The lane's writes land in an upper folder, which is therefore its exact before/after difference.
"""

import os
import shutil
import stat
from collections.abc import Sequence

import anyio.to_thread

from pidexd.core.processes import LANE_MARKER
from pidexd.execution.fence import index, kernel, reaper
from pidexd.execution.fence.base import FenceSpec, judge_with_git
from pidexd.execution.fence.overlay.mounts import mount_inside
from pidexd.execution.fence.overlay.patch import write_patch
from pidexd.execution.fence.overlay.upper import preview, read_changes
from pidexd.execution.fence.policy import Change
from pidexd.records.run import FenceReport
from pidexd.runners.base import Login
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.command import run_helper
from pidexd.source.host import HostWorkspace

# Process 1 of the lane's namespace. The kernel ends every other process when it exits.
_INIT = 'echo; read -r _ || exit 125; "$@"; exit $?'
_INDEX = ".git/index"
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
        self._fit_devices: set[int] = set()

    async def check(self, workspace: str) -> None:
        if mount := await anyio.to_thread.run_sync(mount_inside, workspace):
            raise WorkspaceError(f"{mount} is a mount point, which an overlay cannot show")
        device = (await anyio.Path(workspace).stat()).st_dev
        if device in self._fit_devices:
            return
        # Some file systems cannot lie under an overlay, such as those that ignore letter case.
        trial = ("--ro-bind", "/", "/", "--overlay-src", workspace, "--tmp-overlay", workspace)
        done = await run_helper(
            [self._bwrap, *trial, "/bin/sh", "-c", ":"], cwd="/", environment={}, limit=4096
        )
        if done.exit_code:
            raise WorkspaceError(f"{workspace} cannot lie under an overlay: {done.stderr}")
        self._fit_devices.add(device)

    async def before(self, spec: FenceSpec) -> None:
        await anyio.to_thread.run_sync(self._make_layers, spec)

    def _make_layers(self, spec: FenceSpec) -> None:
        (spec.scratch / "work").mkdir()
        # Made here, because an ordinary user cannot copy up a folder that someone else owns.
        upper, lower = spec.written_root, spec.workspace
        for name in ("", *spec.rules.artifact.split("/")[:-1]):
            upper, lower = os.path.join(upper, name), os.path.join(lower, name)
            os.mkdir(upper)
            if os.path.isdir(lower):
                os.chmod(upper, os.stat(lower).st_mode & 0o777 | stat.S_IRWXU)

    def wrap(self, spec: FenceSpec, argv: Sequence[str]) -> list[str]:
        workspace, tmp = spec.workspace, str(spec.tmp)
        layers = (spec.written_root, f"{spec.scratch}/work")
        mounts = {
            # Left writable, these would be memory that no limit counts.
            "/dev": ["--dev", "/dev", "--remount-ro", "/dev"],
            "/dev/shm": ["--bind", tmp, "/dev/shm"],
            "/proc": ["--proc", "/proc"],
            **{path: _hide(path) for path in spec.hidden},
            workspace: ["--overlay-src", workspace, "--overlay", *layers, workspace],
            tmp: ["--bind", tmp, tmp],
        }
        inner = ["/bin/sh", "-c", _INIT, LANE_MARKER, *argv]
        if spec.login and is_within(spec.login.file, workspace):
            mounts[spec.login.file] = ["--bind", spec.login.file, spec.login.file]
        elif spec.login and spec.login.locked and self._has_landlock:
            # Only Landlock can allow a lock folder beside the login and no new file.
            mounts = _share_with_lock(spec.login) | mounts
            writable = [workspace, tmp, "/dev", spec.login.file]
            inner = reaper.command({"write": writable, "login": [spec.login.file]}, list(argv))
        elif spec.login:
            mounts = _share_file_only(spec.login) | mounts
        return [
            self._bwrap,
            *("--ro-bind", "/", "/"),
            # Sorted, so that a mount comes after those of the folders above it.
            *(word for path in sorted(mounts) for word in mounts[path]),
            *("--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent"),
            *("--new-session", "--cap-drop", "ALL", "--chdir", workspace, "--", *inner),
        ]

    async def after(self, spec: FenceSpec, *, interrupted: bool = False) -> FenceReport:
        if interrupted:
            return FenceReport(backend=self.name)
        changes = await anyio.to_thread.run_sync(read_changes, spec)
        judgement, facts = await judge_with_git(HostWorkspace(spec.workspace), changes, spec.rules)
        if not judgement.violations and await _staged_something(spec, changes):
            judgement.violations.append(Change(_INDEX, "modified"))
        unshared = spec.login and spec.login.locked and not self._has_landlock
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
    if not await index.lists_otherwise(spec.workspace, f"{upper}/{_INDEX}"):
        return False
    # The two also differ if the user has staged something since the lane began.
    real, began = anyio.Path(spec.workspace, _INDEX), await anyio.Path(spec.scratch).stat()
    return not await real.exists() or (await real.stat()).st_ctime_ns <= began.st_mtime_ns


def _hide(path: str) -> list[str]:
    if os.path.isdir(path):
        return ["--size", str(1 << 20), "--tmpfs", path]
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
