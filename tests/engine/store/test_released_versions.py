"""What each released version stored opens whole. Never edit the dumps beside this file."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from pidexd.engine.store.database import MIGRATIONS
from tests.support.installation import writes
from tests.support.project import FINDING, routing


def holds(served, stored):
    """Everything stored is served unchanged. Fields may have been added."""
    if isinstance(stored, dict):
        return all(key in served and holds(served[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(served) == len(stored) and all(map(holds, served, stored))
    return served == stored


@pytest.mark.parametrize("version", range(1, len(list(MIGRATIONS.glob("*.sql"))) + 1))
def test_runs_resume_and_dismissals_hold(pidexd, project, version):
    dump = Path(__file__).with_name(f"version-{version}.sql").read_text()
    pidexd.private.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(pidexd.private / "pidexd.db")) as database:
        database.executescript(dump.replace("/srv/shop", str(project)))
        rows = database.execute("SELECT run FROM runs ORDER BY seq")
        finished, review, batch = (json.loads(run) for (run,) in rows)
    # The unfinished review names the commit of the repository that it was made in.
    base = review["subject"]["base"]
    with contextlib.closing(sqlite3.connect(pidexd.private / "pidexd.db")) as database, database:
        head = project.git("rev-parse", "HEAD")
        database.execute("UPDATE runs SET run = replace(run, ?, ?) WHERE seq = 2", (base, head))
    pidexd.set(retention_days=100_000)
    pidexd.lanes(a=writes(FINDING + routing("APPROVED_WITH_COMMENTS")))
    pidexd.start()

    assert holds(pidexd.get(finished), finished)
    assert pidexd.wait(batch)["lanes"][0]["status"] == "success"
    resumed = pidexd.review(project, idempotency_key="k1")
    assert (resumed["run_id"], resumed["gate"]) == (review["run_id"], "continue")
    assert resumed["findings"][0]["dismissed"] == "checked by the caller"
    records = pidexd.ok("GET", "/v1/lanes?days=100000")["lanes"]
    assert [lane["failures"] for lane in records if lane["lane_id"].endswith(":b")] == [1]
