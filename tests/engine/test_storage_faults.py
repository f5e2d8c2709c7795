"""A locked database and a full disk give a clear error, and never a false `continue`."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from tests.support.installation import APPROVE
from tests.support.needs import need_program, unavailable
from tests.support.waiting import until

pytestmark = pytest.mark.slow

DISK_BYTES = 4 << 20


def post(pidexd, project):
    return pidexd.http("POST", "/v1/runs", {"project": str(project), "trigger": "after-plan"})


def test_a_locked_database_refuses_new_runs_and_holds_back_a_gate(pidexd, project):
    pidexd.lanes(a=pidexd.held_until("go") + APPROVE)
    run = pidexd.until_holding(pidexd.start().submit(project))
    with contextlib.closing(sqlite3.connect(pidexd.private / "pidexd.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        pidexd.release("go")
        status, answer = post(pidexd, project)
        assert (status, answer["error"]["code"]) == (429, "storage-failed")
        assert "is locked by another process" in answer["error"]["message"]
        assert pidexd.get(run)["gate"] is None

    assert pidexd.wait(run)["reviewed"]
    assert len(pidexd.runs()) == 1


class SmallDisk:
    """A tmpfs of a few megabytes over one folder, seen only by the daemon."""

    def __init__(self, pidexd, folder):
        need_program("unshare")
        self._pidexd, self._folder = pidexd, folder
        folder.mkdir(parents=True, exist_ok=True)
        mount = f'mount -t tmpfs -o size={DISK_BYTES} tmpfs "$0" && exec "$@"'
        pidexd.prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(folder)]
        if subprocess.run([*pidexd.prefix, "true"], capture_output=True).returncode:
            unavailable("user namespaces are blocked")
        pidexd.set(fence="manifest")

    def _as_the_daemon_sees_it(self):
        return Path(f"/proc/{self._pidexd.process.pid}/root{self._folder}")

    def fill(self):
        with pytest.raises(OSError, match="No space left"):
            (self._as_the_daemon_sees_it() / "filler").write_bytes(bytes(DISK_BYTES + 1))

    def empty(self):
        (self._as_the_daemon_sees_it() / "filler").unlink()


def test_a_full_state_disk_blocks_the_run_until_there_is_room(pidexd, project):
    disk = SmallDisk(pidexd, pidexd.private)
    pidexd.lanes(a=pidexd.held_until("go") + APPROVE)
    run = pidexd.start().submit(project)
    pidexd.until(run, lambda run: run["lanes"][0]["status"] == "running")
    until(pidexd.processes, "the lane")
    disk.fill()
    pidexd.release("go")
    run = pidexd.wait(run)

    assert run["gate"] == "blocked"
    assert "disk is full" in run["message"]
    status, answer = post(pidexd, project)
    assert (status, answer["error"]["code"]) == (429, "storage-failed")

    disk.empty()
    until(lambda: pidexd.runs()[0]["gate"] == "blocked", "the gate to be stored")
    assert pidexd.review(project)["reviewed"]


def test_a_metric_row_that_cannot_be_written_blocks_the_run(pidexd, project):
    disk = SmallDisk(pidexd, pidexd.state / "metrics")
    pidexd.lanes(a=APPROVE)
    pidexd.start()
    disk.fill()
    run = pidexd.review(project)

    assert (run["gate"], run["error"]) == ("blocked", "storage-failed")
    assert "unknown-plan.jsonl: No space left on device" in run["message"]


def test_a_full_workspace_is_no_advisory_failure(pidexd, project):
    disk = SmallDisk(pidexd, project.path / "agents.output")
    pidexd.lanes(a=APPROVE)
    pidexd.start()
    disk.fill()
    run = pidexd.review(project)

    assert run["gate"] == "blocked", run
    assert "No space left on device" in run["message"]


@pytest.mark.parametrize("fault", ["pipe", "lock", "file for a folder"])
def test_a_metrics_file_that_cannot_be_used_costs_a_warning_and_no_lane(daemon, project, fault):
    daemon.lanes(a=APPROVE, b=APPROVE)
    before = set(daemon.state.glob("metrics/*/*.jsonl"))
    daemon.review(project)
    [path] = set(daemon.state.glob("metrics/*/*.jsonl")) - before

    with path.open("rb") as file:
        if fault == "lock":
            fcntl.flock(file, fcntl.LOCK_EX)
        elif fault == "pipe":
            path.unlink()
            os.mkfifo(path)
        else:
            shutil.rmtree(path.parent)
            path.parent.touch()
        run = daemon.review(project, require_lanes=2)

    assert (run["gate"], run["reviewed"]) == ("continue", True)
    assert any("a metric row was not recorded" in warning for warning in run["warnings"])
