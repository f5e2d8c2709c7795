"""Note which modes a lane asks for, since Landlock cannot deny `chmod`.

A seccomp filter shows each such call to the lane's reaper before it goes ahead. A mode that
changed in the workspace, and that the lane never asked for, was changed by someone else.
"""

import _thread
import errno
import fcntl
import os
import struct

from pidexd.execution.fence import kernel

# By machine: its seccomp name, the calls that take a mode with that argument's place, and those
# that set extended attributes, which can change a mode through an access list.
_CALLS = {
    "x86_64": (0xC000003E, {90: 1, 91: 1, 268: 2, 452: 2}, (188, 189, 190, 463)),
    "aarch64": (0xC00000B7, {52: 1, 53: 2, 452: 2}, (5, 6, 7, 463)),
}
_IO_URING_SETUP, _FIRST_X32_CALL = 425, 0x40000000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_RECEIVE, _SEND, _GO_AHEAD = 0xC0502100, 0xC0182101, 1
_NOTICE = struct.Struct("Q8xiI8x6Q")
_ANY_MODE = "any"


def start(record: str) -> int | None:
    """Filter this process and its children. None, and no record, where that cannot be done."""
    if os.uname().machine not in _CALLS:
        return None
    try:
        listener = kernel.listen_to_calls(_filter())
    except OSError:
        return None
    os.close(os.open(record, os.O_WRONLY | os.O_CREAT, 0o600))
    return listener


def answer_in_background(listener: int, record: str) -> None:
    _thread.start_new_thread(_answer, (listener, record))


def asked_for(record: str) -> set[int] | None:
    """The permission bits that the lane gave to anything, or None if it may have given any."""
    try:
        with open(record) as file:
            words = file.read().split()
    except OSError:
        return None
    return None if _ANY_MODE in words else set(map(int, words))


def _filter() -> bytes:
    machine, mode_calls, attribute_calls = _CALLS[os.uname().machine]

    def step(code: int, value: int, skip_if: int = 0, skip_else: int = 0) -> bytes:
        return struct.pack("HBBI", code, skip_if, skip_else, value)

    def answer_if(test: int, value: int, answer: int) -> bytes:
        return step(test, value, skip_else=1) + step(_RETURN, answer)

    return b"".join(
        [
            *(step(_LOAD, 4), step(_IF_EQUAL, machine, skip_if=1), step(_RETURN, _NOTIFY)),
            *(step(_LOAD, 0), answer_if(_IF_AT_LEAST, _FIRST_X32_CALL, _NOTIFY)),
            # Its operations pass no filter. Programs do without it, as they do in Docker.
            answer_if(_IF_EQUAL, _IO_URING_SETUP, _FAIL | errno.ENOSYS),
            *(answer_if(_IF_EQUAL, call, _NOTIFY) for call in (*mode_calls, *attribute_calls)),
            step(_RETURN, _ALLOW),
        ]
    )


def _answer(listener: int, record: str) -> None:
    machine, mode_calls, _ = _CALLS[os.uname().machine]
    noted = set()
    while True:
        notice = bytearray(_NOTICE.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, notice)
            identity, call, called_as, *arguments = _NOTICE.unpack(notice)
            is_plain = called_as == machine and call in mode_calls
            word = str(arguments[mode_calls[call]] & 0o7777) if is_plain else _ANY_MODE
            if word in noted or _append(record, word):
                noted.add(word)
                reply = 0, _GO_AHEAD
            else:
                reply = -errno.EIO, 0
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", identity, 0, *reply))
        except FileNotFoundError:
            # The caller was killed meanwhile.
            continue


def _append(record: str, word: str) -> bool:
    try:
        with open(record, "a") as file:
            file.write(f"{word}\n")
    except OSError:
        return False
    return True
