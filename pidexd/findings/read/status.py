"""Entries that report nothing open: counts, "none", and what has been resolved."""

import re

from pidexd.findings.read.labels import words_of
from pidexd.findings.severity import WORDS

_NOTHING = re.compile(
    r"(?:none|nothing|n a|nil|zero|empty)(?: (?:found|identified|noted|observed|detected|blocking"
    r"|remain\w*|open|new|outstanding|to report|(?:at|in|for) \w+(?: \w+){1,2}|so far))*|no|\d*"
    r"|(?:(?:there are|there were|i found|found|i have) )?(?:no|zero|\d+) (?:\w+ ){0,5}?"
    r"(?:findings?|issues?|problems?|concerns?|defects?|bugs?|blockers?|vulnerabilities)"
    r"(?: (?:were |was )?(?:found|identified|noted|observed|detected|remain\w*|to report)\b.*"
    r"| (?:in|at|with|for) .*)?|lgtm|looks good(?: to me)?"
)
_COUNTS = re.compile(rf"(?:(?:\d+|none|total|{'|'.join(WORDS)})(?: |$))+")
_DONE = r"(?:resolved|fixed|addressed|closed|withdrawn)"
_RESOLVED_TITLE = re.compile(
    rf"^\W{{0,4}}(?:~~|{_DONE}\*{{0,2}}(?::| [-–—] ))|\[{_DONE}\]"
    rf"| \*{{0,2}}(?:\((?:now |all )?{_DONE}\)|[-–—✅] \W{{0,4}}{_DONE})\W{{0,4}}$",
    re.IGNORECASE,
)
_RESOLVED_LINE = re.compile(
    rf"\W{{0,8}}(?:now |already |verified )?{_DONE}\*{{0,2}}"
    r"(?:[.!] |\W{0,3}$| [-–—] | in (?:the latest|this|commit|`?[0-9a-f]{7}))",
    re.IGNORECASE,
)
# In capitals and set off, it is the result of a check, and no word of a title.
_PASSED = re.compile(r"(?:^|[:—–] | - )[*✅ ]{0,4}PASS(?:ED)?[*. ]{0,4}(?:\([^()]{1,60}\))?$")
_STILL_OPEN = re.compile(
    rf"\b(?:still|open|unresolved|remains?|(?:not|partially|partly) (?:yet |fully )?{_DONE}"
    r"|regressed|reopened|persists|unfixed|unaddressed|outstanding)\b|❌",
    re.IGNORECASE,
)


def says_nothing(text: str) -> bool:
    """True for "None.", "No issues found" and "0, Major: 2"."""
    opening = re.split(r"[.;] | [—–-] | \(", text[:200].strip("*_(:—–- "), maxsplit=1)[0]
    words = words_of(opening)
    is_count = _COUNTS.fullmatch(words) and not re.search(r"[=`<>]", opening)
    return bool(_NOTHING.fullmatch(words) or is_count)


def is_still_open(text: str) -> bool:
    return bool(_STILL_OPEN.search(text))


def is_a_passed_check(title: str) -> bool:
    return bool(_PASSED.search(title[:400]))


def is_marked_resolved(title: str) -> bool:
    return bool(_RESOLVED_TITLE.search(title[:400]))


def is_resolved(title: str, status: str, body: str) -> bool:
    """Whether the `status` field says so, or else the title or a line of the body."""
    if not status and is_marked_resolved(title):
        return True
    lines = (status or body).split("\n")
    return any(_RESOLVED_LINE.match(line) and not is_still_open(line) for line in lines)
