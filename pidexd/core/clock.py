"""Times in PIDEX's form, such as 2026-12-25T08:20:39.553Z."""

import time
from datetime import UTC, datetime


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def uptime() -> tuple[str, float]:
    """This boot's id, and the seconds since it, suspended ones included."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip(), time.clock_gettime(time.CLOCK_BOOTTIME)
    except OSError:
        return "", 0


def parse_timestamp(value: object) -> float | None:
    """Seconds since the epoch, or None if the value is no time. No zone means UTC."""
    if not isinstance(value, str):
        return None
    try:
        moment = datetime.fromisoformat(value.strip())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None
