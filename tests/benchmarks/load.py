"""The daemon under load, at rest, and after a long life."""

import contextlib
import functools
import operator
import os
import shutil
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from pidexd.core.text import count
from tests.benchmarks.bench import (
    NO_OP,
    ask,
    cpu_seconds,
    medians,
    megabytes,
    milliseconds,
    review_plan,
)
from tests.benchmarks.fence_cost import bare_bwrap

_FLAT = 1.25
_IDLE_SECONDS = 30


@contextlib.contextmanager
def probing(pidexd):
    """Asks for the daemon's health all the while. Gives a function that returns the p99."""
    samples, stop = [], threading.Event()

    def probe():
        while not stop.wait(0.01):
            samples.append(milliseconds(lambda: ask(pidexd, "GET", "/v1/health")))

    thread = threading.Thread(target=probe)
    thread.start()
    try:
        yield lambda: statistics.quantiles(samples, n=100, method="inclusive")[98]
    finally:
        stop.set()
        thread.join()


def many_lanes(bench):
    """128 lanes that sleep 5 s, all at once"""
    project, sleeper = bench.tree(45_000), ["sh", "-c", f"sleep 5; {NO_OP}"]
    settings = {"fence": "overlay", "max_concurrency": 128, "runners.sleep.command": sleeper}
    with bench.installation(**settings) as pidexd:
        pidexd.lanes(models=[("sleep", "a"), ("sleep", "b")])
        review_plan(pidexd.start(), project)

        def one_run():
            run = review_plan(pidexd, project, lanes=[f"sleep/{n}" for n in range(128)])
            assert [lane["status"] for lane in run["lanes"]] == ["success"] * 128

        def many_runs():
            runs = [pidexd.submit(project, "after-plan") for _ in range(64)]
            lanes = [lane for run in runs for lane in pidexd.wait(run)["lanes"]]
            assert [lane["status"] for lane in lanes] == ["success"] * 128

        for shape, work in (("as 64 runs", many_runs), ("as one run", one_run)):
            with probing(pidexd) as p99:
                [took] = medians(3, work)
            bench.compare(shape, took, 5000, "the sleep", at_most=1.25)
            bench.bound("the socket's p99 meanwhile", p99(), 50, "ms")
    sandboxes = [bare_bwrap(bench, project, sleeper[-1]) for _ in range(128)]
    with ThreadPoolExecutor(128) as pool:
        [floor] = medians(3, lambda: list(pool.map(operator.call, sandboxes)))
    bench.compare("bare bwrap, without pidexd", floor, 5000, "the sleep")


def share_of_a_core(pidexd):
    time.sleep(3)
    before = cpu_seconds(pidexd.process.pid)
    time.sleep(_IDLE_SECONDS)
    return 100 * (cpu_seconds(pidexd.process.pid) - before) / _IDLE_SECONDS


def idle(bench):
    """at rest after one run, with the dashboard on and an event file watched"""
    project = bench.tree(10)
    with bench.installation() as pidexd:
        pidexd.lanes(a=NO_OP, b=NO_OP)
        pidexd.start().emit(project, "pipeline_started")
        review_plan(pidexd, project)
        bench.bound("processor", share_of_a_core(pidexd), 0.5, "% of a core")
        bench.bound("resident memory", megabytes(pidexd.process.pid), 80, "MiB")


def start_ups(*installations, first=False):
    """For each, the median time from starting its daemon to the first answer. They take turns."""

    def start_up(pidexd):
        if first:
            shutil.rmtree(pidexd.private, ignore_errors=True)
        took = milliseconds(pidexd.start)
        pidexd.stop()
        return took

    return medians(15, *installations, measure=start_up)


def many_runs(bench):
    """10,000 one-lane runs in one daemon, against its first 1,000"""
    project = bench.tree(10)

    def after(pidexd, runs):
        review = functools.partial(review_plan, pidexd, project)
        took = statistics.median([milliseconds(review) for _ in range(runs)][-1000:])
        pid = pidexd.process.pid
        return took, megabytes(pid), len(os.listdir(f"/proc/{pid}/fd"))

    with (
        bench.installation(fence="overlay") as pidexd,
        bench.installation(fence="overlay") as unused,
    ):
        pidexd.lanes(a=NO_OP)
        first, last = after(pidexd.start(), 1000), after(pidexd, 9000)
        pidexd.stop()
        full, empty = start_ups(pidexd, unused)
    names = (("a run", "ms"), ("resident memory", "MiB"), ("open files", "files"))
    for (what, unit), late, early in zip(names, last, first, strict=True):
        bench.compare(what, late, early, "at 1,000 runs", at_most=_FLAT, unit=unit)
    bench.compare("start-up", full, empty, "with no runs", at_most=_FLAT)


def old_rows(bench):
    """100,000 old event rows, against none"""
    project = bench.tree(10)
    for files in (1, 2000):
        with bench.installation() as old, bench.installation() as new:
            row = old.row(project, "pipeline_stage_completed", timestamp="2020-01-01T00:00:00Z")
            for index in range(files):
                path = old.events.with_name(f"p{index + 1}.jsonl")
                old.append(row * (100_000 // files), path)
                os.utime(path, (1e9, 1e9))
            new.append("")
            os.sync()
            figures = {
                ("first start", "ms"): start_ups(old, new, first=True),
                ("later start", "ms"): start_ups(old, new),
                ("resident memory", "MiB"): [megabytes(i.start().process.pid) for i in (old, new)],
            }
            where = f"in {count(files, 'file')}"
            for (what, unit), pair in figures.items():
                bench.compare(f"{where}, {what}", *pair, "with none", at_most=_FLAT, unit=unit)
            bench.bound(f"{where}, idle", share_of_a_core(old), 0.5, "% of a core")
