"""However a lane ends, its processes in the container end, and what it did is judged."""

import signal
import subprocess

import pytest

from tests.support.container import Sandbox, podman
from tests.support.installation import APPROVE
from tests.support.waiting import longer_timeouts, until

# An orphan in a session of its own, with no environment, that ignores TERM.
STRAGGLER = (
    "(env -i setsid sh -c 'trap \"\" TERM; : > /tmp/up; exec sleep 901' >/dev/null 2>&1 &)\n"
    "until [ -e /tmp/up ]; do sleep 0.02; done; rm /tmp/up\n"
)
BYSTANDER = "sleep 902"


def start_bystander(sandbox):
    podman()("exec", "--detach", "--user", "node", sandbox.name, *BYSTANDER.split())


def lane_processes(sandbox):
    return [line for line in sandbox.processes() if line not in (BYSTANDER, "sh -s")]


@pytest.fixture(autouse=True)
def short_grace(pidexd):
    pidexd.set(kill_grace_seconds=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("image", ["debian", "busybox"])
def test_an_exit_a_timeout_and_a_cancel_leave_nothing_of_the_lane(pidexd, project, image):
    with Sandbox(pidexd, project, image=image) as sandbox:
        start_bystander(sandbox)
        pidexd.start()

        deaf = "trap '' TERM; echo deaf >&2; sleep 903"
        for timeout in longer_timeouts():
            pidexd.lanes(timeout=timeout, done=STRAGGLER + "exit 1", slow=STRAGGLER + deaf)
            run = sandbox.review(require_lanes=0)
            done, slow = run["lanes"]
            assert (run["gate"], lane_processes(sandbox)) == ("continue", [])
            if done["exit_code"] == 1 and "deaf" in pidexd.transcript(run, slow):
                break
        assert slow["warning_type"] == "timeout", run

        pidexd.set(kill_grace_seconds=60)
        tidy = "trap 'echo tidied; exit' TERM\n"
        pidexd.lanes(a=APPROVE + tidy + STRAGGLER + pidexd.held_until("never"))
        run = pidexd.until_holding(sandbox.submit())
        assert "sleep 901" in sandbox.processes()
        pidexd.ok("POST", f"/v1/runs/{run['run_id']}/cancel")
        run = pidexd.wait(run)
        assert (run["gate"], lane_processes(sandbox)) == ("cancelled", [])
        assert "tidied" in pidexd.transcript(run, run["lanes"][0])
        assert project.artifacts() == []

        assert BYSTANDER in sandbox.processes()
        left = podman()("exec", sandbox.name, "find", "/tmp", "-name", "pidexd-[0-9]*")
        assert left.stdout == ""


@pytest.mark.slow
@pytest.mark.parametrize("image", ["debian", "busybox"])
def test_a_killed_daemon_takes_its_lane_along_and_resumes(pidexd, project, image):
    pidexd.lanes(a=APPROVE, b=APPROVE + STRAGGLER + pidexd.held_until("go"))
    with Sandbox(pidexd, project, image=image) as sandbox:
        pidexd.start()
        run = pidexd.until_holding(sandbox.submit())

        pidexd.stop(signal.SIGKILL)
        until(lambda: not sandbox.processes(), "the lane to end")
        project.write("wiki/meanwhile.md", "ArtifactContent while the daemon was down.\n")
        pidexd.release("go")
        run = pidexd.start().wait(run)

    assert (run["gate"], [lane["attempts"] for lane in run["lanes"]]) == ("continue", [1, 2]), run
    assert "wiki/meanwhile.md" in sandbox.archived()
    assert [row["archive_sync_status"] for row in pidexd.metric_rows()] == ["complete"] * 3


def test_a_lane_that_loses_its_wrapper_is_ended_before_it_is_judged(pidexd, sandbox):
    pidexd.lanes(a=STRAGGLER + "kill -9 $PPID; exec sleep 907")
    pidexd.start()

    run = sandbox.review()

    assert (run["lanes"][0]["error"], run["lanes"][0]["exit_code"]) == ("child-pi-failed", 137)
    assert not {"sleep 901", "sleep 907"} & {*sandbox.processes()}


def test_a_violation_before_a_crash_blocks_the_resumed_run(pidexd, sandbox):
    pidexd.lanes(a="echo planted > agents.output/x.md\n" + pidexd.held_until("never"), b=APPROVE)
    pidexd.start()
    run = pidexd.until_holding(sandbox.submit())

    pidexd.stop(signal.SIGKILL)
    run = pidexd.start().wait(run)

    assert (run["gate"], run["error"]) == ("blocked", "write-fence-violation")
    assert [(lane["status"], lane["attempts"]) for lane in run["lanes"]] == [
        ("failed", 1),
        ("skipped", 0),
    ]
    assert (sandbox.archived(), sandbox.report()["files_skipped"]) == ([], 1)


def test_the_next_run_judges_the_lane_of_a_killed_command(pidexd, sandbox):
    pidexd.lanes(a=APPROVE)
    stray = pidexd.script("stray", "echo planted > agents.output/x.md; exec sleep 904")
    words = ("review", "--project-id", "shop", "--lane", stray)
    command = pidexd.spawn(*words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    until(lambda: "sleep 904" in sandbox.processes())

    command.kill()
    command.wait()
    until(lambda: not sandbox.processes(), "the lane to end")
    pidexd.start()
    run = sandbox.review()

    assert run["gate"] == "continue"
    assert "was cut short in this container" in run["warnings"][0]
    assert "agents.output/x.md" not in sandbox.archived()


def test_a_container_that_stops_under_a_lane_blocks_the_run(pidexd, project, sandbox):
    pidexd.lanes(a="echo planted > agents.output/x.md\n" + pidexd.held_until("never"), b=APPROVE)
    pidexd.start()
    run = pidexd.until_holding(sandbox.submit())

    sandbox.stop()
    run = pidexd.wait(run)

    assert (run["gate"], run["error"]) == ("blocked", "sandbox-unavailable"), run
    assert sandbox.name in run["message"]
    assert [lane["attempts"] for lane in run["lanes"]] == [1, 0]

    sandbox.start()
    project.write("agents.output/later.md", "ArtifactContent after the restart.\n")
    run = sandbox.review(lanes=["script/b"])
    assert run["gate"] == "continue"
    assert {"agents.output/x.md", "agents.output/later.md"} & {*sandbox.archived()} == {
        "agents.output/later.md"
    }


@pytest.mark.slow
def test_a_lane_that_uses_up_the_pids_is_still_ended(pidexd, project):
    hog = 'i=0; while [ $i -lt 80 ] && command eval "sleep 905 &"; do i=$((i + 1)); done\n'
    pidexd.lanes(a=f"trap '' TERM\n{hog}echo holding $i; wait")
    with Sandbox(pidexd, project, options=("--pids-limit", "50")) as sandbox:
        pidexd.start()
        run = pidexd.until_holding(sandbox.submit())
        assert "holding 80" not in pidexd.transcript(run, run["lanes"][0])

        pidexd.stop(signal.SIGKILL)
        until(lambda: "sleep 905" not in sandbox.processes(), "the lane to end")
