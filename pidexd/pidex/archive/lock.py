"""PIDEX's lock on a project's archive: a folder that names its owner."""

import contextlib
import json
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from pidexd.core.clock import timestamp
from pidexd.core.errors import StorageError

_OPERATION = "pidexd-sync"
_OWNER = "owner.json"
# PIDEX itself gives up after five seconds.
_PATIENCE_SECONDS = 10.0
_RETRY_SECONDS = 0.025


@contextlib.contextmanager
def archive_lock(archive: Path) -> Iterator[None]:
    """Blocks. PIDEX never breaks a lock, so hold it for as short a time as possible."""
    lock = archive.parent.with_name("project-archive-locks") / f"{archive.name}.lock"
    owner = {
        "token": secrets.token_hex(16),
        "pid": os.getpid(),
        "operation": _OPERATION,
        "created_at": timestamp(),
    }
    try:
        _acquire(lock, owner)
    except OSError as error:
        raise StorageError(f"cannot take {lock}: {error.strerror}") from None
    try:
        yield
    finally:
        if _owner_of(lock) == owner:
            _release(lock)


def _acquire(lock: Path, owner: dict[str, object]) -> None:
    lock.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        with contextlib.suppress(FileExistsError):
            lock.mkdir(mode=0o700)
            break
        if time.monotonic() >= deadline:
            raise StorageError(f"PIDEX holds {lock}; if no pipeline is running, remove that folder")
        if _was_left_by_a_crash(_owner_of(lock)):
            _release(lock)
        time.sleep(_RETRY_SECONDS)
    try:
        (lock / _OWNER).write_text(json.dumps(owner) + "\n")
    except OSError:
        _release(lock)
        raise


def _release(lock: Path) -> None:
    with contextlib.suppress(OSError):
        (lock / _OWNER).unlink(missing_ok=True)
        lock.rmdir()


def _owner_of(lock: Path) -> object:
    try:
        return json.loads((lock / _OWNER).read_bytes())
    except (OSError, ValueError):
        return None


def _was_left_by_a_crash(owner: object) -> bool:
    """Only pidexd's own locks are ever broken. A restarted daemon may get its old process id."""
    if not isinstance(owner, dict) or owner.get("operation") != _OPERATION:
        return False
    return owner.get("pid") == os.getpid() or not os.path.exists(f"/proc/{owner.get('pid')}")
