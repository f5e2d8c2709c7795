"""Kill the daemon at random moments, then check everything that a crash must not break.

KILLS and SEED in the environment give a longer or another run.
"""

import contextlib
import http.client
import os
import random
import re
import signal
import time
from collections import Counter

import pytest

from tests.support.installation import writes
from tests.support.needs import need_fence
from tests.support.project import BUGGY_QUERY, FINDING, routing
from tests.support.waiting import until

KILLS = int(os.environ.get("KILLS", "9"))
SEED = int(os.environ.get("SEED", "1"))
FENCES = ("overlay", "landlock", "manifest")


def slowly(text):
    """In two writes, so that a kill can find the artifact half written."""
    return f'echo started; echo half > "$PIDEX_LANE_ARTIFACT"; sleep 0.02\n{writes(text)}'


def kill_after_some_steps(pidexd, chance, steps_before):
    """Counted in steps rather than in time, so that a slow machine is hit in the same places."""
    target = steps_before + chance.randint(1, 16)
    with contextlib.suppress(OSError, http.client.HTTPException):
        until(
            lambda: (
                len(pidexd.log()) >= target or not pidexd.ok("GET", "/v1/health")["unfinished_runs"]
            )
        )
    time.sleep(chance.uniform(0, 0.03))
    pidexd.stop(signal.SIGKILL)
    until(lambda: not pidexd.processes(), "the lanes to die with the daemon", 20)


def starts_after_finishing(log):
    finished, again = set(), []
    for event in log:
        lane = event.get("run_id"), event.get("lane_id")
        if event["event"] == "lane.finished":
            finished.add(lane)
        elif event["event"] == "lane.started" and lane in finished:
            again.append(lane)
    return again


@pytest.mark.timeout(120 + 10 * KILLS)
def test_nothing_is_lost_doubled_or_left_running(pidexd, project):
    for fence in FENCES:
        need_fence(fence)
    chance = random.Random(SEED)
    pidexd.set(max_attempts=100)
    pidexd.lanes(a=slowly(FINDING + routing("REJECTED")), b=slowly(routing()))
    pidexd.adjudicator(slowly(routing("REJECTED", "pidex-implementer")))
    pipelines = []
    for kill in range(KILLS):
        # The fence changes only between runs: a manifest would take another's lanes for strays.
        if kill % 3 == 0:
            pidexd.start()
            until(lambda: not pidexd.ok("GET", "/v1/health")["unfinished_runs"])
            pidexd.set(fence=FENCES[kill // 3 % 3])
        else:
            pidexd.start()
        steps = len(pidexd.log())
        pipelines += [f"socket-{kill}", f"row-{kill}"]
        pidexd.submit(project, pipeline_id=pipelines[-2])
        trigger = {"trigger": "after-implementation"}
        pidexd.emit(project, "parallel_trigger", pipeline_id=pipelines[-1], metadata=trigger)
        kill_after_some_steps(pidexd, chance, steps)

    pidexd.start()
    runs = [pidexd.wait(run) for run in pidexd.until_runs(len(pipelines))]
    lanes = [(run, lane) for run in runs for lane in (*run["lanes"], run["adjudicator"])]
    cut_short = sum(lane["attempts"] - 1 for _, lane in lanes if lane)
    print(f"{KILLS} kills, {len(runs)} runs, {len(lanes)} lanes, {cut_short} attempts cut short")

    assert sorted(run["pipeline_id"] for run in runs) == sorted(pipelines)
    assert [run for run in runs if run["gate"] != "needs-correction"] == []
    assert {lane["status"] for _, lane in lanes} == {"success"}
    assert cut_short > 0
    assert starts_after_finishing(pidexd.log()) == []
    for run, lane in lanes:
        assert pidexd.transcript(run, lane).count("started") <= lane["attempts"]
        text = project.read(lane["artifact"])
        assert "half" not in text
        assert len(re.findall("<!-- ROUTING|## Lanes", text)) == (
            2 if lane["role"] == "merge" else 1
        )
    assert project.artifacts() == sorted(os.path.basename(lane["artifact"]) for _, lane in lanes)
    assert Counter((row["run_id"], row["lane_key"]) for row in pidexd.metric_rows()) == Counter(
        (run["run_id"], lane["key"]) for run, lane in lanes
    )
    assert project.read("app/db.py") == BUGGY_QUERY
    assert project.git("status", "--porcelain") == "M app/db.py"
