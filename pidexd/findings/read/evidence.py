"""Tell quoted code from a remark. Only a quote can be found to be invented."""

import re

from pidexd.findings import places
from pidexd.findings.claim import MOST_QUOTES, Quote, clip_quote
from pidexd.findings.read.labels import says_nothing

_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.{1,3000}?)(?<!`)\1(?!`)", re.DOTALL)
_QUOTED = re.compile(r"(?<![\w(=])[\"“]([^\"“”]{8,1000})[\"”](?![\w)])")
_WHOLLY_QUOTED = re.compile(r"[*_]?[\"“'](.{8,})[\"”'][*_.]{0,2}", re.DOTALL)
_NESTED_BACKTICKS = re.compile(r"`[^`]+[ (=]`.+`", re.DOTALL)
_PROPOSES = re.compile(
    r"\b(?:should(?: be| use)?|instead(?: of)?|rather than|missing|without|lacks|no|not|never"
    r"|expected|use|add|call to|e\.g\.|such as"
    r"|passing|sending|given|input|payload|running|ran)\W{0,3}$",
    re.IGNORECASE,
)
_KEYWORD = (
    r"(?:if|elif|else|for|while|in|is|not|and|or|as|with|return|raise|throw|yield|await|async|def"
    r"|class|import|from|except|assert|del|lambda|const|let|var|new|function|func|fn|export)\b"
)
_STRING_OR_COMMENT = re.compile(r"""(?<!\w\w)(["']).{0,300}?\1|(?:^| )(?:#|//) .*""", re.MULTILINE)
_SENTENCE = re.compile(
    rf"(?:\b(?!{_KEYWORD})[A-Za-z]\w{{0,40}}|\)) (?!{_KEYWORD})[A-Za-z]+\b(?![(\[])"
    r"|\b(?:is|not) [a-z]+(?:ed|ing)\b(?!:)|^[A-Z][a-z]+ [a-z]|\w\.$"
)
_CODE_SIGNS = re.compile(
    rf"\w[(\[]|[=;{{}}]|^[\d:+ ]{{0,40}}{_KEYWORD} (?:\S+$|.*:$)", re.MULTILINE
)
# A command and what it printed are a reviewer's proof too, but are in no file.
_PROGRAM_OUTPUT = re.compile(
    r"^(?:\$ \w|>>> |Traceback \(|FAIL(?:ED)?:? |E {3}"
    r"|(?:\w+\.){0,3}[A-Z]\w*(?:Error|Exception): \w"
    r"|error(?:\[E\d+\]| TS\d+):)|\A(?:ls|grep|rg|git (?:diff|grep|log)|pytest|curl) [^=(]",
    re.MULTILINE,
)


def unless_program_output(quote: Quote) -> Quote:
    return Quote(quote.text, False) if _PROGRAM_OUTPUT.search(quote.text) else quote


def _is_code(text: str) -> bool:
    bare = _STRING_OR_COMMENT.sub(lambda found: '""' if found[1] else "", text).strip()
    if "`" in bare or not _CODE_SIGNS.search(bare):
        return False
    return bare.endswith((";", "{", "}")) or not _SENTENCE.search(bare)


def marked_quotes(text: str) -> list[str]:
    """Code spans, else quoted sentences, less places and what the reviewer says is absent."""
    found = [(span.start(), span[2]) for span in _SPAN.finditer(text)]
    outside = _SPAN.sub(lambda span: " " * len(span[0]), text)
    for quoted in _QUOTED.finditer(outside):
        found.append((quoted.start(), text[quoted.start(1) : quoted.end(1)]))
    return [
        clip_quote(quote.strip())
        for start, quote in sorted(found)[: MOST_QUOTES * 4]
        if not places.is_only_a_place(quote) and not _PROPOSES.search(text[:start][-20:])
    ]


def evidence_quotes(value: str) -> list[Quote]:
    # YAML opens a value of several lines with a bar.
    value = re.sub(r"\A[|>][-+]?\n", "", value.strip()).strip()
    if says_nothing(value) or places.is_only_a_place(value):
        return []
    whole = Quote(clip_quote(places.without_leading_place(value)), False)
    opening = re.split('[`"“]', value, maxsplit=1)[0]
    if value[0] not in '`"“' and _is_code(whole.text):
        return [Quote(whole.text)]
    if _NESTED_BACKTICKS.fullmatch(value):
        return [Quote(clip_quote(value[1:-1]))]
    if marked := marked_quotes(value):
        # A name inside a sentence is a mention, but a name given alone is the quote.
        alone = len(marked) == 1 and not opening.strip() and value[-1] in '`"”'
        quotes = [
            Quote(text, alone or not re.fullmatch(r"[\w.]+(?:\(\))?", text)) for text in marked
        ]
        return quotes if alone else [*quotes, whole]
    if quoted := _WHOLLY_QUOTED.fullmatch(value):
        return [Quote(clip_quote(quoted[1]))]
    return [whole]
