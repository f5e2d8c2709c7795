"""A review's verdict as it is given in words, with no ROUTING block.

Only a plain approval approves, and what sounds like a rejection is taken for one. To misread a
review that way costs a follow-up or a dismissal, and never lets a change through.
"""

import re
from collections.abc import Iterator
from typing import Literal

from pidexd.findings.read.blocks import LINE_LIMIT, read_blocks, visible_blocks
from pidexd.records.routing import REJECTING, Routing, read_routing

# An `unclear` verdict was given in words that are not known here.
Verdict = Literal["approves", "rejects", "unclear"]

_MERGE = r"(?:merg\w+|ship\w*|land\w*|releas\w+|approv\w+|deploy\w*|production|implementation)"
_WORK = r"(?:changes?|revisions?|work|rework|fix(?:es)?|corrections?|attention)"
_LABEL = re.compile(
    r"(?:^|(?<=[,.] ))(?:(?P<firm>(?:[\w']+ ){0,3}(?:verdict|decision|correctness)|\w{0,4}结论"
    rf"|(?:review|merge|approval) status|(?:ready|safe|ok) (?:to|for) {_MERGE}"
    rf"|can (?:it|this) be {_MERGE}|approved(?= ?[:?=]))"
    r"|(?:\w+ ){0,2}(?:review|status|recommendation|assessment|result|outcome|conclusion|rating"
    r"|rate|score))(?: \([^()]{1,30}\))?(?: ?[:：?=|—–]+ ?| - |$)(?:[\d.]+ ?/ ?\d+\W*)?"
)
_HARMLESS = re.compile(
    r"\b(?:no|non|zero|without|minor|optional) (?:\w+ ){0,2}?"
    r"(?:issues?|findings?|changes?|concerns?|block\w+|fix(?:es)?)\b(?: (?:required|needed))?"
    r"|\b(?:after|once) (?:the )?(?:ci|checks|tests|(?:\w+ )?review)\b"
)
_NO = re.compile(
    r"\b(?:no|not|false|reject\w*|block\w*|fail\w*|revis\w+|rework|hold|needs?|must|fix\w*|requi\w+"
    r"|changes|issues|problems|concerns|incorrect|condition\w*|after|once|until|pending|if)\b"
    r"|n't|[不未需拒驳]"
)
_YES = re.compile(
    r"(?:i )?(?:approv|accept|pass|lgtm|ship|go\b|merge|proceed|yes|true|ready|通过|批准"
    r"|patch is correct)"
)
_CONTENT = re.compile(r"\b(?:good|solid|sound|fine|ok(?:ay)?|clean|safe|correct|comment\w*)\b")
_OPENS_WITH_A_REJECTION = re.compile(
    r"(?:reject(?:ed)?|blocked|fail(?:ed)?|revise|rework)(?= ?(?:$|[.,;:(—–-]|until|this|pending))"
    rf"|(?:request|needs|requires) {_WORK}|{_WORK} (?:requested|required|needed)\b"
    r"|(?:major|serious) (?:issues|problems|concerns)(?= ?$| ?[.(—–-])|not (?:ready|approved)"
    r"|approved? (?:only )?(?:after|once|pending|if)\b"
)
_REFUSAL = re.compile(
    rf"(?:\bnot|n't|\bcannot) (?:yet |be |recommend |think (?:\w+ ){{1,3}})*"
    rf"(?:(?:ready|safe) (?:to|for) |(?:ready|lgtm)\b(?! \w)|{_MERGE}(?! \w)"
    rf"|{_MERGE} (?:this|it|until|yet|as|without|before|the (?:pr|change|plan))\b)"
    rf"|(?:\b(?:must|needs?|should|ha(?:s|ve) to|required?)\b|(?:^|please )(?:fix|mend|address))"
    rf"[^.]{{0,80}}? before (?:\w+ ){{0,5}}{_MERGE}\b(?! the \w+ \w)"
    r"|\b(?:is|are) (?:a )?blockers?(?! \w)|\b(?:i |requesting )(?:reject|request changes|changes)"
    r"|\b(?:once|after) (?:you|we|\w+ing)\b.*\b(?:lgtm|to merge)|\b(?:lgtm|to merge) (?:once|after)"
)
_DENIAL = re.compile(
    r"\b(?:nothing|none|no|whether|(?<!that )(?:was|were)|(?:not|n't) see)\b[^,;]*$"
)
_APPROVAL = re.compile(r"\blgtm\b|\blooks good to me\b|\b(?:ready|safe) to merge\b|^approved?\b")
_SERIOUS = re.compile(
    r"(?P<denial>(?:\b(?:no|not|none|nothing|zero|0|non|without)|n't)\b[^.;:\n]{0,40})?"
    r"(?:\b(?:critical(?![ -](?:path|section|to|for))|blocker|showstopper"
    r"|(?:high|major|serious|severe|blocking)[ -](?:severity|priority|risk|issue|bug|flaw|defect))"
    r"|[\[(*]\W{0,2}(?:high|major)\W{0,2}[\])*]|\b(?:severity|level)\W{1,6}(?:high|major|error)\b)"
    r"(?P<none>[\w ]{0,20}?\W{1,8}(?:none|0|n/a|nothing)\b)?",
    re.IGNORECASE,
)
_LONGEST_VERDICT = 4


def read_verdict_in_words(text: str) -> Verdict | None:
    """A labelled verdict goes before a sentence, and among equals a rejection goes first."""
    lines = list(_lines(text))
    labelled = set(_labelled_verdicts(lines))
    if "rejects" in labelled:
        return "rejects"
    if "approves" in labelled:
        return "approves"
    prose = _HARMLESS.sub(
        "fine", " ".join(f"{line}." if len(line) < 50 else line for line in lines)
    )
    for sentence in re.split(r"[.!?]+ |, (?:but|so) ", prose):
        found = _REFUSAL.search(sentence.rstrip("."))
        if found and not _DENIAL.search(sentence[: found.start()]):
            return "rejects"
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        found = _OPENS_WITH_A_REJECTION.match(line)
        if found and not (line[found.end() :].strip(": ") or following).startswith("none"):
            return "rejects"
    if "unclear" in labelled:
        return "unclear"
    return "approves" if any(map(_APPROVAL.search, lines)) else None


def routing_of(text: str) -> Routing | None:
    """A review's last ROUTING block, unless only an earlier one rejects. A quoted one is none."""
    last = read_routing(text)
    if last is None:
        return None
    prose = "\n".join(block.raw for block in read_blocks(text) if block.code is None)
    blocks = map(read_routing, [text, *re.split(r"\n(?=<!-- ?ROUTING)", prose)])
    return next((block for block in blocks if verdict_of(block) in REJECTING), last)


def verdict_of(routing: Routing | None) -> str | None:
    """A ROUTING block's verdict. A rejection counts in any words, such as CHANGES_REQUESTED."""
    if routing is None:
        return None
    if routing.verdict:
        return routing.verdict
    return "REJECTED" if _stance(_plain(routing.written_verdict)) == "rejects" else None


def serious_mentions(text: str) -> int:
    """How often the text speaks of something serious, whether or not a finding came of it."""
    return sum(not (found["denial"] or found["none"]) for found in _SERIOUS.finditer(text))


def _labelled_verdicts(lines: list[str]) -> Iterator[Verdict | None]:
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        label = _LABEL.search(line)
        if label is None or label[0].startswith(("previous", "prior", "earlier", "last")):
            continue
        value = line[label.end() :] or following
        if label["firm"]:
            yield _stance(_LABEL.sub("", value, count=1) or value)
        elif _OPENS_WITH_A_REJECTION.match(value) and not label[0].startswith("result"):
            yield "rejects"
        elif value.startswith("approv"):
            yield "approves"


def _stance(value: str) -> Verdict | None:
    """What the value of a verdict's label says."""
    value = _HARMLESS.sub("fine", value)
    opening, *later = re.split(r"[.;!(—–。] ?| - ", value)
    if _NO.search(opening):
        return "rejects"
    if _YES.match(opening):
        return "approves"
    if any(map(_OPENS_WITH_A_REJECTION.match, later)):
        return "rejects"
    is_short = 0 < len(opening.split()) <= _LONGEST_VERDICT
    return "unclear" if is_short and not _CONTENT.search(opening) else None


def _lines(text: str) -> Iterator[str]:
    """The review's lines without markup, less its code and the boxes that are not ticked."""
    for block in visible_blocks(text):
        if block.code is None or block.info in ("json", "yaml"):
            lines = (block.code or block.raw.lstrip(" >#-+•0123456789.)")).split("\n")
            yield from filter(None, map(_plain, lines))


def _plain(line: str) -> str:
    line = re.sub(r"(?:\[ \]|☐)[^\[☐☑]*|\[x\]|</\w+>", "", line[:LINE_LIMIT].lower())
    line = re.sub(r"(?<=verdict)>|(?<=verdict)(?= ?[❌✅])", ":", line.replace("’", "'"))
    line = re.sub(r"(?<=:)\W*❌\W*$", " no", line)
    words = re.sub(r"[^\w\s.,;:：?!'/=|()—–-]|_|(?<=\w)-(?=\w)", " ", line).split()
    return " ".join(words).strip("| ")
