"""Start `pidexd` by forking a Python that has imported it already, which saves most of a second.

The result is a real child of the test's process, with its own arguments, folder, environment and
standard streams. Only the imports are shared, so `can_fork` refuses an environment that Python or
a library would have read while importing. A process that is started any other way, as with
`Installation.spawn` or by git, imports everything itself.
"""

import atexit
import ctypes
import functools
import gc
import importlib
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_READ_AT_IMPORT = ("PYTHON", "PYDANTIC", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "SSL_", "LD_")
_SERVER_ENVIRONMENT = {"LANG": "C.UTF-8"}
# The server starts with this much spare room in its environment, for a fork's variables.
_ROOM = 32_000
_PRELOADED = (
    *("pidexd.cli.main", "pidexd.cli.render.run", "pidexd.findings.export.formats"),
    *("pidexd.server.serve", "pidexd.server.embedded", "filelock", "anyio._backends._asyncio"),
    *("anyio._core._subprocesses", "rich._emoji_codes", "pidexd.runners.command"),
)
_forking = threading.Lock()


def can_fork(environment):
    early = {name: value for name, value in environment.items() if name.startswith(_READ_AT_IMPORT)}
    return early == _SERVER_ENVIRONMENT and len(json.dumps(environment)) < _ROOM


class ForkedPidexd(subprocess.Popen):
    """Takes the words after `pidexd`, and needs `cwd`, `env` and all three streams."""

    def __init__(self, words, *, cwd, env, strict_loop=False, **options):
        self._request = {"words": words, "cwd": str(cwd), "env": env, "strict_loop": strict_loop}
        super().__init__(["pidexd", *words], **options)

    def _execute_child(self, *arguments):
        # Popen passes both ends of stdin, stdout and stderr here.
        ends = arguments[10:16]
        request = json.dumps(self._request, default=os.fspath).encode()
        with _forking:
            server = _server()
            # The fork's parent exits at once, and for that moment this process adopts orphans.
            _adopt_orphans(True)
            try:
                socket.send_fds(server, [request], [ends[0], ends[3], ends[5]])
                answer = server.recv(100)
            finally:
                _adopt_orphans(False)
        assert answer, "the fork server has died; `python -m pidexd serve` may show why"
        self.pid, self._child_created = int(answer), True
        self._close_pipe_fds(*ends)


def _adopt_orphans(wanted):
    assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(wanted), 0, 0, 0) == 0


@functools.cache
def _server():
    """The channel to this process's server, which ends when the channel is closed."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(theirs.fileno())],
            cwd=Path(__file__).parents[2],
            env={**_SERVER_ENVIRONMENT, "ROOM": " " * _ROOM},
            pass_fds=[theirs.fileno()],
            # Forks keep the server's stream objects, which must not think that they can seek.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    atexit.register(process.communicate)
    atexit.register(ours.close)
    return ours


def _fork_on_request(channel):
    """Returns only in a fork, with its request, once its standard streams are in place."""
    while True:
        request, streams, *_ = socket.recv_fds(channel, 1 << 20, 3)
        if not request:
            os._exit(0)
        reader, writer = os.pipe()
        if not (parent := os.fork()):
            if pid := os.fork():
                os.write(writer, str(pid).encode())
                os._exit(0)
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
        else:
            os.waitpid(parent, 0)
            channel.send(os.read(reader, 100))
        for descriptor in (*streams, reader, writer):
            os.close(descriptor)
        if not parent:
            return json.loads(request)


def _replace_environment(environment):
    """Also in /proc, where tests look for a process's mark and lanes look for secrets."""
    os.environ.clear()
    os.environ.update(environment)
    fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    start, end = int(fields[47]), int(fields[48])
    block = b"".join(b"%b=%b\0" % variable for variable in os.environb.items())
    ctypes.memmove(start, block.ljust(end - start, b"\0"), end - start)


def _compile_patterns():
    """Each fork would compile these again, with its first finding or its first failed lane."""
    from pidexd.findings.kinds import kinds_in
    from pidexd.health.classify import classify

    kinds_in("nothing known")
    classify("nothing known")


def _serve():
    from pidexd.cli.main import main
    from pidexd.cli.parser import COMMANDS
    from tests.support.strict_loop import report_blocking_calls

    for name in (*_PRELOADED, *(f"pidexd.cli.{command.module}" for command in COMMANDS.values())):
        importlib.import_module(name)
    _compile_patterns()
    gc.freeze()
    with socket.socket(fileno=int(sys.argv[1])) as channel:
        request = _fork_on_request(channel)
    _replace_environment(request["env"])
    os.chdir(request["cwd"])
    sys.argv = ["pidexd", *request["words"]]
    if request["strict_loop"]:
        report_blocking_calls()
    try:
        status = main()
    except SystemExit as stop:
        status = stop.code
    _exit_without_teardown(status)


def _exit_without_teardown(status):
    """End as Python does, but free no module: that would copy every page that the fork shares."""
    if not isinstance(status, int):
        sys.exit(status)
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    _serve()
