"""Run the benchmarks: python -m tests.benchmarks [NAME ...]

Each figure is a ratio against a baseline that is measured in the same run.
"""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from pidexd.core.files import remove_tree
from tests.benchmarks import (
    fence_cost,
    isolation,
    latency,
    load,
    pi_capacity,
    proofs,
    run_cost,
    subject,
)
from tests.benchmarks.bench import Bench

BENCHMARKS = {
    "overlay": fence_cost.overlay,
    "isolated": isolation.isolated,
    "untrusted": isolation.untrusted,
    "manifest": fence_cost.manifest,
    "run": run_cost.whole_run,
    "pinned": subject.pinned_run,
    "large": subject.large_requests,
    "queued": subject.queued_runs,
    "disabled": run_cost.disabled_trigger,
    "eligible": run_cost.eligible,
    "cold": run_cost.cold_review,
    "hook": run_cost.idle_hook,
    "start": latency.lane_start,
    "wide": load.many_lanes,
    "idle": load.idle,
    "runs": load.many_runs,
    "history": load.old_rows,
    "proofs": proofs.accuracy,
    "proof-cost": proofs.overhead,
    "pi": pi_capacity.real_lanes,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--trees", type=Path, help="keep the generated trees here for next time")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark called {unknown.pop()}")
    print(f"{os.cpu_count()} cores, Linux {platform.release()}, Python {platform.python_version()}")
    folder = Path(tempfile.mkdtemp(prefix="pidexd-bench-"))
    bench = Bench(folder, options.trees or folder)
    try:
        for name in options.names or BENCHMARKS:
            print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
            BENCHMARKS[name](bench)
    finally:
        remove_tree(folder)
    print(f"\n{bench.misses} targets missed")


main()
