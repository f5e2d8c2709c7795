"""The MCP server's way to pidexd, which lasts for an agent's whole session."""

import contextlib
import threading
from concurrent.futures import Future
from typing import Any

from anyio.to_thread import run_sync

from pidexd.cli.client import Client, NoDaemonError
from pidexd.cli.following import RunObject, wait_for
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError


class Connection:
    """Calls the daemon while it is up, and else embedded services that last until `close`."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._embedded: Client | None = None
        self._closed = False
        self._endings: dict[str, Future[RunObject]] = {}

    async def call(self, method: str, route: str, body: object = None) -> dict[str, Any]:
        return dict(await run_sync(lambda: self._client().call(method, route, body)))

    def ending(self, run_id: str) -> Future[RunObject]:
        """Wait for the run in the background, which also tells if nobody carries it out any more.

        That wait cannot be broken off, so all the calls for one run share it.
        """
        self._endings = {key: item for key, item in self._endings.items() if not item.done()}
        if run_id not in self._endings:
            ending = self._endings[run_id] = Future[RunObject]()
            threading.Thread(target=self._settle, args=(run_id, ending), daemon=True).start()
        return self._endings[run_id]

    def close(self) -> None:
        """Stop the embedded services, and cancel the runs that they have not finished."""
        with self._lock:
            self._closed = True
            self._resources.close()

    def _settle(self, run_id: str, ending: Future[RunObject]) -> None:
        try:
            ending.set_result(wait_for(self._client(), run_id))
        except Exception as error:
            ending.set_exception(error)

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
