"""Signs that a review objects, for when the reader could make no finding of its words."""

import re

_SERIOUS = re.compile(
    r"\b(?:critical(?![ -](?:path|section|to|for))|blocker|showstopper"
    r"|(?:high|major|serious|severe)[ -](?:severity|priority|risk|issue|bug|flaw|defect|vulnerab))"
    r"|[\[(*]\W{0,2}(?:high|major)\W{0,2}[\])*]|\b(?:severity|level)\W{1,6}(?:high|major|error)\b",
    re.IGNORECASE,
)
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:no|not|none|nothing|zero|0|non|without|neither)|n't)\b[^.;:\n]{0,40}\Z", re.IGNORECASE
)
_DENIED_AFTER = re.compile(r"[\w ]{0,20}?\W{1,8}(?:none|0|n/a|nothing)\b", re.IGNORECASE)
_REJECTION = re.compile(
    r"\b(?:verdict|decision|recommendation|result|conclusion)\W{1,12}"
    r"(?:reject(?:ed)?|blocked|request(?:ing)?[ _]changes|changes[ _]re(?:quested|quired)"
    r"|needs[ _](?:changes|work|correction)|not[ _]approved|fail(?:ed)?)\b"
    r"|^\W{0,8}(?-i:REJECTED|BLOCKED)\b|\b(?:do not|must not be|should not be) merged?\b(?! \w)",
    re.IGNORECASE | re.MULTILINE,
)


def speaks_of_something_serious(text: str) -> bool:
    return any(
        not _DENIED_BEFORE.search(text[max(0, found.start() - 50) : found.start()])
        and not _DENIED_AFTER.match(text, found.end())
        for found in _SERIOUS.finditer(text)
    )


def states_a_rejection(text: str) -> bool:
    return bool(_REJECTION.search(text))
