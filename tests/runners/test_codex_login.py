"""The real Codex with a ChatGPT login, whose refresh token works once."""

import contextlib
import json
import os
import subprocess
import time

import pytest

from tests.support.installation import SocketConnection
from tests.support.model_server import chatgpt_tokens
from tests.support.provider import BASE_URL, codex_config, codex_review, shell
from tests.support.waiting import until

pytestmark = pytest.mark.slow


class Login:
    def __init__(self, pidexd, provider):
        self._provider = provider
        # Not the default folder, and reached through a link.
        self.folder = provider.serve_codex(pidexd).rename(pidexd.home / "elsewhere")
        (pidexd.home / "link").symlink_to(self.folder)
        pidexd.environment["CODEX_HOME"] = str(pidexd.home / "link")
        pidexd.environment["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{BASE_URL}/token"
        (self.folder / "config.toml").write_text(codex_config("requires_openai_auth = true"))
        provider.script(m1=codex_review(), m2=codex_review(), needs_newest_token=True)

    def save(self, seconds_left, generation=0):
        tokens = chatgpt_tokens(generation, int(time.time() + seconds_left))
        document = {"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z"}
        document["tokens"] = {**tokens, "account_id": "account"}
        (self.folder / "auth.json").write_text(json.dumps(document))

    def refresh_token(self):
        return json.loads((self.folder / "auth.json").read_text())["tokens"]["refresh_token"]

    def refreshes(self):
        requests = self._provider.requests()
        return [r["body"]["refresh_token"] for r in requests if r["path"].endswith("/token")]


@pytest.fixture
def login(pidexd, provider):
    return Login(pidexd, provider)


def test_an_expired_token_is_refreshed_once_and_kept(pidexd, project, provider, login, fence):
    login.save(seconds_left=-60)
    provider.script(m1=codex_review(before=[shell("cat $CODEX_HOME/auth.json")]))
    pidexd.lanes(models=[("codex", "m1"), ("codex", "m2")])

    run = pidexd.start().review(project)

    assert [lane["status"] for lane in run["lanes"]] == ["success"] * 2, run["lanes"]
    assert (login.refreshes(), login.refresh_token()) == (["refresh-token-0"], "refresh-token-1")
    transcript = pidexd.transcript(run, run["lanes"][0])
    assert '"refresh_token": "[redacted]"' in transcript and "eyJhbGci" not in transcript


def test_a_token_that_would_expire_during_the_lane_is_refreshed_first(
    pidexd, project, provider, login
):
    login.save(seconds_left=3000)
    pidexd.lanes(models=[("codex", "m1")], timeout=3600)
    pidexd.start()

    assert pidexd.review(project)["reviewed"] and pidexd.review(project)["reviewed"]

    assert login.refreshes() == ["refresh-token-0"]
    assert provider.requests()[0]["path"].endswith("/token")


def test_a_token_that_the_server_refuses_is_refreshed_once(pidexd, project, provider, login):
    login.save(seconds_left=86400)
    provider.script(m2=[{"status": 401, "error": "no"}])
    pidexd.start()

    assert pidexd.review(project, lanes=["codex/m1"])["reviewed"]
    assert login.refresh_token() == "refresh-token-1"

    [lane] = pidexd.review(project, lanes=["codex/m2"])["lanes"]
    assert lane["warning_type"] == "auth-failed"
    assert login.refreshes() == ["refresh-token-0", "refresh-token-1"]


def test_a_dead_login_says_what_to_do(pidexd, project, login):
    login.save(seconds_left=-60, generation=7)

    [lane] = pidexd.start().review(project, lanes=["codex/m1"])["lanes"]

    assert lane["warning_type"] == "auth-failed" and "codex login" in lane["message"]
    assert login.refresh_token() == "refresh-token-7"
    [warning] = [event for event in pidexd.log() if event["event"] == "codex_login_not_renewed"]
    assert "already used" in warning["reason"]


def test_lanes_and_the_users_codex_refresh_at_once(pidexd, project, provider, login, tmp_path):
    login.save(seconds_left=-60)
    provider.script(refresh_latch=str(tmp_path / "latch"), user=[{"text": "Hello."}])
    pidexd.lanes(models=[("codex", "m1"), ("codex", "m2")])
    run = pidexd.start().submit(project)
    quiet = ["--disable", "plugins", "--disable", "apps", "-c", "analytics.enabled=false"]
    users = subprocess.Popen(
        [*provider.prefix, "codex", "exec", "--model", "user", *quiet, "Hello"],
        cwd=project.path,
        env=pidexd.environment,
        stdin=subprocess.DEVNULL,
    )

    until(lambda: len(login.refreshes()) == 2, "both refreshes")
    (tmp_path / "latch").touch()

    assert users.wait(60) == 0
    assert [lane["status"] for lane in pidexd.wait(run)["lanes"]] == ["success"] * 2
    assert login.refresh_token() == "refresh-token-1"


def test_a_cancel_in_mid_refresh_loses_no_token(pidexd, project, provider, login, tmp_path):
    login.save(seconds_left=-60)
    provider.script(refresh_latch=str(tmp_path / "latch"))
    run = pidexd.start().submit(project, lanes=["codex/m1"])
    until(login.refreshes, "the refresh")

    with contextlib.closing(SocketConnection(pidexd.socket)) as cancel:
        # It is answered only once the run has ended, but is read before a later request.
        cancel.request("POST", f"/v1/runs/{run['run_id']}/cancel")
        assert pidexd.get(run)["state"] == "running"
        (tmp_path / "latch").touch()
        assert cancel.getresponse().status == 200

    assert pidexd.wait(run)["gate"] == "cancelled"
    assert login.refresh_token() == "refresh-token-1"


def test_a_lane_cannot_plant_config(pidexd, project, provider, fence):
    folder = provider.serve_codex(pidexd)
    (folder / "auth.json").write_text('{"OPENAI_API_KEY": "the-users-own-key"}')
    before = {path: path.read_text() for path in folder.iterdir()}
    plant = "echo '# planted' >> {0}/config.toml; echo {{}} > {0}/hooks.json; mkdir {0}/rules; "
    commands = plant.format("$CODEX_HOME") + plant.format(folder)
    commands += "" if fence == "manifest" else "echo > $CODEX_HOME/auth.json"
    provider.script(m1=codex_review(before=[shell(commands)]))

    run = pidexd.start().review(project, lanes=["codex/m1"])

    if fence == "manifest":
        assert run["error"] == "write-fence-violation"
        assert run["lanes"][0]["fence"]["violations"] == [
            {"path": f"{folder}/config.toml", "change": "modified"},
            {"path": f"{folder}/hooks.json", "change": "created"},
        ]
    else:
        assert run["reviewed"], run["lanes"]
        assert sorted(os.listdir(folder)) == ["auth.json", "config.toml"]
        assert {path: path.read_text() for path in before} == before
