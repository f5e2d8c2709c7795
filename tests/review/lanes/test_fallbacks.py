"""Many lanes, the flags that tune them, and the lanes that replace failed ones."""

import pytest

from pidexd.core.clock import parse_timestamp
from tests.support.installation import APPROVE, REVIEWER, writes
from tests.support.project import routing

QUOTA = "echo '402 Insufficient Balance' >&2; exit 1"


def set_up(daemon, lanes, fallbacks, **scripts):
    for name, text in scripts.items():
        daemon.script(name, text)
    table = {f'fallbacks."script/{lane}"': f"script/{other}" for lane, other in fallbacks.items()}
    daemon.set(lanes=[f"script/{lane}" for lane in lanes], **table)


def outcomes(run):
    return [(lane["model"], lane["status"], lane["fallback_for"]) for lane in run["lanes"]]


def test_the_setting_runs_any_number_of_lanes_with_one_run_s_options(daemon, project):
    set_up(daemon, "abcd", {}, **dict.fromkeys("abcd", 'echo "$PIDEX_LANE_EFFORT"\n' + APPROVE))

    done = daemon.cli("review", project, "--timeout", "77", "--effort", "High", "--require-lanes=4")

    run = daemon.runs()[-1]
    assert (done.returncode, run["gate"]) == (0, "continue")
    assert {(lane["timeout_seconds"], lane["effort"]) for lane in run["lanes"]} == {(77, "high")}
    assert daemon.transcript(run, run["lanes"][3]).startswith("high")


@pytest.mark.parametrize("fields", [{"timeout": 0}, {"effort": "hgih"}, {"lanes": ["codex/"]}])
def test_a_bad_option_is_refused_by_name(daemon, project, fields):
    body = {"project": str(project), "trigger": "after-plan", **fields}

    status, answer = daemon.http("POST", "/v1/runs", body)

    assert status == 400
    assert answer["error"]["message"].startswith(*fields)


def test_a_broken_edit_leaves_the_last_good_lanes(daemon, project):
    set_up(daemon, "a", {}, a=APPROVE)
    daemon.ok("GET", "/v1/status")
    (daemon.config / "pidexd.toml").write_text("lanes = [")

    run = daemon.review(project)

    assert run["reviewed"] and run["config_errors"]


def test_a_failed_lane_is_replaced_and_then_a_resting_one(daemon, project):
    set_up(daemon, "a", {"a": "b"}, a=QUOTA, b=APPROVE)
    first = f"{REVIEWER}:script:a"

    failed, resting = (daemon.review(project, require_lanes=1, timeout=77) for _ in range(2))

    assert outcomes(failed) == [("a", "failed", None), ("b", "success", first)]
    assert outcomes(resting) == [("a", "skipped", None), ("b", "success", first)]
    for run in (failed, resting):
        assert (run["gate"], run["lanes"][1]["timeout_seconds"]) == ("continue", 77)
        assert any("was replaced by script/b" in warning for warning in run["warnings"])
    assert [warning["lane"] for warning in daemon.status()["warnings"]] == [first]


def test_a_fallback_is_not_replaced_in_its_turn(daemon, project):
    set_up(daemon, "a", {"a": "b", "b": "c"}, a="exit 1", b="exit 1", c=APPROVE)

    run = daemon.review(project, require_lanes=1)

    assert [lane["model"] for lane in run["lanes"]] == ["a", "b"]
    assert run["error"] == "too-few-lanes"


def test_one_model_never_counts_twice(daemon, project):
    set_up(daemon, "abc", {"a": "z", "b": "z", "c": "a"}, a="exit 1", b="exit 1", c="", z=APPROVE)

    run = daemon.review(project, require_lanes=2)

    assert [lane["model"] for lane in run["lanes"]] == ["a", "b", "c", "z"]
    assert run["error"] == "too-few-lanes"


@pytest.mark.parametrize(
    "script",
    [
        writes(f"### [high] It is wrong\n{routing('REJECTED')}"),
        writes(f"### [high] It is wrong\n{routing('REJECTED')}") + QUOTA,
        "echo x > stray.py; exit 1",
    ],
    ids=["rejects", "rejects and fails", "breaks its fence"],
)
def test_a_rejection_or_a_broken_fence_is_never_retried(daemon, project, script):
    set_up(daemon, "a", {"a": "b"}, a=script, b=APPROVE)

    run = daemon.review(project)

    assert [lane["model"] for lane in run["lanes"]] == ["a"]
    assert run["gate"] != "continue"


def test_a_restart_repeats_neither_the_failed_lane_nor_the_replacement(pidexd, project):
    set_up(pidexd, "a", {"a": "b"}, a="exit 1", b=pidexd.held_until("go") + APPROVE)
    run = pidexd.until_holding(pidexd.start().submit(project))

    pidexd.stop(9)
    pidexd.release("go")
    run = pidexd.start().wait(run)

    assert [(la["model"], la["status"]) for la in run["lanes"]] == [
        ("a", "failed"),
        ("b", "success"),
    ]
    assert run["lanes"][0]["attempts"] == 1


def test_a_reset_is_honoured_though_the_message_is_cut(daemon, project):
    noise = "echo 'Retry-After: 7200' >&2; seq 1000 1300 >&2; echo 'HTTP 429' >&2; exit 1"
    set_up(daemon, "a", {}, a=noise)

    [lane] = daemon.review(project)["lanes"]

    assert "7200" not in lane["message"]
    until = daemon.status()["lanes"][lane["lane_id"]]["cooldown_until"]
    assert until == lane["retry_at"]
    assert parse_timestamp(until) - parse_timestamp(lane["started_at"]) == pytest.approx(
        7200, abs=90
    )
