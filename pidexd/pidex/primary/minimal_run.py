"""The words by which a task asks for a minimal run."""

import re

_ASKS_FOR_LESS = re.compile(
    r"(?<![\w/.-])(?:minimal|mvp|small|simple|cheap|quick|single[- ]lane)(?![\w/]|\.\w)", re.I
)
_ASKS_FOR_MORE = re.compile(r"(?<!\w)(?:hardened|high[- ]assurance)(?!\w)", re.I)
_CLAUSE_END = re.compile(r"[.,;:!?\n()—–]| - |\b(?:but|just|only|instead|so)\b", re.I)
_NEGATION = re.compile(
    r"\b(?:not|no|never|non|nothing|neither|nor|without|avoid|cannot|hardly|dont|isnt|wont)\b"
    r"|n['’]t\b|\b(?:rather|more) than\b|\b(?:far|away) from\b",
    re.I,
)
_NEGATION_AT_THE_END = re.compile(
    r"\b(?:anything but|instead of|not (?:just|only|so))(?: an?)? $", re.I
)
_NEGATION_REACH = 7


def _asking_word(words: re.Pattern[str], task: str) -> str | None:
    for found in words.finditer(task):
        before = task[max(0, found.start() - 200) : found.start()]
        clause = _CLAUSE_END.split(before)[-1].split()[-_NEGATION_REACH:]
        if not _NEGATION.search(" ".join(clause)) and not _NEGATION_AT_THE_END.search(before):
            return found[0]
    return None


def asks_for_minimal_run(task: str) -> str | None:
    """The word that does."""
    return None if _asking_word(_ASKS_FOR_MORE, task) else _asking_word(_ASKS_FOR_LESS, task)
