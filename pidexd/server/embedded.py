"""The same services inside a one-off command, when no daemon is running.

The command calls the daemon's own route handlers, with no socket between them.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from pidexd.config.places import Places
from pidexd.config.settings import SettingsFile
from pidexd.core.errors import NotFoundError
from pidexd.core.processes import identity
from pidexd.engine.engine import StoppingError, first_cause
from pidexd.server.api.table import ApiRoute, Call, Response, socket_routes
from pidexd.server.lifetime import running_services
from pidexd.server.listener import own_socket
from pidexd.server.retention import prune_forever
from pidexd.server.services import Services

_ALERT_FLUSH_SECONDS = 5


@dataclass(frozen=True)
class Embedded:
    """Services on an event loop of their own, which any other thread may call."""

    services: Services
    portal: BlockingPortal

    def request(self, method: str, target: str, body: bytes) -> Response:
        path, _, query = target.partition("?")
        route, path_values = _find_route(method, path)

        async def content() -> AsyncIterator[bytes]:
            yield body

        async def respond() -> Response:
            call = Call(self.services, path_values, dict(parse_qsl(query)), {}, content())
            response = await route.respond(call)
            assert isinstance(response, Response), "an event stream needs a socket"
            return response

        try:
            return self.portal.call(respond)
        except (CancelledError, RuntimeError):
            # Another thread has closed the services, during this call or before it.
            raise StoppingError from None

    @contextlib.contextmanager
    def socket(self) -> Iterator[str]:
        """Serve the routes to another program too, and give the socket's path."""
        from pidexd.server.api.app import serving_socket

        path = f"{self.services.places.private}/command-{os.getpid()}-{os.urandom(2).hex()}.sock"
        with (
            own_socket(path) as listener,
            self.portal.wrap_async_context_manager(serving_socket(self.services, listener)),
        ):
            yield path


@contextlib.contextmanager
def embedded_services(places: Places) -> Iterator[Embedded]:
    """Runs that are unfinished at the end are cancelled."""
    settings = SettingsFile(places)
    with start_blocking_portal() as portal:
        services = portal.wrap_async_context_manager(_run_services(places, settings))
        try:
            embedded = services.__enter__()
        except BaseExceptionGroup as group:
            raise first_cause(group) from None
        try:
            yield embedded
        finally:
            # The command's own error is not the services' to handle.
            services.__exit__(None, None, None)


@contextlib.asynccontextmanager
async def _run_services(places: Places, settings: SettingsFile) -> AsyncIterator[Embedded]:
    async with running_services(places, settings, identity(os.getpid())) as services:
        services.engine.start()
        # Calls have a portal of their own, so that all have ended before the database closes.
        async with anyio.create_task_group() as side, BlockingPortal() as calls:
            side.start_soon(services.engine.follow_cancel_requests)
            # A short command would otherwise end before anything was pruned.
            side.start_soon(lambda: prune_forever(services, finishes_each_pass=True))
            yield Embedded(services, calls)
            await services.engine.abandon()
            side.cancel_scope.cancel()
        await services.alerts.flush(_ALERT_FLUSH_SECONDS)


def _find_route(method: str, path: str) -> tuple[ApiRoute, dict[str, str]]:
    """The route, and the values of the `{names}` in its path."""
    given = path.split("/")
    for route in socket_routes():
        pattern = route.path.split("/")
        if route.method != method or len(pattern) != len(given):
            continue
        differing = {name: part for name, part in zip(pattern, given, strict=True) if name != part}
        if all(name.startswith("{") and part for name, part in differing.items()):
            return route, {name.strip("{}"): unquote(part) for name, part in differing.items()}
    raise NotFoundError(f"{method} {path}: Not Found")
