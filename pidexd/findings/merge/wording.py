"""Judge from their words whether two findings describe one defect."""

import re
from dataclasses import dataclass
from functools import lru_cache

from pidexd.records.finding import Finding

# Kinds of defect with the phrases that give them away, the most specific first.
_KINDS = {
    "xss": r"xss|cross.site script|(?:html|script|markup) inject|unescaped (?:html|markup)",
    "traversal": r"traversal|zip.slip|\.\./|(?:outside"
    r"|escapes?) (?:of )?the \w* ?(?:dir|folder|root)",
    "injection": r"inject|sqli\b|parameteri[sz]|bind (?:the \w+ as a )?param|prepared statement"
    r"|(?:query|sql|command|shell).{0,40}(?:concatenat|interpolat|user input|built from)"
    r"|(?:concatenat|interpolat).{0,40}(?:query|sql|command|shell)",
    "secret": r"hard.?coded (?:\w+ )?(?:secret|password|credential|key|token)"
    r"|(?:secret|password|credential|api key"
    r"|token)s? .{0,20}(?:hard.?coded|committed|in (?:the )?source)",
    "deserialization": r"deseriali[sz]|unpickl",
    "access": r"authori[sz]|authenticat|access control|permission check|idor\b|privilege",
    "crypto": r"md5|sha-?1\b|weak (?:hash|cipher|random|crypto)|predictable|insecure random",
    "deadlock": r"deadlock|lock order",
    "race": r"\brac[ey]\b|toctou|thread.?safe|concurren|unsynchroni[sz]|atomic"
    r"|without (?:a|the) lock",
    "null": r"\bnull\b|\bnil\b|nonetype|(?:be|is|for|on|returns?|when|if) none\b"
    r"|none (?:check|value|deref)"
    r"|nullpointer|dereferenc",
    "bounds": r"off.by.one|out.of.(?:bounds|range)|indexerror|past the end|one too|fencepost"
    r"|one short|(?:upper|lower|loop) bound|(?:last|final|first) (?:element|item|row)",
    "zero": r"by zero|zerodivision|zero (?:divisor|denominator)|(?:divisor|denominator).{0,20}zero",
    "overflow": r"integer overflow|wraps? around|wraparound",
    "leak": r"(?:resource|handle|descriptor|connection|socket|memory|file|fd)s? (?:is |are )?leak"
    r"|(?:never|not) (?:\w+ )?(?:closed|released|freed)|unclosed|(?:left|stays|remains) open",
    "swallow": r"swallow|bare except|broad except|(?:error|exception|failure)s? .{0,20}"
    r"(?:ignored|suppressed|discarded|hidden)|(?:ignor|suppress"
    r"|hid)\w* (?:\w+ )?(?:error|exception|failure)",
    "timeout": r"time.?out|\bhangs?\b|(?:block|wait)s? (?:forever|indefinitely)",
    "zone": r"time.?zone|\butc\b|local time|naive datetime|daylight|\bdst\b",
    "default": r"mutable default|default (?:list|dict)|shared (?:between|across) calls",
    "stale": r"\bstale|(?:not|never|n't) (?:\w+ )?(?:invalidat|evict)|cache invalidat|outdated",
    "retry": r"back.?off|retry (?:loop|storm)|retries (?:at once|immediately|for ?ever|without)",
    "rounding": r"rounding|floating.point|\bfloats?\b|precision loss|los\w+ (?:of )?precision",
    "compatibility": r"breaking change|backwards?.(?:in)?compatib|deprecation|breaks? existing",
    "await": r"(?:not|never) awaited|missing await|un-?awaited|unhandled (?:promise )?rejection",
    "blocking": r"block\w* (?:the )?(?:event loop|main thread|ui thread)|blocking (?:call|i/?o)",
    "endless": r"(?:infinite|endless|unbounded) (?:loop|recursion)|never (?:terminates|ends|exits)",
    "inverted": r"inverted|negated|(?:condition|check|logic) is (?:reversed|backwards)",
    "forgery": r"\b[cs]srf\b|request forgery",
    "rollback": r"roll(?:ed)?.?back|irreversibl|(?:outside|without|no) (?:a )?transaction",
    "speed": r"quadratic|o\(n|n\+1|\bslow|inefficien|performance",
    "unused": r"unused|dead code|never (?:used|read|called)|unreachable",
    "tests": r"untested|(?:no|missing|lacks?|without) (?:\w+ )?tests?\b|test coverage"
    r"|not (?:tested|covered)",
    "validation": r"(?<!in)validat|saniti[sz]|unchecked input",
}
_KIND_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}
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


def _stems(text: str) -> frozenset[str]:
    words = _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return frozenset(_ENDING.sub("", word)[:7] for word in words if word not in _FILLER)


def _kinds(text: str) -> tuple[str, ...]:
    text = re.sub(r"`(?!None`|null`)[^`]*`", " ", text).replace("`", "").lower()
    return tuple(kind for kind, pattern in _KIND_PATTERNS.items() if pattern.search(text))


@dataclass(frozen=True)
class Wording:
    title: frozenset[str]
    everything: frozenset[str]
    code: frozenset[str]
    # What the title names, else what the explanation does.
    kinds: tuple[str, ...]

    @property
    def key(self) -> str:
        """What is least likely to change when the finding is put in other words."""
        return (
            self.kinds[0] if self.kinds else " ".join(sorted(self.title - self.code or self.title))
        )


def wording_of(finding: Finding) -> Wording:
    return _wording(finding.title, finding.risk or "", finding.fix or "", finding.evidence or "")


@lru_cache(maxsize=2048)
def _wording(title: str, risk: str, fix: str, evidence: str) -> Wording:
    everything = _stems(f"{title} {risk[:300]} {fix[:300]}")
    return Wording(_stems(title), everything, _stems(evidence), _kinds(title) or _kinds(risk[:300]))


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0


def title_likeness(one: Wording, other: Wording) -> float:
    return _overlap(one.title, other.title)


def likeness(one: Wording, other: Wording) -> float:
    """From 0 to 1. Names from the quoted code are left out: every defect there shares them."""
    if one.title and one.title == other.title:
        return 1
    code = one.code | other.code
    words = max(
        _overlap(one.title - code, other.title - code) * 0.8,
        _overlap(one.everything - code, other.everything - code),
    )
    if set(one.kinds) & set(other.kinds):
        return 0.5 + words / 2
    return words / 2 if one.kinds and other.kinds else words


def are_related(one: Wording, other: Wording) -> bool:
    """True for every pair that could have been merged, and for some more."""
    return bool(one.everything & other.everything or set(one.kinds) & set(other.kinds))
