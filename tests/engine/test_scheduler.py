import asyncio

import pytest

from pidexd.engine.scheduler import Scheduler
from tests.support.installation import APPROVE


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


class Lanes:
    """Each is named by its run's letter and a digit, and holds its slot until it is ended."""

    def __init__(self, limit):
        self.scheduler = Scheduler(limit)
        self.started = []
        self.tasks = {}
        self._ends = {}

    async def add(self, *names):
        for name in names:
            self._ends[name] = asyncio.Event()
            self.tasks[name] = asyncio.create_task(self._lane(name))
        await settle()

    async def end(self, *names):
        for name in names:
            self._ends[name].set()
            await settle()

    async def _lane(self, name):
        async with self.scheduler.slot(name[0], name.partition("@")[2]):
            self.started.append(name)
            await self._ends[name].wait()
            if name.endswith("!"):
                raise RuntimeError(name)

    @property
    def load(self):
        return self.scheduler.running, self.scheduler.waiting


async def test_the_bound_holds_across_runs():
    lanes = Lanes(2)
    await lanes.add("a1", "b1", "c1", "d1")
    assert (lanes.started, lanes.load) == (["a1", "b1"], (2, 2))

    await lanes.end("b1")
    assert (lanes.started, lanes.load) == (["a1", "b1", "c1"], (2, 1))

    await lanes.end("a1", "c1", "d1")
    assert lanes.load == (0, 0)


async def test_other_work_goes_on_between_the_starts_of_many_lanes():
    lanes = Lanes(50)
    adding = asyncio.create_task(lanes.add(*(f"a{number}" for number in range(50))))

    counts_seen = {0}
    while len(lanes.started) < 50:
        await asyncio.sleep(0)
        counts_seen.add(len(lanes.started))

    await adding
    assert counts_seen == set(range(51))


async def test_runs_take_turns_at_a_single_slot():
    lanes = Lanes(1)
    await lanes.add("a1", "a2", "a3", "a4", "b1", "b2", "c1")

    for _ in range(7):
        await lanes.end(lanes.started[-1])

    assert lanes.started == ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]


async def test_a_project_with_one_run_does_not_wait_behind_another_s_queue():
    lanes = Lanes(2)
    await lanes.add(*(f"{run}1@busy" for run in "abcdef"), "x1@quiet", "y1@quiet", "z1@third")

    for number in range(9):
        await lanes.end(lanes.started[number])

    projects = [name.partition("@")[2] for name in lanes.started]
    assert projects[:6] == ["busy", "busy", "quiet", "third", "busy", "quiet"]
    assert lanes.load == (0, 0)


async def test_a_free_slot_goes_to_the_run_that_holds_fewest():
    lanes = Lanes(4)
    await lanes.add("a1", "a2", "a3", "a4", "a5", "b1", "b2", "b3")

    await lanes.end("a1", "a2", "a3")

    assert lanes.started[4:] == ["b1", "b2", "a5"]


async def test_a_cancelled_or_failed_lane_loses_no_slot():
    lanes = Lanes(1)
    await lanes.add("a1", "b1", "c!", "d1")

    lanes.tasks["b1"].cancel()
    await settle()
    assert lanes.load == (1, 2)
    lanes.tasks["a1"].cancel()
    await settle()
    await lanes.end("c!")

    assert (lanes.started, lanes.load) == (["a1", "c!", "d1"], (1, 0))
    with pytest.raises(RuntimeError):
        await lanes.tasks["c!"]


async def test_a_slot_granted_to_a_lane_as_it_is_cancelled_is_passed_on():
    lanes = Lanes(1)
    await lanes.add("a1", "b1", "c1")

    lanes.scheduler.resize(2)
    lanes.tasks["b1"].cancel()
    await settle()

    assert (lanes.started, lanes.load) == (["a1", "c1"], (2, 0))


async def test_a_larger_bound_acts_at_once_and_a_smaller_one_stops_nothing():
    lanes = Lanes(1)
    await lanes.add("a1", "a2", "a3", "a4")

    lanes.scheduler.resize(3)
    assert lanes.load == (3, 1)
    lanes.scheduler.resize(1)
    await lanes.end("a1", "a2")
    assert lanes.load == (1, 1)

    await lanes.end("a3")
    assert lanes.started == ["a1", "a2", "a3", "a4"]


async def test_draining_waits_for_what_runs_and_starts_nothing():
    lanes = Lanes(1)
    await lanes.add("a1", "a2")
    draining = asyncio.create_task(lanes.scheduler.drain())
    await settle()
    assert not draining.done()

    await lanes.end("a1")

    assert draining.done()
    assert lanes.started == ["a1"]


def test_the_daemon_runs_lanes_side_by_side_up_to_its_bound(pidexd, project, overlay):
    pidexd.set(max_concurrency=2)
    lanes = [pidexd.script(name, pidexd.held_until("go") + APPROVE) for name in "abc"]

    run = pidexd.until_holding(pidexd.start().submit(project, lanes=lanes), lanes=2)
    assert [lane["status"] for lane in run["lanes"]] == ["running", "running", "queued"]

    pidexd.release("go")
    assert [lane["status"] for lane in pidexd.wait(run)["lanes"]] == ["success"] * 3
