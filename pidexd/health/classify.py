"""What a failure means, judged by its HTTP status first and its words second.

Providers disagree about statuses, and "out of money" comes as 400, 402, 403, 429 and 500. So each
status has a few phrases that may overrule it, and the vague ones leave it all to the words.
"""

import re
import unicodedata

from pidexd.health import phrases
from pidexd.health.phrases import status, unless

USAGE = "usage-limit-or-balance"
AUTH = "auth-failed"
UNAVAILABLE = "provider-unavailable"
TIMEOUT = "timeout"
TOOLING = "tooling-error"
UNKNOWN = "unknown-error"
WARNING_TYPES = (USAGE, AUTH, UNAVAILABLE, TIMEOUT, TOOLING, UNKNOWN)

Rules = tuple[tuple[str, str], ...]

_HEAD, _TAIL = 3000, 5000

_SPENT = ((phrases.MONEY, USAGE), (phrases.ALLOWANCE, USAGE))
_SERVER_ERROR = (*_SPENT, (phrases.NO_FIRST_BYTE, TIMEOUT))
# For each status: its class, and the phrases that overrule it.
_BY_STATUS: dict[str, tuple[str, Rules]] = {
    "401": (AUTH, ((phrases.MONEY, USAGE),)),
    "402": (USAGE, ()),
    "404|410": (UNAVAILABLE, (*_SPENT, (unless("model", phrases.NO_SUCH_ADDRESS), TOOLING))),
    "408|504|524": (TIMEOUT, ()),
    "429": (USAGE, (*_SPENT, (phrases.BUSY, UNAVAILABLE))),
    "500": (UNAVAILABLE, (*_SERVER_ERROR, (phrases.TOO_LONG, TOOLING), (phrases.SLOW, TIMEOUT))),
    "5[0-3][0-9]": (UNAVAILABLE, _SERVER_ERROR),
}
# For any other status, and for none. The first match wins.
_RULES = (
    (phrases.THIS_MACHINE, TOOLING),
    (phrases.CRASH, TOOLING),
    (phrases.MONEY, USAGE),
    (phrases.ALLOWANCE, USAGE),
    (unless(f"{status('40[03]')}|{phrases.SLOW}", phrases.NO_CONNECTION), UNAVAILABLE),
    (phrases.LOGIN, AUTH),
    (phrases.NO_FIRST_BYTE, TIMEOUT),
    (phrases.BUSY, UNAVAILABLE),
    (phrases.RATE, USAGE),
    (phrases.ASKS_FOR_UPGRADE, USAGE),
    (phrases.TOO_LONG, TOOLING),
    (phrases.QUOTA, USAGE),
    # With these statuses, the limit is on the request's size.
    (unless(status("400|413|422"), phrases.SOME_LIMIT), USAGE),
    (unless(status("403"), phrases.NO_SUCH_MODEL), UNAVAILABLE),
    (phrases.BAD_CALL, TOOLING),
    (status("403"), AUTH),
    (phrases.SLOW, TIMEOUT),
    (phrases.DENIED, AUTH),
    (status("40[0569]|41[1-5]|42[26]|431"), TOOLING),
    (status("424|499"), UNAVAILABLE),
    # This precedes DOWN, since gateways report a rejection as "upstream request failed".
    (phrases.REJECTED, TOOLING),
    (phrases.DOWN, UNAVAILABLE),
    (phrases.ABOUT_LOGIN, AUTH),
    (phrases.BROKEN, TOOLING),
)


def readable(message: str) -> str:
    """A bounded part of the message, with the escapes of nested JSON undone."""
    if len(message) > _HEAD + _TAIL:
        message = f"{message[:_HEAD]}\n{message[-_TAIL:]}"
    text = re.sub(r"\\{1,8}u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), message)
    text = re.sub(r"\\{1,8}n", "\n", re.sub(r"\x1b\[[0-9;]*m", "", text))
    return unicodedata.normalize("NFKC", text).replace("\\", "").replace("’", "'")


def _words(message: str) -> str:
    # An address, a path or a stack frame may hold any word, and says nothing of the cause.
    text = re.sub(r"(?m)^[ \t]+(?:at |File \").*$", "", readable(message))
    text = re.sub(r"https?://[^\s\"')]+|(?<![\w.-])[\w.-]*(?:/[\w.@-]+){2,}", " ", text)
    text = re.sub(r"(?<![\w/.-])[\w/.-]+\.(?:py|m?js|tsx?|rs|go|sh|md)\b(?::\d+)*", " ", text)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text)
    return re.sub(r"[_ \t]+", " ", text).lower().strip()


def _first_match(rules: Rules, words: str) -> str | None:
    return next((kind for pattern, kind in rules if re.search(pattern, words)), None)


def _last_status(words: str) -> str:
    """The last one counts, since a gateway quotes the provider's status after its own."""
    found = re.findall(status("4[0-9][0-9]|5[0-3][0-9]"), words)
    return re.findall(r"[45]\d\d", found[-1])[-1] if found else ""


def classify(message: str, http_status: int | None = None) -> str:
    """`http_status` is for a program that reports the status apart from its message."""
    words = _words(message)
    if http_status and http_status >= 400:
        words = f"status {http_status}: {words}"
    # Guesses at the cause, and labels put on every error, count only if no cause is stated.
    stated = re.sub(phrases.ASIDE, "", words)
    code = str(http_status) if http_status and 400 <= http_status < 500 else _last_status(words)
    for codes, (kind, exceptions) in _BY_STATUS.items():
        if re.fullmatch(codes, code):
            return _first_match(exceptions, stated) or kind
    return (
        (stated != words and _first_match(_RULES, stated)) or _first_match(_RULES, words) or UNKNOWN
    )


def states_a_refusal(message: str) -> bool:
    """Whether it gives an HTTP status or a refusal, unlike "The login check is skipped"."""
    words = _words(message)
    return bool(_last_status(words) or re.search(phrases.REFUSAL, words))


def is_per_minute(message: str) -> bool:
    words = _words(message)
    return bool(re.search(r"per[ -]min|\b[tr]pm\b", words)) and "per day" not in words


def is_rate_limit(message: str) -> bool:
    """Whether a usage failure is the kind that passes in a minute, with nothing to pay."""
    words = _words(message)
    if re.search(f"{phrases.MONEY}|{phrases.ALLOWANCE}", words):
        return is_per_minute(message)
    return bool(re.search(f"{phrases.RATE}|resource.{{1,10}}exhausted|{status('429')}", words))
