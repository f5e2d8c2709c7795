"""What a failure means, judged by its words first and its HTTP status last.

Providers disagree about statuses: "out of money" comes as 400, 402, 403, 429 and 500.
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

_HEAD, _TAIL = 3000, 5000

# The first match wins.
_RULES = (
    (phrases.THIS_MACHINE, TOOLING),
    # With a 5xx, it is the provider's program that crashed.
    (unless(status("5[0-3][0-9]"), phrases.CRASH), TOOLING),
    (phrases.MONEY, USAGE),
    (phrases.ALLOWANCE, USAGE),
    (phrases.LOGIN, AUTH),
    (phrases.BUSY, UNAVAILABLE),
    (phrases.RATE, USAGE),
    (phrases.TOO_LONG, TOOLING),
    (status("401"), AUTH),
    (phrases.QUOTA, USAGE),
    # With these statuses, the limit is on the request's size.
    (unless(status("400|413|422"), phrases.SOME_LIMIT), USAGE),
    (status("402|429"), USAGE),
    (phrases.BAD_CALL, TOOLING),
    # Before the 5xx, in which a gateway wraps whatever the provider answered.
    (status("403"), AUTH),
    (status("502|503"), UNAVAILABLE),
    (phrases.SLOW, TIMEOUT),
    (status("408|504|524"), TIMEOUT),
    (phrases.DENIED, AUTH),
    (status("40[04-69]|41[0-5]|42[26]|431"), TOOLING),
    (status("424|499|5[0-3][0-9]"), UNAVAILABLE),
    # Before DOWN: gateways report these as "upstream request failed" or "connection error".
    (phrases.REJECTED, TOOLING),
    (phrases.DOWN, UNAVAILABLE),
    (phrases.ABOUT_LOGIN, AUTH),
    (phrases.BROKEN, TOOLING),
    (phrases.SERVICE_TROUBLE, UNAVAILABLE),
    (unless(phrases.VAGUE, phrases.COMPLAINT), TOOLING),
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


def _first_match(words: str) -> str | None:
    return next((kind for pattern, kind in _RULES if re.search(pattern, words)), None)


def classify(message: str) -> str:
    words = _words(message)
    # Guesses at the cause, and labels put on every error, count only if no cause is stated.
    stated = re.sub(phrases.ASIDE, "", words)
    return (stated != words and _first_match(stated)) or _first_match(words) or UNKNOWN


def is_rate_limit(message: str) -> bool:
    """Whether a usage failure is the kind that passes in a minute, with nothing to pay."""
    words = _words(message)
    if re.search(f"{phrases.MONEY}|{phrases.ALLOWANCE}", words):
        return bool(re.search(r"per[ -]min|\b[tr]pm\b", words)) and "per day" not in words
    return bool(re.search(f"{phrases.RATE}|resource.{{1,10}}exhausted|{status('429')}", words))
