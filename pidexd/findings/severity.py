"""The many ways in which reviewers say how bad something is."""

import re
from dataclasses import dataclass

from pidexd.records.finding import SEVERITIES, Finding, Severity

SERIOUS = ("critical", "high")
_NAMES: dict[Severity, str] = {
    "critical": "critical crit blocker fatal p0 sev0 严重 致命",
    "high": "high major blocking severe serious important error must-fix p1 sev1 高危 高",
    "medium": "medium med moderate warning warn should-fix p2 sev2 中等 中危 中",
    "low": "low minor nit nitpick trivial non-blocking nonblocking not-blocking non-critical "
    "suggestion nice-to-have p3 sev3 低危 低",
    "info": "info informational note fyi p4",
}
WORDS = {word: severity for severity, words in _NAMES.items() for word in words.split()}
# Everyday words: "Note: I ran the tests" rates nothing.
EVERYDAY = {"note", "fyi", "info", "error", "warning", "warn", "important", "suggestion"}
_EMOJI: dict[str, Severity] = {
    **dict.fromkeys("🚨⛔🛑", "critical"),
    **dict.fromkeys("🔴🟥🟠🟧", "high"),
    **dict.fromkeys("🟡🟨", "medium"),
    **dict.fromkeys("🟢🟩🔵🟦", "low"),
}
# M is left out: it is Major to some reviewers and Medium to others.
_ID_LETTERS: dict[str, Severity] = {"C": "critical", "B": "high", "H": "high", "L": "low"}

_WORD = "|".join(sorted((w.replace("-", "[- ]") for w in WORDS), key=len, reverse=True))
_RATING = (
    rf"(?:(?:severity|priority|sev)[*_]{{0,2}} ?[:=]?[*_ ]{{0,4}})?(?P<word>{_WORD})"
    r"(?:[- ](?:severity|priority|risk|issue|finding|bug))?(?:[- ]#?\d{1,3})?"
)
_ANY_WORD = re.compile(rf"(?<![a-z])(?<!not )(?:{_WORD})(?![a-z])", re.IGNORECASE)
_DECORATION = r"[^\w\[(`\"'/.~]{0,12}"
_ID = re.compile(
    rf"{_DECORATION}[\[(]?(?:(?i:finding|issue|bug|problem|concern|comment) ?#?\d{{1,3}}"
    r"|(?P<letter>(?!P\d|UTF|SHA|MD5|AES|TLS|SSL|HTTP|RFC|EC2)[A-Z]{1,4}|[mn])-?\d{1,3}"
    r"|\d{1,3}(?:\.\d{1,2})?(?=[.):\]])|[A-H](?=\. ))"
    r"(?:[\]).:*]{1,4}(?: |$)| |$)(?:[-–—:·|] )?"
)
_CATEGORY = r"\w[\w &:-]{0,40}?"
_DIVIDER = r"(?: ?[,/|·;—–] ?| - |: )"
# As in "[high]", "(Logic / major)" and "`P1`".
_BRACKETED = re.compile(
    rf"(?:(?<![a-z\d])[\[(【]|^{_DECORATION}`)(?:{_CATEGORY}{_DIVIDER})??{_DECORATION}{_RATING}"
    rf"[*_]{{0,2}}(?:(?:{_DIVIDER}|-(?=(?:{_WORD})[\])])){_CATEGORY})?[\])】`]",
    re.IGNORECASE,
)
# As in "**High**: ...", "MAJOR the loop ...", "a.py:3: error: ..." and "... — high".
_SET_OFF = re.compile(
    rf"(?:^|(?<=\d: )|[-–—|·] |(?=severity\W)){_DECORATION}_{{0,2}}{_RATING}"
    r"(?: ?\([^()]{1,40}\))?(?:[*_]{0,2} ?(?:[:|·–—]|-{1,2} )|[*_. ]{0,4}$|\*\*|__|\.(?= )"
    r"|(?= [\[`])|(?-i:(?<=[A-Z]{3})|(?<=P\d)) )",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Headline:
    title: str = ""
    severity: Severity | None = None
    # What an emoji, an id or an everyday word suggests, if nothing says it outright.
    hint: Severity | None = None
    # Whether it opens with a number or an id, such as `2.` or `H1`.
    numbered: bool = False


def reaches(severity: Severity, threshold: Severity) -> bool:
    return rank(severity) <= rank(threshold)


def at_least(threshold: Severity) -> str:
    """The severities from the threshold up, in words: "high or critical"."""
    *lesser, gravest = reversed(SEVERITIES[: rank(threshold) + 1])
    return f"{', '.join(lesser)} or {gravest}" if lesser else gravest


def is_serious(finding: Finding) -> bool:
    return finding.severity in SERIOUS


def rank(severity: Severity) -> int:
    return SEVERITIES.index(severity)


def severity_in(text: str) -> Severity | None:
    """The severity that a label's value or a table's cell names."""
    found = _ANY_WORD.search(text[:80])
    return _named(found[0]) if found else emoji_in(text)


def _named(word: str) -> Severity | None:
    return WORDS.get(word.lower().replace(" ", "-"))


def emoji_in(text: str) -> Severity | None:
    return next((_EMOJI[sign] for sign in text[:8] if sign in _EMOJI), None)


def read_headline(text: str) -> Headline:
    """Split the first line of a possible finding into its id, its severity and the rest."""
    hint = emoji_in(text)
    label = _ID.match(text)
    if label:
        letters = label["letter"] or ""
        by_id = _ID_LETTERS.get(letters) or _named(letters)
        hint = hint or by_id or ("low" if letters in ("m", "n") else None)
        text = text[label.end() :]
    markers = filter(None, (_BRACKETED.search(text[:300]), _SET_OFF.search(text[:300])))
    for marker in sorted(markers, key=re.Match.start):
        before, after = text[: marker.start()], text[marker.end() :]
        if before.count("`") % 2:
            continue
        if (second := _ID.match(after)) and second[0].rstrip()[-1] in ".:)]*":
            after = after[second.end() :]
        is_everyday = marker["word"].lower() in EVERYDAY and marker.re is _SET_OFF
        if is_everyday and not before[-3:-2].isdigit():
            return Headline(before + after, None, _named(marker["word"]), bool(label))
        return Headline(before + after, _named(marker["word"]), hint, bool(label))
    return Headline(text, None, hint, bool(label))
