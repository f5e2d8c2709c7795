"""Host names with ports: what an allow-list covers, and which proxy leads to them."""

import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import SplitResult, urlsplit

_HOST = r"(?:[a-z0-9_-]{1,63}\.){0,20}[a-z0-9_-]{1,63}"
_ADDRESS = re.compile(rf"((?:\*\.)?{_HOST}|\[[0-9a-f:.]{{2,45}}\])\.?(?::([0-9]{{1,5}}))?")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_SOCKS_PORT = 1080


def split_address(text: str, default_port: int = 443) -> tuple[str, int]:
    """Raises ValueError unless it is a host, or *.domain, with or without a port."""
    found = _ADDRESS.fullmatch(text.lower())
    port = int(found[2] or default_port) if found else 0
    if not found or not 0 < port < 65536:
        raise ValueError(
            'write it as "host:port", such as "example.org:443", with no scheme or path'
        )
    return found[1].strip("[]"), port


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_allowed(host: str, port: int, allowed: Iterable[tuple[str, int]]) -> bool:
    return any(port == its_port and _covers(name, host) for name, its_port in allowed)


def _covers(name: str, host: str) -> bool:
    if name.startswith("*."):
        return host.endswith(name[1:]) and not _is_numeric(host)
    return name == host or (name in _LOOPBACK_NAMES and host in _LOOPBACK_NAMES)


def _is_numeric(host: str) -> bool:
    return ":" in host or host.rpartition(".")[2].isdigit()


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _is_in_range(host: str, entry: str) -> bool:
    """Python knows no entry such as 10.0.0.0/8 in NO_PROXY, though curl and Go do."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False


def user_proxy(scheme: str, host: str, port: int | None) -> SplitResult | None:
    """The proxy that the environment names for this host. None if the host is reached directly.

    A SOCKS proxy's address is given a port, and the scheme `socks4` or `socks5`.
    """
    # It takes long to import, and most commands never need it.
    import urllib.request

    proxies = urllib.request.getproxies_environment()
    address = proxies.get(scheme) or proxies.get("all")
    # The proxy's loopback would be another machine's.
    if not address or is_loopback(host):
        return None
    if urllib.request.proxy_bypass(join_address(host, port) if port else host):
        return None
    if any(_is_in_range(host, entry.strip()) for entry in proxies.get("no", "").split(",")):
        return None
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    if not proxy.scheme.startswith("socks"):
        return proxy
    if not proxy.port:
        proxy = proxy._replace(netloc=f"{proxy.netloc}:{_SOCKS_PORT}")
    return proxy._replace(scheme="socks4" if proxy.scheme.startswith("socks4") else "socks5")
