"""A review's verdict as it is given in words, with no ROUTING block.

The plainest statement decides: one labelled as the verdict, then one that stands alone or under a
weaker label such as "Status", then a sentence. Among equally plain ones, a rejection wins.
"""

import re
from collections.abc import Iterator
from typing import Literal

from pidexd.findings.read.blocks import Scanner
from pidexd.records.routing import Routing

Verdict = Literal["approves", "rejects"]

_MERGE = r"(?:merg\w+|ship\w*|land\w*|release|approv\w+|proceed\w*|production|implementation)"
_WORK = r"(?:changes?|revisions?|work|rework|fix(?:es)?|corrections?|improvements?|attention)"
_CONDITION = r"(?:after|once|until|pending|provided|if|when|subject to|conditional)"
_REJECTS = re.compile(
    r"(?:reject(?:ed|ing)?|block(?:ed|ing)?|fail(?:ed)?|revise|rework|no go|nack|denied|hold)"
    r"(?= ?(?:$|[.,;:(—–-]|until|this|the (?:pr|change|plan|patch)|and|for|due|because|pending"
    r"|with|as|on|merge))"
    rf"|(?:request(?:ing|ed)?|needs?|requires?) (?!no )(?:\w+ )?{_WORK}\b"
    rf"|(?!no )(?:\w+ )?{_WORK} (?:are |is )?(?:requested|required|needed)\b"
    rf"|(?:not|do not|don't|cannot|can't) (?:yet |be )?(?:ready|safe|mergeable|accept\w*|{_MERGE})"
    rf"|(?:approved?|accept(?:ed)?|merge|lgtm),? (?:only )?{_CONDITION}\b"
    r"|(?:must )?fix (?:before|first)"
    r"|approved? with (?:required|blocking|mandatory)|(?:the )?patch is incorrect"
    r"|不通过|未通过|拒绝|驳回|需要?修改|不(?:建议|可|能)合并"
)
_APPROVES = re.compile(
    r"(?:approv(?:ed?|ing|al)|accept(?:ed)?|pass(?:ed|es)?|lgtm|looks good|ship it|go|merge"
    rf"|(?:ready|safe|good|ok|okay) (?:to|for) (?:go|{_MERGE})|(?:the )?patch is correct)\b"
    r"|通过|批准|(?:可以?|建议)?合并"
)
_QUALIFIER = r"(?:(?:final|overall|review|my|merge|gate|pr|approval) ){0,2}"
_STRONG_LABEL = (
    rf"{_QUALIFIER}(?:verdict|decision|结论)|(?:final|overall|review|merge|approval) "
    r"(?:status|recommendation|assessment|result|outcome|correctness)"
)
_WEAK_LABEL = (
    rf"{_QUALIFIER}(?:status|recommendation|assessment|result|outcome|conclusion|rating|score"
    r"|summary|overall|bottom line|event|state)"
)
_QUESTION = rf"(?:is (?:it|this) )?(?:(?:ready|safe|ok) (?:to|for) {_MERGE}|approved?|mergeable)"
_LABEL = re.compile(
    rf"(?:^|(?<=[,{{.] )|(?<={{))(?:(?P<strong>{_STRONG_LABEL})|(?P<question>{_QUESTION})"
    rf"|{_WEAK_LABEL})(?: ?[:：?=|—–]+ ?| - | is |$)"
)
_SCORE = re.compile(r"^[\d.]+ ?/ ?\d+\W*")
_OPENING = re.compile(r"^(?:i (?:would |must |have to )?|recommend(?:ed|ing)? (?:to )?|fix: )+")
_MARKUP = re.compile(r"[^\w\s.,;:：?!'/=|(){}—–-]|_")
_REJECTING_SENTENCE = re.compile(
    rf"\b(?:not|isn't|aren't) (?:yet )?(?:ready(?= ?[.,;!]|$)|mergeable"
    rf"|(?:ready|safe|fit) (?:to|for) {_MERGE})"
    r"|\b(?:do not|don't|(?:must|should|can) ?not be|(?:should|can)n?'t be) (?:merged?|shipped)\b"
    r"(?= ?(?:$|[.,;!]|this|it|as|until|yet|in its|without|before))"
    r"|\b(?:cannot|can't|do not|won't|would not|unable to) (?:approve|recommend merg|sign off)"
    r"|\bi(?: am|'m)? (?:reject(?:ing)? (?:this|it|the)|request(?:ing)? changes)"
    r"|\b(?:must|needs? to|should|has to|have to) be (?:fixed|addressed|resolved|corrected|mended)"
    rf"[^.]{{0,20}} before (?:\w+ ){{0,4}}{_MERGE}"
    r"|(?:^|please |must )(?:fix|address|resolve|correct)\b[^.]{0,80} before "
    rf"(?:\w+ ){{0,4}}{_MERGE}"
    r"|\b(?:blocks?|blocking) (?:the |this )?merg"
)
_SOFTENED = re.compile(
    r"\b(?:no|nothing|none|neither|not|if|whether|optional\w*|minor|nits?|ideally)\b"
)
_PAST = re.compile(r"\b(?:previous\w*|prior|earlier|last (?:round|review|week|time)|was|were)\b")
_APPROVING_SENTENCE = re.compile(
    r"\blgtm\b|\blooks? good to (?:me|merge|go)\b|\bi approve\b"
    r"|(?<!not )(?<!n't )\b(?:ready|safe|good) (?:to|for) (?:merge|ship)\b"
)
_LONGEST_STATEMENT = 600
_LONGEST_ALONE = 5


def read_verdict_in_words(text: str) -> Verdict | None:
    found = sorted(_statements(text), key=lambda item: (item[0], item[1] == "approves"))
    return found[0][1] if found else None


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
    waiting: re.Match[str] | None = None
    for line, is_prose, is_item in _lines(text):
        label = _LABEL.search(line)
        if waiting and (verdict := _answer(waiting, line)):
            yield _plainness(waiting), verdict
        waiting = label if label and label.end() == len(line) else None
        is_past = bool(_PAST.search(line[: label.start()])) if label else False
        if label and not is_past and (verdict := _answer(label, line[label.end() :])):
            yield _plainness(label), verdict
        elif is_prose:
            if not is_item and (verdict := _standing_alone(line)):
                yield 1, verdict
            yield from ((2, verdict) for verdict in _sentences(line))


def _lines(text: str) -> Iterator[tuple[str, bool, bool]]:
    """Each line without markup, whether it is prose, and whether it is part of a list."""
    for block in Scanner(text):
        is_code = block.kind == "code"
        if is_code and block.info not in ("", "json", "yaml", "text"):
            continue
        for raw in block.text.split("\n"):
            line = " ".join(_MARKUP.sub(" ", raw[:_LONGEST_STATEMENT].replace("’", "'")).split())
            line = re.sub(r"^(?:\d+\. |[|-] )+", "", line.lower())
            if line:
                yield line, not is_code, block.kind in ("item", "row") or raw.startswith("`")


def _plainness(label: re.Match[str]) -> int:
    return 0 if label["strong"] or label["question"] else 1


def _answer(label: re.Match[str], value: str) -> Verdict | None:
    if label["question"]:
        if re.match(r"(?:no|not|false|with fixes|after|once)\b", value):
            return "rejects"
        if re.match(r"(?:yes|true)\b", value):
            return "approves"
    value = _OPENING.sub("", _SCORE.sub("", value)).lstrip("(—–- ")
    if _REJECTS.match(value):
        return "rejects"
    if value.startswith("approv"):
        return "approves"
    if "rejects" in _sentences(value):
        return "rejects"
    # "Status: passed" may be about the tests, and so must not outweigh a sentence that objects.
    return "approves" if label["strong"] and _APPROVES.match(value) else None


def _standing_alone(line: str) -> Verdict | None:
    """A heading or a line that opens with a verdict, as in "Review: changes requested"."""
    line = re.sub(r"^[\w ]{0,20}review\b\W+", "", line)
    opening = re.split(r"[.;:,(] ?| [—–-] ", line)[0].strip()
    if len(opening.split()) > _LONGEST_ALONE:
        return None
    is_section = opening.startswith(("blocking", "fail", "hold", "needs attention"))
    if _REJECTS.fullmatch(opening) and not is_section:
        return "rejects"
    return "approves" if re.fullmatch(r"approved?(?: (?:with|for) .*)?", opening) else None


def _sentences(line: str) -> Iterator[Verdict]:
    for sentence in re.split(r"(?<=[.!?;]) ", line):
        if _PAST.search(sentence):
            continue
        rejection = _REJECTING_SENTENCE.search(sentence)
        if rejection and not _SOFTENED.search(sentence[: rejection.start()]):
            yield "rejects"
        elif _APPROVING_SENTENCE.search(sentence):
            is_conditional = re.search(rf"\b{_CONDITION}\b", sentence)
            yield "rejects" if is_conditional and "fix" in sentence else "approves"
