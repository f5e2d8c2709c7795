"""Be the only daemon on this state, and own its socket."""

import contextlib
import fcntl
import os
import socket
import stat
import struct
from collections.abc import Iterator

from pidexd.config.places import Places
from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.unix_socket import open_socket
from pidexd.server.systemd import passed_socket

_LOCK_QUERY = struct.Struct("hhqqi0q")


class AlreadyRunningError(PidexdError):
    code = "already-running"


def _lock_file(places: Places) -> str:
    return f"{places.private}/daemon.lock"


def running_daemon(places: Places) -> int | None:
    """The pid of the daemon on this state. Not for that daemon, whose lock a close would drop."""
    try:
        with open(_lock_file(places), "rb") as file:
            query = _LOCK_QUERY.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            kind, *_, pid = _LOCK_QUERY.unpack(fcntl.fcntl(file, fcntl.F_GETLK, query))
    except OSError:
        return None
    return None if kind == fcntl.F_UNLCK else int(pid)


@contextlib.contextmanager
def sole_daemon(places: Places) -> Iterator[None]:
    """The kernel drops the lock with the process, so a crash leaves nothing stale."""
    try:
        os.makedirs(places.private, mode=0o700, exist_ok=True)
        lock = os.open(_lock_file(places), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StorageError(f"cannot use {places.private}: {error.strerror}") from None
    try:
        # A record lock, which a child between fork and exec does not hold on to.
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(lock)
        named = f" (pid {pid})" if (pid := running_daemon(places)) else ""
        message = f"another pidexd{named} is already running on {places.state}"
        raise AlreadyRunningError(message) from None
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
    # Fences must hide the socket that is really in use.
    places.socket = os.path.abspath(passed.getsockname())
    # A socket unit without SocketMode leaves it open to every user.
    with contextlib.suppress(OSError):
        os.chmod(places.socket, 0o600)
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
    """The path may also be the link that a socket unit made, to a socket that is long gone."""
    try:
        if not stat.S_ISSOCK(os.stat(path).st_mode):
            raise PidexdError(f"cannot listen on {path}: a file that is no socket is in the way")
        open_socket(path).close()
    except (FileNotFoundError, ConnectionRefusedError):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        return
    raise AlreadyRunningError(f"another pidexd is already listening on {path}")
