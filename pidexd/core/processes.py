"""Read the process tree from /proc. A lane's reaper uses this too, so it imports only `os`."""

import os

# Every fence starts its lane through a wrapper that has this word among its arguments.
LANE_MARKER = "pidexd-lane"


def _read(pid: int | str, name: str) -> bytes:
    """Empty if the process has gone or does not let us look."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _stat_fields(pid: int | str) -> list[bytes]:
    """The fields after the command name, which may itself hold spaces and brackets."""
    return _read(pid, "stat").rpartition(b")")[2].split()


def _parent(pid: int) -> int:
    fields = _stat_fields(pid)
    return int(fields[1]) if fields else 0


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


def first_child(parent: int) -> int | None:
    """Looks first at the pids that were given out just after the parent's."""
    for pid in range(parent + 1, parent + 32):
        if _parent(pid) == parent:
            return pid
    pids = (int(name) for name in reversed(os.listdir("/proc")) if name.isdigit())
    return next((pid for pid in pids if _parent(pid) == parent), None)


def descendant(pid: int, generation: int) -> int | None:
    """Its first child, or that one's, and so on."""
    child = first_child(pid)
    return descendant(child, generation - 1) if child and generation > 1 else child


def kill_by_environment(name: str, prefix: str) -> None:
    """For processes that have lost their wrapper, and so can be known by nothing else."""
    entry = os.fsencode(f"\0{name}={prefix}")
    killed: set[int] = set()
    # One may fork between being seen and being killed.
    for _ in range(100):
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        found = {pid for pid in pids if entry in b"\0" + _read(pid, "environ")} - killed
        if not found:
            return
        for pid in found:
            _send(pid, 9)
        killed |= found


def signal_descendants(ancestor: int, signal: int, *, spared_generations: int = 0) -> None:
    for generation in generations(ancestor)[spared_generations:]:
        for pid in generation:
            _send(pid, signal)


def _send(pid: int, signal: int) -> None:
    try:
        os.kill(pid, signal)
    except (ProcessLookupError, PermissionError):
        return


def identity(pid: int) -> str | None:
    """Names a living process in a way that a later one with the same pid does not share."""
    fields = _stat_fields(pid)
    return f"{pid}:{int(fields[19])}" if fields and fields[0] != b"Z" else None


def is_alive(known_as: str) -> bool:
    return identity(int(known_as.partition(":")[0])) == known_as


def runs_in_a_lane(pid: int) -> bool:
    """Whether a lane's wrapper is among its ancestors, which no cleared environment hides."""
    marker = b"\0" + LANE_MARKER.encode() + b"\0"
    # An ancestor that exits breaks the chain, so only a chain that holds still is believed.
    chain: list[int] = []
    for _ in range(100):
        earlier, chain = chain, [pid]
        while parent := _parent(chain[-1]):
            if marker in _read(parent, "cmdline"):
                return True
            chain.append(parent)
        if chain == earlier:
            return False
    return True
