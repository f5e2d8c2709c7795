"""The tools' JSON schemas. They are kept small, since a client puts them into every prompt."""

from typing import Any, get_args

from pidexd.records.run import Gate

Json = dict[str, Any]

# The server checks every argument again, and its refusal names the limit.
_LEFT_OUT = frozenset({"$schema", "$defs", "title", "minLength", "maxLength", "maxItems"})
_EMPTY_DEFAULTS: tuple[object, ...] = (None, [], False)


def compact(schema: Json, definitions: Json | None = None) -> Json:
    """The same fields and types, with references written out and optional ones left optional."""
    definitions = schema.get("$defs", definitions or {})
    if "$ref" in schema:
        named = definitions[schema["$ref"].rpartition("/")[2]]
        return compact(named | {k: v for k, v in schema.items() if k != "$ref"}, definitions)
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        return compact(choices[0] | {k: v for k, v in schema.items() if k != "anyOf"}, definitions)
    kept = {key: value for key, value in schema.items() if key not in _LEFT_OUT}
    if kept.get("default", True) in _EMPTY_DEFAULTS:
        del kept["default"]
    if "items" in kept:
        kept["items"] = compact(kept["items"], definitions)
    if "properties" in kept:
        fields = kept["properties"].items()
        kept["properties"] = {name: compact(field, definitions) for name, field in fields}
    return kept


def _object(optional: tuple[str, ...] = (), **properties: Json) -> Json:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


_TEXT, _FLAG, _ANY_OBJECT = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
VALIDATION = _object(
    kind=_TEXT,
    version={"type": "integer"},
    validation=_object(("issues",), ok=_FLAG, issues=_list(_ANY_OBJECT)),
    launchGuidance=_ANY_OBJECT,
    safety=_ANY_OBJECT,
)
STATUS = _object(
    ok=_FLAG,
    errors=_list(_TEXT),
    enabled=_FLAG,
    agents=_list(_ANY_OBJECT),
    warnings=_list(_ANY_OBJECT),
)
# Three tools take a plan, and one copy of its schema is enough for a model.
PLAN_OUTLINE = _object(tasks=_list(_ANY_OBJECT), synthesis=_ANY_OBJECT)
# The whole run is described in the socket's OpenAPI document.
RUN = _object(
    ("findings",),
    gate={"enum": [*get_args(Gate), None]},
    state=_TEXT,
    reviewed=_FLAG,
    run_id=_TEXT,
    summary=_TEXT,
    findings=_list(_ANY_OBJECT),
)
