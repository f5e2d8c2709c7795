"""A stand-in for the home folder, for a lane that cannot be given an overlay of the real one."""

import collections
import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from pidexd.source.base import is_within

_MOST_ENTRIES = 400
_MOST_IN_A_FOLDER = 100
_LARGEST_COPY = 64 * 1024
_XDG_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


def imitate_home(real: str, folder: Path, hidden: tuple[str, ...]) -> None:
    """Copy the small files near the top of the dot folders, and link to everything else.

    Programs keep their state there, so most of them can write without reaching the real home.
    """
    folder.mkdir(mode=0o700)
    # Caches are large and deep, and a program can do without the old content of its own.
    (folder / ".cache").mkdir()
    room = _MOST_ENTRIES
    pending = collections.deque((entry, folder) for entry in _entries(real))
    while pending:
        entry, parent = pending.popleft()
        stand_in = parent / entry.name
        if entry.path in hidden or stand_in == folder / ".cache":
            continue
        with contextlib.suppress(OSError):
            info = entry.stat(follow_symlinks=False)
            holds_state = parent != folder or (entry.name.startswith(".") and entry.name != ".git")
            if stat.S_ISDIR(info.st_mode) and holds_state:
                inner = _entries(entry.path)
                if len(inner) <= min(room, _MOST_IN_A_FOLDER):
                    stand_in.mkdir(mode=0o700)
                    pending += ((item, stand_in) for item in inner)
                    room -= len(inner)
                    continue
            # A file that only its owner may read is likely a credential, which is never copied.
            is_public = stat.S_ISREG(info.st_mode) and info.st_mode & 0o044
            if is_public and info.st_size <= _LARGEST_COPY:
                shutil.copy(entry.path, stand_in)
            else:
                stand_in.symlink_to(entry.path)


def link_into_home(real: str, folder: Path, shown: Iterable[str]) -> str:
    """An empty home, but for links to those of the paths that lie in the real one."""
    folder.mkdir(mode=0o700)
    for path in sorted(path for path in shown if path.startswith(f"{real}/")):
        link = folder / os.path.relpath(path, real)
        if not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    return str(folder)


def home_variables(environment: Mapping[str, str], home: str) -> dict[str, str]:
    """HOME, and those of the XDG folders that lay inside the old one."""
    old = environment.get("HOME", "").rstrip("/")
    moved = {
        name: home + environment[name][len(old) :]
        for name in _XDG_VARIABLES
        if old and is_within(environment.get(name, ""), old)
    }
    return {"HOME": home, **moved}


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
