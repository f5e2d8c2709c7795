"""Common kinds of defect, with the phrases that give them away.

The second half of a fingerprint is made of the kind. Changing a phrase, or their order, would
orphan the fingerprints and dismissals that users have stored.
"""

import functools
import re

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


@functools.cache
def _patterns() -> dict[str, re.Pattern[str]]:
    """Compiled on first use, since that takes longer than any other import of a hook."""
    return {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}


def kinds_in(text: str) -> tuple[str, ...]:
    """The most specific kind comes first."""
    text = re.sub(r"`(?!None`|null`)[^`]*`", " ", text).replace("`", "").lower()
    return tuple(kind for kind, pattern in _patterns().items() if pattern.search(text))
