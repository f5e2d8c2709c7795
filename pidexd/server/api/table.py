"""Declare a route once, for the socket, for a command without a daemon, and for OpenAPI."""

import importlib
import json
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio
import structlog
from pydantic import BaseModel

from pidexd.core.errors import ConfigError, PidexdError, UsageError
from pidexd.core.formats.documents import TooDeepError, parse_json
from pidexd.core.redact import redact
from pidexd.records.request import parse_request
from pidexd.records.run import Run
from pidexd.server.services import Services

Model = TypeVar("Model", bound=BaseModel)

# The modules with the socket's routes. A command imports them only until it finds its route, so
# the hooks' comes first.
_TABLES = (
    *("runs", "status", "findings", "streams", "batches", "benches", "fixes"),
    *("operator", "dashboard", "openapi"),
)

log = structlog.get_logger()


class Error(BaseModel):
    code: str
    message: str


class ErrorAnswer(BaseModel):
    error: Error


@dataclass(frozen=True)
class Call:
    services: Services
    path_values: Mapping[str, str]
    query_values: Mapping[str, str]
    headers: Mapping[str, str]
    content: AsyncIterable[bytes]
    # It is cancelled when the caller hangs up. A handler enters it around a wait without end.
    connected: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    async def wait_for(self, run_id: str) -> Run:
        with self.connected:
            return await self.services.engine.wait(run_id)
        raise ConnectionResetError

    def path(self, name: str) -> str:
        return self.path_values[name]

    def query(self, model: type[Model]) -> Model:
        return parse_request(model, {k: v for k, v in self.query_values.items() if v})

    async def body(self, model: type[Model]) -> Model:
        return parse_request(model, await self.json())

    async def json(self) -> Any:
        limit = (await self.services.settings.refresh()).limits.request_kb
        too_large = PidexdError(
            f"the request is larger than {limit:,} KiB (limits.request_kb)",
            code="request-too-large",
            status=413,
        )
        if int(self.headers.get("Content-Length", 0)) > limit * 1024:
            raise too_large
        data = bytearray()
        async for chunk in self.content:
            data += chunk
            if len(data) > limit * 1024:
                raise too_large
        try:
            return parse_json(bytes(data), "the request body")
        except TooDeepError:
            raise
        except ConfigError as error:
            raise UsageError(error.message) from None


@dataclass(frozen=True)
class Response:
    body: bytes
    media_type: str = "application/json; charset=utf-8"
    status: int = 200


@dataclass(frozen=True)
class EventStream:
    chunks: AsyncIterable[bytes]


Reply = BaseModel | dict[str, Any] | Response | EventStream
Handler = Callable[[Call], Awaitable[Reply]]


@dataclass(frozen=True)
class ApiRoute:
    method: str
    path: str
    # Its docstring describes the route.
    handler: Handler
    query: type[BaseModel] | None
    body: type[BaseModel] | None
    # A model, a media type, or None for a JSON object that the docs describe.
    answer: type[BaseModel] | str | None

    async def respond(self, call: Call) -> Response | EventStream:
        """Run the handler, and encode its reply or its error."""
        try:
            reply = await self.handler(call)
            if isinstance(reply, BaseModel):
                return model_response(reply)
            if isinstance(reply, dict):
                return Response(json.dumps(reply).encode())
            return reply
        except Exception as error:
            return error_response(error, self.path)


class RouteTable(list[ApiRoute]):
    def add(
        self,
        method: str,
        path: str,
        *,
        query: type[BaseModel] | None = None,
        body: type[BaseModel] | None = None,
        answer: type[BaseModel] | str | None = None,
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append(ApiRoute(method, path, handler, query, body, answer))
            return handler

        return register


def socket_routes() -> Iterator[ApiRoute]:
    for name in _TABLES:
        yield from importlib.import_module(f"pidexd.server.api.{name}").routes


def model_response(model: BaseModel, status: int = 200) -> Response:
    return Response(model.model_dump_json().encode(), status=status)


def error_response(error: Exception, path: str) -> Response:
    """Give every error one form. An unexpected one is logged."""
    if isinstance(error, ConnectionError):
        error = PidexdError("the caller went away", code="disconnected", status=400)
    elif not isinstance(error, PidexdError):
        log.error("request.crashed", path=path, exc_info=error)
        error = PidexdError(f"{type(error).__name__}: {error}", code="internal-error", status=500)
    answer = ErrorAnswer(error=Error(code=error.code, message=redact(error.message)))
    return Response(json.dumps(answer.model_dump()).encode(), status=error.status)
