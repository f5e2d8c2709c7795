"""The PIDEXD_* variable of each setting.

pydantic-settings' own reader splits a name at a fixed depth, which names such as
PIDEXD_RUNNERS_MY_LINT_COMMAND defeat, and cannot say which variable was at fault.
"""

import os
import re
import shlex
from typing import Any, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_settings import PydanticBaseSettingsSource

from pidexd.core.documents import parse_json
from pidexd.core.errors import ConfigError

PREFIX = "PIDEXD_"
Key = tuple[str, ...]

_PATH_LISTS = ("watch", "cache_paths", "extra_cache_paths")


def fields_of(model: type[BaseModel]) -> dict[Key, Any]:
    """The type of every setting and of every table."""
    found: dict[Key, Any] = {}
    for name, field in model.model_fields.items():
        found[name,] = kind = field.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            found |= {(name, *key): inner for key, inner in fields_of(kind).items()}
    return found


def key_of(variable: str, model: type[BaseModel]) -> Key | None:
    """None for a variable that names no setting. `__` means the same as `_`."""
    if not variable.startswith(PREFIX):
        return None
    name = variable.removeprefix(PREFIX).lower().replace("__", "_")
    if runner := re.fullmatch(r"runners_(.+?)(_command)?", name):
        return ("runners", runner[1], "command") if runner[2] else ("runners", runner[1])
    return next((key for key in fields_of(model) if "_".join(key) == name), None)


def variables_set(model: type[BaseModel]) -> dict[str, Key]:
    """A whole table comes before its parts, which override it. An empty value sets nothing."""
    keys = {name: key_of(name, model) for name, value in os.environ.items() if value.strip()}
    return dict(sorted(((n, key) for n, key in keys.items() if key), key=lambda item: item[1]))


class VariableSource(PydanticBaseSettingsSource):
    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[Any, str, bool]:
        return self().get(field_name), field_name, False

    def __call__(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        kinds = fields_of(self.settings_cls)
        for variable, key in variables_set(self.settings_cls).items():
            table = values
            for name in key[:-1]:
                if not isinstance(table.get(name), dict):
                    table[name] = {}
                table = table[name]
            table[key[-1]] = _decode(variable, key, kinds.get(key))
        return values


def _decode(variable: str, key: Key, kind: Any) -> Any:
    text = os.environ[variable].strip()
    is_words = key[-1] in ("command", "engine", "args")
    is_list = is_words or key[-1] in _PATH_LISTS
    if is_list and not text.startswith("["):
        try:
            return shlex.split(text) if is_words else list(filter(None, text.split(os.pathsep)))
        except ValueError as error:
            raise ConfigError(f"{variable}: {str(error).lower()}") from None
    is_section = isinstance(kind, type) and issubclass(kind, BaseModel)
    is_table = is_section or kind is None or get_origin(kind) is dict
    return parse_json(text, variable) if is_list or is_table else text
