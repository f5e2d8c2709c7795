"""A JSON client for the daemon's Unix socket."""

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


class NoDaemonError(PidexdError):
    code = "daemon-not-running"


class ConnectionLostError(PidexdError):
    code = "connection-lost"


def escape(text: object) -> str:
    return quote(str(text), safe="", errors="surrogateescape")


class Client:
    def __init__(self, path: str, *, is_daemon: bool = True, timeout: float = 60) -> None:
        self.path = path
        self.is_daemon = is_daemon
        self._timeout = timeout

    def get(self, route: str, **query: object) -> Any:
        return self.call("GET", route, None, **query)

    def post(self, route: str, body: object = None, **query: object) -> Any:
        return self.call("POST", route, body, **query)

    def call(self, method: str, route: str, body: object, **query: object) -> Any:
        """Returns the JSON answer, and raises an error answer as a PidexdError."""
        pairs = [f"{name}={escape(value)}" for name, value in query.items() if value is not None]
        target = f"{route}?{'&'.join(pairs)}" if pairs else route
        with contextlib.closing(HTTPConnection("localhost")) as connection:
            connection.sock = self._connect()
            connection.sock.settimeout(None if query.get("wait") else self._timeout)
            try:
                connection.request(method, target, None if body is None else json.dumps(body))
                response = connection.getresponse()
                document = json.load(response)
            except (OSError, HTTPException, ValueError) as error:
                limit = f" within {self._timeout:g} s" if isinstance(error, TimeoutError) else ""
                message = f"the daemon at {self.path} gave no answer{limit}"
                raise ConnectionLostError(message) from None
        if response.status < 400:
            return document
        refusal = document["error"]
        kind = UsageError if refusal["code"] == UsageError.code else PidexdError
        raise kind(refusal["message"], code=refusal["code"], status=response.status)

    def _connect(self) -> socket.socket:
        try:
            return open_socket(self.path)
        except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
            raise NoDaemonError(
                f"no daemon is listening on {self.path}; start one with `pidexd serve`"
            ) from None
        except OSError as error:
            raise PidexdError(f"cannot reach {self.path}: {error.strerror or error}") from None
