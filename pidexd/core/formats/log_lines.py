"""A log event as a person reads it."""

from collections.abc import Mapping

from pidexd.core.text import one_line, printable

_SHOWN_APART = ("timestamp", "level", "event", "message", "exception")


def readable(event: Mapping[str, object]) -> str:
    facts = " ".join(
        f"{name}={value}"
        for name, value in event.items()
        if name not in _SHOWN_APART and value is not None
    )
    message = f" · {event['message']}" if event.get("message") else ""
    head = (
        f"{event.get('timestamp', '')} {event.get('level', '')!s:<7} {event.get('event', '')!s:<14}"
    )
    trace = f"\n{printable(str(event['exception']))}" if event.get("exception") else ""
    return f"{printable(head)} {one_line(facts + message, 2000)}{trace}"
