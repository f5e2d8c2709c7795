"""Tell whether a loopback connection comes from a lane.

The token is what keeps lanes out. This is a second lock, for a token that got away: a browser
writes the address into its history, and a lane can read most of the user's files.
"""

import contextlib
import os
import socket
import sys

from pidexd.core.processes import generations, identity, runs_in_a_lane

Address = tuple[str, int]

# An IPv6 socket reaches 127.0.0.1 as ::ffff:127.0.0.1, and is listed in the other table.
_TABLES = {"/proc/net/tcp": b"", "/proc/net/tcp6": bytes(10) + b"\xff\xff"}


def may_be_a_lane(caller: Address, server: Address) -> bool:
    inode = _inode(caller, server)
    # A socket that nobody holds any more may be a lane's, which left its request behind.
    if inode == 0:
        return True
    descendants = [pid for generation in generations(os.getpid()) for pid in generation]
    if inode is None or not descendants:
        return False
    held = {pid: _holds(pid, inode) for pid in descendants}
    if any(held.values()):
        return True
    if not any(
        holds is None and identity(pid) and runs_in_a_lane(pid) for pid, holds in held.items()
    ):
        return False
    # A lane hides its open files, so the socket must be seen in other hands.
    others = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return not any(_holds(pid, inode) and not runs_in_a_lane(pid) for pid in others)


def _inode(local: Address, remote: Address) -> int | None:
    """The inode of that socket: 0 if it has been closed, None if the kernel has no tables."""
    inode = None
    for table, prefix in _TABLES.items():
        wanted = [_as_listed(prefix, local), _as_listed(prefix, remote)]
        with contextlib.suppress(OSError), open(table) as rows:
            inode = 0
            for fields in map(str.split, rows):
                if fields[1:3] == wanted and int(fields[9]):
                    return int(fields[9])
    return inode


def _as_listed(prefix: bytes, address: Address) -> str:
    packed = prefix + socket.inet_aton(address[0])
    words = (int.from_bytes(packed[n : n + 4], sys.byteorder) for n in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{address[1]:04X}"


def _holds(pid: int, inode: int) -> bool | None:
    """None if the process does not let us look."""
    try:
        for name in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(f"/proc/{pid}/fd/{name}") == f"socket:[{inode}]":
                    return True
    except PermissionError:
        return None
    except OSError:
        return False
    return False
