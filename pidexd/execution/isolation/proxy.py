"""An isolated lane's only way out: an HTTP proxy that knows which hosts the lane may reach."""

import base64
import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable
from urllib.parse import SplitResult, unquote, urlsplit

import anyio
import h11
from anyio.abc import ByteStream, SocketListener, SocketStream
from anyio.to_thread import run_sync
from python_socks import ProxyError
from python_socks.async_.anyio import Proxy as SocksProxy

from pidexd.core.hosts import is_allowed, is_loopback, join_address, split_address, user_proxy
from pidexd.core.redact import redact
from pidexd.execution.isolation import namespace_socket
from pidexd.source.base import WorkspaceError

_MOST_CONNECTIONS = 64
_MOST_DENIED_HOSTS = 50
_CONNECT_SECONDS = 30
_HELPER_SECONDS = 30
_SOCKS = ("socks4", "socks5")
_NOT_PASSED_ON = (b"host", b"connection", b"keep-alive", b"upgrade", b"expect")
_BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)


class _RefusedError(Exception):
    def __init__(self, status: str, reason: str) -> None:
        body = f"pidexd: {reason}\n".encode()
        head = f"HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
        self.answer = head.encode() + body


def socket_beside(pid: int) -> socket.socket:
    """A new socket in that process's network namespace. It blocks."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        helper = [sys.executable, "-I", "-S", namespace_socket.__file__]
        try:
            done = subprocess.run(
                [*helper, str(pid), str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=_HELPER_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise WorkspaceError("the proxy's socket was not made in time") from None
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise WorkspaceError(f"the proxy cannot listen in the lane's network: {cause}")
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1, socket.MSG_CMSG_CLOEXEC)[1][0])


class Proxy:
    """It resolves no name and opens no connection before the host has been allowed."""

    def __init__(self, allowed: Iterable[str]) -> None:
        self._allowed = [split_address(address) for address in allowed]
        self.denied: list[str] = []
        self.has_connected = False
        # Makes a socket in the lane's own network, if it has one.
        self.own_socket: Callable[[], socket.socket] | None = None

    async def serve(self, listening: socket.socket) -> None:
        """Until it is cancelled."""
        room = anyio.Semaphore(_MOST_CONNECTIONS)

        async def answer(client: ByteStream) -> None:
            try:
                async with client:
                    with contextlib.suppress(*_BROKEN, h11.ProtocolError):
                        await self._answer(client)
            finally:
                room.release()

        listener = await SocketListener.from_socket(listening)
        async with listener, anyio.create_task_group() as connections:
            while True:
                await room.acquire()
                try:
                    connections.start_soon(answer, await listener.accept())
                except _BROKEN:
                    # The daemon may be short of descriptors for a moment.
                    room.release()
                    await anyio.sleep(0.1)

    async def _answer(self, client: ByteStream) -> None:
        parser = h11.Connection(h11.SERVER)
        request = await _next_event(parser, client)
        if not isinstance(request, h11.Request):
            return
        is_tunnel = request.method == b"CONNECT"
        try:
            host, port, path = _target(request, is_tunnel)
            if is_allowed(host, port, self._allowed):
                self.has_connected = True
                upstream = user_proxy("https" if is_tunnel else "http", host, port)
                server = await _connect(host, port, upstream)
            else:
                upstream, server = None, await self._own_server(host, port)
        except _RefusedError as refusal:
            await client.send(refusal.answer)
            return
        if upstream and upstream.scheme in _SOCKS:
            # From here on, the connection behaves as a direct one.
            upstream = None
        async with server:
            if is_tunnel:
                await _tunnel(client, parser.trailing_data[0], server, (host, port), upstream)
                return
            authority = join_address(host, port).removesuffix(":80")
            target = f"http://{authority}{path}" if upstream else path
            headers = [("Host", authority), ("Connection", "close"), *_login(upstream)]
            await _forward(client, parser, server, _rewritten(request, target, headers))

    async def _own_server(self, host: str, port: int) -> ByteStream:
        """Connect to a server on the lane's own loopback, or else refuse the host."""

        def connect(make_socket: Callable[[], socket.socket]) -> socket.socket:
            with make_socket() as made:
                made.settimeout(_CONNECT_SECONDS)
                made.connect(("127.0.0.1", port))
                return made.dup()

        if self.own_socket and is_loopback(host):
            with contextlib.suppress(OSError, WorkspaceError):
                return await SocketStream.from_socket(await run_sync(connect, self.own_socket))
        address = join_address(host, port)
        # A lane can put a key into a host's name.
        if (
            redact(address) == address
            and address not in self.denied
            and len(self.denied) < _MOST_DENIED_HOSTS
        ):
            self.denied.append(address)
        raise _RefusedError("403 Forbidden", f"{address} is not in the setting network.allow")


def _target(request: h11.Request, is_tunnel: bool) -> tuple[str, int, str]:
    try:
        target = request.target.decode("ascii")
        url = urlsplit(f"http://{target}" if is_tunnel else target)
        if url.scheme != "http" or "*" in url.netloc:
            raise ValueError(target)
        host, port = split_address(url.netloc, 443 if is_tunnel else 80)
    except ValueError:
        raise _RefusedError("400 Bad Request", "give an http:// address, or CONNECT") from None
    return host, port, url._replace(scheme="", netloc="", path=url.path or "/").geturl()


async def _connect(host: str, port: int, upstream: SplitResult | None) -> ByteStream:
    if upstream and upstream.scheme not in ("http", "https", *_SOCKS):
        raise _RefusedError("502 Bad Gateway", f"a {upstream.scheme} proxy is not supported")
    try:
        with anyio.fail_after(_CONNECT_SECONDS):
            if upstream is None:
                return await anyio.connect_tcp(host, port)
            if upstream.scheme in _SOCKS:
                return await SocksProxy.from_url(upstream.geturl(), rdns=True).connect(host, port)
            name = upstream.hostname or ""
            if upstream.scheme == "http":
                return await anyio.connect_tcp(name, upstream.port or 80)
            return await anyio.connect_tcp(name, upstream.port or 443, tls=True)
    except (*_BROKEN, ValueError, ProxyError):
        what = "the upstream proxy" if upstream else join_address(host, port)
        reason = f"Connection error: cannot connect to {what}"
        raise _RefusedError("502 Bad Gateway", reason) from None


def _login(upstream: SplitResult | None) -> list[tuple[str, str]]:
    if not upstream or not upstream.username:
        return []
    secret = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}"
    return [("Proxy-Authorization", f"Basic {base64.b64encode(os.fsencode(secret)).decode()}")]


def _rewritten(request: h11.Request, target: str, ours: list[tuple[str, str]]) -> h11.Request:
    headers = [(name.encode(), value.encode()) for name, value in ours]
    is_chunked = any(name == b"transfer-encoding" for name, _ in request.headers)
    for name, value in request.headers.raw_items():
        # With both, the next server might see the body's end elsewhere, and a request after it.
        contradicts = is_chunked and name.lower() == b"content-length"
        if not (
            contradicts or name.lower() in _NOT_PASSED_ON or name.lower().startswith(b"proxy-")
        ):
            headers.append((name, value))
    return h11.Request(method=request.method, target=target, headers=headers)


async def _forward(
    client: ByteStream, parser: h11.Connection, server: ByteStream, request: h11.Request
) -> None:
    """One request only. An upstream proxy would take a second one to any host."""
    writer = h11.Connection(h11.CLIENT)
    await server.send(writer.send(request))
    if parser.they_are_waiting_for_100_continue:
        await client.send(b"HTTP/1.1 100 Continue\r\n\r\n")

    async def send_body() -> None:
        with contextlib.suppress(*_BROKEN, h11.ProtocolError):
            while isinstance(event := await _next_event(parser, client), h11.Data):
                await server.send(writer.send(event))
            if ending := writer.send(h11.EndOfMessage()):
                await server.send(ending)

    async with anyio.create_task_group() as both:
        both.start_soon(send_body)
        await _copy(server, client)
        both.cancel_scope.cancel()


async def _tunnel(
    client: ByteStream,
    early: bytes,
    server: ByteStream,
    target: tuple[str, int],
    upstream: SplitResult | None,
) -> None:
    greeting = b""
    if upstream:
        address, asker = join_address(*target), h11.Connection(h11.CLIENT)
        headers = [("Host", address), *_login(upstream)]
        await server.send(
            asker.send(h11.Request(method="CONNECT", target=address, headers=headers))
        )
        answer = await _next_event(asker, server)
        # After a refusal, the lane would be talking to the upstream proxy itself.
        if not isinstance(answer, h11.Response) or answer.status_code // 100 != 2:
            said = getattr(answer, "status_code", "nothing")
            await client.send(
                _RefusedError("502 Bad Gateway", f"the upstream proxy said {said}").answer
            )
            return
        greeting = asker.trailing_data[0]
    await client.send(b"HTTP/1.1 200 Connection established\r\n\r\n" + greeting)
    if early:
        await server.send(early)

    async def send_on() -> None:
        await _copy(client, server)
        with contextlib.suppress(*_BROKEN, NotImplementedError):
            await server.send_eof()

    async with anyio.create_task_group() as both:
        both.start_soon(send_on)
        await _copy(server, client)
        both.cancel_scope.cancel()


async def _copy(source: ByteStream, sink: ByteStream) -> None:
    with contextlib.suppress(*_BROKEN):
        async for chunk in source:
            await sink.send(chunk)


async def _next_event(parser: h11.Connection, stream: ByteStream) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await stream.receive())
    return event
