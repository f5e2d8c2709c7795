"""Make a socket inside another process's network namespace, and hand it to the daemon.

It runs as a script of its own, because a process with threads cannot enter a user namespace.
A socket stays in the namespace that it was made in, so the lane needs no relay beside it.
"""

import _socket
import ctypes
import fcntl
import os
import sys

_GET_OWNER = 0xB701


def main() -> None:
    pid, channel = map(int, sys.argv[1:])
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    if _is_ours(network, "net"):
        sys.exit("the lane has no network namespace of its own")
    owner = fcntl.ioctl(network, _GET_OWNER)
    libc = ctypes.CDLL(None, use_errno=True)
    for namespace in [network] if _is_ours(owner, "user") else [owner, network]:
        if libc.setns(namespace, 0):
            sys.exit(f"setns: {os.strerror(ctypes.get_errno())}")
    # The `socket` module would double this script's time with its imports.
    made = _socket.socket()
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, made.fileno().to_bytes(4, sys.byteorder))
    _socket.socket(fileno=channel).sendmsg([b"."], [rights])


def _is_ours(namespace: int, kind: str) -> bool:
    return os.fstat(namespace).st_ino == os.stat(f"/proc/self/ns/{kind}").st_ino


if __name__ == "__main__":
    main()
