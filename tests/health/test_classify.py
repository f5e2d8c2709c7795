import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pidexd.health.classify import (
    AUTH,
    TIMEOUT,
    TOOLING,
    UNAVAILABLE,
    UNKNOWN,
    USAGE,
    WARNING_TYPES,
    classify,
)
from tests.health.failures import FAILURES


def test_each_wording_gets_its_class():
    assert [(message, classify(message)) for message, _ in FAILURES] == FAILURES


@pytest.mark.parametrize("status", [400, 402, 403, 429, 500])
@pytest.mark.parametrize(
    "words",
    [
        "Your credit balance is too low",
        "insufficient_quota",
        "账户余额不足",
        "残高が不足しています",
        "잔액이 부족합니다",
        "Saldo insuficiente",
        "Ihr Guthaben ist aufgebraucht",
        "Недостаточно средств",
    ],
)
def test_out_of_money_under_any_status_and_wrapping(status, words):
    body = json.dumps({"error": {"message": words, "type": "invalid_request_error"}})
    as_pi = f"{status}: {body}"
    as_codex = json.dumps({"error": {"message": f"unexpected status {status}: {body}"}})
    assert classify(as_pi) == classify(as_codex) == USAGE


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("You’ve hit your usage limit.", USAGE),
        ("We’re currently experiencing high demand", UNAVAILABLE),
        ("No API key found for deepseek.", AUTH),
        ("Missing environment variable: `MOCK_API_KEY`.", AUTH),
        ("\x1b[31m401\x1b[0m", AUTH),
        ("403 Forbidden: insufficient balance", USAGE),
        ("Chave de API inválida", AUTH),
        ("Le serveur est surchargé", UNAVAILABLE),
        ("connect ECONNREFUSED 127.0.0.1:8099", UNAVAILABLE),
        ("provider unavailable", UNAVAILABLE),
        ("login required", AUTH),
        ("This account has been restricted", AUTH),
        ("502: upstream answered with 403", AUTH),
        ("Invalid signature in thinking block", TOOLING),
        ("Reached maximum turn limit", TOOLING),
        ("Error code: 500 - undefined is not a function", UNAVAILABLE),
        ("请求超时", TIMEOUT),
        ("timed out after 600 s", TIMEOUT),
        ("sh: 1: review.sh: Permission denied", TOOLING),
        ("OSError: Disk quota exceeded", TOOLING),
        ("SyntaxError: Invalid or unexpected token", TOOLING),
        ("error: unknown option '--timeout'", TOOLING),
        ("TypeError: x is not a function\n    at rateLimit (/app/auth/login.js:401:3)", TOOLING),
        ("Loaded cached credentials.\nError: fetch failed", UNAVAILABLE),
        ("No answer for 300s. It may be rate-limited.", TIMEOUT),
        ("It may be rate-limited.", USAGE),
        ("Upstream request failed: roles must alternate", TOOLING),
        ("Upstream request failed: ", UNAVAILABLE),
        ("413: request body limit exceeded", TOOLING),
        ("Retry budget exhausted for tool edit", UNKNOWN),
        ("The workspace directory is locked by git", UNKNOWN),
        ("Access is denied. (os error 5)", TOOLING),
        ("Could not complete your request", UNKNOWN),
        ("The author of this commit is unclear", UNKNOWN),
        ("an authoritative, authentic review", UNKNOWN),
        ("it broke at line 429 of src/billing/quota.py", UNKNOWN),
        ("reviewed: 503 files", UNKNOWN),
        ("request id 14290-4013, port 5030", UNKNOWN),
        ("exit status 1", UNKNOWN),
        ("", UNKNOWN),
    ],
)
def test_words_are_read_for_their_meaning(message, kind):
    assert classify(message) == kind


@pytest.mark.parametrize(
    ("message", "status", "kind"),
    [
        ("no", 401, AUTH),
        ("the request timed out on a rate limit", 401, AUTH),
        ("see error 404 in the manual", 429, USAGE),
        ("credit balance is too low", 400, USAGE),
        ("hm", 400, TOOLING),
        ("upstream answered with 401", 502, AUTH),
        ("overloaded", 200, UNAVAILABLE),
    ],
)
def test_a_status_that_the_program_reports_apart_comes_first(message, status, kind):
    assert classify(message, status) == kind


@pytest.mark.parametrize("filler", ["a", "a/", "a.", "\\", " ", "key ", "no ", "1", "\n ", "A_"])
def test_a_flood_neither_hangs_nor_hides_its_last_line(filler):
    assert classify(filler * 500_000 + "\n402 Insufficient Balance") == USAGE


@given(st.text())
def test_any_text_gets_a_type(message):
    assert classify(message) in WARNING_TYPES
