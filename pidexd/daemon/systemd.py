"""systemd's side of a service: notification, the watchdog and socket activation."""

import contextlib
import os
import socket
import time

import anyio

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


async def feed_watchdog() -> None:
    """From the event loop, so that a loop that hangs gets the daemon restarted."""
    interval = os.environ.get("WATCHDOG_USEC", "")
    if not interval.isdigit() or not int(interval) or not _is_for_us("WATCHDOG_PID", default=True):
        return
    while True:
        notify("WATCHDOG=1")
        await anyio.sleep(int(interval) / 3e6)


def passed_socket() -> socket.socket | None:
    if os.environ.get("LISTEN_FDS", "0") == "0" or not _is_for_us("LISTEN_PID", default=False):
        return None
    passed = socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR)
    passed.set_inheritable(False)
    return passed


def _is_for_us(variable: str, *, default: bool) -> bool:
    return os.environ[variable] == str(os.getpid()) if variable in os.environ else default
