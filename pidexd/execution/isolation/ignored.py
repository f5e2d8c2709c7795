"""Find the ignored files and untracked secrets in a job's view.

Git is asked only about folders that are shown live.
"""

import os
from collections.abc import Sequence

import anyio
from anyio.to_thread import run_sync

from pidexd.records.job import Mount
from pidexd.source.base import Workspace
from pidexd.source.command import together
from pidexd.source.git import Git, NotARepositoryError, split_names
from pidexd.source.pin.secrets import secrets_among


class IgnoredFiles:
    """One run's answers, which its lanes and proofs share."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: dict[str, list[str]] = {}
        self._asking = anyio.Lock(fast_acquire=True)

    async def seen_by(self, root: str, view: Sequence[Mount]) -> list[str] | None:
        """The absolute paths of those files and folders, or None outside a repository."""
        live = [mount.path for mount in view if mount.path in mount.layers]
        if root in live or not view:
            found = await self._ask(root)
        else:
            found = [path for mount in view for path in mount.ignored]
        # Submodules and nested repositories are always live, and have ignored files too.
        nested = await run_sync(lambda: [f for f in live if os.path.lexists(f"{f}/.git")])
        for folder in nested:
            if folder != root:
                found = [*(found or ()), *(await self._ask(folder) or ())]
        return found

    async def _ask(self, folder: str) -> list[str] | None:
        async with self._asking:
            if folder not in self._known:
                git, others = Git(self._workspace, folder), ("ls-files", "-z", "--others")
                try:
                    ignored, new = await together(
                        git.run(*others, "--exclude-standard", "--ignored", "--directory"),
                        git.run(*others, "--exclude-standard"),
                    )
                except NotARepositoryError:
                    return None
                secrets = await secrets_among(self._workspace, folder, split_names(new.stdout))
                names = (name.rstrip("/") for name in (*split_names(ignored.stdout), *secrets))
                self._known[folder] = [f"{folder}/{name}" for name in names if name != "."]
        return self._known[folder]
