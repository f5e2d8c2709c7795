"""Run a command under the seccomp directives of a unit: confined.py UNIT COMMAND..."""

import ctypes
import errno
import os
import socket
import subprocess
import sys
from pathlib import Path

ALLOW, ERRNO = 0x7FFF0000, 0x00050000
NOT_EQUAL, EQUAL = 1, 4
FAMILIES = range(1, 64)


class Comparison(ctypes.Structure):
    _fields_ = (
        *(("argument", ctypes.c_uint), ("operator", ctypes.c_int)),
        *(("value", ctypes.c_uint64), ("unused", ctypes.c_uint64)),
    )


def members(group):
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True)
    for name in (line.strip() for line in listing.splitlines()[1:]):
        if name.startswith("@"):
            yield from members(name)
        elif name and not name.startswith("#"):
            yield name


def denials(unit):
    """Each call, its error, and the conditions on its arguments."""
    assert unit["SystemCallFilter"].startswith("~")
    for name in unit["SystemCallFilter"][1:].split():
        for call in members(name) if name.startswith("@") else [name]:
            yield call, getattr(errno, unit["SystemCallErrorNumber"]), []
    allowed = {getattr(socket, name) for name in unit["RestrictAddressFamilies"].split()}
    for family in set(FAMILIES) - allowed:
        yield "socket", errno.EAFNOSUPPORT, [Comparison(0, EQUAL, family)]
    if unit["LockPersonality"] == "yes":
        yield "personality", errno.EPERM, [Comparison(0, NOT_EQUAL, 0)]
    if unit["RestrictRealtime"] == "yes":
        for policy in (os.SCHED_FIFO, os.SCHED_RR):
            yield "sched_setscheduler", errno.EPERM, [Comparison(1, EQUAL, policy)]


def confine(unit):
    """libseccomp sets no_new_privs and allows only the native architecture by itself."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
    for call, error, conditions in denials(unit):
        number = seccomp.seccomp_syscall_resolve_name(call.encode())
        if number != -1:
            array = (Comparison * len(conditions))(*conditions)
            assert not seccomp.seccomp_rule_add_array(
                rules, ERRNO | error, number, len(array), array
            )
    assert not seccomp.seccomp_load(rules)


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text().splitlines()
    confine(dict(line.split("=", 1) for line in lines if "=" in line))
    os.execvp(sys.argv[2], sys.argv[2:])
