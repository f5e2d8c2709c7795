"""Reach the daemon, or stand in for it within this process."""

import contextlib
from collections.abc import Iterator

from pidexd.cli.client import Client, NoDaemonError
from pidexd.config.places import Places
from pidexd.core.startup import lasting_imports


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
    with lasting_imports():
        from pidexd.server.embedded import embedded_services

    with embedded_services(places) as path:
        yield Client(path, is_daemon=False)
