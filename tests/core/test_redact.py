import json
import string
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pidexd.core import redact as module
from pidexd.core.redact import (
    MESSAGE_LIMIT,
    redact,
    redact_all,
    remember_environment,
    remember_secret,
    safe_message,
    status_message,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
bodies = st.text(string.ascii_letters + string.digits, min_size=30, max_size=60).map(
    "abcdQ7Zz{}".format
)
prefixes = st.sampled_from(
    ["sk-", "sk-ant-api03-", "ghp_", "AIza", "hf_", "7012345678:", "Bearer "]
)
# What stands before a key in real output, escapes and colours included.
leads = st.sampled_from(["", " ", "=", '"', ": ", "\n", "/", "\\n", "\x1b[31m", "%20", "密钥"])
prose = st.text(max_size=30).map("{} ".format)
REDACTORS = (redact, safe_message, status_message, lambda text: repr(redact_all({"a": [text]})))


@pytest.fixture(autouse=True)
def no_secrets_remembered(monkeypatch):
    monkeypatch.setattr(module, "_known", ())


@seeded
@given(prose, leads, prefixes, bodies, st.text(max_size=30))
def test_a_key_of_a_known_shape_survives_nowhere(before, lead, prefix, body, after):
    for hide in REDACTORS:
        assert body[4:12] not in hide(f"{before}{lead}{prefix}{body} {after}")


@seeded
@given(prose, st.text(string.printable.strip() + "é", min_size=8, max_size=60), prose)
def test_a_remembered_secret_is_hidden_also_in_json_and_addresses(before, secret, after):
    module._known = ()
    remember_secret(secret := f"Zq{secret}Xj")
    for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe="")):
        for hide in REDACTORS:
            assert spelling not in hide(before + spelling + after)


@seeded
@given(st.integers(0, MESSAGE_LIMIT + 50), bodies)
def test_shortening_leaves_no_start_of_a_secret(position, body):
    module._known = ()
    remember_secret(secret := f"-.{body}")
    for hide in (safe_message, status_message):
        hidden = hide("x " * (position // 2) + secret)
        assert len(hidden) <= MESSAGE_LIMIT
        assert secret[:5] not in hidden


@seeded
@given(st.text(string.ascii_lowercase + " \n.,/()=_-", max_size=200))
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


def test_which_variables_hold_secrets():
    remember_environment(
        {
            "OPENAI_API_KEY": "the-first-value",
            "PGPASSWORD": "the-second-value",
            "GOOGLE_APPLICATION_CREDENTIALS": "/etc/google/login.json",
            "KEYBOARD": "the-third-value",
            "SSH_KEY_NAME": "the-third-value",
        }
    )
    text = "the-first-value the-second-value /etc/google/login.json the-third-value"
    assert redact(text) == "[redacted] [redacted] /etc/google/login.json the-third-value"


def test_private_keys_and_passwords_in_addresses():
    key = "-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----"
    assert redact(f"{key} https://me:hunter2@host/") == "[private key] https://me:[redacted]@host/"


@pytest.mark.parametrize(
    ("text", "in_a_fingerprint"),
    [
        ("use bearer authentication.", "use bearer [redacted]"),
        ("pg://{user}:{password}@db", "pg://{user}:[redacted]@db"),
        ("pg://app:${DB_PASSWORD}@db", "pg://app:[redacted]@db"),
        ("http://localhost:8080?to=me@x.org", "http://localhost:[redacted]@x.org"),
        ("npm_package_config_node_gyp_OPTION", "npm_…TION"),
        ('has("-----BEGIN PRIVATE KEY-----") or fail()', 'has("[private key]'),
    ],
)
def test_what_only_looks_like_a_secret_stays_and_keeps_its_fingerprint(text, in_a_fingerprint):
    assert redact(text) == text
    assert redact(text, look_alikes=True) == in_a_fingerprint


@pytest.mark.parametrize(
    "text",
    [
        "Bearer authorised-hunter2",
        "pg://app:${DB_PASSWORD:-hunter2}@db",
        "pg://app:123?hunter2@db",
        "hf_oauth_A1hunter2hunter2hunter2",
        f'["-----BEGIN PRIVATE KEY-----",\n "{"hunter2" * 9}",\n "hunter2="]',
    ],
)
def test_a_secret_that_resembles_those_is_hidden(text):
    assert "hunter2" not in redact(text)


def test_a_message_keeps_the_name_of_an_exception():
    said = safe_message(f"ConcurrentModificationException with {'aB3' * 9}")
    assert said == "ConcurrentModificationException with aB3a…3aB3"
