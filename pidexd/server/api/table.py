"""Declare a route once: aiohttp serves it, and the OpenAPI document describes it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio
from aiohttp import web
from pydantic import BaseModel

from pidexd.core.errors import ConfigError, PidexdError, UsageError
from pidexd.core.formats.documents import TooDeepError, parse_json
from pidexd.records.request import parse_request
from pidexd.records.run import Run
from pidexd.server.services import Services

Model = TypeVar("Model", bound=BaseModel)


class Error(BaseModel):
    code: str
    message: str


class ErrorAnswer(BaseModel):
    error: Error


@dataclass(frozen=True)
class Call:
    request: web.Request
    services: Services
    # It is cancelled when the caller hangs up. A handler enters it around a wait without end.
    connected: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    async def wait_for(self, run_id: str) -> Run:
        with self.connected:
            return await self.services.engine.wait(run_id)
        raise ConnectionResetError

    def path(self, name: str) -> str:
        return self.request.match_info[name]

    def query(self, model: type[Model]) -> Model:
        return parse_request(model, {k: v for k, v in self.request.query.items() if v})

    async def body(self, model: type[Model]) -> Model:
        return parse_request(model, await self.json())

    async def json(self) -> Any:
        limit = (await self.services.settings.refresh()).limits.request_kb
        too_large = PidexdError(
            f"the request is larger than {limit:,} KiB (limits.request_kb)",
            code="request-too-large",
            status=413,
        )
        if (self.request.content_length or 0) > limit * 1024:
            raise too_large
        data = bytearray()
        async for chunk in self.request.content.iter_any():
            data += chunk
            if len(data) > limit * 1024:
                raise too_large
        try:
            return parse_json(bytes(data), "the request body")
        except TooDeepError:
            raise
        except ConfigError as error:
            raise UsageError(error.message) from None


Reply = BaseModel | dict[str, Any] | web.StreamResponse
Handler = Callable[[Call], Awaitable[Reply]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    # Its docstring describes the route.
    handler: Handler
    query: type[BaseModel] | None
    body: type[BaseModel] | None
    # A model, a media type, or None for a JSON object that the docs describe.
    answer: type[BaseModel] | str | None


class RouteTable(list[Route]):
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
            self.append(Route(method, path, handler, query, body, answer))
            return handler

        return register


def model_response(model: BaseModel, status: int = 200) -> web.Response:
    return web.json_response(text=model.model_dump_json(), status=status)
