"""Read the files in which agent programs keep their settings and their secrets."""

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import dotenv
import pyjson5

from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import read_document
from pidexd.core.redact import remember_secret

_SECRET_FIELD = re.compile(r"(key|token|secret|password|^access|^refresh)$", re.IGNORECASE)
# Any other header may be how a gateway wants its key.
_PLAIN_HEADER = re.compile(r"content-|accept|agent|referer|title|version|beta", re.IGNORECASE)


def as_table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def user_path(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()


def load_table(path: Path) -> dict[str, Any]:
    """A JSON file, in which the programs allow comments and trailing commas. It may be absent."""
    try:
        return parse_table(read_document(path), path)
    except FileNotFoundError:
        return {}


def parse_table(text: str, origin: object) -> dict[str, Any]:
    try:
        return as_table(pyjson5.decode(text)) if text.strip() else {}
    except pyjson5.Json5Exception:
        # The parser's own message quotes the text, which may hold keys.
        raise ConfigError(f"{origin}: invalid JSON") from None


def read_table(path: Path) -> dict[str, Any]:
    """The same, where a broken file is for the program itself to complain of."""
    try:
        return load_table(path)
    except ConfigError:
        return {}


def read_dotenv(path: Path) -> dict[str, str]:
    try:
        values = dotenv.dotenv_values(stream=io.StringIO(read_document(path)), interpolate=False)
    except (FileNotFoundError, ConfigError):
        return {}
    return {name: value for name, value in values.items() if value}


def secrets_in(document: object, name: str = "") -> Iterator[str]:
    """The texts, at any depth, that are headers or lie under a secret's name."""
    if isinstance(document, str) and _SECRET_FIELD.search(name):
        yield document
    elif isinstance(document, list):
        for item in document:
            yield from secrets_in(item, name)
    for key, item in as_table(document).items():
        is_header = name.lower().endswith("headers") and not _PLAIN_HEADER.search(key)
        yield from secrets_in(item, "secret" if is_header else key)


def remember_secrets(secrets: Iterable[str]) -> None:
    for secret in secrets:
        # A provider's error may quote a header's key without its scheme.
        remember_secret(re.sub(r"(?i)^(bearer|basic|token) +", "", secret))


def digest_of_login(*parts: object) -> str:
    """Of the given parts and the environment's keys. Too short to give any of them away."""
    keys = sorted(item for item in os.environ.items() if item[0].endswith(("_KEY", "_AUTH_TOKEN")))
    return hashlib.sha256(repr((parts, keys)).encode()).hexdigest()[:10]
