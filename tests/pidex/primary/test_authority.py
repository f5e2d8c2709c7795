"""What the primary decides, whatever the lanes and the adjudicator say."""

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.pidex_reviews import ACTIVE, DEFERRED, outcome_block, review_rows
from tests.support.project import FINDING, SAFE_QUERY, routing

PRIMARY = "agents.output/code-review/1.md"
APPROVAL, REJECTION = outcome_block("APPROVED"), outcome_block("REJECTED", ACTIVE)
LENIENT = writes("All is well.\n" + routing("APPROVED", "pidex-security"))
OBJECT = writes(FINDING + routing("REJECTED"))
BACK, TO_USER = ("needs-correction", "pidex-implementer"), ("needs-correction", "user")


def gate(run):
    return run["gate"], run["route_to"]


def hand_in(daemon, run, project, text):
    body = {"primary_artifact": project.write(PRIMARY, text)}
    return daemon.wait(daemon.ok("POST", f"/v1/runs/{run['run_id']}/primary", body))


@pytest.fixture
def rule(daemon, project, request):
    """Appends PIDEX's rows for one attempt, and gives the request fields of that pipeline."""
    pipeline_id = f"p{abs(hash(request.node.name))}"
    path = daemon.events.with_name(f"{pipeline_id}.jsonl")
    daemon.append(daemon.row(project, "pipeline_started", pipeline_id=pipeline_id), path)

    def append(outcome, text):
        daemon.append(review_rows(outcome, text), path)
        return {"pipeline_id": pipeline_id, "primary_artifact": project.write(PRIMARY, text)}

    return append


@pytest.mark.parametrize("lanes", ["approve", "fail", "minimal", "no-diff", "off", "adjudicated"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (REJECTION, BACK),
        ("", BACK),
        (outcome_block("APPROVED", disposition="scope_expansion"), TO_USER),
    ],
    ids=["rejection", "empty", "expansion"],
)
def test_a_late_primary_decides_whatever_became_of_the_lanes(
    daemon, project, lanes, text, expected
):
    if lanes != "off":
        daemon.lanes(a="exit 1" if lanes == "fail" else APPROVE)
    if lanes == "adjudicated":
        daemon.adjudicator(LENIENT)
    if lanes == "no-diff":
        project.write("app/db.py", SAFE_QUERY)
    task = "A quick fix" if lanes == "minimal" else None
    started = daemon.submit(project, await_primary=True, task=task)
    daemon.until(started, lambda run: run["state"] in ("waiting-for-primary", "finished"))

    run = hand_in(daemon, started, project, text)

    assert gate(run) == expected
    assert gate(daemon.get(run)) == expected
    if lanes == "adjudicated":
        merge = project.read(run["merge_artifact"])
        assert merge.count("<!-- ROUTING") == 1
        assert f"<!-- ROUTING\nverdict: REJECTED\nroute_to: {expected[1]}\n" in merge
        assert any("the adjudicator approved, but" in warning for warning in run["warnings"])


def test_a_blocks_approval_passes_with_its_deferred_finding(daemon, project):
    daemon.lanes(a=APPROVE)
    primary = project.write(PRIMARY, outcome_block("APPROVED_WITH_COMMENTS", DEFERRED))

    run = daemon.review(project, primary_artifact=primary)

    assert gate(run) == ("continue", "pidex-security")
    [finding] = run["findings"]
    assert (finding["title"], finding["disposition"]) == ("F-2: Names are not escaped", "deferred")


@pytest.mark.parametrize("text", [REJECTION, ""])
def test_an_approval_that_is_rewritten_while_the_merge_is_made_does_not_count(
    daemon, project, text
):
    latch = f"merge-{len(text)}"
    daemon.lanes(a=APPROVE)
    daemon.adjudicator(daemon.held_until(latch) + LENIENT)
    started = daemon.submit(project, primary_artifact=project.write(PRIMARY, APPROVAL))
    daemon.until(
        started,
        lambda run: run["adjudicator"] and "holding" in daemon.transcript(run, run["adjudicator"]),
    )

    project.write(PRIMARY, text)
    daemon.release(latch)

    assert daemon.wait(started)["gate"] in ("needs-correction", "blocked")


@pytest.mark.parametrize("route", ["pidex-security", "pidex-qa", "pidex-uat"])
def test_a_rejection_never_names_a_forward_route(daemon, project, route):
    daemon.lanes(a=OBJECT)
    daemon.adjudicator(writes("No.\n" + routing("REJECTED", route)))

    assert gate(daemon.review(project, next_phase="pidex-qa")) == BACK


def test_after_a_third_rejection_the_pipeline_goes_on_with_warnings(daemon, project, rule):
    daemon.lanes(a=OBJECT)

    run = daemon.review(project, await_primary=True, **rule("closed", REJECTION))

    assert (*gate(run), run["error"]) == ("continue", "pidex-security", None)
    assert any("wiki/tbr/" in warning for warning in run["warnings"])
    assert any("script:a rejected" in warning for warning in run["warnings"])


def test_a_correction_after_the_approval_needs_a_lane_and_is_never_minimal(daemon, project, rule):
    daemon.lanes(a=OBJECT)
    fields = rule("APPROVED", APPROVAL)
    assert gate(daemon.review(project, **fields)) == BACK

    daemon.lanes(b="exit 1")
    failed = daemon.review(project, **fields)
    daemon.lanes(c=APPROVE)
    project.write("app/db.py", f"{SAFE_QUERY}LIMIT = 1\n")
    passed = daemon.review(project, task="A quick fix", **fields)

    assert (failed["gate"], failed["error"]) == ("blocked", "too-few-lanes")
    assert (passed["gate"], passed["reviewed"], passed["corrections"]) == ("continue", True, 1)
