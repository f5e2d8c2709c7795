"""Answers that are no review: an excuse, or the prompt given back."""

import re
from collections.abc import Collection

_COULD_NOT_READ = re.compile(
    r"(?:\b(?:could|can|did|do|was|am|were) ?n[o'’]t(?: able to)?|\bunable to|\bfailed to"
    r"|\bno (?:way|access|permission) to)"
    r"(?: \w+ly)? (?:read|open|access|see|view|find|locate|load|retrieve|get|obtain|inspect|review"
    r"|fetch|have access to)?(?: or \w+)? ?(?:the |any |this |your |a )?(?:\w+ ){0,2}?"
    r"(?:diffs?|changes?|patch|files?|code|codebase|source|repo(?:sitory)?|plan|pr|pull request"
    r"|workspace|material)\b"
    r"(?! (?:\w+ )?(?:needed|required|that|which|issues?|problems?|smells?|paths?)\b)"
    r"|\b(?:diff|changes?|patch|files?|repo(?:sitory)?|plan) (?:could|can|did|was|were) ?n[o'’]t"
    r" (?:be )?(?:read|load(?:ed)?|opened|accessed|retrieved|provided|available|accessible)\b"
    r"|\b(?:no (?:diff|code|changes?|files?)|nothing) to review\b|\bunable to review\b"
    r"|\breview (?:was )?(?:not performed|not possible|skipped|aborted)|\bbefore I could review"
    r"|\btried to (?:read|open|review) [^.]{1,40} but\b|\bpermission denied when read"
    r"|\b(?:no (?:diff|code|changes?|patch|plan) (?:was|were|has been) (?:provided|included|given)"
    r"|(?:diff|patch) (?:is|was|appears to be) (?:empty|missing|unavailable|unreadable|not \w+ded))"
    r"|\bplease (?:provide|paste|share|attach) (?:me with )?the (?:diff|code|changes?|patch|files?)"
    r"|\b(?:cannot|can[’']t|could not|unable to) (?:complete|perform|do|carry out) "
    r"(?:the|this|a) (?:code )?review",
    re.IGNORECASE,
)
_DID_REVIEW = re.compile(
    r"\b(?:I|so I|but I?|and) ?(?:have |then |also |still )?"
    r"(?:read|reviewed|checked|inspected|examined|traced|verified|looked)\b"
    # Looking for the change is not looking at it.
    r"(?! (?:for|in) the (?:diff|patch)| the (?:workspace|directory|repo\w*),? but)"
    r"|^\W{0,4}(?:checked|reviewed|read|verified)\b|\bthe rest\b|\w+ed [^.]{0,60}\binstead\b"
    r"|\binstead,? I\b",
    re.IGNORECASE | re.MULTILINE,
)
_LONGEST_EXCUSE = 1500
_LINES_OF_AN_ECHO = 3


def is_an_excuse(text: str) -> bool:
    """Whether it says that the change could not be read, and nothing of what was read."""
    if len(text) > _LONGEST_EXCUSE:
        return False
    return bool(_COULD_NOT_READ.search(text)) and not claims_a_review(text)


def claims_a_review(text: str) -> bool:
    return bool(_DID_REVIEW.search(text))


def without_echo(text: str, instructions: Collection[str]) -> str:
    """Cut out the prompt, from the first of its own lines to the last, if the text repeats it."""
    lines = text.split("\n")
    echoed = [at for at, line in enumerate(lines) if line.strip() in instructions]
    if len(echoed) < _LINES_OF_AN_ECHO:
        return text
    return "\n".join(lines[: echoed[0]] + lines[echoed[-1] + 1 :])
