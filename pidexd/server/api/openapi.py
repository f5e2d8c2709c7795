"""Describe route tables as an OpenAPI 3.1 document, from the models that serve them."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from pidexd import __version__
from pidexd.server.api.table import ApiRoute, Call, ErrorAnswer, Reply, RouteTable, socket_routes

# Each model's schema, by the model and its JsonSchemaMode.
Schemas = dict[Any, dict[str, Any]]

routes = RouteTable()


@routes.add("GET", "/v1/openapi.json")
async def read_openapi(call: Call) -> Reply:
    """This document."""
    return openapi_document(list(socket_routes()))


def openapi_document(routes: Sequence[ApiRoute]) -> dict[str, Any]:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(ErrorAnswer, "serialization")]
    for route in routes:
        if route.body:
            models.append((route.body, "validation"))
        if isinstance(route.answer, type):
            models.append((route.answer, "serialization"))
    schemas, shared = models_json_schema(models, ref_template="#/components/schemas/{model}")
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "pidexd",
            "version": __version__,
            "description": "HTTP over pidexd's Unix socket. Later releases may add fields.",
        },
        "paths": paths,
        "components": {"schemas": shared["$defs"]},
    }


def _operation(route: ApiRoute, schemas: Schemas) -> dict[str, Any]:
    if isinstance(route.answer, str):
        content = {route.answer: {"schema": {"type": "string"}}}
    else:
        content = _json(
            schemas[route.answer, "serialization"] if route.answer else {"type": "object"}
        )
    responses = {"200": {"description": "The answer.", "content": content}}
    parameters = _parameters(route)
    if route.method == "POST" and any(item["name"] == "wait" for item in parameters):
        responses["202"] = {"description": "Stored, and not waited for.", "content": content}
    error = _json(schemas[ErrorAnswer, "serialization"])
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__,
        "description": inspect.getdoc(route.handler),
        "parameters": parameters,
        "responses": {**responses, "default": {"description": "An error.", "content": error}},
    }
    if route.body:
        body = _json(schemas[route.body, "validation"])
        operation["requestBody"] = {"required": True, "content": body}
    return operation


def _parameters(route: ApiRoute) -> list[dict[str, Any]]:
    query = route.query.model_json_schema()["properties"] if route.query else {}
    return [
        *(
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)}", route.path)
        ),
        *({"name": name, "in": "query", "schema": schema} for name, schema in query.items()),
    ]


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
