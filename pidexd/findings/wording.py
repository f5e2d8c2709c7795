"""Judge from their words whether two findings describe one defect."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from pidexd.findings.kinds import kinds_in
from pidexd.records.finding import Finding

# From this likeness on, two reports on the same lines are taken for one defect.
SAME_DEFECT = 0.27
# From this one on, they are taken for one wherever they lie.
SAME_WORDS = 0.7

# Stored fingerprints depend on these words and on `stems`, so neither may change.
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a an the of to in on at by for from with without into and or but if when is are was be
        been it its this that these there here as so than then not no never can could may might
        will would should must do does has have use used uses using via any all every each only
        possible possibly potential potentially missing lacks lack issue bug problem risk code line
        function method call value cause causes lead leads allow allows make makes add instead
        still wrong incorrect before after which while also""",
    )
)
_WORD = re.compile(r"[^\W_]{2,}")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ating|ate[ds]?|ions?|ing|ed|ly|ies|es|[sey])$")
_IDENTIFIER = re.compile(
    r"\b(?:[^\W_]*[a-z]\d*[A-Z]\w*|[^\W_]+_\w+)\b|(?<=`)\w{3,}(?=[`(.])"
    r"|(?<=\w\.)[a-zA-Z]\w{2,}|\b[A-Za-z]\w{2,}(?=\(|\.\w)"
)
# Word overlap says little if one text has no more words than `_TERSE`, or both than `_BRIEF`. Up
# to `_WORDY`, a kind of defect that both name says more than the overlap does.
_TERSE = 4
_BRIEF = 10
_WORDY = 12
_SHORT_TITLE = 6
_A_WORD_OR_TWO = 0.15
# Added to a text's squared length, so that a few shared words do not make short texts alike.
_DAMPING = 4
_PROSE_WEIGHT = 0.4
_OTHER_NAMES = 0.85


def _stem_list(text: str) -> list[str]:
    words = _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return [_ENDING.sub("", word)[:7] for word in words if word not in _FILLER]


def stems(text: str) -> frozenset[str]:
    return frozenset(_stem_list(text))


@dataclass(frozen=True)
class Wording:
    title: frozenset[str]
    title_words: tuple[str, ...]
    everything: frozenset[str]
    code: frozenset[str]
    # What the title names, else what the explanation does.
    kinds: tuple[str, ...]
    # Only a short title is sure to be about the kind that it names.
    title_kind: str | None
    # Each word's weight: in the whole text, and in the text without its identifiers.
    weights: Mapping[str, float]
    prose_weights: Mapping[str, float]
    identifiers: frozenset[str]
    letters: str


def wording_of(finding: Finding) -> Wording:
    return _wording(finding.title, finding.risk or "", finding.fix or "", finding.evidence or "")


@lru_cache(maxsize=2048)
def _wording(title: str, risk: str, fix: str, evidence: str) -> Wording:
    is_repeated = risk.replace("*", "").startswith(title[:60])
    # A fix of a word or two, such as "Remove it", would fit any defect.
    fix_text = fix[:200] if len(stems(fix)) > 2 else ""
    text = f"{'' if is_repeated else title} {risk[:600]} {fix_text}"
    return Wording(
        title=stems(title),
        title_words=tuple(_stem_list(title)),
        everything=stems(f"{title} {risk[:300]} {fix[:300]}"),
        code=stems(evidence),
        kinds=kinds_in(title) or kinds_in(risk[:300]),
        title_kind=next(iter(kinds_in(title)), None) if len(stems(title)) <= _SHORT_TITLE else None,
        weights=_weights(text, evidence),
        prose_weights=_weights(_IDENTIFIER.sub(" ", text), evidence),
        identifiers=frozenset(map(_letters, _IDENTIFIER.findall(text))),
        letters=_letters(text),
    )


def _letters(text: str) -> str:
    return text.lower().replace("_", "")


def _weights(text: str, evidence: str) -> dict[str, float]:
    """A repeated word weighs more. A word of the quote weighs less: every defect there has it."""
    quoted = {stem[:5] for stem in _stem_list(evidence)}
    counts = Counter(stem[:5] for stem in _stem_list(text))
    return {
        stem: (1 + math.log(count) / 2) * (0.5 if stem in quoted else 1)
        for stem, count in counts.items()
    }


def _cosine(one: Mapping[str, float], other: Mapping[str, float]) -> float:
    shared = sum(weight * other.get(stem, 0) for stem, weight in one.items())
    lengths = (_DAMPING + sum(weight**2 for weight in side.values()) for side in (one, other))
    return shared / math.sqrt(math.prod(lengths))


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0


def title_likeness(one: Wording, other: Wording) -> float:
    return _overlap(one.title, other.title)


def likeness(one: Wording, other: Wording) -> float:
    """From 0 to 1."""
    if one.title and one.title == other.title:
        return 1
    sizes = len(one.everything), len(other.everything)
    is_one_kind = one.title_kind is not None and one.title_kind == other.title_kind
    is_one_kind = is_one_kind or (
        max(sizes) <= _WORDY and not set(one.kinds).isdisjoint(other.kinds)
    )
    if is_one_kind or min(sizes) <= _TERSE or max(sizes) <= _BRIEF:
        return _terse_likeness(one, other)
    return _overlap_of_texts(one, other)


def _overlap_of_texts(one: Wording, other: Wording) -> float:
    # Two defects in one function share its names, so the prose around the names counts again.
    prose = _cosine(one.prose_weights, other.prose_weights)
    score = (_cosine(one.weights, other.weights) + _PROSE_WEIGHT * prose) / (1 + _PROSE_WEIGHT)
    if _names_other_code(one, other) and _names_other_code(other, one):
        return score * _OTHER_NAMES
    return score


def _names_other_code(one: Wording, other: Wording) -> bool:
    return bool(one.identifiers) and not any(name in other.letters for name in one.identifiers)


def _terse_likeness(one: Wording, other: Wording) -> float:
    """With few words to go by, the kind of defect that they name decides."""
    if _differ_in_one_word(one, other):
        is_wordy = min(len(one.everything), len(other.everything)) > _WORDY
        return _overlap_of_texts(one, other) if is_wordy else 0
    code = one.code | other.code
    words = max(
        _overlap(one.title - code, other.title - code),
        min(1, _overlap(one.everything - code, other.everything - code) * 1.2),
    )
    if set(one.kinds) & set(other.kinds):
        return 0.5 + words / 2
    return words / 2 if one.kinds and other.kinds else words


def _differ_in_one_word(one: Wording, other: Wording) -> bool:
    """True for "SQL injection in export" and "Shell injection in export"."""
    if len(one.title_words) != len(other.title_words) or len(one.title_words) < 2:
        return False
    pairs = zip(one.title_words, other.title_words, strict=True)
    swaps = [(ours, theirs) for ours, theirs in pairs if ours != theirs]
    return len(swaps) == 1 and swaps[0][0] not in other.letters and swaps[0][1] not in one.letters


def needed_on_same_lines(one: Wording, other: Wording) -> float:
    """Two brief reports that name no known kind can share no more than a word or two."""
    is_brief = max(len(one.everything), len(other.everything)) <= _BRIEF
    return _A_WORD_OR_TWO if is_brief and not one.kinds and not other.kinds else SAME_DEFECT
