"""Host names with ports, as an allow-list holds them."""

import ipaddress
import re
from collections.abc import Iterable

_HOST = r"(?:[a-z0-9_-]{1,63}\.){0,20}[a-z0-9_-]{1,63}"
_ADDRESS = re.compile(rf"((?:\*\.)?{_HOST}|\[[0-9a-f:.]{{2,45}}\])\.?(?::([0-9]{{1,5}}))?")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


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
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
