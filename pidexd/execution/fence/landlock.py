"""The Landlock fence: the kernel denies stray writes, and no namespace is needed."""

import os
import stat
from collections.abc import Sequence
from typing import cast

import anyio.to_thread

from pidexd.execution.fence import chmod_log, kernel, reaper, snapshot
from pidexd.execution.fence.base import FenceSpec, judge_with_git
from pidexd.execution.fence.policy import Change, in_question, is_cache, list_paths
from pidexd.records.run import ARTIFACT_FOLDER, FenceReport, Restriction
from pidexd.source import files
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.command import run_helper
from pidexd.source.host import HostWorkspace

# Earlier versions let a lane truncate any file.
_OLDEST_VERSION = 3
# Most programs need these. Landlock keeps a lane out of other processes' memory and variables.
_KERNEL_FOLDERS = ("/proc", "/sys/fs/cgroup")
# By the version of Landlock that first prevents it.
_GAPS = {6: "signal your other processes", 9: "connect to sockets such as Docker's"}


class LandlockFence:
    name = "landlock"
    prevents = True
    private_view = False
    wrapper_generations = 0

    def __init__(self) -> None:
        version = kernel.landlock_version()
        if version < _OLDEST_VERSION:
            found = f"has Landlock version {version}" if version else "has no Landlock switched on"
            raise WorkspaceError(f"this kernel {found}; version 3 (Linux 6.2) is needed")
        self.limits_ports = version >= kernel.PORTS_SINCE_VERSION
        self._has_own_network: bool | None = None
        self.meaning = "the kernel denies a lane's stray writes"
        if gaps := [gap for since, gap in _GAPS.items() if version < since]:
            self.meaning += f", but at ABI {version} it can still {' and '.join(gaps)}"

    async def check(self, workspace: str) -> None:
        """Any folder will do."""

    async def restrictions(self) -> frozenset[Restriction]:
        if self._has_own_network is None:
            options, argv = {"network": ["own"]}, ["/bin/sh", "-c", ":"]
            trial = await anyio.to_thread.run_sync(reaper.command, options, argv)
            done = await run_helper(trial, cwd="/", environment={}, stdin=b"\n", limit=4096)
            self._has_own_network = done.exit_code == 0
        if self._has_own_network:
            return frozenset({"files", "variables", "network"})
        return frozenset({"files", "variables"})

    async def before(self, spec: FenceSpec) -> None:
        await anyio.to_thread.run_sync(lambda: snapshot.keep(spec, dict(snapshot.scan(spec))))
        # Landlock grants by inode, and the right to create a file would cover its whole folder.
        await anyio.to_thread.run_sync(files.publish, spec.workspace, spec.rules.artifact, b"")

    def wrap(self, spec: FenceSpec, argv: Sequence[str]) -> list[str]:
        options = {
            "write": [str(spec.tmp), os.path.join(spec.workspace, spec.rules.artifact)],
            "hide": list(spec.hidden),
            "read": ["", spec.workspace],
            "modes": [_mode_record(spec)],
        }
        if spec.isolation:
            options["read"] = [spec.workspace, *_KERNEL_FOLDERS, *spec.isolation.readable]
        if spec.own_network:
            options["network"] = ["own"]
        elif spec.proxy_port:
            options["port"] = [str(spec.proxy_port)]
        return reaper.command(options, list(argv))

    async def after(self, spec: FenceSpec, *, interrupted: bool = False) -> FenceReport:
        modes, others = await anyio.to_thread.run_sync(_changes, spec)
        judgement, _ = await judge_with_git(HostWorkspace(spec.workspace), modes, spec.rules)
        warnings = [f"the workspace changed during the review: {list_paths(others)}"]
        return judgement.report(self.name, warnings if others else [])


def _mode_record(spec: FenceSpec) -> str:
    return str(spec.scratch / "modes")


def _changes(spec: FenceSpec) -> tuple[list[Change], list[Change]]:
    """The lane's changes of mode, which Landlock does not stop, and what others changed."""
    asked = chmod_log.asked_for(_mode_record(spec))
    modes, others = [], []
    for item in snapshot.differences(cast(snapshot.Manifest, snapshot.kept(spec)), spec):
        old, new = item.old, item.new
        if old and new and (old.is_folder or (old.size, old.inode) == (new.size, new.inode)):
            if old.mode != new.mode and _may_be_the_lanes(old.mode, new.mode, asked):
                modes.append(Change(item.path, "mode-changed"))
                continue
            if (old.mode, old.modified) == (new.mode, new.modified):
                continue
        if not is_within(item.path, ARTIFACT_FOLDER) and not is_cache(
            item.path, spec.rules.cache_paths
        ):
            others.append(Change(item.path, "modified"))
    return modes, sorted(in_question(others, spec.rules), key=lambda change: change.path)


def _may_be_the_lanes(old: int, new: int, asked: set[int] | None) -> bool:
    # The kernel itself drops the set-id bits, on a chown for one, so they prove nothing.
    usual = 0o7777 & ~(stat.S_ISUID | stat.S_ISGID)
    return asked is None or new & usual in {mode & usual for mode in (old, *asked)}
