"""Read the process tree from /proc. A lane's keeper uses this too, so it imports only `os`."""

import os

# Every fence starts its lane through a wrapper that has this word among its arguments.
LANE_MARKER = "pidexd-lane"


def _stat_fields(pid: int | str) -> list[bytes] | None:
    """The fields after the command name, which may itself hold spaces and brackets."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split() or None
    except OSError:
        return None


def generations(ancestor: int) -> list[list[int]]:
    """Its children, then their children, and so on."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit() and (fields := _stat_fields(name)):
            children.setdefault(int(fields[1]), []).append(int(name))
    found = [[ancestor]]
    while next_one := [child for pid in found[-1] for child in children.pop(pid, ())]:
        found.append(next_one)
    return found[1:]


def signal_descendants(ancestor: int, signal: int, *, spared_generations: int = 0) -> None:
    for generation in generations(ancestor)[spared_generations:]:
        for pid in generation:
            try:
                os.kill(pid, signal)
            except (ProcessLookupError, PermissionError):
                continue


def identity(pid: int) -> str | None:
    """Names a living process in a way that a later one with the same pid does not share."""
    fields = _stat_fields(pid)
    return f"{pid}:{int(fields[19])}" if fields and fields[0] != b"Z" else None


def is_alive(known_as: str) -> bool:
    return identity(int(known_as.partition(":")[0])) == known_as


def runs_in_a_lane(pid: int) -> bool:
    """Whether a lane's wrapper is among its ancestors, which no cleared environment hides."""
    marker = b"\0" + LANE_MARKER.encode() + b"\0"
    while (fields := _stat_fields(pid)) and (pid := int(fields[1])):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                if marker in file.read():
                    return True
        except OSError:
            break
    return False
