"""Notice that a database's files were deleted or replaced while it is open, and put them back."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

_ENDINGS = ("", "-wal", "-shm")


def inodes_of(path: str) -> dict[str, int | None]:
    """For the database's files and their folder. An open file's inode is not given out again."""
    found: dict[str, int | None] = {}
    for name in (os.path.dirname(path), *(path + ending for ending in _ENDINGS)):
        try:
            found[name] = os.stat(name).st_ino
        except (FileNotFoundError, NotADirectoryError):
            found[name] = None
    return found


def restore(connection: sqlite3.Connection, path: str, opened: dict[str, int | None]) -> str:
    """Write back what the connection still sees, close it, and return what was done.

    `opened` holds the inodes from when the connection was opened.
    """
    draft = Path(f"{path}.restoring")
    draft.unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(draft)) as copy:
        connection.backup(copy)
    now, aside = (
        inodes_of(path),
        f"{path}.replaced-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}",
    )
    connection.close()
    for ending in _ENDINGS:
        name = path + ending
        with contextlib.suppress(FileNotFoundError):
            # Our own old log must go, or SQLite would play it into whichever file has the name.
            if now[name] == opened[name]:
                os.unlink(name)
            else:
                os.rename(name, aside + ending)
    draft.replace(path)
    if now[path] in (None, opened[path]):
        return f"{path} was deleted, and has been written again from the daemon's open copy"
    return (
        f"{path} was replaced; the daemon has put its own back and kept the other as {aside}. "
        "Stop the daemon before you restore a backup"
    )
