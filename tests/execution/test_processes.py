"""No process outlives its lane. Each signal here goes to a process that the test started."""

import asyncio
import os
import signal
import subprocess
import time
from pathlib import Path

import anyio
import pytest

from pidexd.core.processes import LANE_MARKER, generations
from pidexd.execution.fence import kernel
from pidexd.execution.lifecycle import run_lane
from tests.execution.rig import under, violations
from tests.support.installation import APPROVE
from tests.support.project import routing
from tests.support.waiting import longer_timeouts, until

# Each is deaf to TERM, in a session of its own, with no parent, and holds the lane's stdout.
STRAGGLERS = "for n in $(seq 20); do (setsid sh -c \"trap '' TERM; sleep 120\" &); done\n"


async def cancel_when_ready(rig, place, job):
    async def run(scope):
        with scope:
            await run_lane(place, job)

    task = asyncio.create_task(run(scope := anyio.CancelScope()))
    await rig.until_said("ready", job, task)
    scope.cancel()
    await task


async def test_children_that_hold_stdout_end_with_a_lane_that_succeeds(rig):
    finish = await rig.hold(STRAGGLERS)
    assert len(rig.processes()) > 20

    assert (await finish()).status == "success"
    assert rig.processes() == []


async def test_a_lane_that_ignores_term_is_killed_with_its_whole_tree(rig):
    script = (
        f"{STRAGGLERS}trap 'echo got TERM >&2' TERM; for n in $(seq 120); do sleep 1 & wait; done"
    )

    for timeout in longer_timeouts():
        outcome = await rig.run(script, timeout_seconds=timeout, grace_seconds=timeout / 2)
        if "got TERM" in rig.transcript():
            break

    assert (outcome.status, outcome.warning_type) == ("failed", "timeout")
    assert outcome.message == f"timed out after {timeout} s"
    assert outcome.exit_code == 128 + signal.SIGKILL
    assert (rig.processes(), rig.project.artifacts()) == ([], [])


async def test_a_rejection_that_is_printed_before_a_timeout_counts(rig):
    script = f"echo '{routing('REJECTED')}'; echo printed; sleep 120"

    for timeout in longer_timeouts():
        outcome = await rig.run(script, timeout_seconds=timeout)
        if "printed" in rig.transcript():
            break

    assert (outcome.warning_type, outcome.verdict) == ("timeout", "REJECTED")


async def test_a_cancelled_lane_gets_time_to_tidy_up_and_publishes_nothing(rig):
    tidy = "trap 'sleep 0.2; echo tidied; exit 0' TERM"
    script = f"{APPROVE}{tidy}\n{STRAGGLERS}sleep 120 & echo ready; wait"
    place, job = await rig.prepare(script, grace_seconds=60)

    await cancel_when_ready(rig, place, job)

    assert "tidied" in rig.transcript()
    assert await place.recover(job, rig.backend) is None
    await place.release(job)
    assert (rig.processes(), rig.project.artifacts()) == ([], [])


@under("manifest")
async def test_what_a_cancelled_lane_did_to_the_workspace_still_counts(rig):
    place, job = await rig.prepare("echo x >> README.md; echo ready; sleep 120")

    await cancel_when_ready(rig, place, job)

    assert violations(await place.recover(job, "manifest")) == {("README.md", "modified")}


async def test_a_wrapper_that_is_killed_leaves_nothing_running(rig):
    finish = await rig.hold(STRAGGLERS, "sleep 120")
    [wrapper] = set(generations(os.getpid())[0]) & set(rig.processes())
    assert LANE_MARKER in Path(f"/proc/{wrapper}/cmdline").read_text()

    os.kill(wrapper, signal.SIGKILL)
    outcome = await finish()

    assert outcome.status == "failed"
    until(lambda: not rig.processes(), "the lane's processes to end", 10)


async def test_only_a_manifest_lets_a_lane_signal_other_processes(rig):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        await rig.run(f"kill -s CONT {bystander.pid} && echo reached")

    unscoped = rig.backend == "landlock" and kernel.landlock_version() < 6
    assert ("reached" in rig.transcript()) == (rig.backend == "manifest" or unscoped)


def test_no_lane_outlives_a_killed_daemon(pidexd, project, fence):
    pidexd.lanes(deaf=f"trap '' TERM\n{STRAGGLERS}echo holding; sleep 120")
    pidexd.until_holding(pidexd.start().submit(project))
    assert len(pidexd.processes()) > 20

    pidexd.stop(signal.SIGKILL)

    until(lambda: not pidexd.processes(), "the lane's processes to end", 20)


def test_a_timeout_counts_from_the_lane_s_start_and_not_from_the_queue(pidexd, project):
    pidexd.set(max_concurrency=1)
    pidexd.start()

    for timeout in longer_timeouts():
        pidexd.lanes(slow=pidexd.held_until(timeout) + APPROVE)
        pidexd.until_holding(pidexd.submit(project))
        pidexd.lanes(quick=APPROVE, timeout=timeout)
        second = pidexd.submit(project, pipeline_id="other")

        time.sleep(timeout + 0.2)
        [queued] = pidexd.get(second)["lanes"]
        pidexd.release(str(timeout))

        assert (queued["status"], queued["timeout_seconds"]) == ("queued", timeout)
        if pidexd.wait(second)["lanes"][0]["status"] == "success":
            break


@pytest.mark.parametrize(("program", "code"), [("no-such-reviewer", 127), ("./README.md", 126)])
async def test_a_program_that_cannot_start_is_the_lane_s_failure(rig, program, code):
    outcome = await rig.run("", command=[program])

    assert (outcome.error, outcome.warning_type) == ("child-pi-failed", "tooling-error")
    assert outcome.exit_code == code
    assert program in outcome.message


@under("overlay")
async def test_an_overlay_is_unmounted_after_its_lane_and_not_by_it(rig):
    """The unmount syncs the scratch folder's whole file system."""

    def held():
        links = (f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd"))
        return [link for link in links if "/mnt:[" in os.path.realpath(link)]

    until(lambda: not held(), "earlier lanes' unmounts")
    place, job = await rig.prepare("")

    assert (await run_lane(place, job)).status == "success"
    assert len(held()) == 1
    await place.release(job)
    until(lambda: not held(), "the unmount")
