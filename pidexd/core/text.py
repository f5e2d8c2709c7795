"""The one place where bytes from people and lanes become text, and text becomes safe to show."""

import json
import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?)")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes, *, errors: str = "replace") -> str:
    """UTF-8, UTF-16 or UTF-32 as text with Unix line ends and no byte order mark."""
    # Unlike a statistical detector, this call leaves UTF-8 with a stray byte as UTF-8.
    text = data.decode(json.detect_encoding(data), errors).lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """Drop what could move a terminal's cursor, reorder a line or fail to encode."""
    return _UNPRINTABLE.sub("", _ESCAPE_SEQUENCE.sub("", text))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 500) -> str:
    return shorten(" ".join(printable(text).split()), limit)


def display_path(path: str) -> str:
    """A file name on one line that JSON can carry, whatever bytes it holds."""
    text = path.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def without_workflow_commands(text: str) -> str:
    """GitHub Actions obeys a log line that starts with `::`, or that holds `##[` anywhere."""
    return re.sub(r"(?m)^([^\S\n]*:)(?=:)|(##)(?=\[)", "\\1\\2\u2060", text)


def json_for_logs(document: str) -> str:
    """The same JSON value, spelt so that it holds no workflow command."""
    return document.replace("##[", "#\\u0023[")


def first_invisible(text: str) -> str | None:
    """The code point of the first character that cannot be seen, such as U+00A0."""
    return next((f"U+{ord(letter):04X}" for letter in text if not letter.isprintable()), None)
