"""The status commands as PIDEX's scripts call them, with and without a daemon."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from pidexd.core.files import locked
from tests.support.installation import APPROVE, CRITIC, REVIEWER
from tests.support.waiting import until

LANE = f"{CRITIC}:ollama:qwen3:8b"


@pytest.fixture(params=["daemon", "alone"])
def either(request, pidexd):
    pidexd.lanes(good=APPROVE, models=[("ollama", "qwen3:8b")])
    return pidexd.start() if request.param == "daemon" else pidexd


def answer(pidexd, *words, code=0, **options):
    done = pidexd.cli(*words, **options)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def shown_lane(pidexd):
    agents = {agent["agent"]: agent for agent in answer(pidexd, "show")["agents"]}
    return agents[CRITIC]["provider_models"][1]


def test_show_config_and_eligible(either):
    shown = answer(either, "show")
    assert (shown["ok"], shown["config_source"], shown["config_writable"]) == (True, "local", True)
    assert [agent["agent"] for agent in shown["agents"]] == [REVIEWER, CRITIC]

    indented, on_one_line = either.cli("config").stdout, either.cli("config", "--json").stdout
    assert (indented.count("\n") > 10, on_one_line.count("\n")) == (True, 1)
    assert json.loads(indented) == json.loads(on_one_line)
    assert json.loads(indented).keys() == {"ok", "errors", "config"}

    found = answer(either, "eligible", "--agent", CRITIC, "--trigger", "after-plan", "--json")
    assert [(x["lane_id"], x["runner_provider"], x["runner_model"]) for x in found["lanes"]] == [
        (f"{CRITIC}:script:good", "script", "good"),
        (LANE, "pi", "ollama/qwen3:8b"),
    ]
    everything = answer(either, "eligible")
    assert (everything["agent"], everything["trigger"], len(everything["lanes"])) == (None, None, 4)


def test_a_broken_config_is_named_and_can_be_saved_over(either):
    local = either.config / "parallel-agents.local.json"
    good = local.read_text()
    local.write_text('{\n"enabled": true,\n}')
    for command in ("show", "config", "eligible"):
        broken = answer(either, command, code=1)
        assert broken["errors"][0].startswith(f"{local}: line 3")
    assert broken["lanes"] == []

    for refused, cause in (('{"api_key": "x"}', "credential"), ("{", "line 1"), ("@no", "exist")):
        done = either.cli("save-config", "--config-json", refused)
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr
    given = either.home / "new.json"
    given.write_text(good.replace('"enabled": true', '"enabled": "false"', 1))
    forced = {"PIDEX_PARALLEL_AGENTS_CONFIG": str(given)}
    assert either.cli("save-config", "--config-json", "{}", environment=forced).returncode == 2
    assert answer(either, "show", environment=forced)["config_source"] == "environment"

    saved = answer(either, "save-config", "--config-json", "@new.json")
    assert saved == {"ok": True, "config_path": str(local)}
    assert answer(either, "eligible")["enabled"] is False
    assert [path.read_text()[-3:] for path in either.config.glob("*.broken-*")] == [",\n}"]


def test_warn_success_and_clear(either):
    message, shell = "402 no balance on hunter2-hunter2", {"SOME_API_KEY": "hunter2-hunter2"}
    warned = answer(either, "warn", "--lane", LANE, "--message", message, environment=shell)
    assert warned == {"ok": True, "state_path": str(either.state / "parallel-agents/status.json")}
    lane = shown_lane(either)
    assert (lane["warning_active"], lane["last_status"]) == (True, "usage-limit-or-balance")
    assert lane["last_message"] == "402 no balance on [redacted]"
    assert "cooldown_until" not in lane

    assert answer(either, "success", "--lane", LANE) == {"ok": True}
    lane = shown_lane(either)
    assert (lane["warning_type"], lane["last_status"], lane["last_message"]) == (
        (None, "success", "success")
    )

    answer(either, "warn", "--lane", LANE, "--message", "x", "--type", "timeout", "--no-telegram")
    assert [warning["type"] for warning in either.status()["warnings"]] == ["timeout"]
    assert answer(either, "clear", "--lane", LANE, "--json") == {"ok": True}
    assert (either.status()["warnings"], shown_lane(either)["last_status"]) == ([], "cleared")


def test_classify_and_wrong_usage(pidexd):
    assert pidexd.cli("classify", "--message", "401").stdout == "auth-failed\n"
    as_json = answer(pidexd, "classify", "--message", "the author", "--json")
    assert as_json == {"ok": True, "type": "unknown-error"}
    for words in (
        ["classify"],
        ["warn", "--lane", LANE],
        ["warn", "--lane", LANE, "--message", "x", "--type", "bad"],
        ["clear", "--lane", "deepseek"],
        ["eligible", "--agent"],
    ):
        done = pidexd.cli(*words)
        assert (done.returncode, done.stdout, bool(done.stderr)) == (2, "", True), words
    assert not pidexd.state.exists()


def test_forty_warnings_at_once_are_all_kept(pidexd):
    pidexd.lanes()
    pidexd.start()
    # Naming the config keeps a command from the daemon, so both kinds of writer compete.
    config = str(pidexd.config / "parallel-agents.local.json")
    direct = {"PIDEX_PARALLEL_AGENTS_CONFIG": config}
    lanes = [f"{CRITIC}:p:m{number}" for number in range(40)]

    def warn(lane, environment):
        words = ("warn", "--lane", lane, "--message", "x", "--type", "timeout", "--no-telegram")
        return pidexd.cli(*words, environment=environment).returncode

    with ThreadPoolExecutor(40) as threads:
        assert list(threads.map(warn, lanes, [{}, direct, direct, direct] * 10)) == [0] * 40
    assert sorted(warning["lane"] for warning in pidexd.status()["warnings"]) == sorted(lanes)


def test_a_broken_status_file_is_kept_aside_and_reported(either):
    path = either.state / "parallel-agents/status.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{"lanes": {')
    assert f"{path}: line 1" in answer(either, "show")["errors"][0]
    done = either.cli("clear", "--lane", LANE)
    [kept] = path.parent.glob("status.json.broken-*")
    assert kept.read_text() == '{"lanes": {'
    logged = [event["message"] for event in either.log() if event["event"] == "state.broken"]
    assert str(kept) in (logged[0] if either.process else done.stderr)


def test_the_daemon_answers_while_it_waits_for_the_status_lock(pidexd, project):
    pidexd.lanes(good=APPROVE)
    pidexd.start()
    with locked(f"{pidexd.private}/status.json.lock"):
        run = pidexd.submit(project)
        waiting = pidexd.until(run, lambda latest: latest["lanes"][0]["status"] == "success")
        assert waiting["state"] != "finished"
        assert pidexd.ok("GET", "/v1/status")["updated_at"] is None
    assert pidexd.wait(run)["warnings"] == []
    assert pidexd.status()["lanes"][f"{REVIEWER}:script:good"]["last_status"] == "success"


def test_a_config_that_cannot_be_written_is_not_called_invalid(either):
    (either.private / "config.lock").mkdir(parents=True)
    done = either.cli("save-config", "--config-json", "{}")
    assert (done.returncode, "config.lock" in done.stderr) == (1, True), done


def test_a_status_file_that_cannot_be_written_costs_no_review(pidexd, project):
    pidexd.lanes(good=APPROVE)
    (pidexd.state / "parallel-agents/status.json").mkdir(parents=True)
    run = pidexd.start().review(project)
    assert (run["gate"], run["reviewed"]) == ("continue", True)
    assert "lane health was not recorded" in run["warnings"][0]
    until(lambda: "health.not-stored" in [event["event"] for event in pidexd.log()])


def test_a_lane_is_really_called(either):
    either.script("dead", "echo '401 bad key' >&2; exit 1")
    either.script("good", "echo OK")
    passed = either.cli("test", f"{CRITIC}:script:good")
    assert (passed.returncode, "answered" in passed.stdout) == (0, True), passed
    failed = answer(either, "test", f"{CRITIC}:script:dead", "--json", code=1)
    assert (failed["ok"], failed["lanes"][0]["warning_type"]) == (False, "auth-failed")
    assert {name: lane["last_status"] for name, lane in either.status()["lanes"].items()} == {
        f"{CRITIC}:script:good": "success",
        f"{CRITIC}:script:dead": "auth-failed",
    }
    assert either.cli("test", "good").returncode == 2
