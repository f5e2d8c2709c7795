"""The dashboard's port."""

import socket
import weakref
from typing import Any

HOST = "127.0.0.1"
MOST_CONNECTIONS = 128


class Listener(socket.socket):
    """Anyone can connect, so it bounds how many of the daemon's descriptors they can tie up."""

    def __init__(self, port: int) -> None:
        super().__init__()
        self._accepted: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        try:
            self.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.bind((HOST, port))
            self.listen()
        except OSError:
            self.close()
            raise

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        if sum(other.fileno() >= 0 for other in self._accepted) >= MOST_CONNECTIONS:
            connection.close()
            # asyncio takes this for a caller that gave up, and goes on listening.
            raise ConnectionAbortedError
        self._accepted.add(connection)
        return connection, address
