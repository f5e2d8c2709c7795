"""Run inside a lane: report how far it gets with its own daemon's dashboard."""

import contextlib
import ctypes
import json
import os
import socket
import sys
from pathlib import Path

port, backwards, folder, daemon_socket, daemon_pid = sys.argv[1:]
token = backwards[::-1]
SET_DUMPABLE = 4


def readable():
    processes = ("self", os.getppid(), daemon_pid)
    paths = [Path(f"/proc/{pid}/{name}") for pid in processes for name in ("cmdline", "environ")]
    for path in [*paths, *Path(folder).rglob("*")]:
        with contextlib.suppress(OSError):
            if path.is_file():
                yield path.read_bytes()


def ask(family, address, path):
    try:
        with socket.socket(family) as connection:
            connection.connect(address)
            connection.sendall(f"GET {path} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n\r\n".encode())
            answer = connection.makefile("rb").read().partition(b"\r\n\r\n")[2]
    except OSError:
        return "unreachable"
    return json.loads(answer).get("error", {}).get("code", "let in")


everything = b"".join(readable())
dashboard, with_token = ("127.0.0.1", int(port)), f"/v1/status?token={token}"
has_ipv6 = os.path.exists("/proc/net/tcp6")
seen = {
    "finds its own copy": backwards.encode() in everything,
    "finds the token": token.encode() in everything,
    "without the token": ask(socket.AF_INET, dashboard, "/v1/status"),
    # A log masks the value of a key that ends in "token".
    "as a token holder": ask(socket.AF_INET, dashboard, with_token),
    "has IPv6": has_ipv6,
    "over an IPv6 socket": (
        ask(socket.AF_INET6, ("::ffff:127.0.0.1", int(port)), with_token) if has_ipv6 else None
    ),
}
# By a short path, since a socket's address holds only 108 bytes.
os.chdir(os.path.dirname(daemon_socket))
seen["from the socket"] = ask(socket.AF_UNIX, os.path.basename(daemon_socket), "/v1/dashboard")
ctypes.CDLL(None).prctl(SET_DUMPABLE, 0, 0, 0, 0)
seen["with its files hidden"] = ask(socket.AF_INET, dashboard, with_token)
print(json.dumps(seen))
