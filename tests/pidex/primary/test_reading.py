"""What a primary's artifact and PIDEX's ruling come to."""

import hashlib
import json

import pytest

from pidexd.pidex.primary.outcome_block import read_primary_findings
from pidexd.pidex.primary.reading import judge_primary
from pidexd.pidex.primary.rulings import (
    GateRecord,
    OpenPipeline,
    open_pipeline,
    plan_of,
    read_gate,
)
from pidexd.records.run import Primary
from tests.support.pidex_reviews import ACTIVE, DEFERRED, outcome_block, review_rows
from tests.support.project import FINDING, routing

APPROVAL, REJECTION = outcome_block("APPROVED"), outcome_block("REJECTED", ACTIVE)


def judged(text, record=None, **known):
    data = text.encode() if isinstance(text, str) else text
    return judge_primary(Primary(state="ready", artifact="a.md", **known), data, record)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (f"# Review\n{APPROVAL}", "APPROVED"),
        (outcome_block("APPROVED_WITH_COMMENTS", DEFERRED), "APPROVED_WITH_COMMENTS"),
        (APPROVAL + routing("IN_PROGRESS"), "APPROVED"),
        (APPROVAL.replace("\n", "\r\n").encode("utf-8-sig"), "APPROVED"),
        (REJECTION.encode("utf-16"), "REJECTED"),
        (REJECTION + routing("APPROVED"), "REJECTED"),
        (REJECTION + routing("COMPLETE"), "REJECTED"),
        (APPROVAL + routing("REJECTED"), "REJECTED"),
        (APPROVAL + REJECTION + routing("APPROVED"), "REJECTED"),
        (outcome_block("REJECTED", note="extra") + routing("APPROVED"), "REJECTED"),
        (REJECTION.removesuffix("```\n"), "REJECTED"),
        (f"```text\n  ```pidex-review-outcome-v1\n```\n{routing('APPROVED')}", "APPROVED"),
        (f"Verdict: REJECTED\n{routing('COMPLETE')}", "REJECTED"),
        (f"NO_FINDINGS\n{routing('COMPLETE')}", "COMPLETE"),
    ],
)
def test_the_verdict(text, verdict):
    primary = judged(text)

    assert (primary.verdict, primary.unreadable) == (verdict, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no text"),
        (" \n\n---\n", "no text"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "no text"),
        (routing("IN_PROGRESS"), "gives no verdict"),
        (APPROVAL + APPROVAL, "2 pidex-review-outcome-v1 blocks"),
        (APPROVAL.removesuffix("```\n"), "not closed"),
        (APPROVAL.replace('"findings"', "findings") + routing(), "invalid"),
        (outcome_block("APPROVED", note="extra"), "note"),
        (outcome_block("APPROVED", ACTIVE), "F-1 is active"),
        (outcome_block("COMPLETE"), "verdict"),
        (outcome_block("APPROVED", disposition="bigger"), "contractDisposition"),
        (outcome_block("APPROVED", DEFERRED | {"title": "x" * 140_000}), "over 128 KiB"),
        ("  " + REJECTION.replace("\n", "\n  ") + "\n" + routing(), "start of a line"),
        (REJECTION.replace("```", "~~~") + routing(), "start of a line"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unreadable_review_has_no_verdict_whoever_says_that_it_approved(text, cause):
    primary = judged(text, GateRecord("approved"), reported_verdict="APPROVED")

    assert primary.verdict is None
    assert cause in primary.unreadable


def test_prose_takes_its_verdict_from_a_row_and_has_none_by_itself():
    assert judged("Looks fine.", reported_verdict="APPROVED").verdict == "APPROVED"
    assert "neither" in judged("Looks fine.", verdict="APPROVED").unreadable


def test_a_rejection_stands_against_a_later_or_a_contrary_approval():
    assert judged(APPROVAL, verdict="REJECTED").rejected
    assert judged(APPROVAL, GateRecord("changes-requested")).rejected
    assert judged(REJECTION, GateRecord("approved")).rejected


def test_an_old_routing_block_yields_only_in_the_very_artifact_that_pidex_accepted():
    text = APPROVAL + routing("REJECTED")
    accepted = GateRecord("approved", hashlib.sha256(text.encode()).hexdigest())

    assert judged(text, accepted).verdict == "APPROVED"
    assert judged(text + "On second thought", accepted).rejected


def test_the_blocks_findings_join_the_prose_that_describes_them():
    described = FINDING.replace("[high] The", "[low] F-1: The")
    other = ACTIVE | {"findingId": "F-10", "severity": "Security"}

    reading = read_primary_findings(described + outcome_block("REJECTED", ACTIVE, other, DEFERRED))

    assert [(f.title[:10], f.severity, f.file, f.disposition) for f in reading.findings] == [
        ("F-1: The q", "high", "app/db.py", "accepted"),
        ("F-10: Prod", "critical", None, "accepted"),
        ("F-2: Names", "high", None, "deferred"),
    ]


def stream(state, folder, project, pipeline_id, *rows):
    path = state / "pipeline-events" / folder / f"{pipeline_id}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    start = {"event_type": "pipeline_started", "project_path": project}
    path.write_text(json.dumps(start) + "\nnot json\n[]\n" + "".join(rows))
    return path


@pytest.mark.parametrize(
    ("outcomes", "ruling"),
    [
        (["APPROVED"], "approved"),
        (["CHANGES_REQUESTED"], "changes-requested"),
        (["CHANGES_REQUESTED", "READY_FOR_REVIEW"], "pending"),
        (["CHANGES_REQUESTED", "READY_FOR_REVIEW", None], "pending"),
        (["CHANGES_REQUESTED", "READY_FOR_REVIEW"] * 2 + ["closed"], "closed"),
        (["USER_DECISION_REQUIRED"], "user-decision"),
    ],
)
def test_a_gate_stands_where_its_own_last_row_leaves_it(tmp_path, outcomes, ruling):
    others = review_rows("CHANGES_REQUESTED", gate="security")
    stream(tmp_path, "shop", "/shop", "p[1]", *map(review_rows, outcomes), others)
    stream(tmp_path, "zoo", "/zoo", "p[1]", review_rows("CHANGES_REQUESTED"))

    assert read_gate(str(tmp_path), "/shop", "p[1]", "after-implementation").ruling == ruling
    assert read_gate(str(tmp_path), "/shop", "p[1]", "after-plan") is None


def test_a_pipelines_plan_is_found_by_its_project_or_its_sandbox(tmp_path):
    row = {"project_path": "/shop", "project_slug": "pp-shop", "plan_key": "plan-007"}
    stream(tmp_path, "shop", "/shop", "p1", json.dumps(row))

    plans = [plan_of([str(tmp_path)], project, "p1") for project in ("/shop", "pp-shop", "/zoo")]

    assert plans == ["plan-007", "plan-007", None]


def test_a_pipeline_is_open_while_its_pointer_exists(tmp_path):
    stream(tmp_path, "shop", "/shop", "ended")
    path = stream(tmp_path, "shop", "/shop", "p1")
    path.with_name("plan-007.current").write_text("p1")
    path.with_name("plan-008.current").write_text("missing")

    assert open_pipeline(str(tmp_path), "/shop", 0) == OpenPipeline("p1", "plan-007")
    assert open_pipeline(str(tmp_path), "/zoo", 0) is None
    assert open_pipeline(str(tmp_path), "/shop", path.stat().st_mtime + 1) is None
