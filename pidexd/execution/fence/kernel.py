"""The few Linux calls that Python does not wrap: prctl, capset, seccomp, unshare and Landlock."""

import ctypes
import fcntl
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

PARENT_DEATH_SIGNAL = 1
DUMPABLE = 4
CHILD_SUBREAPER = 36
NO_NEW_PRIVILEGES = 38

# The same on every architecture that has Landlock.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446

_SECCOMP = {"x86_64": 317, "aarch64": 277}
_SET_FILTER = 1
# With a listener, and no signal but KILL ends a call's wait once the listener has it.
_LISTEN_UNDISTURBED = 1 << 3 | 1 << 5

WRITE_FILE = 1 << 1
READ_FILE = 1 << 2
_REMOVE_OR_MAKE_ANYTHING = 0b1_1111_1111 << 4
_REPARENT = 1 << 13
TRUNCATE = 1 << 14
CONNECT_SOCKET = 1 << 16
EVERYTHING = (1 << 17) - 1
_RIGHTS_OF_A_FILE = WRITE_FILE | READ_FILE | TRUNCATE | CONNECT_SOCKET
_RIGHTS_SINCE_VERSION = (
    (1, WRITE_FILE | READ_FILE | _REMOVE_OR_MAKE_ANYTHING),
    (2, _REPARENT),
    (3, TRUNCATE),
    (9, CONNECT_SOCKET),
)
PORTS_SINCE_VERSION = 4
_CONNECT_TCP, _SEND_UDP = 1 << 1, 1 << 3
_PORT_RIGHTS_SINCE_VERSION = ((PORTS_SINCE_VERSION, _CONNECT_TCP), (10, _SEND_UDP))
_NEW_USER_AND_NETWORK = 0x10000000 | 0x40000000
_SET_INTERFACE_FLAGS, _INTERNET, _DATAGRAMS = 0x8914, 2, 2
_SCOPES_SINCE_VERSION = 6
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11


def _checked(result: int, what: str) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def prctl(option: int, value: int) -> None:
    zero = ctypes.c_ulong(0)
    _checked(_libc.prctl(option, ctypes.c_ulong(value), zero, zero, zero), "prctl")


def drop_capabilities() -> None:
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    _checked(_libc.capset(header, bytes(24)), "capset")


def enter_own_network() -> None:
    """Move this process, as the same user, into a network that has nothing but a loopback."""
    user, group = os.getuid(), os.getgid()
    _checked(_libc.unshare(_NEW_USER_AND_NETWORK), "unshare")
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    any_socket = _checked(_libc.socket(_INTERNET, _DATAGRAMS, 0), "socket")
    fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", 1))
    os.close(any_socket)


def listen_to_calls(program: bytes) -> int:
    """Install a seccomp filter, and give the descriptor that its notices arrive on."""
    prctl(NO_NEW_PRIVILEGES, 1)
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    call = _SECCOMP[os.uname().machine]
    return _checked(_libc.syscall(call, _SET_FILTER, _LISTEN_UNDISTURBED, header), "seccomp")


def landlock_version() -> int:
    """0 where the kernel lacks Landlock or has it switched off."""
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)))


class Ruleset:
    """Denies every right that this kernel can deny, except where `allow` grants it."""

    def __init__(self, ports: list[int]) -> None:
        """With `ports`, it denies TCP to all others, and from version 10 on all UDP."""
        version = landlock_version()
        self._handled = sum(rights for since, rights in _RIGHTS_SINCE_VERSION if version >= since)
        scoped = _ABSTRACT_SOCKETS_AND_SIGNALS if version >= _SCOPES_SINCE_VERSION else 0
        network = sum(r for since, r in _PORT_RIGHTS_SINCE_VERSION if ports and version >= since)
        attributes = struct.pack("QQQ", self._handled, network, scoped)
        self._descriptor = _checked(
            _libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0),
            "Landlock",
        )
        for port in ports:
            _libc.syscall(_ADD_RULE, self._descriptor, 2, struct.pack("QQ", _CONNECT_TCP, port), 0)

    def allow(self, path: str, rights: int) -> None:
        """A path that is gone or out of reach is passed over. A link is not followed."""
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        try:
            is_folder = os.fstat(descriptor).st_mode & 0o170000 == 0o040000
            rights &= self._handled & (EVERYTHING if is_folder else _RIGHTS_OF_A_FILE)
            if rights:
                rule = struct.pack("=Qi", rights, descriptor)
                # A rule that the kernel refuses grants nothing, which errs on the safe side.
                _libc.syscall(_ADD_RULE, self._descriptor, 1, rule, 0)
        finally:
            os.close(descriptor)

    def allow_all_but(self, hidden: list[str], rights: int, folder: str = "") -> None:
        """Landlock can only grant, so grant each neighbour on the way down to a hidden path."""
        below = [path for path in hidden if path.startswith(f"{folder}/")]
        if not below:
            self.allow(folder or "/", rights)
            return
        try:
            names = os.listdir(folder or "/")
        except OSError:
            return
        for name in names:
            if f"{folder}/{name}" not in below:
                self.allow_all_but(below, rights, f"{folder}/{name}")

    def enforce(self) -> None:
        prctl(NO_NEW_PRIVILEGES, 1)
        _checked(_libc.syscall(_RESTRICT_SELF, self._descriptor, 0), "Landlock")
        os.close(self._descriptor)
