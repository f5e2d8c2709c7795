"""A review's verdict as it is given in words, with no ROUTING block.

The plainest statement decides: one labelled as the verdict, then one that stands alone or under a
weaker label such as "Status", then a sentence. Among equally plain ones, an approval loses.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pidexd.findings.read.blocks import LINE_LIMIT, Block, Scanner, split_cells
from pidexd.findings.read.verdicts import stances
from pidexd.findings.read.verdicts.stances import MERGE, Verdict
from pidexd.records.routing import Routing

_QUALIFIER = r"(?:(?:final|overall|code|plan|review|reviewer|my|merge|gate|pr|approval) ){0,3}"
_STRONG_LABEL = (
    rf"{_QUALIFIER}(?:verdict|decision)|\w{{0,4}}结论|(?:review|merge|approval) (?:status|result"
    r"|readiness)|(?:final|overall|review|merge|approval) (?:recommendation|outcome|correctness)"
)
# It may be the verdict on a part, on the tests, or of another reviewer.
_PARTIAL_LABEL = r"(?:[\w']+ ){1,3}verdict|(?:final|overall|review) (?:status|result|assessment)"
_WEAK_LABEL = (
    rf"{_QUALIFIER}(?:status|recommendation|assessment|result|outcome|conclusion|rating|rate|score"
    r"|summary|overall|bottom line|event|state)"
)
_QUESTION = (
    rf"(?:is (?:it|this) )?(?:(?:ready|safe|ok) (?:to|for) {MERGE}|approved?|mergeable)"
    rf"|(?:can|should) (?:it|this|we)(?: \w+){{0,2}} {MERGE}"
)
_LABEL = re.compile(
    rf"(?:^|(?<=[,{{.] )|(?<={{))(?:(?P<strong>{_STRONG_LABEL})|(?P<question>{_QUESTION})"
    rf"|(?P<partial>{_PARTIAL_LABEL})|{_WEAK_LABEL})(?: \([^()]{{1,30}}\))?"
    r"(?: ?[:：?=|—–]+ ?| - | is |$)"
)
_ROUND = re.compile(r"\b(?:round|iteration|pass) (\d{1,3})\b")
_SCORE = re.compile(r"^[\d.]+ ?/ ?\d+\W*")
_OPENING = re.compile(r"^(?:i (?:would |must |have to )?|recommend(?:ed|ing)? (?:to )?|fix: )+")
_UNTICKED_OPTION = re.compile(r"(?:\[ \]|☐)[^\[☐☑☒]*")
_TICK = re.compile(r"\[[xX]\]")
# A tag, an arrow, a sign or capitals may stand between the label and its value.
_AFTER_LABEL = re.compile(r"^\W{0,8}(?:\w+ )?(?i:verdict)(?:>|(?=[^\w:]{1,8}[A-Z]{4}))")
_SUPERSEDED = re.compile(r"(?<=:)[^:]{1,40}(?:→|->)(?=\W*[A-Z]{4})")
_SIGN_ALONE = re.compile(r"(?:^|(?<=[:?]))[* ]{0,6}(?:(?P<no>[❌⛔🛑🚫👎🔴])|[✅👍🟢])\W{0,6}$")
_MARKUP = re.compile(r"[^\w\s.,;:：?!'/=|(){}—–-]|_|(?<=\w)-(?=\w)")
_DENIED = re.compile(r"\W*(?:none|no|nothing|n/a|0|false)\b\W*(?:$|[.;,(—–-])")
_WRAPPED = re.compile(r"[a-z][\w']*\b(?! ?[:=])")
_WRAP_AT = 50
_TROUBLED = re.compile(r"(?:major|serious) (?:issues|problems|concerns)(?: ?[.(—–-]|$)")
_READY = re.compile(r"ready(?: ?[.(—–-]|$)")
_LONGEST_ALONE = 5
_CAUTION: tuple[Verdict, ...] = ("rejects", "unclear", "approves", "praises")


class _Line(NamedTuple):
    text: str
    is_prose: bool
    is_item: bool
    heading_level: int
    unticked: bool


def read_verdict_in_words(text: str) -> Verdict | None:
    found = min(_statements(text), key=lambda s: (s[0], _CAUTION.index(s[1])), default=None)
    return found[1] if found else None


def verdict_of(routing: Routing | None) -> str | None:
    """A ROUTING block's verdict. A rejection counts in any words, such as CHANGES_REQUESTED."""
    if routing is None:
        return None
    if routing.verdict:
        return routing.verdict
    rejects = read_verdict_in_words(f"verdict: {routing.written_verdict}") == "rejects"
    return "REJECTED" if rejects else None


def _statements(text: str) -> Iterator[tuple[int, Verdict]]:
    """Each statement of a verdict, with how plain it is, from 0 to 2."""
    lines = list(_lines(text))
    labels = [_LABEL.search(line.text) for line in lines]
    latest = max(map(_round_of, labels), default=0)
    waiting: re.Match[str] | None = None
    for at, (line, label) in enumerate(zip(lines, labels, strict=True)):
        if line.unticked and waiting:
            continue
        if waiting and (answer := _answer(waiting, line.text)):
            # The next heading may begin another section, and so counts only in plain words.
            is_plain = stances.opens_with_a_rejection(line.text) or answer[1] == "approves"
            if is_plain or not (line.heading_level or label):
                yield answer
        is_past = label and stances.speaks_of_the_past(line.text[: label.end()])
        if is_past or 0 < _round_of(label) < latest:
            label = None
        waiting = label if label and label.end() == len(line.text) else None
        if label and not line.unticked and (answer := _answer(label, line.text[label.end() :])):
            # A title such as "Review verdict: login fixes" may only name what was reviewed.
            is_title = line.heading_level == 1 and answer[1] == "rejects"
            is_loose = is_title and not stances.opens_with_a_rejection(line.text[label.end() :])
            yield (1, "rejects") if is_loose else answer
        elif line.is_prose:
            following = lines[at + 1].text if at + 1 < len(lines) else ""
            if not line.is_item and (verdict := _standing_alone(line.text, following)):
                yield 1, verdict
            for verdict in stances.stances_in_prose(line.text):
                if verdict == "rejects" or not line.unticked:
                    yield 2, verdict


def _round_of(label: re.Match[str] | None) -> int:
    found = label and _ROUND.search(label[0])
    return int(found[1]) if found else 0


def _lines(text: str) -> Iterator[_Line]:
    columns: list[str] = []
    for block in _unwrapped(text):
        is_code = block.kind == "code"
        if is_code and block.info not in ("", "json", "yaml", "text"):
            continue
        for raw in block.text.split("\n"):
            if line := _plain(raw):
                is_item = block.kind in ("item", "row") or raw.startswith("`")
                level = block.depth if block.kind == "heading" else 0
                yield _Line(line, not is_code, is_item, level, block.unticked)
        if block.kind == "row" and columns[:1] == ["verdict"]:
            value = _plain("".join(split_cells(block.text)[:1]))
            yield _Line(f"its verdict: {value}", False, True, 0, False)
        columns = list(map(_plain, split_cells(block.text))) if block.kind == "header" else []


def _unwrapped(text: str) -> Iterator[Block]:
    """The blocks, with each sentence that was wrapped put back on one line."""
    held = Block("blank")
    for block in Scanner(text):
        is_open = held.kind in ("text", "item") and _WRAP_AT < len(held.text) < LINE_LIMIT
        if is_open and block.kind == "text" and _WRAPPED.match(block.text):
            held = held._replace(text=f"{held.text} {block.text}")
        else:
            yield held
            held = block
    yield held


def _plain(raw: str) -> str:
    line = _TICK.sub("", _UNTICKED_OPTION.sub("", raw[:LINE_LIMIT].replace("’", "'")))
    line = _SUPERSEDED.sub("", _AFTER_LABEL.sub(r"\g<0>: ", line.replace("</verdict>", "")))
    line = _SIGN_ALONE.sub(lambda sign: " no" if sign["no"] else " yes", line)
    line = " ".join(_MARKUP.sub(" ", line).split())
    return re.sub(r"^(?:\d+\. |[|-] )+", "", line.lower())


def _answer(label: re.Match[str], value: str) -> tuple[int, Verdict] | None:
    if label["question"]:
        if re.match(r"(?:no|not|false|with fixes|after|once)\b", value):
            return 0, "rejects"
        if re.match(r"(?:yes|true)\b", value):
            return 0, "rejects" if stances.awaits_a_fix(value) else "approves"
    value = _OPENING.sub("", _SCORE.sub("", value)).lstrip("(—–- ")
    if label["strong"] or "verdict" in (label["partial"] or ""):
        verdict = stances.stance_of_verdict(value)
    elif stances.opens_with_a_rejection(value) or _TROUBLED.match(value):
        verdict = "rejects"
    elif value.startswith("approv"):
        return 1, "approves"
    elif "rejects" in stances.stances_in_prose(value):
        verdict = "rejects"
    else:
        is_approval = (label["partial"] or _READY.match(value)) and stances.stance_of_verdict(
            value
        ) == "approves"
        verdict = "approves" if is_approval else None
    if verdict is None:
        return None
    if verdict in ("approves", "rejects") and (label["strong"] or label["question"]):
        return 0, verdict
    # "Overall status: passed" may be about the tests, and must not outweigh a sentence.
    return 1 if verdict == "rejects" else 2, verdict


def _standing_alone(line: str, following: str) -> Verdict | None:
    """A heading or a line that opens with a verdict, as in "Review: changes requested"."""
    line = re.sub(r"^[\w ]{0,20}review\b\W+", "", line)
    opening, rest = [*re.split(r"[.;:,(] ?| [—–-] ", line, maxsplit=1), ""][:2]
    opening = opening.strip()
    if len(opening.split()) > _LONGEST_ALONE:
        return None
    is_section = opening.startswith(("blocking", "fail", "hold", "needs attention"))
    if stances.is_a_rejection(opening) and not is_section:
        return None if _DENIED.match(rest or following) else "rejects"
    return "approves" if re.fullmatch(r"approved?(?: (?:with|for) .*)?", opening) else None
