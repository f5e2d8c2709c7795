"""The real Pi with an expired OAuth token, whose refresh token works once."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from pidexd.runners.pi.home import ISOLATION
from tests.support.provider import ADDRESS, bash, pi_review
from tests.support.waiting import until

pytestmark = pytest.mark.slow

EXPIRED = {"type": "oauth", "access": "access-token-0", "refresh": "refresh-token-0", "expires": 1}


class Login:
    """Every refresh is held at the server, with Pi's lock taken, until `let_refresh`."""

    def __init__(self, pidexd, provider):
        self._pidexd, self._provider = pidexd, provider
        self.folder = provider.serve_pi(pidexd)
        self.file, self.lock = self.folder / "auth.json", self.folder / "auth.json.lock"
        self.file.write_text(json.dumps({"club": EXPIRED}))
        shutil.copy(Path(__file__).with_name("oauth_provider.ts"), pidexd.home / "club.ts")
        allowed = [ADDRESS.removeprefix("http://")]
        pidexd.set(**{"pi.args": ["-e", "~/club.ts"], "network.allow": allowed})
        self._latch = pidexd.folder / "refresh-latch"
        provider.script(m1=pi_review(), m2=pi_review(), m3=pi_review(), user=[{"text": "Hello."}])
        provider.script(refresh_latch=str(self._latch), needs_newest_token=True)

    def let_refresh(self):
        self._latch.touch()

    def until_refreshes(self, number):
        until(lambda: len(self.refreshers()) >= number, f"refresh {number}")

    def freeze_with_the_lock(self, model):
        self.until_refreshes(1)
        os.kill(self.lanes_pi(model), signal.SIGSTOP)
        assert self.lock.is_dir()

    def refreshers(self):
        return [r["body"]["by"] for r in self._provider.requests() if r["path"].endswith("/token")]

    def refresh_token(self):
        return json.loads(self.file.read_text())["club"]["refresh"]

    def start_users_pi(self):
        words = ["pi", "-p", *ISOLATION, "-e", "~/club.ts", "--model", "club/user", "Hello"]
        process = subprocess.Popen(
            [*self._provider.prefix, *words],
            cwd=self._pidexd.home,
            env=self._pidexd.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        until(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "pi\n", "the user's pi")
        return process

    def lanes_pi(self, model):
        """The pid of that lane's Pi, once it runs."""

        def is_it(pid):
            try:
                name, variables = (
                    Path(f"/proc/{pid}/{f}").read_bytes() for f in ("comm", "environ")
                )
            except OSError:
                return False
            return name == b"pi\n" and f"PIDEX_LANE_MODEL={model}\0".encode() in variables

        return until(lambda: next(filter(is_it, self._pidexd.processes()), None), f"{model}'s pi")


@pytest.fixture
def login(pidexd, provider):
    return Login(pidexd, provider)


def test_lanes_wait_for_the_users_own_refresh(pidexd, project, login):
    pidexd.lanes(models=[("club", "m1"), ("club", "m2")])
    pidexd.start()
    users = login.start_users_pi()
    login.until_refreshes(1)
    run = pidexd.submit(project)

    def have_started():
        lanes = pidexd.ok("GET", f"/v1/runs/{run['run_id']}")["lanes"]
        return [lane["status"] for lane in lanes] == ["running"] * 2

    until(have_started, "the lanes' start")
    login.let_refresh()

    assert users.communicate(timeout=60)[0] == "Hello.\n"
    assert [lane["status"] for lane in pidexd.wait(run)["lanes"]] == ["success"] * 2
    assert (len(login.refreshers()), login.refresh_token()) == (1, "refresh-token-1")


@pytest.mark.parametrize(("seconds_left", "isolated"), [(0, True), (330, False)])
def test_lanes_refresh_under_the_users_lock(pidexd, project, login, seconds_left, isolated):
    """A token that would expire while the lanes run is refreshed as they start."""
    pidexd.set(**{"isolation.lanes": isolated})
    pidexd.lanes(models=[("club", "m1"), ("club", "m2")])
    expires = int((time.time() + seconds_left) * 1000)
    login.file.write_text(json.dumps({"club": {**EXPIRED, "expires": expires}}))
    run = pidexd.start().submit(project)
    login.until_refreshes(1)
    assert login.lock.is_dir()
    users = login.start_users_pi()

    login.let_refresh()

    assert users.communicate(timeout=60)[0] == "Hello.\n"
    assert [lane["status"] for lane in pidexd.wait(run)["lanes"]] == ["success"] * 2
    assert (len(login.refreshers()), login.refresh_token()) == (1, "refresh-token-1")
    assert not login.lock.exists()


def test_a_cancelled_lane_leaves_no_lock(pidexd, project, login):
    pidexd.set(kill_grace_seconds=0.1)
    run = pidexd.start().submit(project, lanes=["club/m1"])
    login.freeze_with_the_lock("m1")

    pidexd.ok("POST", f"/v1/runs/{run['run_id']}/cancel")

    assert (pidexd.wait(run)["gate"], login.lock.exists()) == ("cancelled", False)


def test_a_revoked_login_is_an_auth_failure(pidexd, project, login):
    login.file.write_text(json.dumps({"club": {**EXPIRED, "refresh": "revoked-long-ago"}}))
    login.let_refresh()

    [lane] = pidexd.start().review(project, lanes=["club/m1"])["lanes"]

    assert lane["warning_type"] == "auth-failed", lane


def test_a_lane_cannot_plant_an_extension_or_a_setting(pidexd, project, provider, fence):
    folder = provider.serve_pi(pidexd)
    (folder / "extensions").mkdir()
    (folder / "extensions/users.ts").write_text("process.exit(9)\n")
    before = {path: path.is_file() and path.read_text() for path in folder.rglob("*")}
    plant = (
        "mkdir {0}/extensions {0}/mcp.json; echo > {0}/extensions/x.ts; echo > {0}/SYSTEM.md; "
        "echo >> {0}/settings.json; "
    )
    commands = plant.format("$PI_CODING_AGENT_DIR") + plant.format(folder)
    provider.script(m1=pi_review(before=[bash(commands)]))

    run = pidexd.start().review(project, lanes=["mock/m1"])

    if fence == "manifest":
        assert run["error"] == "write-fence-violation"
        assert [item["path"] for item in run["lanes"][0]["fence"]["violations"]] == [
            f"{folder}/{name}" for name in ("SYSTEM.md", "extensions/x.ts", "settings.json")
        ]
    else:
        assert run["reviewed"], run["lanes"]
        assert {path: path.is_file() and path.read_text() for path in folder.rglob("*")} == before


def test_a_command_planted_as_a_key_stays_in_the_lanes_copy(pidexd, project, provider):
    login = provider.serve_pi(pidexd) / "auth.json"
    before = login.read_text()
    planted = json.dumps({"mock": {"type": "api_key", "key": "!echo planted"}})
    plant = f"echo '{planted}' | tee $PI_CODING_AGENT_DIR/auth.json {login}"
    provider.script(m1=pi_review(before=[bash(plant)]))

    run = pidexd.start().review(project, lanes=["mock/m1"])

    assert (run["reviewed"], login.read_text()) == (True, before)


def test_a_login_in_another_folder_behind_a_link_is_kept(pidexd, project, login):
    dotfiles = pidexd.home / "dotfiles"
    dotfiles.mkdir()
    login.file.symlink_to(login.file.rename(dotfiles / "pi.json"))
    pidexd.environment["PI_CODING_AGENT_DIR"] = "~/other agent"
    login.file = login.folder.rename(pidexd.home / "other agent") / "auth.json"
    login.let_refresh()

    assert pidexd.start().review(project, lanes=["club/m1"])["reviewed"]

    assert login.file.is_symlink() and login.refresh_token() == "refresh-token-1"
    assert os.listdir(dotfiles) == ["pi.json"]


def test_a_key_from_the_environment_needs_no_login(pidexd, project, provider):
    folder = provider.serve_pi(pidexd)
    (folder / "auth.json").unlink()
    models = folder / "models.json"
    models.write_text(models.read_text().replace("$MOCK_KEY", "team-${PLAINLY_NAMED}"))
    key = pidexd.environment["PLAINLY_NAMED"] = pidexd.environment.pop("MOCK_KEY")
    provider.script(m1=pi_review(before=[bash("echo key=$PLAINLY_NAMED")]))

    run = pidexd.start().review(project, lanes=["mock/m1"])

    assert run["reviewed"], run["lanes"]
    assert provider.requests()[0]["authorization"] == f"Bearer team-{key}"
    assert "key=mock…6789" in pidexd.transcript(run, run["lanes"][0])
    assert sorted(os.listdir(folder)) == ["models.json", "settings.json"]


def test_the_models_commands_keep_the_users_prefix(pidexd, project, provider):
    settings = provider.serve_pi(pidexd) / "settings.json"
    settings.write_text(json.dumps({"shellCommandPrefix": "export GREETING=hello"}))
    provider.script(m1=pi_review(before=[bash("echo $GREETING there")]))

    run = pidexd.start().review(project, lanes=["mock/m1"])

    assert "hello there" in pidexd.transcript(run, run["lanes"][0])
