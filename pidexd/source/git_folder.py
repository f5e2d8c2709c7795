"""Read git's own files directly, for the times when no process may be started."""

import os
import re

from pidexd.source.files import NotRegularError, read_regular
from pidexd.source.work_tree import work_tree

NO_COMMIT = "no-commit"
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def _text(path: str) -> str:
    try:
        return os.fsdecode(read_regular(path, 64 * 1024 * 1024)).strip()
    except (OSError, ValueError, NotRegularError):
        return ""


def git_folders(project: str) -> tuple[str, str] | None:
    """The work tree's own git folder, and the one that it shares with linked work trees."""
    folder = work_tree(project)
    if folder is None:
        return None
    own = f"{folder}/.git"
    if not os.path.isdir(own):
        own = os.path.join(folder, _text(own).removeprefix("gitdir:").strip())
    common = os.path.join(own, _text(f"{own}/commondir"))
    return os.path.realpath(own), os.path.realpath(common)


def read_head(project: str) -> str | None:
    """HEAD's commit, NO_COMMIT on an unborn branch, or None if the files do not tell."""
    folders = git_folders(project)
    if not folders or os.path.isdir(f"{folders[1]}/reftable"):
        return None
    own, common = folders
    head = _text(f"{own}/HEAD")
    if head.startswith("ref:"):
        ref = head.removeprefix("ref:").strip()
        head = _text(f"{common}/{ref}")
        if not head:
            packed = re.search(rf"^(\w+) {re.escape(ref)}$", _text(f"{common}/packed-refs"), re.M)
            return packed[1] if packed else NO_COMMIT
    return head if _OBJECT_ID.fullmatch(head) else None
