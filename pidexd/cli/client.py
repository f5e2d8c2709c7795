"""JSON clients: one for the daemon's Unix socket, and one for services in this process."""

from __future__ import annotations

import contextlib
import json
import socket
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote

from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.unix_socket import open_socket

# Importing typing would slow `eligible` down.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from pidexd.server.embedded import Embedded


class NoDaemonError(PidexdError):
    code = "daemon-not-running"


class ConnectionLostError(PidexdError):
    code = "connection-lost"


def escape(text: object) -> str:
    return quote(str(text), safe="", errors="surrogateescape")


class Client:
    is_daemon = True

    def __init__(self, path: str, *, timeout: float = 60) -> None:
        self.path = path
        self._timeout = timeout

    def get(self, route: str, **query: object) -> Any:
        return self.call("GET", route, None, **query)

    def post(self, route: str, body: object = None, **query: object) -> Any:
        return self.call("POST", route, body, **query)

    def call(self, method: str, route: str, body: object, **query: object) -> Any:
        """Returns the JSON answer, and raises an error answer as a PidexdError."""
        pairs = [f"{name}={escape(value)}" for name, value in query.items() if value is not None]
        target = f"{route}?{'&'.join(pairs)}" if pairs else route
        data = b"" if body is None else json.dumps(body).encode()
        # A fetch from a forge and its rate limit have bounds of their own.
        waits = bool(query.get("wait")) or (isinstance(body, dict) and "pr" in body)
        status, document = self._request(method, target, data, waits=waits)
        if status < 400:
            return document
        refusal = document["error"]
        kind = UsageError if refusal["code"] == UsageError.code else PidexdError
        raise kind(refusal["message"], code=refusal["code"], status=status)

    def _request(self, method: str, target: str, body: bytes, *, waits: bool) -> tuple[int, Any]:
        with contextlib.closing(HTTPConnection("localhost")) as connection:
            connection.sock = self._connect()
            connection.sock.settimeout(None if waits else self._timeout)
            try:
                connection.request(method, target, body or None)
                response = connection.getresponse()
                return response.status, json.load(response)
            except (OSError, HTTPException, ValueError) as error:
                limit = f" within {self._timeout:g} s" if isinstance(error, TimeoutError) else ""
                message = f"the daemon at {self.path} gave no answer{limit}"
                raise ConnectionLostError(message) from None

    def _connect(self) -> socket.socket:
        try:
            return open_socket(self.path)
        except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
            raise NoDaemonError(
                f"no daemon is listening on {self.path}; start one with `pidexd serve`"
            ) from None
        except OSError as error:
            raise PidexdError(f"cannot reach {self.path}: {error.strerror or error}") from None


class EmbeddedClient(Client):
    is_daemon = False

    def __init__(self, embedded: Embedded) -> None:
        self.embedded = embedded

    def _request(self, method: str, target: str, body: bytes, *, waits: bool) -> tuple[int, Any]:
        response = self.embedded.request(method, target, body)
        return response.status, json.loads(response.body)
