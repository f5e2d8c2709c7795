import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pidexd.core.clock import parse_timestamp
from pidexd.health.classify import AUTH, USAGE
from pidexd.health.cooldown import LONGEST_SECONDS, cooldown_until, passes_soon

NOW = parse_timestamp("2026-07-04T12:00:00Z")
HOUR = 3600


@pytest.fixture(autouse=True, scope="module")
def two_hours_ahead_of_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "XXX-2")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        ("5-hour usage limit reached, resets at 2026-07-04T15:00:00Z (2056)", 3 * HOUR),
        ("resets at 2026-07-04T15:00:00.500+01:30", 1.5 * HOUR + 0.5),
        ("You will regain access on 2026-07-05 at 00:00 UTC.", 12 * HOUR),
        ("Retry-After: Sat, 04 Jul 2026 13:00:00 GMT", HOUR),
        ("or try again at Jul 5th, 2026 8:19 PM.", 30 * HOUR + 19 * 60),
        ("try again at 3:30 PM.", 1.5 * HOUR),
        ("try again at 12:05 AM.", 10 * HOUR + 300),
        ("You've hit your limit · resets 7am (America/Bogota)", 900),
        ("You've hit your limit · resets 9pm (Asia/Shanghai)", HOUR),
        ("Weekly limit reached · resets Jul 6, 2pm", 48 * HOUR),
        ("已达到 5 小时的使用上限。您的限额将在 2026-07-04 23:00:00 重置。", 3 * HOUR),
        ("您的限额将在 2026-07-04 16:00:00 重置。", 2 * HOUR),
        ("额度将于2026年7月5日08:00恢复", 12 * HOUR),
        ("请求过于频繁，请30秒后重试", 30),
        ("5時間後に再試行してください", 5 * HOUR),
        ("Rate limit reached. Please try again in 20s.", 20),
        ("Please try again in 1m47.5s. Visit", 107.5),
        ("Please try again in 250ms", 0.25),
        ("try again in 2 days 3 hours 4 minutes.", 51 * HOUR + 240),
        ("You have hit your ChatGPT usage limit (plus plan). Try again in ~123 min.", 123 * 60),
        ("Your quota will reset after 2h10m5s.", 2 * HOUR + 605),
        ("Please wait 2 minutes before trying again", 120),
        ("Tente novamente em 5 minutos", 300),
        ("Retry-After: 30", 30),
        ('{\\"retryDelay\\": \\"34s\\"}', 34),
        ('{"type":"usage_limit_reached","resets_in_seconds":5000}', 5000),
        (f'{{"resets_at":{NOW + 99:.0f}}}', 99),
        (f'"X-RateLimit-Reset":"{NOW + 99:.0f}000"', 99),
        (f"Claude AI usage limit reached|{NOW + 7200:.0f}", 7200),
        ("429 Too Many Requests", 60),
        ("429 status code (no body)", 60),
        ("You have exceeded your rate limit", 60),
        ("Rate limit reached on requests per min. Add a payment method to raise it.", 60),
        ("Rate limit exceeded: free-models-per-day", 900),
        ("429 insufficient_quota", 900),
        ("402 Insufficient Balance", 900),
        ("5-hour usage limit reached", 900),
        ("usage limit, resets at 2026-07-04T11:00:00Z", 900),
        ("usage limit, try again at 1:55 PM", 900),
        ("rate limit, resets at 2099-01-01T00:00:00Z", 60),
        ("rate limit, try again in 999999999 days", 60),
        ("rate limit, resets at 2026-13-45T99:00:00+99:00", 60),
        ("2026-07-04 18:00:00 ERROR rate limit", 60),
    ],
)
def test_a_limit_rests_until_its_reset_or_for_the_default(message, seconds):
    assert cooldown_until(USAGE, message, NOW) - NOW == pytest.approx(seconds)


def test_a_date_without_a_year_may_be_next_year():
    eve = parse_timestamp("2026-12-31T22:00:00+02:00")
    assert cooldown_until(USAGE, "resets Jan 1, 1am", eve) - eve == 3 * HOUR


def test_an_auth_failure_ignores_its_token_s_dates():
    assert cooldown_until(AUTH, "401: key not valid before 2026-07-20T00:00:00Z", NOW) == NOW + 900


@pytest.mark.parametrize("kind", ["provider-unavailable", "timeout", "tooling-error"])
def test_other_failures_do_not_rest(kind):
    assert cooldown_until(kind, "try again in 20s", NOW) is None


def test_an_outage_rests_only_for_a_retry_after_header():
    outage = "provider-unavailable"
    assert cooldown_until(outage, "503, Retry-After: 120", NOW) == NOW + 120
    dated = "503; retry-after: Sat, 04 Jul 2026 23:00:00 GMT"
    assert cooldown_until(outage, dated, NOW) == parse_timestamp("2026-07-04T23:00:00Z")


def test_a_reset_that_the_program_reports_wins_if_it_can_be_true():
    assert cooldown_until(USAGE, "try again in 20s", NOW, NOW + HOUR) == NOW + HOUR
    assert cooldown_until(USAGE, "try again in 20s", NOW, NOW - 1) == NOW + 20
    assert cooldown_until(USAGE, "try again in 20s", NOW, NOW * 1000) == NOW + 20


PIECES = ["resets ", "again in ", "at ", "Feb 29", "ſep 1", "0000-", "2026-", "02-", "30", "T", "9"]
PIECES += [":", "pm", " (a/b)", "(America/Argentina)", "+99", "s", "秒后", "٣", "²", " ", "."]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_any_message_gives_a_bounded_rest(message):
    assert NOW < cooldown_until(USAGE, message, NOW) <= NOW + LONGEST_SECONDS


PER_MINUTE = "Rate limit reached on tokens per minute (TPM): Limit 12000."


@pytest.mark.parametrize(
    ("message", "at_first", "later"),
    [
        (f"{PER_MINUTE} Upgrade at https://provider.invalid/settings/billing", True, True),
        ("You exceeded your quota, check your billing details. Please retry in 34s.", True, True),
        ("load balancer has no healthy upstream", True, True),
        ("Cannot connect to API: the credit service is down", True, True),
        ("Rate limit exceeded. Please try again later.", False, True),
        ("Rate limit reached on tokens per day (TPD). Please try again in 3h2m.", False, False),
        ("You exceeded your current quota, check your plan and billing details.", False, False),
        ("Insufficient Balance", False, False),
    ],
)
def test_which_errors_a_program_may_wait_out(message, at_first, later):
    assert [passes_soon(message, was_served) for was_served in (False, True)] == [at_first, later]
