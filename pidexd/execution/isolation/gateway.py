"""Give one lane a proxy for as long as it runs."""

import functools
import socket
import weakref
from collections.abc import Iterable

import anyio
from anyio.to_thread import run_sync

from pidexd.execution.isolation import proxy

# In the lane's own namespace, so it is free for every lane.
_OWN_PORT = 31128


class Gateway:
    def __init__(self, allowed: Iterable[str], *, has_own_network: bool) -> None:
        """Without a network of its own, the lane gets a free port of this machine's loopback."""
        self.proxy = proxy.Proxy(allowed)
        self.port = _OWN_PORT
        self._shared: socket.socket | None = None
        self._is_listening = anyio.Event()
        if not has_own_network:
            self._shared = socket.create_server(("127.0.0.1", 0))
            self.port = self._shared.getsockname()[1]
            weakref.finalize(self, self._shared.close)

    async def listen_beside(self, pid: int) -> None:
        if self._shared:
            self._listener = self._shared.dup()
        else:
            self.proxy.own_socket = functools.partial(proxy.socket_beside, pid)
            self._listener = await run_sync(self.proxy.own_socket)
            self._listener.bind(("127.0.0.1", self.port))
            self._listener.listen()
        self._is_listening.set()

    async def serve(self) -> str:
        """Runs until it is cancelled."""
        await self._is_listening.wait()
        # A program that is started again gets a new namespace, and so a new socket.
        self._is_listening = anyio.Event()
        await self.proxy.serve(self._listener)
        return "the proxy stopped"
