"""Tell quoted source from a remark, a command or an output. Only source can be refuted."""

import re

from pidexd.findings import places
from pidexd.findings.claim import MOST_QUOTES, Quote, QuoteRole, clip_quote, is_name
from pidexd.findings.read.status import says_nothing

_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.{1,3000}?)(?<!`)\1(?!`)", re.DOTALL)
_QUOTED = re.compile(r"(?<![\w(=])[\"“]([^\"“”]{8,1000})[\"”](?![\w)])")
_WHOLLY_QUOTED = re.compile(r"[*_]?[\"“'](.{8,})[\"”'][*_.]{0,2}", re.DOTALL)
_NESTED_BACKTICKS = re.compile(r"`[^`]+[ (=]`.+`", re.DOTALL)
_PROPOSES = re.compile(
    r"\b(?:should(?: be| use)?|instead(?: of)?|rather than|missing|without|lacks|no"
    r"|(?:not|never)(?: \w+)?"
    r"|expected|use|add|call to|e\.g\.|such as"
    r"|passing|sending|calling|called|given|input|payload|run|running|ran|got"
    r"|(?:prints|printed|outputs|gives|gave|yields|(?:fails|failed|exits|ends) with))\W{0,3}$",
    re.IGNORECASE,
)
# Code that is followed by its result is an experiment.
_HAS_RESULT = re.compile(
    r" (?:now |then |also |still )?(?:returns|returned|gives|gave|prints|printed|raises|raised"
    r"|throws|threw|yields|fails|failed|exits|exited|ends|outputs|produces|shows|reports|evaluates"
    r"|results|finds|found|→|[-=]>)(?!\w)"
)
_LEADS_TO_A_PROPOSAL = re.compile(
    r"\b(?:should|instead|suggest\w*|replace\w*|change (?:it |this )?to|fix|consider|example|e\.g"
    r"|like|(?:use|try|do) this|corrected|better|expected|output|print\w*|reproduc\w+|ran|tried"
    r"|roughly|simplified|effectively|equivalent)\b[^.]{0,100}$"
    r"|(?:^|\. )\W{0,4}(?:add|use|wrap|move|or|try|prefer|make)\b[^.]{0,100}:\W{0,3}$",
    re.IGNORECASE,
)
_OPENS_AS_A_PROPOSAL = re.compile(
    r"\s*(?:#|//|--|/\*) ?\W{0,3}(?:should|consider|after|fix|better|suggest|proposed|recommended"
    r"|example|instead|add|use|pseudo|simplified)",
    re.IGNORECASE,
)
# Unlabelled code under such a sentence is what is absent, a remedy or an attack.
_LEADS_TO_OTHER_CODE = re.compile(
    r"\b(?:missing|lacks|needs?|such as|(?:can|could) \w+|exploit|attack\w*|payload"
    r"|recommend\w*|propos\w+|required)\b[^.]{0,60}:\W{0,3}$"
    r"|(?:^|\. )\W{0,4}(?:add|use|wrap|move|validate|guard|bind|escape|reject|remove|switch|update"
    r"|change|ensure|implement|extract|initiali[sz]e) (?:the|an?|it|this|to|`)[^.]{0,100}\W{0,4}$",
    re.IGNORECASE,
)
_LONGEST_CAPTION = 15
_NOT_SOURCE = ("suggestion", "console", "output", "log", "shell-session", "http", "mermaid")
_SHELL_OR_TEXT = ("sh", "bash", "shell", "zsh", "text", "txt", "plaintext")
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
    r"\w[(\[]|[=;{}]|^[\d:+ ]{0,40}"
    rf"(?:{_KEYWORD} (?:\S+$|.*:$)|(?:return|raise|throw|yield|assert|if|elif|while) .*[_.,]\W?\w)",
    re.MULTILINE,
)
# A command and what it printed are a reviewer's proof too, but are in no file.
_PROGRAM_OUTPUT = re.compile(
    r"^\s{0,40}(?:\$ [\w./]|>>> |Traceback \(|FAIL(?:ED)?:? |E {3}|HTTP/\d|at \S+ \(\S+:\d+"
    r"|(?:\w+\.){0,3}[A-Z]\w*(?:Error|Exception)(?:: \S|$)|panic: |\[?(?:ERROR|WARN\w*|INFO)\W"
    r"|(?i:error(?:\[E\d+\]| TS\d+)?|fatal|expected|actual|received|got|output|result): "
    r"|\S+\.\w+:\d+:(?:\d+:)? (?:error|warning|[A-Z]+\d+)|\d{4}-\d\d-\d\d[ T]\d\d:"
    r"|(?:GET|POST|PUT|PATCH|DELETE) /|[\w ,]{0,40}\b\d+ (?:passed|failed|errors?)\b"
    r"|(?i:exit(?:ed with)? (?:code|status))|[^\n#/]{1,200} (?:→|--?> +(?:\d|\w+ \d)))",
    re.MULTILINE,
)
_COMMAND = re.compile(
    r"(?:[A-Z_]+=\S* )*(?:(?:ls|cat|grep|rg|find|git|curl|wget|make|docker|sh|bash|python[\d.]*"
    r"|pytest|uv|pip|node|npm|npx|pnpm|yarn|tsc|go|cargo|mvn|gradle|dotnet|ruby|bundle|php|psql"
    r"|echo|cd) (?![=(]|[-+*/:]= |[-+*/] )|\./\w"
    r"|[a-z][\w.-]*(?: [\w./=-]+){0,12} --?[a-z][\w-]*(?: |=|$))"
)


def _role(text: str) -> QuoteRole:
    return "other" if _PROGRAM_OUTPUT.search(text) or _COMMAND.match(text.lstrip()) else "source"


def block_role(text: str, language: str, lead_in: str, *, labelled: bool) -> QuoteRole:
    """`lead_in` is the line before the block, and `labelled` says that it was given as evidence."""
    text = clip_quote(text)
    if language in _NOT_SOURCE or _LEADS_TO_A_PROPOSAL.search(lead_in[-200:]):
        return "other"
    is_other = _OPENS_AS_A_PROPOSAL.match(text) or _LEADS_TO_OTHER_CODE.search(lead_in[-200:])
    if is_other and not labelled:
        return "other"
    is_doubtful = language in _SHELL_OR_TEXT or (not language and not labelled)
    if is_doubtful and not _CODE_SIGNS.search(text):
        return "other"
    return _role(text)


def before_proposal(text: str) -> str:
    """The first half of a block that shows the code, and then what it should become."""
    lines = text.split("\n")
    turn = next((at for at, line in enumerate(lines) if _OPENS_AS_A_PROPOSAL.match(line)), 0)
    first_half = "\n".join(lines[:turn])
    return (
        first_half.rstrip() if _CODE_SIGNS.search(_STRING_OR_COMMENT.sub("", first_half)) else text
    )


def lone_span(text: str) -> str | None:
    """The code of a text that is one code span and nothing else."""
    span = _SPAN.match(text := text.strip())
    if not span or span.end() < len(text) or places.is_only_a_place(span[2]):
        return None
    return span[2].strip()


def _is_code(text: str) -> bool:
    bare = _STRING_OR_COMMENT.sub(lambda found: '""' if found[1] else "", text).strip()
    if "`" in bare or not _CODE_SIGNS.search(bare):
        return False
    return bare.endswith((";", "{", "}")) or not _SENTENCE.search(bare)


def marked_quotes(text: str) -> list[Quote]:
    """Code spans and quoted sentences, less places and what the reviewer says is absent."""
    found = [(span.start(), span.end(), span[2]) for span in _SPAN.finditer(text)]
    outside = _SPAN.sub(lambda span: " " * len(span[0]), text)
    for quoted in _QUOTED.finditer(outside):
        found.append((*quoted.span(), text[quoted.start(1) : quoted.end(1)]))
    return [
        Quote(clip_quote(quote.strip()), "other" if _HAS_RESULT.match(text, end) else _role(quote))
        for start, end, quote in sorted(found)[: MOST_QUOTES * 4]
        if not places.is_only_a_place(quote) and not _PROPOSES.search(text[:start][-20:])
    ]


def evidence_quotes(value: str) -> list[Quote]:
    value = value.strip()
    is_none = says_nothing(value) and not value.startswith("`")
    if is_none or places.is_only_a_place(value):
        return []
    whole = clip_quote(places.without_leading_place(value))
    if value[0] not in '`"“' and _is_code(whole):
        return [Quote(whole, _role(whole))]
    if _NESTED_BACKTICKS.fullmatch(value) and not _HAS_RESULT.search(value):
        return [Quote(clip_quote(value[1:-1]), _role(value[1:-1]))]
    marked = marked_quotes(value)
    if len(marked) == 1 and len(marked[0].text) >= len(value) - 8:
        return marked
    if marked:
        # A name inside a sentence is a mention, but a name given alone is the quote.
        quotes = [Quote(q.text, "mention") if is_name(q.text) else q for q in marked]
        if len(_QUOTED.sub("", _SPAN.sub("", value)).split()) > _LONGEST_CAPTION:
            # In an argument, code may as well be what is absent, or stand in another file.
            quotes = [Quote(q.text, "other") if q.role == "source" else q for q in quotes]
        return [*quotes, Quote(whole, "other")]
    if quoted := _WHOLLY_QUOTED.fullmatch(value):
        return [Quote(clip_quote(quoted[1]), _role(quoted[1]))]
    return [Quote(whole, "other")]
