"""A small parent for one lane, where no namespace ends the lane's processes or more is needed.

It adopts the lane's orphans, ends them all when the lane or the daemon is gone, and can put the
lane under Landlock. It is a process of its own with a bare interpreter, so it imports little.
"""

import os
import signal
import sys
import time

from pidexd.core.processes import LANE_MARKER, signal_descendants
from pidexd.execution.fence import chmod_log, kernel

_SETUP_FAILED = 125
_DAEMON_GONE = signal.SIGHUP
# Long enough for an agent program to release its locks.
_GRACE_WITHOUT_DAEMON_SECONDS = 0.3
_HELD_SIGNALS = {_DAEMON_GONE, signal.SIGCHLD, signal.SIGTERM, signal.SIGINT}
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
_OPTIONS = ("write", "read", "hide", "network", "port", "modes")

Options = dict[str, list[str]]


def command(options: Options, argv: list[str]) -> list[str]:
    """The command that runs `argv` below a reaper. Each option is a list, mostly of paths.

    `write` turns Landlock on. Then only `read` can be read, less what `hide` names inside it, and
    an empty path stands for all. `network` gives it one of its own, and `port` holds it to that.
    `modes` is where to note the lane's calls of chmod.
    """
    package_parent = os.path.abspath(f"{__file__}/../../../..")
    start = f"import sys; sys.path.append(sys.argv[2]); import {__name__} as reaper; reaper.main()"
    words = [f"{name}={value}" for name, values in options.items() for value in values]
    python = os.path.realpath(sys.executable)
    return [python, "-I", "-S", "-c", start, LANE_MARKER, package_parent, *words, "--", *argv]


def main() -> None:
    end = sys.argv.index("--")
    options: Options = {name: [] for name in _OPTIONS}
    for word in sys.argv[3:end]:
        name, _, value = word.partition("=")
        options[name].append(value)

    if options["network"]:
        kernel.enter_own_network()
    signal.pthread_sigmask(signal.SIG_BLOCK, _HELD_SIGNALS)
    kernel.prctl(kernel.CHILD_SUBREAPER, 1)
    kernel.prctl(kernel.PARENT_DEATH_SIGNAL, _DAEMON_GONE)
    listeners = {record: chmod_log.start(record) for record in options["modes"]}
    lane = os.fork()
    if lane == 0:
        _become_lane(options, sys.argv[end + 1 :])
    # Else a lane that exits without reading its prompt would leave the daemon's write blocked.
    os.close(0)
    for record, listener in listeners.items():
        if listener is not None:
            chmod_log.answer_in_background(listener, record)

    exit_code = _wait_for(lane)
    _end_all_descendants(lane)
    os._exit(exit_code)


def _become_lane(options: Options, argv: list[str]) -> None:
    try:
        # What a lane sends to its own process group must not reach its reaper.
        os.setsid()
        kernel.prctl(kernel.PARENT_DEATH_SIGNAL, signal.SIGKILL)
        if options["write"]:
            _confine(options)
        os.write(1, b"\n")
        if not os.read(0, 1):
            os._exit(_SETUP_FAILED)
    except OSError as error:
        os.write(2, f"{error}\n".encode())
        os._exit(_SETUP_FAILED)
    # Python ignores these two, and a program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HELD_SIGNALS)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        # A closed folder on PATH makes a missing program look like a forbidden one.
        folders = [""] if "/" in argv[0] else os.get_exec_path()
        found = any(os.path.exists(os.path.join(folder, argv[0])) for folder in folders)
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror if found else 'not found'}\n"))
        os._exit(126 if found else 127)


def _confine(options: Options) -> None:
    ruleset = kernel.Ruleset([int(port) for port in options["port"]])
    for folder in options["read"]:
        ruleset.allow_all_but(options["hide"], kernel.READ_FILE | kernel.CONNECT_SOCKET, folder)
    for path in (*options["write"], *(f"/dev/{device}" for device in _DEVICES)):
        ruleset.allow(path, kernel.EVERYTHING)
    kernel.drop_capabilities()
    ruleset.enforce()


def _wait_for(lane: int) -> int:
    deadline = None
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == lane:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
        if deadline is None:
            if signal.sigwait(_HELD_SIGNALS) == _DAEMON_GONE:
                signal_descendants(os.getpid(), signal.SIGTERM)
                deadline = time.monotonic() + _GRACE_WITHOUT_DAEMON_SECONDS
        elif (left := deadline - time.monotonic()) > 0:
            signal.sigtimedwait({signal.SIGCHLD}, left)
        else:
            return 128 + signal.SIGKILL


def _end_all_descendants(lane: int) -> None:
    """Repeats, since a process may fork between being seen and being killed."""
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.killpg(lane, signal.SIGKILL)
    except OSError:
        pass
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                signal_descendants(os.getpid(), signal.SIGKILL)
                signal.sigtimedwait({signal.SIGCHLD}, 0.05)
    except ChildProcessError:
        return
