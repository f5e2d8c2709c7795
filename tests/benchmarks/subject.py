"""What pinning a subject costs, in time and in memory."""

import functools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks.bench import NO_OP, ask, medians, megabytes, milliseconds
from tests.support.project import FINDING, Project

_WARM_UP, _QUEUED = 8, 40


def review(pidexd, project, wait=True, **fields):
    request = {"project": str(project), "trigger": "after-implementation", **fields}
    return json.loads(ask(pidexd, "POST", "/v1/runs" + "?wait=true" * wait, request))


def pinned_run(bench):
    """a two-lane run of no-op lanes on a change to 45,000 files, which is new each time"""
    project = bench.tree(45_000)
    with bench.installation(fence="overlay") as pidexd:
        pidexd.lanes(a=NO_OP, b=NO_OP)
        pidexd.start()

        def edit_and_review():
            project.write("src/changed.py", f"x = {time.time()}\n")
            run = review(pidexd, project)
            assert run["reviewed"] and not run["subject"]["stale"]

        try:
            cold = milliseconds(edit_and_review)
            warm, status = medians(
                15, edit_and_review, lambda: project.git("status", "--porcelain")
            )
        finally:
            (project.path / "src/changed.py").unlink()
    bench.compare("the first, cold run", cold, status, "git status")
    bench.compare("warm", warm, status, "git status", at_most=2.5)


def large_requests(bench):
    """a 10 MB diff, and a 2 MB task, each with a finding to check"""
    table = "TABLE = [\n" + "".join(f"{number % 97},\n" for number in range(2_560_000)) + "]\n"
    for name, text, task in (("10 MB diff", table, None), ("2 MB task", "", "no MVP " * 280_000)):
        project = Project.with_a_bug(bench.folder() / "project")
        project.write("app/table.py", text)
        with bench.installation() as pidexd, ThreadPoolExecutor(1) as pool:
            pidexd.lanes(a=f"cat > \"$PIDEX_LANE_ARTIFACT\" <<'END'\n{FINDING}END", b=NO_OP)
            pidexd.start()
            run, slowest = pool.submit(review, pidexd, project, task=task), 0
            while not run.done():
                health = functools.partial(ask, pidexd, "GET", "/v1/health")
                slowest = max(slowest, milliseconds(health))
                time.sleep(0.02)
            assert run.result()["gate"] == "needs-correction"
            status = Path(f"/proc/{pidexd.process.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
        bench.bound(f"{name}, peak memory", peak, 250, "MiB")
        bench.bound(f"{name}, slowest /v1/health", slowest, 1000, "ms")


def queued_runs(bench):
    """runs that wait for a slot, each with a change that fills a prompt"""
    project = Project.with_a_bug(bench.folder() / "project")
    change = "".join(f"value_{n} = compute(table[{n}], 'row number {n}')\n" for n in range(7000))
    with bench.installation(max_concurrency=1) as pidexd:
        pidexd.lanes(a=pidexd.held_until("never"), b=NO_OP, timeout=600)
        pidexd.start()

        def memory_after(count):
            for _ in range(count):
                project.write("app/db.py", f"run = {time.time()}\n{change}")
                review(pidexd, project, wait=False)
            time.sleep(1)
            return megabytes(pidexd.process.pid)

        before = memory_after(_WARM_UP)
        each = (memory_after(_QUEUED) - before) / _QUEUED
    bench.bound("memory for each queued run", each, 0.5, "MiB")
