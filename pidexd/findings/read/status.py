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
    rf"\W*(?:(?:now |already |verified |fully )?{_DONE}|false positive)\b"
    r"|\W*(?:done|pass(?:ed)?|ok|true)\b(?! (?!in |by |at )\w)"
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
# In capitals and set off, it is the result of a check, and no word of a title.
_PASSED = re.compile(r"(?:^|[:—–] | - )[*✅ ]{0,4}PASS(?:ED)?[*. ]{0,4}(?:\([^()]{1,60}\))?$")
_OPENS_AS_PASSED = re.compile(r"[*✅ ]{0,4}PASS(?:ED)?\**\.")
_JUST_NO = re.compile(r"\W*no\W*?(?:$| [—–-] )", re.IGNORECASE)
_STILL_OPEN = re.compile(
    rf"\b(?:still|open|unresolved|remains?|(?:not|partially|partly) (?:yet |fully )?{_DONE}"
    rf"|{_DONE} (?:only|in part|part\w+|incorrectly|wrongly)|regressed|reopened|persists"
    r"|unfixed|unaddressed|outstanding)\b|❌",
    re.IGNORECASE,
)
# A tick may also say that a second look found the defect to be real.
_UPHELD = re.compile(r"\W{0,8}(?:confirmed|valid|reproduced|upheld)\b", re.IGNORECASE)
_OPENS_AS_DONE = re.compile(rf"\W{{0,8}}{_DONE}\**(?::| [-–—] )", re.IGNORECASE)
_VERIFIED = re.compile(r"\W{0,8}verified\b", re.IGNORECASE)
_ANY_DONE = re.compile(rf"\b(?:{_DONE}|now|no longer|added|removed|updated)\b", re.IGNORECASE)


def says_nothing(text: str) -> bool:
    """True for "None.", "No issues found" and "0, Major: 2"."""
    opening = re.split(r"[.;] | [—–-] | \(", text[:200].strip("*_(:—–- "), maxsplit=1)[0]
    words = words_of(opening)
    is_count = _COUNTS.fullmatch(words) and not re.search(r"[=`<>]", opening)
    return bool(_NOTHING.fullmatch(words) or is_count or _JUST_NO.match(text[:40]))


def is_still_open(text: str) -> bool:
    return bool(_STILL_OPEN.search(text))


def is_a_passed_check(title: str, body: str = "") -> bool:
    return bool(_PASSED.search(title[:400]) or _OPENS_AS_PASSED.match(body))


def is_marked_resolved(title: str) -> bool:
    return bool(_RESOLVED_TITLE.search(title[:400]))


def is_resolved(title: str, status: str, body: str, fix: str = "") -> bool:
    """A `status` field, the title or a line of the body may say so, unless the status denies it."""
    mark = status or title
    if _UPHELD.match(mark) and not _ANY_DONE.search(mark):
        return False
    if _VERIFIED.match(mark) and not _ANY_DONE.search(f"{mark} {body} {fix}"):
        return False
    if status:
        is_done = _RESOLVED_STATUS.match(status[:60]) or _OPENS_AS_DONE.match(title)
        return bool(is_done) and not is_still_open(status[:60])
    if is_marked_resolved(title):
        return True
    return any(_RESOLVED_LINE.match(line) and not is_still_open(line) for line in body.split("\n"))
