"""What each version stored opens whole: its runs, its pins, its fingerprints and its dismissals."""

import contextlib
import json
import sqlite3

import pytest

from pidexd.engine.store.database import MIGRATIONS
from tests.engine.store.dump import PROVEN, add_calculator, install_dump, shop
from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import BUGGY_LINE, FINDING, SAFE_QUERY, routing

VERSIONS = range(1, len(list(MIGRATIONS.glob("*.sql"))) + 1)


@pytest.fixture
def project(tmp_path):
    need_fence("overlay")
    return shop(tmp_path / "shop")


def holds(served, stored):
    """Later versions may add fields, but each stored one is served as it was."""
    if isinstance(stored, dict):
        return all(holds(served[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(served) == len(stored) and all(map(holds, served, stored))
    return served == stored


def states(findings):
    return {finding["fingerprint"]: finding["state"] for finding in findings}


def start_with_approving_lanes(pidexd, runs):
    pidexd.lanes(a=APPROVE)
    pidexd.start()
    for run in runs:
        pidexd.wait(run)


@pytest.mark.parametrize("version", VERSIONS)
def test_runs_resume_and_dismissals_hold(pidexd, project, version):
    *finished, review, batch = install_dump(pidexd, project, version)
    name = finished[0]["findings"][0]["fingerprint"]
    pidexd.lanes(a="cat app/db.py\n" + writes(FINDING + routing("APPROVED_WITH_COMMENTS")))
    if version > 1:
        # Only the stored pin still has the defect.
        project.write("app/db.py", SAFE_QUERY)
    pidexd.start()

    for run in finished:
        assert holds(pidexd.get(run), run)
    assert pidexd.wait(batch)["gate"] == "continue"
    resumed = pidexd.wait(review)
    assert (resumed["gate"], resumed["resumes"]) == ("continue", 1)
    assert BUGGY_LINE in pidexd.transcript(resumed, resumed["lanes"][0])
    assert states(resumed["findings"]) == {name: "dismissed"}
    assert resumed["findings"][0]["dismissed"] == "checked by the caller"
    [dismissal] = pidexd.ok("GET", f"/v1/dismissals?project={project}")["dismissals"]
    assert (dismissal["fingerprint"], dismissal["reason"]) == (name, "checked by the caller")
    records = pidexd.ok("GET", "/v1/lanes?days=100000")["lanes"]
    assert [lane["failures"] for lane in records if lane["lane_id"].endswith(":b")] == [1]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_finding_is_open_and_stops_the_next_round(pidexd, project, version):
    first, *others = install_dump(pidexd, project, version)
    name = first["findings"][0]["fingerprint"]
    start_with_approving_lanes(pidexd, others)
    assert states(pidexd.get(first)["findings"]) == {name: "open"}

    def next_round():
        return pidexd.review(project, pipeline_id=first["pipeline_id"])

    assert next_round()["gate"] == "continue", "the dump holds its dismissal"
    assert pidexd.cli("dismiss", name, "--undo", cwd=project.path).returncode == 0
    project.write("app/other.py", "unrelated = True\n")
    run = next_round()
    assert (run["gate"], states(run["findings"])) == ("needs-correction", {name: "open"})

    project.write("app/db.py", f"{SAFE_QUERY}# Mended.\n")
    run = next_round()
    assert (run["gate"], states(run["gone_findings"])) == ("continue", {name: "fixed"})


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_a_stored_proof_gives_its_patch_and_runs_again(pidexd, project, version):
    runs = install_dump(pidexd, project, version)
    [name] = (f["fingerprint"] for f in runs[2]["findings"] if f["proof_status"] == "proven")
    start_with_approving_lanes(pidexd, runs)
    assert [found["state"] for found in pidexd.get(runs[2])["gone_findings"]] == ["fixed"]
    add_calculator(project)

    def next_round():
        return pidexd.review(project, pipeline_id=runs[2]["pipeline_id"])

    run = next_round()
    assert (run["gate"], states(run["findings"])[name]) == ("needs-correction", "open")
    pidexd.lanes(a=writes(PROVEN + routing("REJECTED")))
    [repeated] = (found for found in next_round()["findings"] if found["round"] == "open")
    assert repeated["fingerprint"] == name

    pidexd.lanes(a=APPROVE)
    done = pidexd.cli("fix", runs[2]["run_id"], "--apply", cwd=project.path)
    assert done.returncode == 0, done.stderr
    [fixed] = (found for found in next_round()["gone_findings"] if found["fingerprint"] == name)
    assert fixed["cleared_by"] == "its proof"


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_lanes_stored_record_is_kept_and_counts_no_finding_twice(pidexd, project, is_pruned):
    install_dump(pidexd, project, 2)
    with contextlib.closing(sqlite3.connect(pidexd.private / "pidexd.db")) as database, database:
        [sums] = database.execute("SELECT sum(findings), sum(proven) FROM lane_outcomes")
        database.execute("DELETE FROM runs WHERE ? OR finished_at IS NULL", [is_pruned])
    [lane, _] = json.loads(pidexd.cli("lanes", "--days", "100000", "--json").stdout)["lanes"]
    counted = (lane["findings"], round(lane["share_proven"] * lane["findings"]))
    assert sums == (6, 2)
    assert counted == (sums if is_pruned else (4, 1))
