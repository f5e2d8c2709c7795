"""Alerts from the real daemon and the real commands, to a stand-in for Telegram."""

import json
import signal

import pytest

from tests.support.installation import APPROVE, CRITIC, REVIEWER
from tests.support.telegram_server import STALL, TOKEN, TelegramServer, outage, throttled
from tests.support.waiting import until

LANE = f"{REVIEWER}:script:poor"
NO_MONEY = "echo '402 Insufficient Balance' >&2; exit 1"


@pytest.fixture
def telegram(pidexd):
    with TelegramServer() as server:
        pidexd.set(**{"telegram.api_base": server.url})
        pidexd.environment |= server.environment
        pidexd.lanes(poor=NO_MONEY)
        yield server
        pidexd.close()
    files = [path for path in pidexd.folder.rglob("*") if path.is_file()]
    secret = TOKEN.partition(":")[2].encode()
    assert [path for path in files if secret in path.read_bytes()] == []


def warn(pidexd, lane, *words, **options):
    done = pidexd.cli("warn", "--lane", lane, "--message", "402 no balance", *words, **options)
    assert (done.returncode, TOKEN in done.stderr) == (0, False), done.stderr


def lanes_told_of(pidexd, telegram):
    """The outbox keeps its order, so once a last alert has arrived no other is on its way."""
    pidexd.ok("POST", "/v1/lanes/warn", {"lane": "last:p:m", "message": "401"})
    until(lambda: any("last:p:m" in text for text in telegram.texts), "the last alert")
    return [text.partition("Lane: ")[2].partition("\n")[0] for text in telegram.texts[:-1]]


def noted(pidexd, lane):
    return until(lambda: pidexd.status()["lanes"][lane].get("telegram_notified_at"))


def test_one_alert_across_concurrent_runs_the_cli_and_a_restart(pidexd, project, telegram):
    pidexd.script("poor", pidexd.held_until("go") + NO_MONEY)
    pidexd.start()
    runs = [pidexd.until_holding(pidexd.submit(project, require_lanes=0)) for _ in range(3)]
    pidexd.release("go")
    assert [pidexd.wait(run)["lanes"][0]["status"] for run in runs] == ["failed"] * 3
    sent_at = noted(pidexd, LANE)
    for fact in (str(project), LANE, "Insufficient Balance", f"pidexd test {LANE}"):
        assert fact in telegram.texts[0]
    shared = json.loads((pidexd.state / "telegram/parallel-agent-warnings.json").read_text())
    assert shared == {f"{LANE}:usage-limit-or-balance": sent_at}

    warn(pidexd, LANE)
    pidexd.stop()
    warn(pidexd, LANE)
    pidexd.start().review(project, lanes=["script/poor"], require_lanes=0)
    assert lanes_told_of(pidexd, telegram) == [LANE]


@pytest.mark.slow
def test_an_outage_delays_no_run_and_a_crash_loses_no_alert(pidexd, project, telegram):
    telegram.always = STALL
    assert pidexd.start().review(project, require_lanes=0)["gate"] == "continue"
    telegram.wait_for_requests(1)
    assert pidexd.review(project, lanes=["script/poor"], require_lanes=0)["gate"] == "continue"
    pidexd.stop(signal.SIGKILL)
    assert "telegram_notified_at" not in pidexd.status()["lanes"][LANE]

    telegram.always = None
    telegram.script(outage(), throttled(1))
    telegram.migrate(-1001)
    noted(pidexd.start(), LANE)
    assert [str(message["chat_id"]) for message in telegram.messages] == ["-1001"]
    wanted = 'pidexd_alerts_total{outcome="sent"} 1.0'
    until(lambda: wanted in pidexd.ok("GET", "/metrics"))
    assert [event["event"] for event in pidexd.log()].count("alert.retrying") == 2


def test_commands_alert_without_a_daemon_and_leave_it_the_rest(pidexd, project, telegram):
    assert pidexd.cli("review", project, "--require-lanes=0").returncode == 0
    assert len(telegram.messages) == 1
    telegram.always = outage()
    warn(pidexd, f"{CRITIC}:p:later")
    telegram.always = None
    noted(pidexd.start(), f"{CRITIC}:p:later")
    assert len(telegram.messages) == 2


def test_whichever_of_daemon_and_command_has_the_token_sends(pidexd, telegram):
    with_token = dict(pidexd.environment)
    del pidexd.environment["TELEGRAM_BOT_TOKEN"]
    warn(pidexd.start(), "a:p:m", environment=with_token)
    assert len(telegram.messages) == 1
    pidexd.stop()

    without, pidexd.environment = pidexd.environment, with_token
    pidexd.start().environment = without
    warn(pidexd, "b:p:m")
    config = str(pidexd.config / "parallel-agents.local.json")
    warn(pidexd, "c:p:m", environment={"PIDEX_PARALLEL_AGENTS_CONFIG": config})
    assert lanes_told_of(pidexd, telegram) == ["a:p:m", "b:p:m", "c:p:m"]


def test_what_is_switched_off_sends_nothing(pidexd, project, telegram):
    path = pidexd.config / "parallel-agents.local.json"
    config = json.loads(path.read_text())
    config["agents"][REVIEWER]["notify_on_unavailable"] = "false"
    path.write_text(json.dumps(config))
    off = {"PIDEX_TELEGRAM_PARALLEL_WARNINGS": "Off"}
    plan = ("--trigger", "after-plan", "--input", project.write("plan.md", "# Plan\n"))
    assert pidexd.cli("review", project, *plan, environment=off).returncode == 4

    assert pidexd.start().review(project, require_lanes=1)["gate"] == "blocked"
    warn(pidexd, f"{CRITIC}:p:m", environment=off)
    warn(pidexd, f"{CRITIC}:p:m", "--no-telegram")
    warn(pidexd, f"{CRITIC}:p:m", "--type", "timeout")
    assert pidexd.cli("test", f"{CRITIC}:script:poor").returncode == 1
    assert lanes_told_of(pidexd, telegram) == []


def test_a_blocked_run_alerts_and_a_lane_never_sees_the_token(pidexd, project, telegram):
    credentials = pidexd.home / "credentials"
    credentials.mkdir()
    token_file = credentials / "telegram-bot-token"
    token_file.write_text(pidexd.environment.pop("TELEGRAM_BOT_TOKEN") + "\n")
    pidexd.environment["CREDENTIALS_DIRECTORY"] = str(credentials)
    pidexd.lanes(good=f"env; {APPROVE}")
    run = pidexd.start().review(project, require_lanes=2)
    [message] = telegram.wait_for(1)
    for fact in (str(project), run["run_id"], "too-few-lanes", "What to do"):
        assert fact in message["text"]
    seen = pidexd.transcript(run, run["lanes"][0])
    assert "PIDEX_LANE_ID" in seen
    assert "CREDENTIALS_DIRECTORY" not in seen
    token_file.unlink()


def test_the_token_leaves_the_environment_of_a_lane(pidexd, project, telegram):
    pidexd.lanes(good=f"env; {APPROVE}")
    run = pidexd.start().review(project)
    seen = pidexd.transcript(run, run["lanes"][0])
    assert ("PIDEX_LANE_ID" in seen, "TELEGRAM_BOT_TOKEN" in seen) == (True, False)
