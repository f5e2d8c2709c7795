"""From a trigger to the first thing that its lane does, against a task queue."""

import contextlib
import functools
import json
import os
import random
import statistics
import subprocess
import time

from tests.benchmarks.bench import ask, review_plan
from tests.support.waiting import until

CLOCK = "date +%s%N"
_ROUNDS = 40


def delay(trigger):
    """`trigger` starts the work, waits for it, and returns the clock that it printed."""
    chance, samples = random.Random(1), []
    for _ in range(_ROUNDS + 1):
        # At no fixed point of anyone's polling cycle.
        time.sleep(chance.uniform(0.1, 0.4))
        began = time.time_ns()
        samples.append((int(trigger()) - began) / 1e6)
    return statistics.median(samples[1:])


@contextlib.contextmanager
def pueue(folder):
    shared = {"pueue_directory": str(folder), "runtime_directory": str(folder)}
    (folder / "pueue.yml").write_text(json.dumps({"shared": shared}))
    environment = {**os.environ, "HOME": str(folder), "PUEUE_CONFIG_PATH": f"{folder}/pueue.yml"}
    run = functools.partial(subprocess.run, env=environment, capture_output=True)
    clock = folder / "clock"

    def add():
        clock.unlink(missing_ok=True)
        run(["pueue", "add", f"{CLOCK} > {clock}"], check=True)
        return until(lambda: clock.exists() and clock.read_text())

    with subprocess.Popen(["pueued"], env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            until(lambda: run(["pueue", "status"]).returncode == 0, "pueued")
            yield add
        finally:
            server.terminate()


def lane_start(bench):
    """from a trigger to its lane's start, 45,000 files"""
    project = bench.tree(45_000)
    with bench.installation(fence="overlay") as pidexd:
        pidexd.lanes(a=f'{CLOCK} > "$PIDEX_LANE_ARTIFACT"')
        pidexd.start()

        def by_socket():
            return project.read(review_plan(pidexd, project)["lanes"][0]["artifact"])

        def newest():
            return json.loads(ask(pidexd, "GET", "/v1/runs?limit=1"))["runs"][0]

        def by_row():
            metadata = {"trigger": "after-plan", "inputs": ["agents.output/plan.md"]}
            name = str(time.time_ns())
            pidexd.emit(project, "parallel_trigger", pipeline_id=name, metadata=metadata)
            # Asking at once would take the daemon's time, which is being measured.
            time.sleep(0.1)
            run = until(lambda: (run := newest())["pipeline_id"] == name and run)
            return project.read(pidexd.wait(run)["lanes"][0]["artifact"])

        socket, row = delay(by_socket), delay(by_row)
    with pueue(bench.folder()) as add:
        baseline = delay(add)
    bench.compare("from a socket request", socket, baseline, "pueue add", faster=5)
    bench.compare("from an event row", row, baseline, "pueue add", faster=2)
