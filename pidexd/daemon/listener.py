"""Be the only daemon on this state, and own its socket."""

import contextlib
import fcntl
import os
import socket
import stat
from collections.abc import Iterator

from pidexd.config.places import Places
from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.unix_socket import open_socket
from pidexd.daemon.systemd import passed_socket


class AlreadyRunningError(PidexdError):
    code = "already-running"


@contextlib.contextmanager
def sole_daemon(places: Places) -> Iterator[None]:
    """The kernel drops the lock with the process, so a crash leaves nothing stale."""
    try:
        os.makedirs(places.private, mode=0o700, exist_ok=True)
        lock = os.open(f"{places.private}/daemon.lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StorageError(f"cannot use {places.private}: {error.strerror}") from None
    try:
        # A record lock, which a child between fork and exec does not hold on to.
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(lock)
        raise AlreadyRunningError(f"another pidexd is already running on {places.state}") from None
    try:
        yield
    finally:
        os.close(lock)


@contextlib.contextmanager
def activated_or_own_socket(places: Places) -> Iterator[socket.socket]:
    passed = passed_socket()
    if passed is None:
        with own_socket(places.socket) as listener:
            yield listener
        return
    if passed.family != socket.AF_UNIX:
        raise PidexdError("the socket that systemd passed must be a Unix socket")
    # Fences must hide the socket that is really in use.
    places.socket = os.fsdecode(passed.getsockname())
    yield passed


@contextlib.contextmanager
def own_socket(path: str) -> Iterator[socket.socket]:
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        _clear_stale(path)
        listener = open_socket(path, listen=True)
    except OSError as error:
        raise PidexdError(f"cannot listen on {path}: {error.strerror or error}") from None
    inode = os.stat(path).st_ino
    try:
        yield listener
    finally:
        listener.close()
        with contextlib.suppress(OSError):
            if os.stat(path).st_ino == inode:
                os.unlink(path)


def _clear_stale(path: str) -> None:
    try:
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise PidexdError(f"cannot listen on {path}: a file that is no socket is in the way")
        open_socket(path).close()
    except FileNotFoundError:
        return
    except ConnectionRefusedError:
        os.unlink(path)
        return
    raise AlreadyRunningError(f"another pidexd is already listening on {path}")
