"""`pidexd mcp`."""

import os
import signal
from argparse import ArgumentParser, Namespace
from typing import NoReturn

import anyio

from pidexd.cli.mcp.connection import Connection
from pidexd.config.places import Places

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def add_mcp(parser: ArgumentParser) -> None:
    parser.epilog = """\
examples:
  pidexd mcp --root ~/pidex

set-up, in the client of your choice:
  claude mcp add pidexd -- pidexd mcp
  opencode mcp add pidexd -- pidexd mcp
  pi mcp add pidexd -- pidexd mcp
other clients, and those that need more, are in docs/mcp.md"""


def run_mcp(args: Namespace, places: Places) -> int:
    from pidexd.cli.mcp.server import serve

    connection = Connection(places)

    def close() -> None:
        # A client closes stdin and then sends TERM, which must not interrupt the shutdown.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        connection.close()

    def stop(number: int, frame: object) -> NoReturn:
        try:
            close()
        finally:
            # The SDK's thread that reads stdin cannot be stopped, and would be waited for.
            os._exit(128 + number)

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    try:
        anyio.run(serve, connection)
    finally:
        close()
    return 0
