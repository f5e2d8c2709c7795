"""Entries that report nothing open: counts, "none", and what has been resolved."""

import re

from pidexd.findings.read.labels import words_of
from pidexd.findings.severity import WORDS

_NOTHING = re.compile(
    r"(?:none|nothing|n a|nil|zero|empty)(?: (?:found|identified|noted|observed|detected|blocking"
    r"|remain\w*|open|new|outstanding|to report|(?:at|in|for) \w+(?: \w+){1,2}|so far))*|\d*"
    r"|(?:(?:there are|there were|i found|found|i have) )?(?:no|zero|\d+) (?:\w+ ){0,5}?"
    r"(?:findings?|issues?|problems?|concerns?|defects?|bugs?|blockers?|vulnerabilities)"
    r"(?: (?:were |was )?(?:found|identified|noted|observed|detected|remain\w*|to report)\b.*"
    r"| (?:in|at|with|for) .*)?|lgtm|looks good(?: to me)?"
)
_COUNTS = re.compile(rf"(?:(?:\d+|none|total|{'|'.join(WORDS)})(?: |$))+")
_DONE = r"(?:resolved|fixed|addressed|closed|withdrawn)"
_RESOLVED_STATUS = re.compile(
    rf"\W*(?:(?:now |already |verified |fully )?{_DONE}|done|pass(?:ed)?|ok|true|false positive)\b"
    r"|\W*[✅✔✓]",
    re.IGNORECASE,
)
_RESOLVED_TITLE = re.compile(
    rf"^[* ]{{0,3}}(?:~~|[✅✔✓]|\[x\]|{_DONE}\*{{0,2}}(?::| [-–—] ))"
    rf"|\[{_DONE}\]| \*{{0,2}}\((?:now |all )?{_DONE}(?: (?:in|by) [^()]{{1,40}})?\)\W{{0,4}}$"
    rf"|(?: [-–—→]|✅|(?-i::(?= \W{{0,4}}[A-Z]))|\*\*:?) \W{{0,4}}(?:now )?{_DONE}"
    r"(?: in [\w .]{1,30})?\W{0,4}$",
    re.IGNORECASE,
)
_RESOLVED_LINE = re.compile(
    rf"\W{{0,8}}(?:now |verified |this (?:is|has been) (?:now )?)?(?:resolved|fixed|addressed)"
    rf"\*{{0,2}}(?:[.!] |\W{{0,3}}$| [-–—] | in (?:the latest|this|commit|`?[0-9a-f]{{7}}))"
    rf"|\W{{0,4}}[✅✔✓]\W{{0,4}}{_DONE}\b(?! (?:code|version))",
    re.IGNORECASE,
)
_STILL_OPEN = re.compile(
    rf"\b(?:still|open|unresolved|remains?|(?:not|partially|partly) (?:yet |fully )?{_DONE})\b",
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


def is_marked_resolved(title: str) -> bool:
    return bool(_RESOLVED_TITLE.search(title[:400]))


def is_resolved(title: str, status: str, body: str) -> bool:
    """A `status` field decides. Without one, the title or a line of the body may say so."""
    if status:
        return bool(_RESOLVED_STATUS.match(status[:60])) and not is_still_open(status[:60])
    if is_marked_resolved(title):
        return True
    return any(_RESOLVED_LINE.match(line) and not is_still_open(line) for line in body.split("\n"))
