"""Store the files that a scan found, and make a tree of them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pidexd.records.subject import OmissionReason
from pidexd.source.base import Workspace, WorkspaceError
from pidexd.source.git import Git
from pidexd.source.kinds import has_binary_ending
from pidexd.source.pin.attributes import live_attributes, tree_attributes
from pidexd.source.pin.objects import (
    FILE,
    PROGRAM,
    Objects,
    TreeEntry,
    index_entries,
    null_separated,
    run_script,
)
from pidexd.source.pin.scanning.scan import Scan
from pidexd.source.pin.secrets import secrets_among

MAX_STORED_FILE_BYTES = 64 * 1024 * 1024
_PATHS_IN_A_CALL = 200
# One line for each file: its mode, size and SHA-256, or a dash for anything else.
_MEASURE = f"""
cd "$1" && shift || exit
for file; do
  mode={FILE}; [ ! -x "./$file" ] || mode={PROGRAM}
  if [ -f "./$file" ] && [ -r "./$file" ] && [ ! -h "./$file" ]
  then echo $mode $(wc -c < "./$file") $(sha256sum < "./$file"); else echo -; fi
done
"""
_INDEX_STAMP = re.compile(
    r"([^\0]*)\0  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)\t.*\n"
)


@dataclass
class Capture:
    tree: str
    # The files whose content the tree does not hold, and why.
    withheld: dict[str, OmissionReason] = field(default_factory=dict)
    # Filtered files that only the live attributes, and not the base's, call so.
    newly_filtered: list[str] = field(default_factory=list)
    # Files with a staged edit that the working tree undoes.
    undone: list[str] = field(default_factory=list)


class Capturer:
    def __init__(self, objects: Objects, workspace: Workspace, git: Git, *, trusted: bool) -> None:
        """`workspace` and `git` reach the user's files and repository."""
        self._objects = objects
        self._workspace = workspace
        self._git = git
        self._trusted = trusted
        self._capture = Capture("")

    async def capture(self, scan: Scan, head_tree: str, base_tree: str) -> Capture:
        capture = self._capture
        secrets = await secrets_among(self._workspace, self._objects.repository.top, scan.untracked)
        capture.withheld |= {path: "secret" for path in secrets if path in scan.dirty}
        dirty = {path: entry for path, entry in scan.dirty.items() if path not in capture.withheld}
        filtered = await self._filtered(list(dirty), base_tree)
        for path in await self._untouched(filtered, scan):
            filtered.remove(path)
            del dirty[path]
        reasons: dict[str, OmissionReason] = {
            path: "binary" if has_binary_ending(path) else "too-large"
            for path, info in scan.stats.items()
            if info.st_size > MAX_STORED_FILE_BYTES and path in dirty
        }
        reasons |= dict.fromkeys(filtered, "filtered")
        pointers = await self._pointers(list(reasons))
        capture.withheld |= {path: reasons[path] for path in pointers}
        stored = await self._store({p: e for p, e in dirty.items() if p not in pointers})
        on_disk = {p: e for p, e in stored.items() if e or p not in scan.sparse} | pointers
        edits = {**scan.staged, **dict.fromkeys(scan.deleted), **on_disk}
        capture.tree = await self._objects.edited_tree(head_tree, edits)
        if overwritten := [path for path, entry in scan.staged.items() if edits[path] != entry]:
            changed = {d.path for d in await self._objects.differences(head_tree, capture.tree)}
            capture.undone = [path for path in overwritten if path not in changed]
        return capture

    async def _filtered(self, paths: list[str], base_tree: str) -> list[str]:
        attributes = await tree_attributes(self._objects, base_tree, paths)
        filtered = [path for path in paths if attributes.filter(path)]
        # A filter that this change sets up may guard a secret too. LFS guards none.
        drivers = set(self._objects.repository.filters) - {"lfs"}
        if drivers and self._trusted:
            live = await live_attributes(self._git, [p for p in paths if not attributes.filter(p)])
            self._capture.newly_filtered = [path for path in paths if live.filter(path) in drivers]
        return filtered + self._capture.newly_filtered

    async def _untouched(self, paths: Sequence[str], scan: Scan) -> list[str]:
        """Without its filter git finds a file changed if it is as new as the index, to a second."""
        tracked = [path for path in paths if scan.dirty[path] and path in scan.stats]
        untouched = []
        for start in range(0, len(tracked), _PATHS_IN_A_CALL):
            named = (f":(literal){path}" for path in tracked[start : start + _PATHS_IN_A_CALL])
            listing = await self._git.run("ls-files", "-z", "--debug", "--", *named)
            for path, *numbers in _INDEX_STAMP.findall(os.fsdecode(listing.stdout)):
                if info := scan.stats.get(path):
                    times = (*divmod(info.st_ctime_ns, 10**9), *divmod(info.st_mtime_ns, 10**9))
                    if tuple(map(int, numbers)) == (*times, info.st_size):
                        untouched.append(path)
        return untouched

    async def _pointers(self, paths: Sequence[str]) -> dict[str, TreeEntry]:
        """Each file stands in the tree as LFS would put it there: as its hash and its size."""
        pointers, top = {}, self._objects.repository.top
        for start in range(0, len(paths), _PATHS_IN_A_CALL):
            some = paths[start : start + _PATHS_IN_A_CALL]
            lines = (await run_script(self._workspace, _MEASURE, top, *some)).decode().splitlines()
            for path, line in zip(some, lines, strict=True):
                if len(words := line.split()) > 2:
                    text = "version https://git-lfs.github.com/spec/v1\n"
                    text += f"oid sha256:{words[2]}\nsize {words[1]}\n"
                    pointers[path] = TreeEntry(words[0], await self._objects.store(text.encode()))
        return pointers

    async def _store(self, files: Mapping[str, TreeEntry | None]) -> dict[str, TreeEntry | None]:
        """Each file's new entry, or None if it has gone. `files` holds their old entries.

        Git gives up at a file that it cannot read, or that changes as it reads. Halving the list
        finds that file, and stores the others.
        """
        if not files:
            return {}
        objects = self._objects
        # With the old entries git keeps a file's line ends and mode as it would for the user.
        index = await objects.index_of({path: entry for path, entry in files.items() if entry})
        git = objects.git(borrow=False, GIT_INDEX_FILE=index, GIT_WORK_TREE=objects.repository.top)
        git.settings |= objects.repository.conversions
        paths = list(files)
        done = await git.run(
            *("update-index", "--add", "--remove", "--replace", "-z", "--stdin"),
            stdin=null_separated(paths),
            accept=range(-64, 256),
        )
        # A name that git refuses, such as `.GIT/x`, is skipped with only this notice.
        is_refused = "Ignoring path" in done.stderr
        if is_refused and len(paths) == 1:
            self._capture.withheld[paths[0]] = "unreadable"
            return {}
        if not (done.exit_code or is_refused):
            entries = await index_entries(git)
            return {path: entries.get(path) for path in paths}
        if "No space left" in done.stderr:
            raise WorkspaceError(f"cannot pin the subject in {objects.folder}: {done.stderr}")
        if len(paths) == 1:
            return await self._store_by_reading(paths[0], files[paths[0]])
        middle = len(paths) // 2
        first = await self._store({path: files[path] for path in paths[:middle]})
        return first | await self._store({path: files[path] for path in paths[middle:]})

    async def _store_by_reading(
        self, path: str, old: TreeEntry | None
    ) -> dict[str, TreeEntry | None]:
        """A plain read takes whatever the file holds at that moment."""
        full = f"{self._objects.repository.top}/{path}"
        data = (await self._workspace.read([full], MAX_STORED_FILE_BYTES)).get(full)
        if data is None:
            self._capture.withheld[path] = "unreadable"
            return {}
        return {path: TreeEntry(old.mode if old else FILE, await self._objects.store(data))}
