"""Reach the daemon, or run its services within this process when there is none."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from pidexd import __version__
from pidexd.cli.client import Client, EmbeddedClient, NoDaemonError
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.processes import runs_in_a_lane
from pidexd.core.startup import import_without, imports_without_gc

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
        version = client.get("/v1/health")["version"]
    except NoDaemonError:
        pass
    else:
        if version != __version__:
            raise PidexdError(
                f"the daemon is version {version}, and this command is {__version__}; restart "
                "the daemon, as with `systemctl --user restart pidexd`",
                code="daemon-version",
            )
        yield client
        return
    with imports_without_gc():
        # It would load rich's tracebacks and Pygments, for a console format that pidexd never uses.
        import_without("structlog", optional="rich")
        from pidexd.server.embedded import embedded_services

    with embedded_services(places) as embedded:
        yield EmbeddedClient(embedded)
