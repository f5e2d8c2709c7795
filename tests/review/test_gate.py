"""From what lanes, the primary and the adjudicator wrote, to the gate."""

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import FINDING, routing

FAIL = "echo '503 Service Unavailable' >&2; exit 1"
REJECT = writes(FINDING + routing("REJECTED"))
CORRECT = "parallel-review-needs-correction"


def outcome(run):
    return run["gate"], run["error"], run["route_to"]


def says(text):
    return f"cat <<'END'\n{text}\nEND\n"


def test_one_failed_lane_is_advisory_and_named_in_the_merge(daemon, project):
    daemon.lanes(good=APPROVE, down=FAIL)
    run = daemon.review(project)

    assert (*outcome(run), run["reviewed"]) == ("continue", None, "pidex-security", True)
    down = run["lanes"][1]
    assert (down["error"], down["warning_type"]) == ("child-pi-failed", "provider-unavailable")
    assert down["message"] == "503 Service Unavailable"
    assert f"`{down['lane_id']}`: failed" in project.read(run["merge_artifact"])


@pytest.mark.parametrize(
    ("script", "gate"),
    [
        (APPROVE + says(FINDING), "needs-correction"),
        (writes("Das geht so nicht.\n" + routing("ABGELEHNT")), "blocked"),
    ],
)
def test_an_approval_does_not_drown_a_misplaced_objection(daemon, project, script, gate):
    daemon.lanes(good=APPROVE, other=script)
    assert daemon.review(project)["gate"] == gate


def test_a_review_that_did_not_happen_is_no_approval(daemon, project):
    daemon.lanes(down=FAIL, silent="true")
    daemon.adjudicator("exit 1")
    run = daemon.review(project, require_lanes=0)

    assert (*outcome(run), run["reviewed"]) == ("continue", None, None, False)
    assert [lane["error"] for lane in run["lanes"]] == [
        "child-pi-failed",
        "expected-output-missing",
    ]
    assert (run["adjudicator"], run["merge_artifact"], project.artifacts()) == (None, None, [])
    assert outcome(daemon.review(project)) == ("blocked", "too-few-lanes", None)


@pytest.mark.parametrize(
    ("script", "verdict", "recovered", "error"),
    [
        (APPROVE + says(routing()), "APPROVED", False, None),
        (APPROVE + says("Done."), "APPROVED", True, None),
        (writes("NO_FINDINGS"), "COMPLETE", True, None),
        (REJECT + says(routing()), "REJECTED", True, None),
        (writes(routing("REJECTED") + routing()), "REJECTED", True, None),
        (writes(f"```\n{routing('REJECTED')}```\n{routing()}"), "APPROVED", True, None),
        (writes(routing("IN_PROGRESS")), None, False, "routing-invalid"),
        (writes(routing("LGTM")), None, False, "routing-invalid"),
        (writes(routing("APPROVED", "pidex-qa")), None, False, "routing-invalid"),
        (writes(" ") + says(routing()), None, False, "expected-output-missing"),
    ],
)
def test_a_lanes_routing(daemon, project, script, verdict, recovered, error):
    daemon.lanes(a=script)
    run = daemon.review(project)
    [lane] = run["lanes"]

    assert (lane["verdict"], lane["routing_recovered"], lane["error"]) == (
        verdict,
        recovered,
        error,
    )
    assert lane["attempts"] == 1
    pointer = f"{lane['lane_id']}: its review was not merged; read {lane['artifact']}"
    assert (pointer in run["warnings"]) == (error == "routing-invalid")


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        ("APPROVED", ("continue", None, "pidex-qa")),
        ("REJECTED", ("needs-correction", CORRECT, "pidex-implementer")),
    ],
)
def test_the_adjudicator_decides(daemon, project, verdict, expected):
    daemon.lanes(a=REJECT)
    daemon.adjudicator(writes(f"Merged.\n{routing(verdict, 'pidex-qa')}"))
    run = daemon.review(project)

    assert outcome(run) == expected
    assert run["adjudicator"]["artifact"] == run["merge_artifact"]


@pytest.mark.parametrize(
    "script", [FAIL, "true", writes("All is well."), writes(routing("IN_PROGRESS", "pidex-qa"))]
)
def test_a_failed_adjudicator_blocks_and_is_not_replaced(daemon, project, script):
    daemon.lanes(a=APPROVE)
    daemon.adjudicator(script)
    run = daemon.review(project)

    assert outcome(run) == ("blocked", "parallel-adjudication-failed", None)
    assert (run["adjudicator"]["model"], run["merge_artifact"]) == ("adjudicator", None)


def test_an_adjudicator_that_hangs_is_timed_out(daemon, project):
    daemon.lanes(a=APPROVE)
    daemon.adjudicator(daemon.held_until("never"), timeout_seconds=1)
    run = daemon.review(project)

    assert outcome(run) == ("blocked", "parallel-adjudication-failed", None)
    assert run["adjudicator"]["warning_type"] == "timeout"


def test_a_broken_route_blocks_before_any_lane_is_paid(daemon, project):
    daemon.lanes(a=APPROVE)
    (daemon.config / "agents.json").write_text("{")
    run = daemon.review(project)

    assert outcome(run) == ("blocked", "parallel-adjudication-failed", None)
    assert "agents.json: line 1" in run["message"]
    assert run["lanes"][0]["attempts"] == 0


@pytest.mark.parametrize("meddler", ["lane", "adjudicator"])
def test_a_broken_fence_blocks_whatever_the_exit_status(daemon, project, meddler):
    need_fence("overlay")
    meddle = "echo stray >> README.md; exit 1"
    daemon.lanes(a=APPROVE, b=meddle if meddler == "lane" else APPROVE)
    daemon.adjudicator(meddle)
    run = daemon.review(project)

    assert outcome(run) == ("blocked", "write-fence-violation", None)
    culprit = run["lanes"][1] if meddler == "lane" else run["adjudicator"]
    assert culprit["fence"]["violations"] == [{"path": "README.md", "change": "modified"}]
    assert project.read("README.md") == "# Shop\n"


def test_a_run_that_the_primary_stopped_shows_its_findings(daemon, project):
    daemon.lanes(a=APPROVE)
    primary = project.primary("REJECTED", "pidex-implementer", FINDING)
    run = daemon.review(project, primary_artifact=primary)

    assert (run["gate"], run["skipped"]) == ("needs-correction", "primary-failed")
    assert [(f["sources"], f["line"], f["blocking"]) for f in run["findings"]] == [
        (["primary"], 2, True)
    ]
