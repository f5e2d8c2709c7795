"""What a daemon that was killed or stopped leaves, and what the next one makes of it."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.project import routing
from tests.support.waiting import until

pytestmark = pytest.mark.slow

MERGE = writes(routing("APPROVED", "pidex-qa"))


def kill(pidexd):
    pidexd.stop(signal.SIGKILL)
    until(lambda: not pidexd.processes(), "the lanes to die with the daemon", 20)


def until_held(pidexd, run, index, times=1):
    """Until the lane at that index, the adjudicator being last, is held for the nth time."""

    def held(run):
        lanes = [*run["lanes"], run["adjudicator"]]
        return lanes[index] and pidexd.transcript(run, lanes[index]).count("holding") >= times

    return pidexd.until(run, held)


def test_a_finished_lane_is_kept_and_an_interrupted_one_runs_again(pidexd, project, fence):
    stubborn = "trap '' TERM; setsid sleep 120 & echo half > \"$PIDEX_LANE_ARTIFACT\"\n"
    pidexd.lanes(quick=f"echo ran; {APPROVE}", slow=stubborn + pidexd.held_until("go") + APPROVE)
    run = until_held(pidexd, pidexd.start().submit(project), 1)
    pidexd.until(run, lambda run: run["lanes"][0]["status"] == "success")
    kill(pidexd)
    pidexd.release("go")
    run = pidexd.start().wait(run)

    assert (run["gate"], run["resumes"]) == ("continue", 1)
    assert [(lane["status"], lane["attempts"]) for lane in run["lanes"]] == [
        ("success", 1),
        ("success", 2),
    ]
    assert pidexd.transcript(run, run["lanes"][0]) == "ran\n"
    assert "half" not in project.read(run["lanes"][1]["artifact"])
    assert (len(project.artifacts()), len(pidexd.metric_rows())) == (3, 3)


def test_a_kill_during_adjudication_repeats_only_that(pidexd, project):
    pidexd.lanes(a=APPROVE)
    pidexd.adjudicator(pidexd.held_until("go") + MERGE)
    run = until_held(pidexd, pidexd.start().submit(project), -1)
    kill(pidexd)
    pidexd.release("go")
    run = pidexd.start().wait(run)

    assert (run["gate"], run["lanes"][0]["attempts"]) == ("continue", 1)
    assert [row["parallel_role"] for row in pidexd.metric_rows()] == ["secondary", "merge"]


def test_crashes_use_up_a_lanes_attempts(pidexd, project):
    pidexd.set(max_attempts=2)
    pidexd.lanes(a=pidexd.held_until("never"))
    run = pidexd.start().submit(project)
    for attempt in (1, 2):
        until_held(pidexd, run, 0, attempt)
        kill(pidexd)
        pidexd.start()
    run = pidexd.wait(run)

    assert (run["gate"], run["error"], run["lanes"][0]["attempts"]) == ("blocked", "interrupted", 2)


def test_an_orderly_stop_uses_up_none_and_a_wait_outlasts_it(pidexd, project):
    pidexd.set(max_attempts=1)
    pidexd.lanes(a=pidexd.held_until("go") + APPROVE)
    pidexd.start()
    waiting = pidexd.spawn("review", project, "--json", stdout=subprocess.PIPE)
    until_held(pidexd, pidexd.until_runs(1)[0], 0)
    assert pidexd.stop() == 0
    pidexd.release("go")
    pidexd.start()
    run = json.loads(waiting.communicate(timeout=60)[0])

    assert (run["gate"], run["reviewed"], run["lanes"][0]["attempts"]) == ("continue", True, 1)


def test_a_crash_does_not_launder_a_stray_write(pidexd, project):
    pidexd.set(fence="manifest")
    pidexd.lanes(a="echo stray > README.md\n" + pidexd.held_until("go") + APPROVE)
    run = until_held(pidexd, pidexd.start().submit(project), 0)
    kill(pidexd)
    pidexd.release("go")
    run = pidexd.start().wait(run)

    assert (run["gate"], run["error"]) == ("blocked", "write-fence-violation")


@pytest.mark.parametrize(
    ("script", "reboots", "gate"),
    [("", False, "continue"), ("", True, "continue"), ("echo x > README.md\n", False, "blocked")],
)
def test_a_crash_in_a_private_checkout_blames_only_a_stray_write(
    pidexd, project, script, reboots, gate
):
    pidexd.set(fence="manifest")
    pidexd.lanes(a="pwd\n" + script + pidexd.held_until("go") + APPROVE)
    run = until_held(pidexd, pidexd.start().submit(project, commit=project.commit()), 0)
    kill(pidexd)
    checkout = Path(pidexd.transcript(run, run["lanes"][0]).split()[0])
    assert checkout.name.endswith(run["run_id"])
    if reboots:
        shutil.rmtree(checkout)
    pidexd.release("go")

    assert pidexd.start().wait(run)["gate"] == gate


def test_a_waiting_run_and_its_key_survive(pidexd, project):
    pidexd.lanes(a=APPROVE)
    run = pidexd.start().submit(project, await_primary=True, idempotency_key="k")
    kill(pidexd)
    without_daemon = pidexd.cli("wait", run["run_id"])
    assert without_daemon.returncode == 1
    assert "`pidexd serve` takes it up again" in without_daemon.stderr

    again = pidexd.start().submit(project, await_primary=True, idempotency_key="k")
    assert again["run_id"] == run["run_id"]
    pidexd.ok("POST", f"/v1/runs/{run['run_id']}/primary", {"primary_artifact": project.primary()})
    assert pidexd.wait(run)["reviewed"]


def test_a_project_that_is_gone_blocks_its_run_alone(pidexd, project):
    pidexd.lanes(a=pidexd.held_until("never"))
    run = until_held(pidexd, pidexd.start().submit(project), 0)
    kill(pidexd)
    project.path.rename(project.path.with_name("moved"))
    run = pidexd.start().wait(run)

    assert (run["gate"], run["reviewed"]) == ("blocked", False)
    assert str(project) in run["message"]
