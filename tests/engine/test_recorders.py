"""Outcomes that reach status.json at the same time."""

import asyncio
from pathlib import Path

import pytest

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.files import locked
from pidexd.engine.recorders import HealthRecorder
from pidexd.engine.store.database import Database
from pidexd.health.alerts.outbox import Alerts
from pidexd.health.status import LaneHealth, cooldown_end
from pidexd.records.run import Lane, Run
from tests.support.installation import APPROVE, REVIEWER


class Rig:
    def __init__(self, root):
        self.places = Places(str(root))
        self.database = Database(self.places.database)
        self.health = LaneHealth(self.places)
        alerts = Alerts(self.database, self.places, Settings, self.health)
        self._recorder = HealthRecorder(self.health, alerts, Settings)

    def finish(self, model, status="success", **outcome):
        """A task that gives the run, and the lane's entry as it was when the recorder returned."""
        names = {"lane_id": model, "key": model, "agent": REVIEWER, "provider": "p", "model": model}
        lane = Lane(**names, assigned_artifact="a.md", status=status, **outcome)
        # A test's failure sends no alert.
        run = Run(kind="test", project="/shop", trigger="after-plan", lanes=[lane])

        async def record():
            await self._recorder.lane_finished(run, lane)
            return run, self.entry(model)

        return asyncio.create_task(record())

    def entry(self, model):
        return self.health.read()[0]["lanes"].get(f"{REVIEWER}:p:{model}")


@pytest.fixture
def rig(tmp_path):
    made = Rig(tmp_path)
    yield made
    made.database.close()


async def test_each_lane_of_a_crowd_waits_for_its_write(rig):
    tasks = [rig.finish(f"m{number}") for number in range(20)]

    entries = [entry for _, entry in await asyncio.gather(*tasks)]
    assert {entry["last_status"] for entry in entries} == {"success"}


async def test_a_waiting_success_does_not_end_a_later_failure_s_cooldown(rig):
    failure = {"warning_type": "auth-failed", "message": "401"}

    await asyncio.gather(rig.finish("m"), rig.finish("m", "failed", **failure))

    assert rig.entry("m")["last_success_at"]
    assert cooldown_end(rig.entry("m"))


async def test_successes_that_come_while_the_file_is_locked_are_all_kept(rig):
    with locked(f"{rig.places.private}/status.json.lock"):
        tasks = [rig.finish(model) for model in "abc"]
        await asyncio.sleep(0)
        assert not any(task.done() for task in tasks)

    assert [entry["last_status"] for _, entry in await asyncio.gather(*tasks)] == ["success"] * 3


async def test_every_run_is_told_when_its_write_fails(rig):
    Path(rig.places.status_file).mkdir(parents=True)

    for run, _ in await asyncio.gather(rig.finish("a"), rig.finish("b")):
        assert "lane health was not recorded" in run.warnings[0]


def test_a_wide_run_s_health_is_on_disk_when_it_shows_finished(pidexd, project, overlay):
    lanes = [pidexd.script(f"m{number}", pidexd.held_until("go") + APPROVE) for number in range(16)]
    pidexd.set(max_concurrency=16)
    run = pidexd.start().until_holding(pidexd.submit(project, lanes=lanes), 16)

    pidexd.release("go")

    assert pidexd.wait(run)["gate"] == "continue"
    assert [lane["last_status"] for lane in pidexd.status()["lanes"].values()] == ["success"] * 16
