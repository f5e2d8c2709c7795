"""The proxy, between clients and servers that each test starts on loopback."""

import asyncio
import base64
import socket

import pytest

from pidexd.core.hosts import is_allowed, split_address
from pidexd.execution.isolation.proxy import Proxy


class Network:
    def __init__(self):
        self.heard = []
        self.servers, self.tasks = [], []

    async def server(self, talk=None):
        """By default it notes all that it is sent until the body `END`, and says `hello`."""

        async def handle(reader, writer):
            try:
                if talk:
                    await talk(reader, writer)
                else:
                    self.heard.append(await reader.readuntil(b"END"))
                    writer.write(b"HTTP/1.1 200 OK\r\n\r\nhello")
            finally:
                writer.close()

        self.servers.append(await asyncio.start_server(handle, "127.0.0.1", 0))
        return self.servers[-1].sockets[0].getsockname()[1]

    async def connect(self, *allowed):
        self.proxy, listener = Proxy(allowed), socket.create_server(("127.0.0.1", 0))
        address = listener.getsockname()
        self.tasks.append(asyncio.create_task(self.proxy.serve(listener)))
        return await asyncio.open_connection(*address)

    async def ask(self, request, *allowed):
        reader, writer = await self.connect(*allowed)
        writer.write(request.encode("latin-1"))
        answer = await reader.read()
        writer.close()
        return answer


@pytest.fixture
async def network(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    made = Network()
    yield made
    for task in made.tasks:
        task.cancel()
    await asyncio.gather(*made.tasks, return_exceptions=True)
    for server in made.servers:
        server.close()


def post(url, more=""):
    return f"POST {url} HTTP/1.1\r\nHost: other\r\n{more}Content-Length: 3\r\n\r\nEND"


def tunnel(address):
    return f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\nEND"


async def test_a_request_reaches_an_allowed_server_under_that_servers_name(network):
    address = f"127.0.0.1:{await network.server()}"
    request = post(f"http://{address}//v1?a=b", "Proxy-Connection: keep-alive\r\nX-Key: k\r\n")

    assert (await network.ask(request, address)).endswith(b"hello")
    assert network.heard == [
        f"POST //v1?a=b HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n"
        "X-Key: k\r\nContent-Length: 3\r\n\r\nEND".encode()
    ]


@pytest.mark.parametrize("form", [tunnel, lambda address: post(f"http://{address}/")])
async def test_another_port_is_refused_and_noted(network, form):
    allowed, other = [f"127.0.0.1:{await network.server()}" for _ in range(2)]

    assert (await network.ask(form(other), allowed)).startswith(b"HTTP/1.1 403")
    assert (network.heard, network.proxy.denied) == ([], [other])


@pytest.mark.parametrize("url", ["/", "ftp://{}/", "http://user@{}/", "http://{}:1/", "http://[/"])
async def test_an_odd_address_is_a_bad_request(network, url):
    address = f"127.0.0.1:{await network.server()}"

    assert (await network.ask(post(url.format(address)), address)).startswith(b"HTTP/1.1 400")
    assert network.heard == []


@pytest.mark.parametrize("form", [tunnel, lambda address: post(f"http://{address}/")])
async def test_each_piece_of_an_answer_arrives_before_the_next_is_written(network, form):
    may_go_on = asyncio.Event()

    async def stream(reader, writer):
        await reader.readuntil(b"END")
        writer.write(b"first")
        await may_go_on.wait()
        writer.write(b"second")

    address = f"127.0.0.1:{await network.server(stream)}"
    reader, writer = await network.connect(address)
    writer.write(form(address).encode())

    await reader.readuntil(b"first")
    may_go_on.set()
    assert await reader.read() == b"second"
    writer.close()


async def test_the_users_own_proxy_gets_one_request_with_its_password(network, monkeypatch):
    async def upstream(reader, writer):
        network.heard.append(await reader.readuntil(b"END"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\nhello")
        writer.write_eof()
        network.heard.append(await reader.read())
        ended.set()

    ended = asyncio.Event()
    monkeypatch.setenv("HTTP_PROXY", f"http://me:p%40ss@127.0.0.1:{await network.server(upstream)}")
    two = post("http://provider.invalid/") + post("http://elsewhere.invalid/")

    assert (await network.ask(two, "provider.invalid:80")).endswith(b"hello")
    await ended.wait()
    assert network.heard[0].startswith(b"POST http://provider.invalid/ HTTP/1.1")
    assert base64.b64encode(b"me:p@ss") in network.heard[0]
    assert network.heard[1] == b""


@pytest.mark.parametrize(("status", "ending"), [(200, b"got END"), (407, b"said 407\n")])
async def test_a_tunnel_through_the_users_own_proxy(network, monkeypatch, status, ending):
    async def upstream(reader, writer):
        network.heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 %d X\r\n\r\n" % status)
        writer.write(b"got " + await reader.read(3))

    monkeypatch.setenv("https_proxy", f"127.0.0.1:{await network.server(upstream)}")

    assert (await network.ask(tunnel("provider.invalid:443"), "provider.invalid")).endswith(ending)
    assert network.heard[0].startswith(b"CONNECT provider.invalid:443 ")


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
@pytest.mark.parametrize("form", [tunnel, lambda address: post(f"http://{address}/")])
async def test_the_users_socks_proxy_is_given_the_hosts_name(network, monkeypatch, form, scheme):
    async def socks5(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        length = (await reader.readexactly(5))[4]
        network.heard.append((await reader.readexactly(length + 2))[:-2])
        writer.write(b"\5\0\0\1" + bytes(6))
        network.heard.append(await reader.readuntil(b"END"))
        writer.write(b"hello")

    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{await network.server(socks5)}")
    address = "provider.invalid:8080"

    assert (await network.ask(form(address), address)).endswith(b"hello")
    assert network.heard[0] == b"provider.invalid"
    assert network.heard[1].startswith((b"END", b"POST / HTTP/1.1"))


async def test_a_provider_on_loopback_is_not_sent_to_the_users_proxy(network, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{await network.server()}")
    port = await network.server()

    assert (await network.ask(tunnel(f"127.0.0.1:{port}"), f"localhost:{port}")).endswith(b"hello")
    assert network.heard == [b"END"]


@pytest.mark.parametrize(
    ("entry", "address", "allowed"),
    [
        ("Example.test", "example.test.:443", True),
        ("example.test", "example.test:80", False),
        ("example.test:443", "a.example.test:443", False),
        ("*.example.test:443", "a.b.example.test:443", True),
        ("*.example.test:443", "badexample.test:443", False),
        ("*.0.0.1:443", "127.0.0.1:443", False),
        ("localhost:11434", "[::1]:11434", True),
    ],
)
def test_what_an_entry_allows(entry, address, allowed):
    assert is_allowed(*split_address(address), [split_address(entry)]) == allowed


@pytest.mark.parametrize("entry", ["", "*", "https://a.test", "a.test/x", "a.test:0", "a\0.b.test"])
def test_an_entry_that_is_no_address(entry):
    with pytest.raises(ValueError, match="host:port"):
        split_address(entry)
