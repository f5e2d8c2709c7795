"""The same services inside a one-off command, when no daemon is running.

They answer on a private socket, so that every command has one way of asking.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Iterator

import anyio
from anyio.from_thread import start_blocking_portal

from pidexd.config.places import Places
from pidexd.config.settings import SettingsFile
from pidexd.core.processes import identity
from pidexd.engine.engine import first_cause
from pidexd.server.api.app import SOCKET_ROUTES, make_app
from pidexd.server.api.peers import owner_only
from pidexd.server.lifetime import running_services, serving
from pidexd.server.listener import own_socket
from pidexd.server.retention import prune_forever

_ALERT_FLUSH_SECONDS = 5


@contextlib.contextmanager
def embedded_services(places: Places) -> Iterator[str]:
    """Gives the socket's path. Runs that are unfinished at the end are cancelled."""
    settings = SettingsFile(places)
    with start_blocking_portal() as portal:
        services = portal.wrap_async_context_manager(_serve(places, settings))
        try:
            path = services.__enter__()
        except BaseExceptionGroup as group:
            raise first_cause(group) from None
        try:
            yield path
        finally:
            # The command's own error is not the services' to handle.
            services.__exit__(None, None, None)


@contextlib.asynccontextmanager
async def _serve(places: Places, settings: SettingsFile) -> AsyncIterator[str]:
    path = f"{places.private}/command-{os.getpid()}-{os.urandom(2).hex()}.sock"
    async with running_services(places, settings, identity(os.getpid())) as services:
        services.engine.start()
        with own_socket(path) as listener:
            app = make_app(services, SOCKET_ROUTES, owner_only)
            async with serving(app, listener), anyio.create_task_group() as side:
                side.start_soon(services.engine.follow_cancel_requests)
                # A short command would otherwise end before anything was pruned.
                side.start_soon(lambda: prune_forever(services, finishes_each_pass=True))
                yield path
                await services.engine.abandon()
                side.cancel_scope.cancel()
        await services.alerts.flush(_ALERT_FLUSH_SECONDS)
