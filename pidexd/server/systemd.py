"""systemd's side of a service: notification, the watchdog and socket activation."""

import contextlib
import os
import socket
import time

import anyio

from pidexd.core.errors import PidexdError

_FIRST_PASSED_DESCRIPTOR = 3


def notify(*assignments: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, kind) as sender:
        abstract = "\0" + address[1:] if address.startswith("@") else None
        sender.sendto("\n".join(assignments).encode(), abstract or address)


def notify_reloading() -> None:
    notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")


def notify_stopping(longest_seconds: float) -> None:
    """The unit's own timeout was written before the drain's length was known."""
    notify("STOPPING=1", f"EXTEND_TIMEOUT_USEC={int(longest_seconds * 1e6)}")


async def feed_watchdog() -> None:
    """From the event loop, so that a loop that hangs gets the daemon restarted."""
    interval = os.environ.get("WATCHDOG_USEC", "")
    if not interval.isdigit() or not int(interval) or not _is_for_us("WATCHDOG_PID", default=True):
        return
    while True:
        notify("WATCHDOG=1")
        await anyio.sleep(int(interval) / 3e6)


def passed_socket() -> socket.socket | None:
    count = os.environ.get("LISTEN_FDS") or "0"
    if count == "0" or not _is_for_us("LISTEN_PID", default=False):
        return None
    with contextlib.suppress(OSError):
        passed = socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR)
        passed.set_inheritable(False)
        if count == "1" and _listens_at_a_path(passed):
            return passed
        passed.close()
    raise PidexdError(
        "systemd must pass exactly one listening Unix socket that has a path: "
        "give pidexd.socket one ListenStream=/PATH, and no Accept=yes"
    )


def _listens_at_a_path(passed: socket.socket) -> bool:
    """Only a file can be kept from other users, and hidden from lanes."""
    return (
        (passed.family, passed.type) == (socket.AF_UNIX, socket.SOCK_STREAM)
        and isinstance(passed.getsockname(), str)
        and passed.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN) == 1
    )


def _is_for_us(variable: str, *, default: bool) -> bool:
    return os.environ[variable] == str(os.getpid()) if variable in os.environ else default
