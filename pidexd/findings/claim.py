"""Limits on what a claim holds, and helpers for its texts."""

import re
from collections.abc import Sequence

from pidexd.core.text import one_line, printable
from pidexd.records.reading import Quote

TITLE_LIMIT = 200
TEXT_LIMIT = 1000
QUOTE_LIMIT = 3000
PATH_LIMIT = 500
MOST_QUOTES = 6
MOST_FINDINGS = 300


def brief(text: str | None, limit: int = TEXT_LIMIT) -> str | None:
    return one_line((text or "")[: limit * 4], limit) or None


def clip_quote(text: str) -> str:
    """Cut between lines or words, so that what is left can still be found."""
    if len(text) > QUOTE_LIMIT:
        text = text[:QUOTE_LIMIT]
        cut = text.rfind("\n")
        text = text[:cut] if cut > QUOTE_LIMIT // 2 else text[:-1] + "…"
    return printable(text).strip("\n").rstrip()


def first_evidence(quotes: Sequence[Quote]) -> str | None:
    return next((quote.text for quote in quotes if quote.role == "source"), None)


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.:#$-]+(?:\(\))?", text))
