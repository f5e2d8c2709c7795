"""The code that a finding quotes, and whether it offers that code as standing in a file."""

import re

from pidexd.findings import places
from pidexd.findings.claim import MOST_QUOTES, clip_quote, is_name
from pidexd.findings.read.status import says_nothing
from pidexd.records.reading import Quote, QuoteRole

_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.{1,3000}?)(?<!`)\1(?!`)", re.DOTALL)
_QUOTED = re.compile(r"(?<![\w(=])[\"“]([^\"“”]{8,1000})[\"”](?![\w)])")
_NOT_SOURCE = ("suggestion", "console", "output", "log", "text", "txt", "sh", "bash", "shell")


def block_role(language: str, *, labelled: bool) -> QuoteRole:
    """`labelled` says that the block was given as evidence. One with no language may be output."""
    if language in _NOT_SOURCE or not (language or labelled):
        return "other"
    return "source"


def lone_span(text: str) -> str | None:
    """The code of a text that is one code span and nothing else."""
    span = _SPAN.match(text := text.strip())
    if not span or span.end() < len(text) or places.is_only_a_place(span[2]):
        return None
    return span[2].strip()


def marked_texts(text: str) -> list[str]:
    """The code spans and quoted sentences of running text, less those that are places."""
    found = [span[2] for span in _SPAN.finditer(text)]
    outside = _SPAN.sub(lambda span: " " * len(span[0]), text)
    found += [text[quoted.start(1) : quoted.end(1)] for quoted in _QUOTED.finditer(outside)]
    kept = (quote.strip() for quote in found[: MOST_QUOTES * 4])
    return [clip_quote(quote) for quote in kept if not places.is_only_a_place(quote)]


def evidence_quotes(value: str) -> list[Quote]:
    """The quotes in an evidence field. Only one that fills the field is offered as source."""
    value = value.strip()
    if (says_nothing(value) and not value.startswith("`")) or places.is_only_a_place(value):
        return []
    marked = marked_texts(value)
    if len(marked) == 1 and len(marked[0]) >= len(value) - 8:
        return [Quote(marked[0])]
    whole = clip_quote(places.without_leading_place(value))
    if value[0] == value[-1] == "`":
        # It may be one quote with backticks of its own.
        whole = clip_quote(value[1:-1])
    inner = (Quote(text, "mention" if is_name(text) else "other") for text in marked)
    return [Quote(whole, "other"), *inner]
