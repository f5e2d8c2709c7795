"""Answers that are no review: an excuse, or the prompt given back."""

import re
from collections.abc import Collection

_MATERIAL = r"(?:diffs?|changes?|patch|files?|code|source|repo(?:sitory)?|plan|workspace|material)"
_COULD_NOT_READ = re.compile(
    r"(?:\b(?:could|can|did|do|was|am) ?n[o'’]t(?: able to)?|\bunable to|\bfailed to) "
    r"(?:read|open|access|see|find|load|get|review|have access to) "
    rf"(?:\w+ ){{0,3}}?{_MATERIAL}\b(?! (?:\w+ )?(?:needed|required|that|which|issues?)\b)"
    rf"|\b{_MATERIAL} (?:could|was|were) ?n[o'’]t (?:be )?(?:read|provided|available)\b"
    rf"|\b(?:no {_MATERIAL}|nothing) (?:to review|(?:was|were) provided)\b"
    r"|\breview (?:was )?(?:not performed|not possible|skipped)|\bunable to review\b",
    re.IGNORECASE,
)
_DID_REVIEW = re.compile(
    r"\b(?:I|and) (?:have |then |also )?(?:read|reviewed|checked|traced)\b|\binstead\b",
    re.IGNORECASE,
)
_LONGEST_EXCUSE = 1500
_LINES_OF_AN_ECHO = 3
_TELLING_START = 40


def is_an_excuse(text: str) -> bool:
    """Whether it says that the change could not be read, and nothing of what was read."""
    if len(text) > _LONGEST_EXCUSE:
        return False
    return bool(_COULD_NOT_READ.search(text)) and not _DID_REVIEW.search(text)


def without_echo(text: str, instructions: Collection[str]) -> str:
    """Cut out the prompt, from the first of its own lines to the last, if the text repeats it."""
    lines = text.split("\n")
    # A line's end may hold a value that was filled in.
    starts = {line[:_TELLING_START] for line in instructions}
    echoed = [at for at, line in enumerate(lines) if line.strip()[:_TELLING_START] in starts]
    if len(echoed) < _LINES_OF_AN_ECHO:
        return text
    return "\n".join(lines[: echoed[0]] + lines[echoed[-1] + 1 :])
