"""The Landlock fence: the kernel denies stray writes, and no namespace is needed."""

import os
from collections.abc import Sequence
from typing import cast

import anyio.to_thread

from pidexd.fence import keeper, kernel, snapshot
from pidexd.fence.base import Cell, ask_git
from pidexd.fence.policy import Change, in_question, is_cache, judge, list_paths
from pidexd.records.run import ARTIFACT_FOLDER, FenceReport
from pidexd.workspace import files
from pidexd.workspace.base import WorkspaceError, is_within
from pidexd.workspace.host import HostWorkspace

# Earlier versions let a lane truncate any file.
_OLDEST_VERSION = 3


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

    async def before(self, cell: Cell) -> None:
        await anyio.to_thread.run_sync(lambda: snapshot.keep(cell, dict(snapshot.scan(cell))))
        # Landlock grants by inode, and the right to create a file would cover its whole folder.
        files.publish(cell.workspace, cell.rules.artifact, b"")

    def wrap(self, cell: Cell, argv: Sequence[str]) -> list[str]:
        login = cell.login
        options = {
            "write": [str(cell.tmp), os.path.join(cell.workspace, cell.rules.artifact)],
            "hide": [path for path in cell.hidden if not is_within(cell.workspace, path)],
            "login": [login.file] if login and login.locked else [],
        }
        options["write"] += [login.file] if login else []
        return keeper.command(options, list(argv))

    def written_root(self, cell: Cell) -> str:
        return cell.workspace

    async def after(self, cell: Cell, *, interrupted: bool = False) -> FenceReport:
        found = await anyio.to_thread.run_sync(
            lambda: snapshot.differences(cast(snapshot.Manifest, snapshot.kept(cell)), cell)
        )
        # Landlock does not stop chmod. Any other change was made by someone else.
        modes = [Change(item.path, "mode-changed") for item in found if _only_mode_differs(item)]
        others = [
            Change(item.path, "modified")
            for item in found
            if not _only_mode_differs(item)
            and not is_within(item.path, ARTIFACT_FOLDER)
            and not is_cache(item.path, cell.rules.cache_paths)
        ]
        others = sorted(in_question(others, cell.rules), key=lambda change: change.path)
        warnings = [f"the workspace changed during the review: {list_paths(others)}"]
        facts = await ask_git(HostWorkspace(cell.workspace), modes, cell.rules)
        return judge(modes, cell.rules, facts).report(self.name, warnings if others else [])


def _only_mode_differs(difference: snapshot.Difference) -> bool:
    old, new = difference.old, difference.new
    if not old or not new:
        return False
    return old.mode != new.mode and (old.size, old.inode) == (new.size, new.inode)
