"""`pidexd doctor`. Where Pi is beside the point, a PATH without it keeps the test quick."""

import json
import os
import shutil
import socket
import sqlite3

import pytest

from pidexd.cli.commands.setup.doctor_socket import check_daemon
from pidexd.config.places import Places
from pidexd.core.unix_socket import open_socket
from pidexd.server.doctor import environment_file
from tests.support.container import podman
from tests.support.installation import APPROVE, CRITIC, REVIEWER
from tests.support.needs import need_fence, need_program
from tests.support.provider import API_KEY

TOKEN = "123456789:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw"


class Verdict:
    def __init__(self, pidexd, **environment):
        done = pidexd.cli("doctor", "--json", environment=environment)
        assert done.stdout, done.stderr
        self.text, self.answer = done.stdout, json.loads(done.stdout)
        checks = self.answer["checks"]
        self.failed = {check["name"] for check in checks if check["status"] == "failed"}
        assert (done.returncode, self.answer["ok"]) == ((1, False) if self.failed else (0, True))
        assert all(bool(check["fix"]) == (check["status"] != "ok") for check in checks)

    def said(self, name, status):
        checks = (c for c in self.answer["checks"] if (c["name"], c["status"]) == (name, status))
        return "\n".join(f"{check['message']} -> {check['fix']}" for check in checks)


@pytest.fixture
def bare(pidexd, path_with):
    """An installation with a script for a lane, and no agent program or bubblewrap."""
    pidexd.environment["PATH"] = path_with("sh", "git")
    pidexd.lanes(a=APPROVE)
    return pidexd


def test_a_sound_set_up_passes_and_calls_no_model(pidexd, provider, pi_folder, overlay):
    need_program("codex")
    pidexd.lanes(models=[("mock", "m1"), ("pi", "m2")])
    pidexd.adjudicator(provider="pi", model="mock/judge:high")
    pidexd.environment |= {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_CHAT_ID": "-5"}
    verdict = Verdict(pidexd.start())

    assert [check for check in verdict.answer["checks"] if check["status"] != "ok"] == []
    assert verdict.answer["environment"] == "daemon"
    assert f"pid {pidexd.process.pid}" in verdict.said("socket", "ok")
    assert verdict.said("fence", "ok").startswith("overlay is in use")
    for feature in ("frozen view", "proofs", "untrusted"):
        assert verdict.said(feature, "ok").startswith("works here")
    assert verdict.said("pi", "ok")[0].isdigit()
    assert verdict.said("codex", "ok").startswith("codex-cli ")
    assert verdict.said("models", "ok").count(" exists") == 3
    assert "mock: MOCK_KEY is set" in verdict.said("auth", "ok")
    assert "chat -5" in verdict.said("telegram", "ok")
    assert provider.requests() == []
    assert TOKEN[10:] not in verdict.text and API_KEY not in verdict.text


def test_a_model_must_exist_under_exactly_its_name(pidexd, pi_folder):
    need_program("codex")
    listed = {
        CRITIC: [{"provider": "mock", "model": "m"}, {"provider": "mock", "model": "M2"}],
        REVIEWER: [
            {"provider": "mok", "model": "judge", "enabled": False},
            {"provider": "codex", "model": "unheard-of"},
        ],
    }
    agents = {name: {"enabled": True, "provider_models": lanes} for name, lanes in listed.items()}
    config = json.dumps({"enabled": True, "agents": agents})
    (pidexd.config / "parallel-agents.local.json").write_text(config)
    verdict = Verdict(pidexd)

    assert verdict.failed == {"models", "auth"}
    loose, wrong_case = verdict.said("models", "failed").splitlines()
    assert f"exactly mock/m ({CRITIC}:mock:m) -> Did you mean mock/m" in loose
    assert "Did you mean mock/m2" in wrong_case
    assert "mok/judge" in verdict.said("models", "warning")
    assert "Codex does not list unheard-of" in verdict.said("models", "warning")
    assert "Run `codex login`; or set CODEX_API_KEY" in verdict.said("auth", "failed")


def test_keys_that_the_daemon_lacks_are_traced_to_the_shell_or_the_file(pidexd, pi_folder):
    pidexd.set(**{"codex.program": "true"})
    pidexd.lanes(models=[("mock", "m1"), ("deepseek", "deepseek-v4-pro")])
    del pidexd.environment["MOCK_KEY"]
    pidexd.start()
    file = pidexd.config / "pidexd.env"
    file.touch(0o600)
    file.write_text("DEEPSEEK_API_KEY=added-after-the-start\n")

    verdict = Verdict(pidexd, MOCK_KEY=API_KEY, GROQ_API_KEY="g", TELEGRAM_BOT_TOKEN=TOKEN)

    mock, deepseek = verdict.said("auth", "failed").splitlines()
    assert f"this shell has MOCK_KEY, but the daemon does not -> Add NAME=value to {file}" in mock
    assert f"{file} has DEEPSEEK_API_KEY, but the daemon was started without it" in deepseek
    assert "has GROQ_API_KEY, TELEGRAM_BOT_TOKEN, but" in verdict.said("environment", "warning")
    assert "added-after" not in verdict.text and API_KEY not in verdict.text


@pytest.mark.slow
def test_a_program_that_only_the_shell_finds(bare, path_with):
    need_program("pi")
    bare.lanes(models=[("deepseek", "deepseek-v4-pro")])
    assert "npm install -g" in Verdict(bare).said("pi", "failed")
    verdict = Verdict(bare.start(), PATH=path_with("pi"))
    assert "daemon's PATH lacks it -> Run `pidexd install-service`" in verdict.said("pi", "failed")


@pytest.mark.slow
def test_pi_without_node(bare, path_with):
    need_program("pi")
    bare.lanes(models=[("deepseek", "deepseek-v4-pro")])
    assert "Install Node" in Verdict(bare, PATH=path_with("pi", "git")).said("pi", "failed")


def test_everything_that_is_broken_is_reported_at_once(bare, path_with):
    (bare.config / "pidexd.toml").write_text("fence = overlay")
    (bare.config / "parallel-agents.local.json").write_text('{\n"enabled": true,}')
    (bare.config / "agents.json").write_text("[")
    (bare.config / "pidexd.env").write_text("export A_KEY=1\n")
    (bare.config / "pidexd.env").chmod(0o644)
    bare.private.mkdir(parents=True)
    bare.socket.write_text("notes")
    database = sqlite3.connect(bare.private / "pidexd.db")
    database.execute("PRAGMA user_version = 9999")
    database.close()

    verdict = Verdict(bare, PATH=path_with("sh"), TELEGRAM_BOT_TOKEN="nonsense", PIDEXD_FENSE="x")

    expected = {"socket", "settings", "lanes", "adjudicator", "state", "secrets", "git", "telegram"}
    assert (verdict.failed, verdict.answer["environment"]) == (expected, "shell")
    assert "pidexd.toml: invalid TOML" in verdict.said("settings", "failed")
    assert "PIDEXD_FENSE names no setting" in verdict.said("settings", "warning")
    assert "parallel-agents.local.json: line 2" in verdict.said("lanes", "failed")
    assert "chmod 600" in verdict.said("secrets", "failed")
    assert "line 1 starts with `export`" in verdict.said("secrets", "failed")
    assert "TELEGRAM_CHAT_ID is not set" in verdict.said("telegram", "failed")
    assert bare.socket.read_text() == "notes"


def test_the_text_gives_each_problem_its_fix(bare):
    bare.set(**{"runners.script.command": ["no-[such]-reviewer"]})
    bare.cli("warn", "--lane", f"{CRITIC}:script:a", "--message", "402 Insufficient Balance")
    done = bare.cli("doctor")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    failure = lines.index("FAIL runners script: no-[such]-reviewer is not on PATH")
    assert (
        lines[failure + 1] == "fix: Install it, or correct runners.script.command in pidexd.toml."
    )
    assert f"warn lanes {CRITIC}:script:a has the warning usage-limit-or-balance" in lines
    assert lines[-1].startswith("1 failure and ")
    assert done.returncode == 1


def test_why_a_better_fence_does_not_work(bare):
    need_fence("landlock")
    verdict = Verdict(bare)
    assert not verdict.failed
    assert "no lane needs it" in verdict.said("pi", "ok")
    assert "bubblewrap (bwrap) is not on PATH" in verdict.said("fence", "warning")
    assert verdict.said("fence", "ok").startswith("landlock is in use")
    for feature in ("frozen view", "proofs", "untrusted"):
        assert "not on PATH -> Install bubblewrap" in verdict.said(feature, "warning")

    bare.set(fence="overlay")
    verdict = Verdict(bare)
    assert "every run is blocked -> Install bubblewrap" in verdict.said("fence", "failed")
    assert verdict.said("fence", "ok").startswith("landlock works here")

    bare.set(fence="manifest")
    assert "landlock works here, and is stronger" in Verdict(bare).said("fence", "warning")


def test_pidex_would_launch_the_same_lanes(bare):
    (bare.root / "extensions/pidex").mkdir(parents=True)
    assert "stage_events is off" in Verdict(bare).said("pidex", "ok")
    bare.set(stage_events=True)
    assert "paid for twice -> Set stage_events = false" in Verdict(bare).said("pidex", "failed")


@pytest.mark.parametrize(("enabled", "failed"), [(False, set()), ("false", {"pidex"})])
def test_a_pidex_checkout_whose_events_are_watched(bare, enabled, failed):
    checkout = bare.folder / "pidex"
    (checkout / "extensions/pidex").mkdir(parents=True)
    shutil.copytree(bare.config, checkout / "config")
    theirs = checkout / "config/parallel-agents.local.json"
    theirs.write_text(json.dumps(json.loads(theirs.read_text()) | {"enabled": enabled}))
    bare.set(watch=[f"{checkout}/state/pipeline-events"])
    assert Verdict(bare).failed == failed


@pytest.mark.slow
def test_sandbox_records_need_a_container_engine(bare):
    (bare.state / "sandbox-projects").mkdir(parents=True)
    (bare.state / "sandbox-projects/shop.json").write_text("{}")
    assert "neither docker nor podman is on PATH" in Verdict(bare).said("containers", "failed")
    bare.set(**{"container.engine": ["sh", "-c", "echo the service is down >&2; exit 1"]})
    assert "the service is down" in Verdict(bare).said("containers", "failed")
    bare.set(**{"container.engine": podman().argv})
    verdict = Verdict(bare)
    assert "podman answers" in verdict.said("containers", "ok")


def test_a_daemon_on_another_socket_an_open_socket_and_a_broken_edit(bare):
    bare.start()
    verdict = Verdict(bare, PIDEXD_SOCKET=str(bare.folder / "other.sock"))
    assert f"(pid {bare.process.pid}) runs on this state" in verdict.said("socket", "failed")
    bare.socket.chmod(0o666)
    bare.set(max_concurrency=0)
    verdict = Verdict(bare)
    assert (verdict.failed, verdict.answer["environment"]) == ({"socket", "settings"}, "daemon")


def test_telegrams_token_as_a_credential(bare):
    (bare.config / "telegram-bot-token").touch(0o600)
    (bare.config / "telegram-bot-token").write_text(f"{TOKEN}\n")
    bare.environment["TELEGRAM_CHAT_ID"] = "5"
    verdict = Verdict(bare)
    assert not verdict.failed
    assert "-> Run `pidexd install-service`" in verdict.said("telegram", "warning")
    passed_on = Verdict(bare, CREDENTIALS_DIRECTORY=str(bare.config))
    assert "alerts go to chat 5" in passed_on.said("telegram", "ok")


def test_a_state_folder_that_cannot_be_made_and_is_not_utf_8(bare):
    file = bare.folder / os.fsdecode(b"caf\xe9")
    file.touch()
    verdict = Verdict(bare, PIDEX_STATE_DIR=f"{file}/state")
    assert "is not a folder that pidexd can write to" in verdict.said("state", "failed")


def test_a_dashboard_without_its_port(bare):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bare.set(**{"dashboard.port": taken.getsockname()[1]})
        assert "-> change dashboard.port" in Verdict(bare.start()).said("dashboard", "warning")


def test_a_socket_that_accepts_and_never_answers(tmp_path, monkeypatch):
    monkeypatch.setenv("PIDEXD_SOCKET", str(tmp_path / "s"))
    with open_socket(str(tmp_path / "s"), listen=True):
        answers, [check] = check_daemon(Places(str(tmp_path)), patience=0.05)
    assert (answers, check.status) == (False, "failed")
    assert "gave no answer within 0.05 s" in check.message


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"A=1\r\n# export B=2\r\nC='$HOME #x'\r\nD=a#b$c\r\n", None),
        (b"\xef\xbb\xbfA=1\n", "byte order mark"),
        ("A=1\n".encode("utf-16"), "not UTF-8"),
        (b"A=1\nB=$(pass show key)\n", "line 2 needs a shell"),
        (b'PATH="$HOME/bin"\n', "line 1 needs a shell"),
        (b"A=key # work\n", "line 1 ends in a comment"),
    ],
)
def test_what_systemd_would_misread_in_the_environment_file(tmp_path, content, fault):
    (tmp_path / "env").write_bytes(content)
    found = environment_file.faults(str(tmp_path / "env"))
    assert [fault in each for each in found] == ([True] if fault else [])


def test_a_misspelt_key_of_the_lane_config_is_named_and_another_programs_is_not(bare):
    agent = {"enabled": True, "provider_model": [], "mode": "opportunistic", "label": "Critic"}
    config = {"Enable": True, "agents": {CRITIC: agent}}
    (bare.config / "parallel-agents.local.json").write_text(json.dumps(config))

    misspelt = [s for s in Verdict(bare).said("lanes", "warning").splitlines() if "ignored" in s]

    assert [line.partition(".json: ")[2] for line in misspelt] == [
        f"agents.{CRITIC}.provider_model is unknown, and is ignored"
        " -> Did you mean provider_models?",
        "Enable is unknown, and is ignored -> Did you mean enabled?",
    ]


def test_a_root_that_does_not_exist(bare):
    verdict = Verdict(bare, PIDEXD_ROOT=f"{bare.folder}/rot")

    assert f"the root {bare.folder}/rot does not exist" in verdict.said("settings", "warning")
