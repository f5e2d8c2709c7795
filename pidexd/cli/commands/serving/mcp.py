"""`pidexd mcp`."""

import contextlib
import os
import signal
import threading
from argparse import ArgumentParser, Namespace
from typing import Any, NoReturn

from pidexd.cli.client import Client, NoDaemonError
from pidexd.cli.following import RunObject, run_route, wait_for
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError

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
    import anyio

    from pidexd.server.mcp.server import serve

    connection = _Connection(places)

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


class _Connection:
    """Uses the daemon while it is up, and else embedded services that last until close()."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._embedded: Client | None = None
        self._closed = False

    def post(self, route: str, body: object) -> RunObject:
        run: RunObject = self._client().post(route, body)
        return run

    def get(self, run_id: str) -> RunObject:
        run: RunObject = self._client().get(run_route(run_id))
        return run

    def wait(self, run_id: str) -> RunObject:
        return wait_for(self._client(), run_id)

    def cancel(self, run_id: str) -> RunObject:
        return self.post(f"{run_route(run_id)}/cancel", None)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = self._client().get("/v1/status")
        return status

    def close(self) -> None:
        """Cancels the runs that the embedded services have not finished."""
        with self._lock:
            self._closed = True
            self._resources.close()

    def _client(self) -> Client:
        daemon = Client(self._places.socket)
        with contextlib.suppress(NoDaemonError):
            daemon.get("/v1/health")
            return daemon
        with self._lock:
            if self._closed:
                raise PidexdError("the MCP server is stopping")
            client = self._embedded or self._resources.enter_context(connect(self._places))
            self._embedded = None if client.is_daemon else client
            return client
