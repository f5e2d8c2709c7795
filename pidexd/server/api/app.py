"""Serve routes over HTTP, with aiohttp."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from pidexd.core.errors import TRY_AGAIN, PidexdError
from pidexd.core.tasks import shielded
from pidexd.server.api.peers import owner_only
from pidexd.server.api.table import (
    ApiRoute,
    Call,
    EventStream,
    Response,
    RouteTable,
    error_response,
    socket_routes,
)
from pidexd.server.services import Services

SOCKET_ROUTES = RouteTable(socket_routes())

# The event loop holds its tasks only weakly.
_abandoned: set[asyncio.Future[Response | EventStream]] = set()


def make_app(services: Services, routes: Iterable[ApiRoute], guard: Middleware) -> web.Application:
    """`guard` decides who may call at all."""
    app = web.Application(middlewares=[_errors_as_json, guard])
    for route in routes:
        app.router.add_route(route.method, route.path, _adapt(route, services))
    return app


@contextlib.asynccontextmanager
async def serving(app: web.Application, listener: socket.socket) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2, handler_cancellation=True)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        yield
    finally:
        await shielded(runner.cleanup())


def serving_socket(
    services: Services, listener: socket.socket
) -> contextlib.AbstractAsyncContextManager[None]:
    return serving(make_app(services, SOCKET_ROUTES, owner_only), listener)


def _adapt(route: ApiRoute, services: Services) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        content = request.content.iter_any()
        call = Call(services, request.match_info, request.query, request.headers, content)
        # aiohttp cancels this task when the caller hangs up. That may end a wait, but must not
        # cut a change short, so the handler has a task of its own.
        task = asyncio.ensure_future(route.respond(call))
        try:
            response = await asyncio.shield(task)
        except asyncio.CancelledError:
            call.connected.cancel()
            _abandoned.add(task)
            task.add_done_callback(_abandoned.discard)
            raise
        if isinstance(response, Response):
            return _as_http(response)
        stream = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "Cache-Control": "no-store"}
        )
        await stream.prepare(request)
        async for chunk in response.chunks:
            await stream.write(chunk)
        return stream

    return handle


def _as_http(response: Response) -> web.Response:
    headers = {"Content-Type": response.media_type}
    if response.status == TRY_AGAIN:
        headers["Retry-After"] = "1"
    return web.Response(body=response.body, status=response.status, headers=headers)


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        message = f"{request.method} {request.path}: {error.reason}"
        code = error.reason.lower().replace(" ", "-")
        refusal = PidexdError(message, code=code, status=error.status)
        return _as_http(error_response(refusal, request.path))
    except Exception as error:
        return _as_http(error_response(error, request.path))
