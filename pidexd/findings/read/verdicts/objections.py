"""Signs that a review speaks of something serious, even if no finding could be made of it."""

import re

_SERIOUS = re.compile(
    r"\b(?:critical(?![ -](?:path|section|to|for))|blocker|showstopper"
    r"|(?:high|major|serious|severe|blocking)[ -]"
    r"(?:severity|priority|risk|issue|bug|flaw|defect|problem|vulnerab))"
    r"|[\[(*]\W{0,2}(?:high|major)\W{0,2}[\])*]|\b(?:severity|level)\W{1,6}(?:high|major|error)\b",
    re.IGNORECASE,
)
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:no|not|none|nothing|zero|0|non|without|neither)|n't)\b[^.;:\n]{0,40}\Z", re.IGNORECASE
)
_DENIED_AFTER = re.compile(r"[\w ]{0,20}?\W{1,8}(?:none|0|n/a|nothing)\b", re.IGNORECASE)


def serious_mentions(text: str) -> int:
    return sum(
        not _DENIED_BEFORE.search(text[max(0, found.start() - 50) : found.start()])
        and not _DENIED_AFTER.match(text, found.end())
        for found in _SERIOUS.finditer(text)
    )
