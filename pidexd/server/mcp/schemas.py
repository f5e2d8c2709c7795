"""Shrink JSON schemas, since a client puts every tool's schema into each of its prompts."""

from typing import Any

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
