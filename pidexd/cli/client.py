"""A small HTTP client for the socket. `http.client` would double the start-up of a command."""

import json
import socket

from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.unix_socket import open_socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_UNRESERVED = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~")
_ANSWER_SECONDS = 60


class NoDaemonError(PidexdError):
    code = "daemon-not-running"


class ConnectionLostError(PidexdError):
    code = "connection-lost"


def escape(text: object) -> str:
    data = str(text).encode("utf-8", "surrogateescape")
    return "".join(chr(byte) if byte in _UNRESERVED else f"%{byte:02X}" for byte in data)


class Client:
    def __init__(self, path: str, *, is_daemon: bool = True) -> None:
        self.path = path
        self.is_daemon = is_daemon

    def get(self, route: str, **query: object) -> "Any":
        return self.call("GET", route, None, **query)

    def post(self, route: str, body: object = None, **query: object) -> "Any":
        return self.call("POST", route, body, **query)

    def call(self, method: str, route: str, body: object, **query: object) -> "Any":
        """The JSON answer. An error answer is raised as a PidexdError."""
        pairs = [f"{name}={escape(value)}" for name, value in query.items() if value is not None]
        target = f"{route}?{'&'.join(pairs)}" if pairs else route
        data = b"" if body is None else json.dumps(body).encode()
        # HTTP/1.0: the answer is never chunked, and ends when the connection does.
        head = f"{method} {target} HTTP/1.0\r\nContent-Length: {len(data)}\r\n\r\n"
        with self._connect() as connection:
            connection.settimeout(None if query.get("wait") else _ANSWER_SECONDS)
            try:
                connection.sendall(head.encode() + data)
                answer = b"".join(iter(lambda: connection.recv(1 << 16), b""))
                status = int(answer[9:12])
                document = json.loads(answer.partition(b"\r\n\r\n")[2])
            except (OSError, ValueError):
                raise ConnectionLostError(f"the daemon at {self.path} gave no answer") from None
        if status < 400:
            return document
        error = document["error"]
        kind = UsageError if error["code"] == UsageError.code else PidexdError
        raise kind(error["message"], code=error["code"], status=status)

    def _connect(self) -> socket.socket:
        try:
            return open_socket(self.path)
        except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
            raise NoDaemonError(
                f"no daemon is listening on {self.path}; start one with `pidexd serve`"
            ) from None
        except OSError as error:
            raise PidexdError(f"cannot reach {self.path}: {error.strerror or error}") from None
