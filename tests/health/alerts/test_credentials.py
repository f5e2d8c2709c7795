import pytest

from pidexd.config.settings import Settings
from pidexd.core.redact import redact
from pidexd.health.alerts.credentials import (
    Credentials,
    is_loopback,
    load_credentials,
    telegram_problems,
)
from tests.support.telegram_server import TOKEN, TelegramServer


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("TELEGRAM_BOT_TOKEN", "TELEGRAM_CHAT_ID", "PIDEX_TELEGRAM_PARALLEL_WARNINGS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("name", ["telegram-bot-token", "TELEGRAM_BOT_TOKEN", "telegram_bot_token"])
def test_a_credential_file_is_read_and_its_token_hidden(folder, name):
    token = f"odd-{name[:9]}"
    (folder / name).write_text(f"\ufeff{token}\r\n")
    assert load_credentials() is None
    assert redact(f"/bot{token}/") == "/bot[redacted]/"
    (folder / "telegram-chat-id").write_text("-100\n")
    assert load_credentials() == Credentials(token, "-100")
    assert token not in repr(load_credentials())


def test_the_environment_comes_first(folder, monkeypatch):
    (folder / "telegram-bot-token").write_text(TOKEN)
    (folder / "telegram-chat-id").write_text("1")
    monkeypatch.setenv("TELEGRAM_CHAT_ID", "2")
    assert load_credentials() == Credentials(TOKEN, "2")


def test_what_counts_as_loopback():
    assert all(map(is_loopback, ["localhost", "127.8.0.1", "::1", "::ffff:127.0.0.1"]))
    assert not any(map(is_loopback, ["localhost.example", "notlocalhost", "192.0.2.1", ""]))


@pytest.mark.parametrize(
    ("token", "chat_id", "path", "problem"),
    [
        ("", "", "", None),
        (TOKEN, "-100", "", None),
        (TOKEN, "", "", "TELEGRAM_CHAT_ID is not set"),
        (f"bot{TOKEN}", "5", "", "TELEGRAM_BOT_TOKEN is malformed"),
        (TOKEN, "My group", "", "TELEGRAM_CHAT_ID is malformed"),
        (TOKEN, TOKEN[:10], "", "the bot's own id"),
        (TOKEN, "5", f"/bot{TOKEN}", "api_base is not the address"),
    ],
)
def test_problems_are_found_without_a_call(monkeypatch, token, chat_id, path, problem):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", token)
    monkeypatch.setenv("TELEGRAM_CHAT_ID", chat_id)
    with TelegramServer() as server:
        settings = Settings(telegram={"api_base": server.url + path})
        problems = telegram_problems(settings)
    assert [problem in found and bool(fix) for found, fix in problems] == [True] * bool(problem)
    assert TOKEN not in repr(problems)
    assert server.requests == []
    monkeypatch.setenv("PIDEX_TELEGRAM_PARALLEL_WARNINGS", "off")
    assert telegram_problems(settings) == []
