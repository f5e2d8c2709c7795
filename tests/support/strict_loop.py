"""The `pidexd` command, reporting each blocking call that its own code makes on the event loop.

A report is a log line with an `exception`, which fails the test when its Installation is closed.
The call itself goes ahead, so that one test shows all of them.
"""

import json
import os
import sys

from blockbuster import BlockBuster, BlockBusterFunction

ALSO_BLOCKING = ("builtins.open", "io.open", "os.open", "os.lstat", "os.scandir", "fcntl.flock")
# A call may block if one of these is on its stack: a file's ending, or a function in that file.
EXEMPT = (
    # Python reads a module, or a traceback's source, once.
    "<frozen importlib._bootstrap>",
    "/linecache.py",
    # Starting a process or a thread waits only for the kernel, and /proc has no disk behind it.
    "/subprocess.py:__init__",
    "/threading.py:start",
    "/pidexd/core/processes.py",
    # A log line has to be out before the process can die.
    "/pidexd/server/logs.py",
    # Nothing is being served any more.
    "/pidexd/engine/store/database.py:close",
    "/asyncio/unix_events.py:_stop_serving",
)

reported = set()


def report(name):
    frame, ours = sys._getframe(1), []
    while frame:
        path, function = frame.f_code.co_filename, frame.f_code.co_name
        if path.endswith(EXEMPT) or f"{path}:{function}".endswith(EXEMPT):
            return
        if frame.f_globals.get("__name__", "").startswith("pidexd."):
            ours.append(f"{frame.f_globals['__name__']}:{frame.f_lineno} in {function}")
        # What lies beyond only started the loop.
        if path.endswith("/asyncio/events.py"):
            break
        frame = frame.f_back
    if ours and ours[0] not in reported:
        reported.add(ours[0])
        message = f"{name} blocks the event loop; call it in a thread: {' < '.join(ours[:4])}"
        os.write(2, json.dumps({"event": "loop.blocked", "exception": message}).encode() + b"\n")


def report_blocking_calls():
    functions = BlockBuster().functions
    functions |= {name: BlockBusterFunction(None, name) for name in ALSO_BLOCKING}
    # It only joins strings, unless the path is relative, and then os.getcwd is reported.
    del functions["os.path.abspath"]
    for name, function in functions.items():

        def check(*args, _name=name, _is_safe=function.can_block_predicate, **kwargs):
            if not _is_safe(*args, **kwargs):
                report(_name)
            return True

        function.can_block_predicate = check
        function.activate()
    # `shutil` asks this each time that it copies a link.
    os.supports_follow_symlinks.add(os.stat)


if __name__ == "__main__":
    # This folder's modules must not stand in for others of the same name.
    del sys.path[0]
    from pidexd.cli.main import main

    # These ask `os` at import what its functions support, which the wrappers would not tell.
    import pidexd.server.serve  # noqa: F401  # isort: skip

    report_blocking_calls()
    sys.exit(main())
