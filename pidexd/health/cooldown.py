"""How long a failed lane rests: until the reset that its message names, or for a default."""

import contextlib
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from pidexd.health.classify import (
    AUTH,
    UNAVAILABLE,
    USAGE,
    classify,
    is_per_minute,
    is_rate_limit,
    readable,
)

RATE_LIMIT_SECONDS = 60
BALANCE_OR_AUTH_SECONDS = 15 * 60
# A monthly allowance is the longest that providers have.
LONGEST_SECONDS = 32 * 86400

_BEIJING = timezone(timedelta(hours=8))
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = (
    (r"ms|millis\w*|毫秒", 0.001),
    (r"s|secs?|se[ckg][ou]nd\w*|сек\w*|秒钟?|초", 1),
    (r"m|mins?|minut\w*|мин\w*|分[钟鐘]?|분", 60),
    (r"h|hrs?|hours?|horas?|heures?|stunden?|час\w*|个?小[时時]|時間|시간", 3600),
    (r"d|days?|d[ií]as?|jours?|tag(?:en?)?|дн\w+|天|일", 86400),
    (r"weeks?", 7 * 86400),
)
_AMOUNT = rf"(?<![\d.])(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(unit for unit, _ in _UNITS)})(?![a-z])"
_SPAN = rf"(?P<span>(?:{_AMOUNT}(?:,? and |,? )?){{1,5}})"
_CUE = (
    r"(?:again|retry|reset|renew|refresh|resume|availabl|wait|until|regain|novamente|de nuevo"
    r"|essayez|erneut|повтор)"
)
_SPANS = (
    rf"{_CUE}\w*(?: \w+){{0,3}}? (?:in|after|for|em|en|dans|через):? (?:about |~ ?)?{_SPAN}",
    rf"(?:wait|retry[-_ ]?(?:after|delay)|reset[-_ ]?delay)\W{{1,4}}{_SPAN}",
    rf"{_SPAN}之?(?:后|後|후)",
)
_BARE_SECONDS = (
    r"(?:retry[-_ ]?after|resets?[-_ ]?(?:in|after))(?:[-_ ]?seconds|(?P<ms>[-_ ]?ms))?"
    r"\W{1,4}(?P<number>\d{1,9}(?:\.\d+)?)(?![\d:-]|\.\d| ?[a-z])"
)
_EPOCH = r"(?:reset\w{0,5}\W{1,4}|reached\|)(\d{10})(?:\d{3})?(?!\d)"
_CLOCK = (
    r"(?P<hour>\d\d?)(?=:\d\d| ?[ap]\.?m\b)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?"
    r"(?: ?\(?(?P<zone>(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?|z\b|utc|gmt|[a-z]+(?:/[a-z_-]+){1,2}))?"
)
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_THEN_CLOCK = rf"(?:(?:t|,? at |,? |(?<=日)){_CLOCK})?"
_MOMENTS = (
    rf"(?<!\d)(?P<year>\d{{4}})[-/年](?P<month>\d\d?)[-/月](?P<day>\d\d?)日?{_THEN_CLOCK}",
    rf"\b(?P<day>\d\d?) {_MONTH},? (?P<year>\d{{4}}){_THEN_CLOCK}",
    rf"\b{_MONTH} (?P<day>\d\d?)(?:st|nd|rd|th)?\b(?:,? (?P<year>\d{{4}}))?{_THEN_CLOCK}",
    rf"{_CUE}\w*(?: at| after)? {_CLOCK}",
)


def stated_reset(warning_type: str | None, message: str, now: float) -> float | None:
    """When the message says that the lane may be tried again, if it says so believably."""
    text = " ".join(readable(message).split())
    if warning_type == UNAVAILABLE:
        # A program's own "retrying in 5 s" is not the provider's word, so only the header counts.
        text = " ".join(re.findall(r"(?i)retry[-_]after.{0,50}", text))
    elif warning_type not in (USAGE, AUTH):
        return None
    # The dates in a refused login are those of its token, and promise nothing.
    if warning_type == AUTH and not re.search(r"(?i)try again|retry|reset", text):
        return None
    return next((at for at in _resets(text, now) if now < at <= now + LONGEST_SECONDS), None)


def cooldown_until(
    warning_type: str, message: str, now: float, retry_at: float | None = None
) -> float | None:
    """When the lane may be tried again, or None if this failure needs no rest."""
    if retry_at and now < retry_at <= now + LONGEST_SECONDS:
        return retry_at
    if stated := stated_reset(warning_type, message, now):
        return stated
    if warning_type not in (USAGE, AUTH):
        return None
    brief = warning_type == USAGE and is_rate_limit(message)
    return now + (RATE_LIMIT_SECONDS if brief else BALANCE_OR_AUTH_SECONDS)


def passes_soon(message: str, was_served: bool) -> bool:
    """Whether to let a program wait out this error. `was_served`: an earlier call of its worked."""
    if classify(message) != USAGE:
        return True
    now = time.time()
    if reset := stated_reset(USAGE, message, now):
        return reset - now <= 2 * RATE_LIMIT_SECONDS
    # Subscriptions also call their limits of several hours "rate limits".
    return is_rate_limit(message) and (was_served or is_per_minute(message))


def _resets(text: str, now: float) -> Iterator[float]:
    """Every reading of a reset. Spans come first, since they depend on no clock and no zone."""
    lower = text.lower()
    for pattern in _SPANS:
        for found in re.finditer(pattern, lower):
            yield now + sum(_seconds(*amount) for amount in re.findall(_AMOUNT, found["span"]))
    for found in re.finditer(_BARE_SECONDS, lower):
        yield now + float(found["number"]) / (1000 if found["ms"] else 1)
    yield from map(float, re.findall(_EPOCH, lower))
    # Chinese providers write Beijing time without saying so. Too early costs only one trial.
    zones = (None, _BEIJING) if re.search("重置|恢复|重试", text) else (None,)
    for pattern in _MOMENTS:
        for found in re.finditer(pattern, text, re.IGNORECASE):
            # A time that opens the message stamps a log line, perhaps in another zone.
            if found.start() > 1:
                with contextlib.suppress(ValueError, OverflowError, OSError):
                    yield from sorted(_moment(found.groupdict(), now, zone) for zone in zones)


def _seconds(number: str, unit: str) -> float:
    return float(number) * next(size for names, size in _UNITS if re.fullmatch(names, unit))


def _zone(name: str) -> tzinfo | None:
    if offset := re.search(r"([+-])(\d\d?):?(\d\d)?$", name):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    if "/" not in name:
        return UTC
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError:
        return None


def _moment(parts: dict[str, str | None], now: float, assumed: tzinfo | None) -> float:
    """With no zone at all the time is local, as agent programs print it."""
    today = datetime.fromtimestamp(now, _zone(parts["zone"]) if parts["zone"] else assumed)
    hour, month = int(parts["hour"] or 0), (parts.get("month") or str(today.month)).lower()
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].lower() == "p" else 0)
    moment = datetime(
        int(parts.get("year") or today.year),
        _MONTHS.index(month) + 1 if month in _MONTHS else int(month),
        int(parts.get("day") or today.day),
        hour,
        int(parts["minute"] or 0),
        tzinfo=today.tzinfo,
    ) + timedelta(seconds=float(parts["second"] or 0))
    # A time that has only just gone by is a late message, not tomorrow's reset.
    if not parts.get("year") and moment < today - timedelta(hours=1):
        dated = parts.get("day")
        moment = moment.replace(year=moment.year + 1) if dated else moment + timedelta(days=1)
    return moment.timestamp()
