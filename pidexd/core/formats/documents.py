"""Read JSON and TOML that others wrote, naming the place and cause of a fault."""

import json
import os
import re
import stat
from typing import IO, Any

from pidexd.core.errors import ConfigError
from pidexd.core.text import decode

MAX_DEPTH = 64
MAX_FILE_BYTES = 16 * 1024 * 1024

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# By the characters at which the parser gave up.
_HINTS = {
    ("//", "/*", "#"): "JSON has no comments",
    ("]", "}"): "a comma may not come last",
    ("'", "\u2018", "\u2019", "\u201c", "\u201d"): "JSON needs straight double quotes",
    ("\u00a0",): "this is a no-break space",
}


class TooDeepError(ConfigError):
    code = "too-deep"
    status = 413


def decode_document(data: bytes, origin: str) -> str:
    try:
        return decode(data, errors="strict")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{origin}: line {line}: the text is not UTF-8 or UTF-16; save it as UTF-8"
        ) from None


def read_bounded(file: IO[bytes], origin: str) -> bytes:
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{origin}: larger than {MAX_FILE_BYTES >> 20} MiB")
    return data


def open_document(path: str | os.PathLike[str], *, allow_pipe: bool = False) -> IO[bytes]:
    """A pipe is refused unless the user named it, since nobody may ever write to it."""
    if allow_pipe:
        return open(path, "rb")
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
        file.close()
        raise ConfigError(f"{path}: it is a pipe, not a file")
    return file


def read_document(path: str | os.PathLike[str], *, allow_pipe: bool = False) -> str:
    """The file's text. FileNotFoundError passes through: absence is the caller's to judge."""
    try:
        with open_document(path, allow_pipe=allow_pipe) as file:
            data = read_bounded(file, os.fspath(path))
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    return decode_document(data, os.fspath(path))


def read_json(path: str | os.PathLike[str], *, allow_pipe: bool = False) -> Any:
    return parse_json(read_document(path, allow_pipe=allow_pipe), os.fspath(path))


def parse_json(source: str | bytes, origin: str) -> Any:
    text = source if isinstance(source, str) else decode_document(source, origin)
    if not text.strip():
        raise ConfigError(f"{origin}: line 1: it is empty, where JSON was expected")
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
        too_deep = text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value)
    except RecursionError:
        too_deep = True
    except json.JSONDecodeError as error:
        hints = (why for signs, why in _HINTS.items() if text.startswith(signs, error.pos))
        hint = "".join(f" ({why})" for why in hints)
        raise ConfigError(
            f"{origin}: line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}{hint}"
            + _near_field(text, error.pos)
        ) from None
    except ValueError as error:
        raise ConfigError(f"{origin}: invalid JSON: {error}") from None
    if too_deep:
        raise TooDeepError(f"{origin}: JSON is nested more than {MAX_DEPTH} levels deep")
    if "\\ud" in text or "\\uD" in text:
        # Half a surrogate pair is legal JSON, but could never be stored or logged.
        return json.loads(_LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value


def parse_toml(text: str, origin: str) -> dict[str, Any]:
    import tomllib
    import unicodedata

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+), column (\d+)", str(error))
        rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
        # A character that a word processor put in looks right to the user, so it is named.
        name = unicodedata.name(rest[0], "") if not rest[:1].isascii() else ""
        hint = f": there is a {name.lower()}" if name else ""
        raise ConfigError(f"{origin}: invalid TOML: {error}{hint}") from None


def _near_field(text: str, position: int) -> str:
    """A person who typed `10m` for a number finds the place by its field, not by its column."""
    line = text[max(0, position - 200) : position].rpartition("\n")[2]
    field = re.search(r'"([a-z_]{1,40})"\s*:[^"{\[,]*$', line)
    if field is None:
        return ""
    return f"; check the value of {field[1]}: text needs double quotes, and a number has no unit"


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [item for item in level if type(item) in (dict, list)]
        if not nests:
            return False
        level = []
        for nest in nests:
            level += nest.values() if isinstance(nest, dict) else nest
    return True
