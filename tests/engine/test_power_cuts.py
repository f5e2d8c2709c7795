"""A power cut keeps what was synced, and may leave any other file empty or cut short."""

import os
import signal

import pytest

from pidexd.source import files
from tests.support.installation import APPROVE, writes
from tests.support.pins import Pinner
from tests.support.project import FINDING, routing
from tests.support.waiting import until

REJECT = writes(f"{FINDING}{routing('REJECTED', 'pidex-implementer')}")


def cut_off(pidexd, project):
    """Kill the daemon when one lane has approved, and another is about to reject."""
    pidexd.lanes(quick=APPROVE, slow=pidexd.held_until("go") + REJECT)
    run = pidexd.start().submit(project)
    run = pidexd.until(
        run, lambda run: [x["status"] for x in run["lanes"]] == ["success", "running"]
    )
    pidexd.stop(signal.SIGKILL)
    until(lambda: not pidexd.processes(), "the lanes to die with the daemon", 20)
    pidexd.release("go")
    return run


@pytest.fixture
def synced(monkeypatch):
    """The paths that this process syncs, as they are named at that moment."""
    paths, fsync = set(), os.fsync

    def record(descriptor):
        paths.add(os.readlink(f"/proc/self/fd/{descriptor}"))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    return paths


@pytest.mark.anyio
async def test_every_file_of_a_pin_and_of_its_baseline_is_synced(project, tmp_path, synced):
    pin = await Pinner(tmp_path).pin(project)
    await pin.sync()

    assert list(pin.folder.glob("git/objects/??/*"))
    assert {str(path) for path in (pin.folder.parent, pin.folder, *pin.folder.rglob("*"))} <= synced
    # A baseline is synced under its draft's name.
    packs = os.listdir(f"{pin.snapshot.baseline}/objects/pack")
    assert packs
    assert set(packs) <= {os.path.basename(path) for path in synced}


def test_an_artifact_is_synced_before_it_gets_its_name(tmp_path, synced):
    files.publish(str(tmp_path), "out/review.md", b"text")

    assert synced == {f"{tmp_path}/out/.review.md.tmp"}


@pytest.mark.parametrize("emptied", ["**/*", "git/objects/**/*"])
def test_a_damaged_pin_blocks_its_run(pidexd, project, emptied):
    run = cut_off(pidexd, project)
    for path in (pidexd.private / "pins/runs" / run["run_id"]).glob(emptied):
        if path.is_file():
            path.chmod(0o600)
            os.truncate(path, 0)

    assert pidexd.start().wait(run)["gate"] == "blocked"


def test_a_lane_whose_review_was_lost_does_not_leave_the_gate_to_the_others(pidexd, project):
    run = cut_off(pidexd, project)
    project.write(run["lanes"][1]["assigned_artifact"], "")
    run = pidexd.start().wait(run)

    assert (run["gate"], run["error"]) == ("blocked", "interrupted")
    assert "power cut" in run["message"]
