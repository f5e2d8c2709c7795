"""Cooldowns, as runs through the daemon meet them."""

import json

import pytest

from pidexd.core.clock import parse_timestamp, timestamp
from tests.support.installation import APPROVE, REVIEWER

LANE = f"{REVIEWER}:script:shaky"


class Rig:
    def __init__(self, pidexd, project):
        self.pidexd, self.project = pidexd, project

    def fail_with(self, message, before=""):
        self.pidexd.script("shaky", f"{before}echo '{message}' >&2; exit 1")

    def lane_in_a_run(self, **fields):
        return self.pidexd.review(self.project, **fields)["lanes"][0]

    def cool(self):
        self.fail_with("402 Insufficient Balance")
        assert self.lane_in_a_run()["status"] == "failed"
        assert self.lane_in_a_run()["status"] == "skipped"

    def rest(self):
        """Seconds from the last failure to the end of its cooldown."""
        lane = self.pidexd.status()["lanes"][LANE]
        end = parse_timestamp(lane.get("cooldown_until"))
        return end and round(end - parse_timestamp(lane["last_failure_at"]), -1)

    def let_it_lapse(self):
        status = self.pidexd.status()
        status["lanes"][LANE]["cooldown_until"] = timestamp(1)
        (self.pidexd.state / "parallel-agents/status.json").write_text(json.dumps(status))


@pytest.fixture
def rig(pidexd, project):
    pidexd.lanes(shaky=APPROVE)
    return Rig(pidexd.start(), project)


def test_each_failure_rests_for_its_own_time(rig):
    for message, seconds in {
        "429 Too Many Requests": 60,
        "402 Insufficient Balance": 900,
        "401 Incorrect API key": 900,
        "You have hit your usage limit. Try again in 2h 30m.": 9000,
        "503 overloaded": None,
        "request timed out": None,
    }.items():
        rig.fail_with(message)
        assert rig.lane_in_a_run()["status"] == "failed"
        assert rig.rest() == seconds, message
        rig.pidexd.ok("POST", "/v1/lanes/clear", {"lane": LANE})


def test_a_run_shows_the_skip_and_goes_on_with_the_other_lane(rig):
    rig.cool()
    for pipeline, gate in ((None, "blocked"), ("p", "continue")):
        run = rig.pidexd.review(rig.project, pipeline_id=pipeline)
        assert (run["gate"], run["skipped"], run["reviewed"]) == (gate, "no-eligible-lanes", False)
    rig.pidexd.lanes(shaky=APPROVE, good=APPROVE)
    run = rig.pidexd.review(rig.project)
    assert [lane["status"] for lane in run["lanes"]] == ["skipped", "success"]
    assert "cooling down until" in run["lanes"][0]["message"]
    assert "Insufficient Balance" in rig.project.read(run["merge_artifact"])
    assert "cooldown_until" in rig.pidexd.ok("GET", "/v1/eligible")["lanes"][0]


def test_what_ends_a_cooldown(rig):
    for words in (["clear", "--lane"], ["success", "--lane"], ["test"]):
        rig.cool()
        rig.pidexd.script("shaky", "echo OK")
        assert rig.pidexd.cli(*words, LANE).returncode == 0
        assert rig.rest() is None

    # Even when the lane then fails, for a reason that starts no cooldown.
    rig.cool()
    rig.fail_with("503 overloaded")
    assert rig.pidexd.cli("test", LANE).returncode == 1
    assert rig.lane_in_a_run()["status"] == "skipped"
    assert rig.pidexd.cli("review", rig.project, "--lane", "script/shaky").returncode == 4
    assert rig.lane_in_a_run()["status"] == "failed"


def test_it_outlasts_a_restart_but_not_a_new_key(rig):
    rig.cool()
    rig.pidexd.stop()
    assert rig.pidexd.start() and rig.lane_in_a_run()["status"] == "skipped"
    rig.pidexd.stop()
    rig.pidexd.environment["DEEPSEEK_API_KEY"] = "a-new-key-0123456789"
    rig.pidexd.script("shaky", APPROVE)
    assert rig.pidexd.start() and rig.lane_in_a_run()["status"] == "success"


def test_a_warning_set_by_hand_starts_none(rig):
    rig.pidexd.cli("warn", "--lane", LANE, "--message", "402 Insufficient Balance")
    assert rig.pidexd.status()["lanes"][LANE]["warning_active"]
    assert rig.lane_in_a_run()["status"] == "success"


def test_one_run_at_a_time_gets_the_trial(rig):
    pidexd = rig.pidexd
    rig.cool()
    rig.let_it_lapse()
    rig.fail_with("429 slow down", before=pidexd.held_until("go"))
    cancelled = pidexd.until_holding(pidexd.submit(rig.project))
    assert "trial run" in rig.lane_in_a_run()["message"]

    pidexd.ok("POST", f"/v1/runs/{cancelled['run_id']}/cancel")
    pidexd.wait(cancelled)
    trial = pidexd.until_holding(pidexd.submit(rig.project))
    pidexd.release("go")
    pidexd.wait(trial)
    assert rig.rest() == 60
