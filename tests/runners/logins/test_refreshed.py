"""A subscription's login, refreshed by the real programs at their makers' usual hosts."""

import json
import time

import pytest

from pidexd.runners.logins.copy import LoginCopy, TokenFields
from tests.runners.agents import answer, write_json
from tests.support.model_server import chatgpt_tokens
from tests.support.needs import need_fence, need_program

NEW = chatgpt_tokens(1)


def refreshes(provider):
    return sum(request["path"].endswith("/token") for request in provider.requests())


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["landlock", "untrusted"])
def test_two_claude_lanes_spend_one_refresh_token(pidexd, project, provider, mode):
    need_program("claude")
    need_fence(fence := mode.replace("untrusted", "overlay"))
    pidexd.set(fence=fence)
    provider.stand_in_for(pidexd, "api.anthropic.com", "platform.claude.com")
    provider.script(**{"*": [answer()]}, needs_newest_token=True)
    tokens = {"accessToken": "access-token-0", "refreshToken": "refresh-token-0", "expiresAt": 1}
    stored = {"claudeAiOauth": tokens | {"scopes": ["user:inference"]}, "mcpOAuth": {"a": {}}}
    login = write_json(pidexd.home / ".claude/.credentials.json", stored)

    lanes = ["claude-code", "claude-code/haiku"]
    run = pidexd.start().review(project, lanes=lanes, untrusted=mode == "untrusted", effort="low")

    assert [lane["status"] for lane in run["lanes"]] == ["success", "success"], run["lanes"]
    assert refreshes(provider) == 1
    kept = json.loads(login.read_text())
    assert kept["claudeAiOauth"]["refreshToken"] == NEW["refresh_token"]
    assert kept["claudeAiOauth"]["expiresAt"] > time.time() * 1000
    assert kept["mcpOAuth"] == stored["mcpOAuth"]
    assert [path.name for path in login.parent.iterdir()] == [login.name]
    calls = [request["body"] for request in provider.requests() if "model" in request["body"]]
    assert [call["output_config"]["effort"] for call in calls] == ["low", "low"]


@pytest.mark.slow
def test_gemini_keeps_its_refreshed_login(pidexd, project, provider):
    need_program("gemini", "node")
    need_fence("overlay")
    provider.stand_in_for(pidexd, "*.googleapis.com")
    provider.script(**{"*": [answer()]})
    tokens = {
        "access_token": "access-token-0",
        "refresh_token": "refresh-token-0",
        "expiry_date": 1,
    }
    login = write_json(pidexd.home / ".gemini/oauth_creds.json", tokens)
    write_json(login.with_name("settings.json"), {"model": {"name": "gemini-3.5-flash"}})
    write_json(login.with_name("google_accounts.json"), {"active": "a@example.invalid", "old": []})

    run = pidexd.start().review(project, lanes=["gemini-cli"], untrusted=True, effort="low")

    [lane] = run["lanes"]
    assert (lane["status"], lane["fence"]["denied_hosts"]) == ("success", []), lane
    assert json.loads(login.read_text())["access_token"] == NEW["access_token"]
    [asked] = [r["body"] for r in provider.requests() if "GenerateContent" in r["path"]]
    assert "flash" in asked["model"]
    assert asked["request"]["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "LOW"


@pytest.mark.slow
def test_opencode_keeps_its_refreshed_login_though_the_lane_fails(pidexd, project, provider):
    need_program("opencode")
    need_fence("overlay")
    provider.stand_in_for(pidexd, "auth.openai.com", "chatgpt.com")
    provider.script(**{"*": [{"status": 400, "error": "This model is not supported."}]})
    tokens = {
        "type": "oauth",
        "access": "access-token-0",
        "refresh": "refresh-token-0",
        "expires": 1,
    }
    stored = {"openai": tokens, "groq": {"type": "api", "key": "another-providers-key"}}
    login = write_json(pidexd.home / ".local/share/opencode/auth.json", stored)

    lanes = ["opencode-cli/openai/gpt-5.6-sol"]
    run = pidexd.start().review(project, lanes=lanes, untrusted=True, effort="high")

    [lane] = run["lanes"]
    assert (lane["warning_type"], lane["fence"]["denied_hosts"]) == ("provider-unavailable", []), (
        lane
    )
    kept = json.loads(login.read_text())
    assert (kept["openai"]["refresh"], kept["groq"]) == (NEW["refresh_token"], stored["groq"])
    assert provider.requests("gpt-5.6-sol")[0]["body"]["reasoning"]["effort"] == "high"


def entry(generation, **more):
    tokens = {"access": f"access-{generation}", "refresh": f"refresh-{generation}"}
    return tokens | {"expires": 10**13 + generation} | more


class Sides:
    def __init__(self, folder):
        self.real = write_json(folder / "real.json", {"own": entry(0, plan="x"), "other": entry(9)})
        self.copy = folder / "tmp/home/auth.json"
        self.copy.parent.mkdir(parents=True)
        self.login = LoginCopy(
            self.real,
            self.copy,
            home=self.copy.parent,
            entries=["own"],
            fields=TokenFields("access", "refresh", "expires"),
            refreshes_early_seconds=0,
        )

    def after_sync(self):
        self.login.sync()
        return json.loads(self.real.read_text())


@pytest.fixture
def sides(tmp_path):
    return Sides(tmp_path)


def test_only_the_tokens_of_its_own_entry_leave_the_lane(sides):
    assert json.loads(sides.copy.read_text()) == {"own": entry(0, plan="x")}
    write_json(sides.copy, {"own": entry(1, key="!run"), "other": entry(2), "new": entry(3)})
    assert sides.after_sync() == {"own": entry(1, plan="x"), "other": entry(9)}
    assert "refresh-1" in sides.login.secrets


@pytest.mark.parametrize("text", ["", "{", "[]", "{}", json.dumps({"own": entry(1, refresh="")})])
def test_a_blanked_or_broken_copy_changes_nothing(sides, text):
    before = sides.after_sync()
    sides.copy.write_text(text)
    assert sides.after_sync() == before


def test_the_users_new_login_wins_and_reaches_the_lane(sides):
    write_json(sides.real, {"own": entry(5)})
    write_json(sides.copy, {"own": entry(1)})
    assert sides.after_sync() == json.loads(sides.copy.read_text()) == {"own": entry(5)}


def test_a_logout_is_not_undone(sides):
    write_json(sides.real, {})
    write_json(sides.copy, {"own": entry(1)})
    assert sides.after_sync() == {}


def test_a_link_in_place_of_the_lanes_home_is_not_followed(sides, tmp_path):
    elsewhere = write_json(tmp_path / "elsewhere/auth.json", {"own": entry(7)})
    sides.copy.unlink()
    sides.copy.parent.rmdir()
    sides.copy.parent.symlink_to(elsewhere.parent)
    assert sides.after_sync()["own"] == entry(0, plan="x")
    write_json(sides.real, {"own": entry(5)})
    sides.login.sync()
    assert json.loads(elsewhere.read_text()) == {"own": entry(7)}
