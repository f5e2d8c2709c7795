"""Reach the daemon, or run its services within this process when there is none."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from pidexd.cli.client import Client, NoDaemonError
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.processes import runs_in_a_lane
from pidexd.core.startup import imports_without_gc

# Importing typing would slow `eligible` down.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def refuse_in_a_lane(action: str) -> None:
    if "PIDEX_LANE_ROLE" in os.environ or runs_in_a_lane(os.getpid()):
        raise PidexdError(f"a lane may not {action}", code="caller-is-a-lane")


def ask_daemon(
    places: Places, method: str, route: str, body: object = None, **query: object
) -> Any:
    """The daemon's answer about the lane config, or None if this process must read the files."""
    # The daemon may use another lane config than the one that this caller has chosen.
    if os.environ.get("PIDEX_PARALLEL_AGENTS_CONFIG"):
        return None
    try:
        return Client(places.socket).call(method, route, body, **query)
    except NoDaemonError:
        return None


@contextlib.contextmanager
def connect(places: Places) -> Iterator[Client]:
    client = Client(places.socket)
    try:
        client.get("/v1/health")
    except NoDaemonError:
        pass
    else:
        yield client
        return
    with imports_without_gc():
        from pidexd.server.embedded import embedded_services

    with embedded_services(places) as path:
        yield Client(path, is_daemon=False)
