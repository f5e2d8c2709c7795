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
from tests.support.project import BUGGY_LINE, BUGGY_QUERY, FINDING, SAFE_QUERY, routing
from tests.support.waiting import until

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("KILLS", "6"))
SEED = int(os.environ.get("SEED", "1"))
FENCES = ("overlay", "landlock", "manifest")
PROOF = f"""\
- proof:
  ```sh
  python3 -c '
  import sqlite3
  from app.db import find
  cur = sqlite3.connect(":memory:").execute("CREATE TABLE users (name)")
  find(cur, "O" + chr(39) + "Hara")'
  ```
- patch:
  ```diff
  -    {BUGGY_LINE}
  +{SAFE_QUERY.splitlines()[1]}
  ```
"""


def slowly(text):
    """In two writes, so that a kill can find the artifact half written."""
    start = 'echo started; cat round.txt; echo half > "$PIDEX_LANE_ARTIFACT"; sleep 0.02'
    return f"{start}\n{writes(text)}"


def commits_of_each_round(project):
    """None is checked out, so a lane can have seen one only through its pin."""
    commits = []
    for kill in range(KILLS):
        project.git("checkout", "--quiet", "--detach", "main")
        project.write("app/db.py", BUGGY_QUERY)
        project.write("round.txt", f"saw socket-{kill}\n")
        commits.append(project.commit())
    project.git("checkout", "--quiet", "main")
    project.write("app/db.py", BUGGY_QUERY)
    return commits


def kill_after_some_steps(pidexd, chance, steps_before):
    """Counted in steps rather than in time, so that a slow machine is hit in the same places."""
    target = steps_before + chance.randint(1, 24)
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


@pytest.mark.timeout(180 + 40 * KILLS)
def test_nothing_is_lost_doubled_or_left_running(pidexd, project):
    for fence in FENCES:
        need_fence(fence)
    chance = random.Random(SEED)
    commits = commits_of_each_round(project)
    pidexd.set(max_attempts=100, **{'fallbacks."script/b"': pidexd.script("c", slowly(routing()))})
    pidexd.lanes(a=slowly(FINDING + PROOF + routing("REJECTED")), b="echo started >&2; exit 1")
    pidexd.adjudicator(slowly(routing("REJECTED", "pidex-implementer")))
    pipelines = []
    for kill in range(KILLS):
        # The fence changes only between runs: a manifest would take another's lanes for strays.
        if kill % 2 == 0:
            pidexd.start()
            until(lambda: not pidexd.ok("GET", "/v1/health")["unfinished_runs"])
            pidexd.set(fence=FENCES[kill // 2 % 3])
        else:
            pidexd.start()
        steps = len(pidexd.log())
        pipelines += [f"socket-{kill}", f"row-{kill}"]
        pidexd.submit(project, pipeline_id=pipelines[-2], commit=commits[kill])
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
    for run in runs:
        assert [(la["model"], la["status"], bool(la["fallback_for"])) for la in run["lanes"]] == [
            ("a", "success", False),
            ("b", "failed", False),
            ("c", "success", True),
        ]
        assert run["adjudicator"]["status"] == "success"
        proven = "proven" if run["fence"] == "overlay" else "not-run"
        assert [finding["proof_status"] for finding in run["findings"]] == [proven]
    assert cut_short > 0
    assert starts_after_finishing(pidexd.log()) == []
    for run, lane in lanes:
        transcript = pidexd.transcript(run, lane)
        assert transcript.count("started") <= lane["attempts"]
        if lane["status"] == "failed":
            continue
        pinned = {run["pipeline_id"]} if run["subject"]["source"] == "commit" else set()
        assert set(re.findall(r"saw (socket-\d+)", transcript)) == pinned
        text = project.read(lane["artifact"])
        assert "half" not in text
        assert len(re.findall("<!-- ROUTING|## Lanes", text)) == (
            2 if lane["role"] == "merge" else 1
        )
    assert project.artifacts() == sorted(
        os.path.basename(lane["artifact"]) for _, lane in lanes if lane["artifact"]
    )
    assert Counter((row["run_id"], row["lane_key"]) for row in pidexd.metric_rows()) == Counter(
        (run["run_id"], lane["key"]) for run, lane in lanes
    )
    assert project.read("app/db.py") == BUGGY_QUERY
    assert project.git("status", "--porcelain") == "M app/db.py"
