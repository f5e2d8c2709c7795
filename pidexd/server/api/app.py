"""Build an aiohttp application from route tables, with one form for every error."""

import asyncio
from collections.abc import Iterable

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import BaseModel

from pidexd.core.errors import TRY_AGAIN, PidexdError
from pidexd.core.redact import redact
from pidexd.server.api import batches, dashboard, findings, operator, runs, status, streams
from pidexd.server.api.openapi import openapi_document
from pidexd.server.api.table import (
    Call,
    Error,
    ErrorAnswer,
    Reply,
    Route,
    RouteTable,
    model_response,
)
from pidexd.server.services import Services

SOCKET_ROUTES = RouteTable(
    route
    for table in (status, runs, batches, streams, findings, operator, dashboard)
    for route in table.routes
)

# The event loop holds its tasks only weakly.
_abandoned: set[asyncio.Future[Reply]] = set()

log = structlog.get_logger()


@SOCKET_ROUTES.add("GET", "/v1/openapi.json")
async def read_openapi(call: Call) -> Reply:
    """This document."""
    return openapi_document(SOCKET_ROUTES)


def make_app(services: Services, routes: Iterable[Route], guard: Middleware) -> web.Application:
    """`guard` decides who may call at all."""
    app = web.Application(middlewares=[_errors_as_json, guard])
    for route in routes:
        app.router.add_route(route.method, route.path, _adapt(route, services))
    return app


def _adapt(route: Route, services: Services) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        call = Call(request, services)
        # aiohttp cancels this task when the caller hangs up. That may end a wait, but must not
        # cut a change short, so the handler has a task of its own.
        task = asyncio.ensure_future(route.handler(call))
        try:
            reply = await asyncio.shield(task)
        except asyncio.CancelledError:
            call.connected.cancel()
            _abandoned.add(task)
            task.add_done_callback(_forget)
            raise
        if isinstance(reply, BaseModel):
            return model_response(reply)
        return web.json_response(reply) if isinstance(reply, dict) else reply

    return handle


def _forget(task: asyncio.Future[Reply]) -> None:
    _abandoned.discard(task)
    error = None if task.cancelled() else task.exception()
    if error and not isinstance(error, PidexdError | ConnectionError):
        log.error("request.crashed", exc_info=error)


def _error(status: int, code: str, message: str) -> web.Response:
    headers = {"Retry-After": "1"} if status == TRY_AGAIN else None
    body = ErrorAnswer(error=Error(code=code, message=redact(message)))
    return web.json_response(body.model_dump(), status=status, headers=headers)


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except PidexdError as error:
        return _error(error.status, error.code, error.message)
    except web.HTTPClientError as error:
        code = error.reason.lower().replace(" ", "-")
        return _error(error.status, code, f"{request.method} {request.path}: {error.reason}")
    except ConnectionError:
        return _error(400, "disconnected", "the caller went away")
    except Exception as error:
        log.exception("request.crashed", path=request.path)
        return _error(500, "internal-error", f"{type(error).__name__}: {error}")
