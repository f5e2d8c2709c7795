"""Whether a few words, in lower case and without markup, approve or reject a change."""

import re
from collections.abc import Iterator
from typing import Literal

# A verdict that only `praises`, as "solid" does, waves no grave finding through. An `unclear` one
# was given in words that are not known here.
Verdict = Literal["approves", "rejects", "praises", "unclear"]

MERGE = (
    r"(?:merg\w+|ship\w*|land\w*|released?|approv\w+|accept\w*|proceed\w*|production|deploy\w*"
    r"|implement(?:ation|ing)|go(?:es)? in|sign(?:ed)? off)"
)
# The word must be about the change, which it is not in "merge the two lists".
_GATE = (
    rf"{MERGE}(?= ?(?:$|[.,;:!?()—–-])| (?:this|it|as|until|yet|in its|without|before|unless|but"
    r"|and|because|due|since|starts?|begins?|can|(?:in)?to (?:main|master|prod\w*)"
    r"|the (?:pr|change|plan|patch|branch)|use|deployment)\b)"
)
_NOT = r"(?:\bnot|n't|\bcannot|\bnever|\bunable to)"
_WORK = r"(?:changes?|revisions?|work|rework|fix(?:es)?|corrections?|improvements?|attention)"
_MEND = r"(?:fix|address|resolv|correct|mend)"
_CONDITION = r"(?:after|once|until|pending|provided|if|when|subject to|conditional)"
_PAST = re.compile(r"\b(?:previous\w*|prior(?! to)|earlier|last (?:round|review|week|time))\b")

_REJECTING_PHRASE = re.compile(
    r"(?:reject(?:ed|ing)?|block(?:ed|ing)?|fail(?:ed)?|revise|rework|no go|nack|denied|hold)"
    r"(?= ?(?:$|[.,;:(—–-]|until|this|the (?:pr|change|plan|patch)|and|for|due|because|pending"
    r"|with|as|on|merge|off|review))"
    rf"|(?:request(?:ing|ed)?|needs?|requires?) (?!no )(?:\w+ )?{_WORK}\b"
    rf"|(?!no )(?:\w+ )?{_WORK} (?:are |is )?(?:requested|required|needed)\b"
    rf"|(?:not|do not|don't|cannot|can't) (?:yet |be )?(?:ready|safe|lgtm|{MERGE})"
    rf"|(?:approved?|accept(?:ed)?|merge|lgtm),? (?:only )?{_CONDITION}\b"
    r"|(?:must )?fix (?:before|first)|(?:the )?patch is incorrect|ready with fixes"
    r"|approved? with (?:\w+ )?(?:required|blocking|mandatory)"
    r"|不通过|未通过|拒绝|驳回|需要?修改|不(?:建议|可|能)合并"
)

# Under a verdict's label the words alone tell, in whatever order they come.
_YES = re.compile(
    r"\b(?:(?P<plain>approv\w+|accept(?:ed)?|pass(?:ed|es)?|lgtm|ship|go|merge(?:able)?|proceed"
    rf"|ready|(?:safe|good|ok|okay) (?:to|for) (?:go|{MERGE})|looks good|(?:the )?patch is correct"
    r"|\w{0,2}(?:通过|批准|合并)\w*)|acceptable|safe|good|ok(?:ay)?|clean|clear(?:ed)?|green|sound"
    r"|solid|correct|fine|yes|excellent|comment(?:ed|s)?|complete|success|great|well done)\b"
)
_NO = re.compile(
    r"\b(?:no|not|reject\w*|block\w*|fail\w*|revis\w+|rework|rethink|hold|needs?|must|fix(?:es)?"
    r"|requi\w+|changes|issues|problems|concerns|unsafe|incorrect|broken|incomplete|back|denied)\b|n't"
)
_RESERVED = re.compile(
    rf"\b(?:{_CONDITION}|conditions?|conditionally|withheld|denied|blocked|required|mandatory"
    r"|blocking|must)\b"
)
_HARMLESS = re.compile(
    r"\b(?:no|zero|0|without|nothing|not|non) (?:(?:\w+ ){0,3}?(?:issues?|findings?|changes?|bugs?"
    r"|problems?|concerns?|defects?|objections?|block\w+|fix(?:es)?)\b)+"
    r"(?: (?:issues?|findings?|changes?|fixes))?(?: (?:are |is )?(?:required|needed))?"
    r"|\b(?:minor|optional|small) (?:\w+ )?(?:changes|issues|fixes)(?! (?:are )?(?:re|need))"
    r"|\b(?:all |the )?(?:issues|problems|changes|fixes) (?:are |were |look )?"
    r"(?:resolved|fixed|addressed|verified|(?=good|correct|sound|safe|fine|ready))"
    rf"|\b{_CONDITION} (?:the )?(?:ci|checks|tests|build|(?:\w+ )?(?:review|verification))\b.*"
)
_SUBJECT = re.compile(
    r"^(?:the|this|it)(?: \w+){0,2}? (?:(?:is|are)(?: now)? |(?=needs |requires ))"
)
_END_OF_OPENING = re.compile(r"[.;:!(—–。，]| - |, (?!(?:only )?(?:after|once|if|pending))")
_LONGEST_NAME_OF_A_VERDICT = 4

_REFUSAL = re.compile(
    rf"{_NOT} (?:yet |quite |be |been |recommend |think (?:\w+ |it's ){{1,3}})*"
    rf"(?:(?:ready|safe|fit|good) (?:to|for) (?:be )?{MERGE}|ready(?= ?[.,;!]|$)|mergeable|lgtm"
    rf"|(?:merge|production|implementation) ready|looks? good to me|considered correct)"
    rf"|(?:\b(?:do|must|should|would|will|can) ?not|\b(?:do|should|would|wo|ca)n't|^not"
    rf"|\bunable to) (?:yet |be |recommend )*{_GATE}"
    r"|\b(?:cannot|can't|do not|won't|would not|unable to) (?:approve|recommend merg|sign off)"
    rf"|\b(?:against|hold off(?: on)?) {_GATE}"
    r"|(?:^(?=\w+ing )|\bi(?: am|'m|'d| would| recommend)? )(?:reject(?:ing)? (?:this|it)\b"
    r"|request(?:ing)? changes|block(?:ing)? (?:this|it)(?= ?[.,;!]|$| until| on| pr)"
    r"|send(?:ing)? (?:this|it) back)|\bi(?: am|'m)? reject(?:ing)? the"
    r"|\b(?:blocks?|blocking) (?:the |this )?merg|\b(?:is|are|remains?) (?:a )?(?:merge )?blockers?"
    r"(?= ?[.,;!]|$)"
)
_DEMAND = re.compile(
    rf"(?:\b(?:must|needs?|needed|should|ha(?:s|ve) to|requires?|required)\b|(?:^|please ){_MEND})"
    rf"[^.]{{0,80}}? (?:before|prior to) (?:\w+ ){{0,5}}{_GATE}"
)
_SOFTENED = re.compile(
    r"\b(?:nothing|none|neither|if|whether|optional\w*|minor|nits?|ideally|was|were|no reason)\b"
    r"|(?:\bnot|n't) (?:see|find|think)\b|\b(?:no|any) [\w ]{1,50} (?:that|which)\b"
    r"|^\W*no\b|\bno (?:\w+ ){1,3}$|(?:\bnot|n't|\bnon|\bno longer)(?: \w+)? $"
)
_NEW_CLAUSE = re.compile(r",? (?:so|but|therefore|however),? |[;:] ")
_ASIDE = re.compile(r"\b(?:that|which) (?:was|were)\b")
_APPROVAL = re.compile(
    r"\blgtm\b|\blooks? good to (?:me|merge|go)\b|\b(?:i|happy to) approve\b"
    r"|(?<!not )(?<!n't )\b(?:ready|safe|good) (?:to|for) (?:merge|ship)\b"
)
_AWAITS_A_FIX = re.compile(rf"\b{_CONDITION}\b.{{0,100}}\b{_MEND}|^once (?:we|you)\b")


def speaks_of_the_past(text: str) -> bool:
    return bool(_PAST.search(text))


def opens_with_a_rejection(text: str) -> bool:
    return bool(_REJECTING_PHRASE.match(text))


def is_a_rejection(text: str) -> bool:
    return bool(_REJECTING_PHRASE.fullmatch(text))


def stance_of_verdict(value: str) -> Verdict | None:
    """What the value of a "Verdict" label says. Only an approval needs known words."""
    value = _SUBJECT.sub("", value)
    opening = _END_OF_OPENING.split(value, maxsplit=1)[0]
    rest = _HARMLESS.sub("fine", opening)
    yes, no = _YES.search(rest), _NO.search(rest)
    is_name = len(opening.split()) <= _LONGEST_NAME_OF_A_VERDICT
    whole = _HARMLESS.sub("fine", value)
    if opens_with_a_rejection(whole):
        return "rejects"
    is_firm = yes and yes[0].startswith(("approv", "accept", "pass", "ship"))
    if not is_firm and any(map(opens_with_a_rejection, _later_clauses(whole))):
        return "rejects"
    if yes and not (no and no.start() < yes.start()):
        is_leading = is_name or not yes.start()
        if is_leading and _RESERVED.search(rest):
            return "rejects"
        if yes[0].startswith("approv") and is_leading:
            return "approves"
        if "rejects" in stances_in_prose(value):
            return "rejects"
        if is_leading and yes["plain"]:
            return "approves"
        return "praises" if is_leading or not no else None
    if "rejects" in stances_in_prose(value) or (no and is_name):
        return "rejects"
    if no and (yes or re.search(rf"\b(?:needs?|requires?) (?:\w+ )?{_WORK}", rest)):
        return "unclear"
    return "unclear" if is_name and re.search(r"[^\W\d]", opening) else None


def _later_clauses(value: str) -> list[str]:
    return re.split(r"[.,;] (?:but )?(?:it |one )?| [—–-] ", value)[1:]


def stances_in_prose(line: str) -> Iterator[Verdict]:
    for sentence in re.split(r"(?<=[.!?]) ", line):
        for clause in _NEW_CLAUSE.split(_ASIDE.sub("", sentence)):
            if speaks_of_the_past(clause):
                continue
            found = _REFUSAL.search(clause) or _DEMAND.search(clause)
            if found and not _SOFTENED.search(clause[: found.start()]):
                yield "rejects"
            elif _APPROVAL.search(clause) and not re.search(r"\b(?:was|were)\b", clause):
                yield "rejects" if awaits_a_fix(clause) else "approves"


def awaits_a_fix(clause: str) -> bool:
    return bool(_AWAITS_A_FIX.search(clause))
