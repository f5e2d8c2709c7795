"""How many real Pi lanes this machine carries at once, and what gives out first."""

import contextlib
import time
from pathlib import Path

from tests.benchmarks.bench import cpu_seconds
from tests.benchmarks.load import probing
from tests.support.provider import Provider, bash, pi_review
from tests.support.waiting import until

_WIDTHS = (1, 8, 32, 64, 128, 256)


def available_megabytes():
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) / 1024


def real_lanes(bench):
    """real Pi lanes that are all alive at once, against a scripted provider"""
    project, each = bench.tree(45_000), 0
    with (
        contextlib.closing(Provider(bench.folder() / "provider")) as provider,
        bench.installation(fence="overlay", max_concurrency=256) as pidexd,
    ):
        provider.serve_pi(pidexd, [f"m{index}" for index in range(max(_WIDTHS))])
        pidexd.lanes(timeout=900)
        pidexd.start()
        for width in _WIDTHS:
            if width * each > 0.7 * available_megabytes():
                print(f"  {width} lanes: not tried, as they would need over 70% of free memory")
                break
            each = _carry(pidexd, provider, project, width)


def _carry(pidexd, provider, project, width):
    """Each lane waits in a tool call until all have got that far. Returns one lane's memory."""
    models, latch = [f"m{index}" for index in range(width)], pidexd.folder / f"latches/{width}"
    hold = bash(f"until [ -e {latch} ]; do sleep 1; done")
    provider.script(**dict.fromkeys(models, pi_review(before=[hold])))
    log = provider.folder / "requests.jsonl"
    log.write_text("")
    free, cpu, began = available_megabytes(), cpu_seconds(pidexd.process.pid), time.monotonic()
    with probing(pidexd) as p99:
        run = pidexd.submit(project, "after-plan", lanes=[f"mock/{model}" for model in models])
        until(lambda: time.sleep(0.1) or log.read_bytes().count(b"\n") >= width, "lanes", 600)
        started = time.monotonic() - began
        time.sleep(2)
        each = (free - available_megabytes()) / width
        latch.touch()
        succeeded = sum(lane["status"] == "success" for lane in pidexd.wait(run)["lanes"])
    print(
        f"  {succeeded} of {width} succeeded, all started in {started:.1f} s, "
        f"{each:.0f} MiB each, daemon {cpu_seconds(pidexd.process.pid) - cpu:.1f} s of processor, "
        f"socket p99 {p99():.0f} ms",
        flush=True,
    )
    return each
