"""Read an agent program's output: its events, its transcript and its failures."""

import contextlib
import json
import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any

from pidexd.core.capture import WholeLines
from pidexd.core.redact import redact, with_secrets_of
from pidexd.core.text import shorten
from pidexd.runners.base import Answer, OutputReader

_LONGEST_EVENT = 4 * 1024 * 1024
_SHOWN_TOOL_TEXT = 2000
_LEADING_STATUS = re.compile(r"(?:status |HTTP |Error: )?([45]\d\d)\b")

CUT_AT_LIMIT = Answer(
    failure="the answer was cut short at the model's limit on output", warning_type="tooling-error"
)
BROKEN_OFF = Answer(
    failure="the answer was cut short: the provider's stream broke off",
    warning_type="provider-unavailable",
)


class JsonEvents:
    """Splits a stream into JSON objects, one to a line."""

    def __init__(self, *, wanted: tuple[bytes, ...] = (b"{",)) -> None:
        self._lines = WholeLines(_LONGEST_EVENT)
        self._wanted = wanted

    def feed(self, chunk: bytes) -> list[dict[str, Any]]:
        return [item for item in self.with_text(chunk) if isinstance(item, dict)]

    def with_text(self, chunk: bytes) -> Iterator[dict[str, Any] | str]:
        for line in self._lines.feed(chunk).split(b"\n"):
            if not line.startswith(b"{"):
                yield line.decode("utf-8", "replace")
            # Checked before parsing: some events repeat the whole conversation.
            elif any(sign in line[:200] for sign in self._wanted):
                with contextlib.suppress(ValueError, RecursionError):
                    yield json.loads(line.decode("utf-8", "replace"))


class EventReader(OutputReader):
    """Builds the transcript from chosen fields of JSON events, so usage never enters it."""

    fatal: Answer | None = None

    def __init__(self, *, wanted: tuple[bytes, ...] = (b"{",)) -> None:
        self._events = JsonEvents(wanted=wanted)

    def feed(self, chunk: bytes) -> bytes:
        shown = []
        for item in self._events.with_text(chunk):
            if isinstance(item, dict):
                lines = self.take(item)
                if any(lines):
                    self.secrets_seen = with_secrets_of(_all_text(item), self.secrets_seen)
                shown += lines
            elif item.strip():
                shown += self.take_text(item)
        return "".join(f"{line}\n" for line in shown if line).encode("utf-8", "replace")

    def take_text(self, line: str) -> list[str]:
        """The same as `take`, for a line that is not JSON."""
        return []

    def take(self, event: dict[str, Any]) -> list[str]:
        """Note one event, and return the transcript's lines for it."""
        raise NotImplementedError

    def finish(self, exit_code: int, stderr: str) -> Answer:
        raise NotImplementedError


def _all_text(event: dict[str, Any]) -> str:
    """The event's texts at any depth, such as a tool's whole output."""
    values: list[Any] = [event]
    for value in values:
        if isinstance(value, dict):
            values += value.values()
        elif isinstance(value, list):
            values += value
    return "\n".join(value for value in values if isinstance(value, str))


def tool_text(text: str) -> str:
    """For a transcript. Redacted first, since the cut could go through a secret."""
    return shorten(redact(text), _SHOWN_TOOL_TEXT).rstrip()


def tool_call(name: object, arguments: object) -> str:
    return f"→ {name} {tool_text(json.dumps(arguments, ensure_ascii=False))}"


def leading_status(message: str) -> int | None:
    """The HTTP status, from a program that puts it in front of the provider's words."""
    found = _LEADING_STATUS.match(message)
    return int(found[1]) if found else None


def retry_time(retry_after: object) -> float | None:
    """From a Retry-After header, which holds either seconds or a date."""
    with contextlib.suppress(ValueError):
        if 0 <= (seconds := float(str(retry_after))) < 1e9:
            return time.time() + seconds
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(str(retry_after)).timestamp()
    return None


def stopped_early(reason: object) -> Answer:
    """For a reason other than the limit on output, such as a content filter."""
    return Answer(failure=f"the answer was cut short: {reason}", warning_type="tooling-error")


def no_answer(program: str, exit_code: int, stderr: str) -> Answer:
    """For a program whose events told of neither an answer nor an error."""
    if exit_code:
        return exit_failure(exit_code, stderr)
    failure = f"{program} ended without an answer. {stderr}"
    return Answer(failure=failure, warning_type="tooling-error")


def exit_failure(exit_code: int, stderr: str) -> Answer:
    message = stderr.strip() or f"the program exited with status {exit_code}"
    if exit_code in (126, 127):
        hint = "`pidexd doctor` checks the programs that lanes need"
        return Answer(failure=f"{message}; {hint}", warning_type="tooling-error")
    return Answer(failure=message)
