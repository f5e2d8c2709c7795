"""Read pidexd.toml and lay the PIDEXD_* variables over it. `settings.py` validates the result.

Client commands read settings too, so this module must not import pydantic. pydantic-settings would
also split PIDEXD_RUNNERS_MY_LINT_COMMAND at the wrong depth, and cannot name a faulty variable.
"""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any, get_args, get_origin

from pidexd.config.places import Places
from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import parse_json, parse_toml, read_document

Key = tuple[str, ...]
# The type of each setting and of each table.
Schema = Mapping[Key, Any]

_PREFIX = "PIDEXD_"
_RUNNER_TYPES: dict[Key, type] = {(): dict, ("command",): list, ("kind",): str}
_PATH_LISTS = ("watch", "cache_paths", "extra_cache_paths")


def fields_of(model: Any) -> dict[Key, Any]:
    """The schema of a pydantic model."""
    found: dict[Key, Any] = {}
    for name, field in getattr(model, "model_fields", {}).items():
        found[name,] = field.annotation
        found |= {(name, *key): kind for key, kind in fields_of(field.annotation).items()}
    return found


def read_settings(places: Places, schema: Schema) -> dict[str, Any]:
    path = places.settings_file
    try:
        values = parse_toml(read_document(path), path)
    except FileNotFoundError:
        # Falling back on the defaults would change the fence in silence.
        if os.path.islink(path):
            raise ConfigError(f"{path}: a link to a file that does not exist") from None
        values = {}
    for variable, key in variables_set(schema).items():
        value = _parse_variable(variable, key, schema.get(key) or _RUNNER_TYPES[key[2:]])
        for name in reversed(key):
            value = {name: value}
        values = _merged(values, value)
    return values


def command_runner_names(places: Places) -> set[str]:
    runners = read_settings(places, {("runners",): dict}).get("runners", {})
    if not isinstance(runners, dict):
        raise ConfigError(f"{places.settings_file}: runners: must be a table")
    return set(runners)


def variables_set(schema: Schema) -> dict[str, Key]:
    """A whole table comes before its parts, which override it. An empty value sets nothing."""
    keys = {name: _key_of(name, schema) for name, value in os.environ.items() if value.strip()}
    return dict(sorted(((n, key) for n, key in keys.items() if key), key=lambda item: item[1]))


def unknown_variables(schema: Schema) -> list[str]:
    names = (name for name in os.environ if name.startswith(_PREFIX) and not _key_of(name, schema))
    return sorted(set(names) - set(Places.VARIABLES))


def _key_of(variable: str, schema: Schema) -> Key | None:
    """None for a variable that names no setting."""
    if not variable.startswith(_PREFIX):
        return None
    name = variable.removeprefix(_PREFIX).lower()
    if runner := re.fullmatch(r"runners_(.+?)(?:_(command|kind))?", name):
        return ("runners", runner[1], runner[2]) if runner[2] else ("runners", runner[1])
    return next((key for key in schema if "_".join(key).replace("-", "_") == name), None)


def _parse_variable(variable: str, key: Key, kind: Any) -> Any:
    text = os.environ[variable].strip()
    if _is_a(kind, dict) or fields_of(kind) or (_is_a(kind, list) and text.startswith("[")):
        return parse_json(text, variable)
    if key[-1] in _PATH_LISTS:
        return list(filter(None, text.split(os.pathsep)))
    try:
        return shlex.split(text) if _is_a(kind, list) else text
    except ValueError as error:
        raise ConfigError(f"{variable}: {str(error).lower()}") from None


def _is_a(kind: Any, container: type) -> bool:
    """Looks through `Annotated` and unions."""
    origin = get_origin(kind) or kind
    if origin in (list, dict):
        return origin is container
    return any(_is_a(inner, container) for inner in get_args(kind))


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value) for name, value in new.items()}
    return new
