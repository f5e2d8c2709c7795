"""Tell whether the files already hold what a patch would make of them."""

from collections.abc import Mapping, Sequence

from anyio.to_thread import run_sync

from pidexd.core.text import decode
from pidexd.source.base import Workspace
from pidexd.source.patches import FileChange, parse_diff

_LONGEST_FILE = 8 * 1024 * 1024


async def is_applied(patch: str, workspace: Workspace) -> bool:
    changes = [change for change in (await run_sync(parse_diff, patch)).values() if change.hunks]
    files = await workspace.read([change.path for change in changes], _LONGEST_FILE)
    return bool(changes) and await run_sync(_are_made, changes, files)


def _are_made(changes: Sequence[FileChange], files: Mapping[str, bytes]) -> bool:
    for change in changes:
        rows = decode(files[change.path]).split("\n") if change.path in files else []
        lines = dict(enumerate(rows, 1))
        if not change.new.agrees_with(lines):
            return False
        # What is left after a removal from the end was there before it, too.
        if not change.new.changed and change.old.agrees_with(lines):
            return False
    return True
