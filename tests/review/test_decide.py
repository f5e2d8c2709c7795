"""The gate's rules, as tables over the pure function."""

import pytest

from pidexd.core.errors import PidexdError
from pidexd.findings.assess import Dismissed, Sources
from pidexd.findings.export.table import render_table
from pidexd.findings.merge.rulings import apply_rulings
from pidexd.pidex.primary.terms import terms_of
from pidexd.records.finding import Finding, Proof, Report
from pidexd.records.run import Primary, Run
from pidexd.review.gate import Facts, decide
from tests.findings.judging import judge, lane, passes, request

SOURCES = Sources("/w", {"a.py": "os.system(command)\n"}, "", {})
TRUE = "### [high] Shell injection\n- file: a.py:1\n- evidence: `os.system(command)`\n"
INVENTED = TRUE.replace("os.system", "os.popen")
UNQUOTED = "### [high] It can deadlock\n- file: a.py:1\n"
ABSENT_FILE = "### [high] Tests are absent\n- file: test_a.py\n"
LOW = TRUE.replace("high", "low")
UNRATED = "## Findings\n" + TRUE.replace("[high] ", "")
PROSE = "- **High**: It can deadlock in a.py:1\n"
REPRODUCED = PROSE + "\n  ```\n  >>> run('a; b')\n  Traceback (most recent call last)\n  ```\n"
HOLD, CORRECT = "needs-primary-review", "parallel-review-needs-correction"


@pytest.mark.parametrize(
    ("source", "verdict", "text", "goes_on", "dispositions"),
    [
        ("lane", "APPROVED", "NO_FINDINGS", True, []),
        ("lane", "APPROVED", TRUE, False, ["accepted"]),
        ("lane", "COMPLETE", TRUE, False, ["accepted"]),
        ("lane", "APPROVED", INVENTED, False, [HOLD]),
        ("lane", "APPROVED", UNQUOTED, False, [HOLD]),
        ("lane", "APPROVED", PROSE, True, ["deferred"]),
        ("lane", "COMPLETE", PROSE, False, [HOLD]),
        ("lane", "COMPLETE", PROSE + "\nVerdict: approve", True, ["deferred"]),
        ("lane", "REJECTED", INVENTED, False, [HOLD]),
        ("lane", "REJECTED", LOW, True, ["accepted"]),
        ("lane", "REJECTED", f"It is no good.\n\n{LOW}", False, ["accepted"]),
        ("lane", "REJECTED", UNQUOTED + INVENTED, False, [HOLD, HOLD]),
        ("lane", "REJECTED", ABSENT_FILE, False, [HOLD]),
        ("lane", "REJECTED", UNRATED, False, ["accepted"]),
        ("lane", "REJECTED", "It is all wrong.", False, [HOLD]),
        ("lane", "BLOCKED", "NO_FINDINGS", False, [HOLD]),
        ("lane", "REJECTED", REPRODUCED, False, [HOLD]),
        ("lane", "BLOCKED", LOW, False, [HOLD, "accepted"]),
        ("lane", "REJECTED", LOW * 301, False, [HOLD, "accepted"]),
        ("primary", "APPROVED", TRUE, True, ["accepted"]),
        ("primary", "REJECTED", TRUE, False, ["accepted"]),
        ("primary", "REJECTED", INVENTED, False, [HOLD]),
        ("primary", "REJECTED", "", False, [HOLD]),
        ("primary", None, "NO_FINDINGS", False, [HOLD]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_one_review(source, verdict, text, goes_on, dispositions):
    decision = judge(SOURCES, **{source: (verdict, text)})
    assert passes(decision) is goes_on
    assert [finding.disposition for finding in decision.findings] == dispositions
    assert {finding.state for finding in decision.findings} <= {"open"}


@pytest.mark.parametrize(("text", "goes_on"), [(TRUE, True), (LOW, True), (UNRATED, False)])
def test_a_raised_threshold_waives_only_what_was_rated(text, goes_on):
    assert (
        passes(judge(SOURCES, fail_on="critical", lane=("REJECTED", f"No.\n\n{text}"))) is goes_on
    )


@pytest.mark.parametrize(("text", "goes_on"), [(LOW, True), (TRUE, False)])
def test_a_shared_finding_stops_only_if_the_lane_rates_it_high(text, goes_on):
    decision = judge(SOURCES, primary=("APPROVED", TRUE), lane=("APPROVED", text))
    assert [finding.sources for finding in decision.findings] == [["primary", "lane"]]
    assert passes(decision) is goes_on


@pytest.mark.parametrize("text", [TRUE, UNQUOTED, "It is all wrong."])
def test_a_dismissal_lifts_a_lanes_rejection_but_not_the_primarys(text):
    [finding] = judge(SOURCES, lane=("REJECTED", text)).findings
    dismissed = [Dismissed(finding.model_copy(update={"dismissed": "known"}))]
    decision = judge(SOURCES, dismissed, lane=("REJECTED", text))
    assert (passes(decision), decision.findings[0].state) == (True, "dismissed")
    assert decision.warnings == [
        "lane: its rejection was overruled: 1 finding dismissed by a person"
    ]
    assert not passes(judge(SOURCES, dismissed, primary=("REJECTED", text)))


def finding(severity="high", name="a" * 12, title="Wrong sum", finding=None, **report):
    said = Report(source="lane", severity=severity, title=title, fingerprint=name, **report)
    return Finding(
        severity=severity, title=title, fingerprint=name, reports=[said], **finding or {}
    )


def decided(run=None, asked=None, **facts):
    run = Run(project="/w", trigger="after-implementation", **run or {})
    asked = request(**asked or {})
    return decide(Facts(run, asked, terms_of(run, asked), **facts))


GOOD, DOWN = lane(text="NO_FINDINGS"), lane("down", "failed", error="child-pi-failed")
GARBLED = lane("garbled", text="Das würde ich so nicht ausliefern.")
MEDDLER = lane("meddler", "failed", error="write-fence-violation")
PIPELINE = {"pipeline_id": "p"}
FEW, PARTIAL = ("blocked", "too-few-lanes"), ("blocked", "incomplete-review")
PASSES, STOPS = ("continue", None), ("needs-correction", CORRECT)
MISSING = PidexdError("it never came", code="primary-missing")
EARLIER = finding(earlier=True, finding={"round": "unconfirmed"})
CLOSED = Primary(state="ready", verdict="REJECTED", ruling="closed")


@pytest.mark.parametrize(
    ("run", "asked", "facts", "expected"),
    [
        ({"lanes": [GOOD, DOWN]}, {}, {}, PASSES),
        ({"lanes": [DOWN]}, {}, {}, FEW),
        ({"lanes": [DOWN]}, {"require_lanes": 0}, {}, PASSES),
        ({"lanes": [DOWN], **PIPELINE}, {}, {}, PASSES),
        ({"lanes": [DOWN], **PIPELINE}, {"require_lanes": 1}, {}, FEW),
        ({"lanes": [GOOD, DOWN]}, {}, {"linters": ["lane"]}, FEW),
        ({"lanes": [GOOD]}, {}, {"linters": ["lane"]}, PASSES),
        ({"skipped": "disabled"}, {}, {}, FEW),
        ({"skipped": "disabled"}, {"require_lanes": 0}, {}, PASSES),
        ({"skipped": "no-eligible-lanes"}, {}, {}, FEW),
        ({"skipped": "no-diff"}, {}, {}, PASSES),
        ({"skipped": "disabled", **PIPELINE}, {}, {}, PASSES),
        ({"skipped": "docs-only"}, {}, {}, PASSES),
        ({"skipped": "docs-only"}, {"require_lanes": 1}, {}, FEW),
        ({"skipped": "docs-only"}, {"require_lanes": 1, "allow_docs_only": True}, {}, PASSES),
        ({"skipped": "no-diff"}, {"require_lanes": 1, "allow_empty": True}, {}, PASSES),
        ({"skipped": "no-diff"}, {"allow_empty": True}, {"gap": "no start"}, PARTIAL),
        ({"skipped": "no-diff", **PIPELINE}, {}, {"gap": "no start"}, PASSES),
        ({"lanes": [GOOD]}, {}, {"gap": "a.py"}, PARTIAL),
        ({"lanes": [GOOD]}, {"allow_partial": True}, {"gap": "a.py"}, PASSES),
        ({"lanes": [GOOD], **PIPELINE}, {}, {"gap": "a.py"}, PASSES),
        ({"lanes": [GOOD], **PIPELINE}, {"require_coverage": True}, {"gap": "a.py"}, PARTIAL),
        ({"lanes": [GARBLED]}, {}, {}, FEW),
        ({"lanes": [GOOD, GARBLED]}, {}, {}, PARTIAL),
        ({"lanes": [GOOD, GARBLED], **PIPELINE}, {}, {}, PASSES),
        ({"lanes": [DOWN], "findings": [finding()]}, {}, {"gap": "a.py"}, STOPS),
        ({"lanes": [GOOD], "findings": [EARLIER]}, {}, {}, STOPS),
        ({"lanes": [DOWN], "findings": [EARLIER]}, {"require_lanes": 0}, {}, STOPS),
        ({"lanes": [DOWN], "findings": [EARLIER], **PIPELINE}, {}, {}, STOPS),
        ({"skipped": "docs-only", "findings": [EARLIER]}, {}, {}, STOPS),
        ({"lanes": [DOWN], "findings": [finding()], **PIPELINE}, {"require_lanes": 1}, {}, FEW),
        ({"lanes": [GOOD]}, {}, {"moved": "a.py"}, PASSES),
        (
            {"lanes": [GOOD]},
            {"require_fresh": True},
            {"moved": "a.py"},
            ("blocked", "subject-changed"),
        ),
        ({"lanes": [MEDDLER], "findings": [finding()]}, {}, {}, ("blocked", MEDDLER.error)),
        ({"lanes": [GOOD], "follow_ups": [MEDDLER]}, {}, {}, ("blocked", MEDDLER.error)),
        ({"lanes": [GOOD], **PIPELINE}, {}, {"obstacle": MISSING}, ("blocked", MISSING.code)),
        ({"lanes": [GOOD], "findings": [finding()], "primary": CLOSED}, {}, {}, PASSES),
    ],
)
def test_the_order_of_the_rules(run, asked, facts, expected):
    outcome = decided(run, asked, **facts).outcome
    assert (outcome.gate, outcome.error) == expected


PROOF = Proof(script="false", note="over the limit")
PROVEN = {"proof": PROOF, "proof_status": "proven"}
ONLY_PROVEN = {"proven_only": True}


@pytest.mark.parametrize(
    ("found", "asked", "gate", "state"),
    [
        (finding(evidence_status="not-found"), {}, "needs-correction", "open"),
        (finding(evidence_status="no-such-file"), {}, "needs-correction", "open"),
        (finding(proof=PROOF, proof_status="not-reproduced"), {}, "needs-correction", "open"),
        (finding("medium"), {}, "continue", "open"),
        (finding(withdrawn="I misread it"), {}, "continue", "withdrawn"),
        (finding(finding={"elsewhere": True}), {}, "continue", "open"),
        (finding(**PROVEN, finding={"dismissed": "meant"}), {}, "continue", "dismissed"),
        (finding(), ONLY_PROVEN, "continue", "overruled"),
        (finding(**PROVEN), ONLY_PROVEN, "needs-correction", "open"),
        (finding(proof=PROOF), ONLY_PROVEN, "blocked", "overruled"),
    ],
)
def test_a_findings_state(found, asked, gate, state):
    decision = decided({"lanes": [GOOD], "findings": [found]}, asked)
    [settled] = decision.findings
    assert (decision.outcome.gate, settled.state) == (gate, state)
    assert settled.blocking is (gate == "needs-correction")
    assert (settled.cleared_by is None) is (state == "open")


def adjudicated(findings, rows="", verdict="APPROVED", route="pidex-qa", **asked):
    ruling = {"verdict": verdict, "route_to": route, "routing_reason": "I read the code"}
    run = {"lanes": [GOOD], "adjudicator": lane("merge", role="merge", **ruling)}
    return decided(run | {"findings": apply_rulings(findings, render_table([]) + rows)}, asked)


@pytest.mark.parametrize(
    ("verdict", "route", "asked", "expected"),
    [
        ("APPROVED", "pidex-qa", {}, (*PASSES, "pidex-qa")),
        ("COMPLETE", "pidex-security", {}, (*PASSES, "pidex-security")),
        ("APPROVED", "pidex-uat", {"next_phase": "pidex-uat"}, (*PASSES, "pidex-uat")),
        ("APPROVED", "user", {}, (*STOPS, "user")),
        ("APPROVED", "pidex-qa", {"next_phase": "pidex-uat"}, (*STOPS, "pidex-implementer")),
        ("BLOCKED", "pidex-architect", {}, (*STOPS, "pidex-architect")),
        ("REJECTED", "pidex-qa", {}, (*STOPS, "pidex-implementer")),
    ],
)
def test_the_adjudicators_routing(verdict, route, asked, expected):
    decision = adjudicated([finding()], "", verdict, route, **asked)
    outcome, [settled] = decision.outcome, decision.findings
    assert (outcome.gate, outcome.error, outcome.route_to) == expected
    assert settled.cleared_because == ("I read the code" if passes(decision) else None)


def test_the_adjudicators_severities_additions_and_reasons_are_applied():
    findings = [finding(), finding("low", "b" * 12, "Open redirect"), finding(name="c" * 12)]
    decision = adjudicated(
        findings,
        f"| lane | low | secondary-only | accepted | Wrong sum [{'a' * 12}]: only in a log |\n"
        f"| lane | critical | secondary-only | accepted | Open redirect [{'b' * 12}] |\n"
        f"| lane | high | contradicted | rejected-no-evidence | [{'c' * 12}] It is guarded. |\n"
        "| me | high | secondary-only | accepted | The lock is never released (b.py:4) |\n",
        "REJECTED",
    )
    assert [(f.severity, f.state, f.blocking, f.ruling) for f in decision.findings] == [
        ("critical", "open", True, ""),
        ("high", "open", True, ""),
        ("low", "open", False, "only in a log"),
        ("high", "overruled", False, "It is guarded."),
    ]
    added = decision.findings[1]
    assert (added.sources, added.file, added.line) == (["adjudicator"], "b.py", 4)


@pytest.mark.parametrize(
    ("found", "row"),
    [
        (finding(), "high | secondary-only | accepted"),
        (finding(), "high | valid | upheld"),
        (finding(**PROVEN), "low | contradicted | rejected-no-evidence"),
    ],
    ids=["upheld", "unknown words", "proven"],
)
@pytest.mark.parametrize("end", ["|", ""])
def test_an_adjudicators_approval_does_not_clear_this(found, row, end):
    decision = adjudicated([found], f"| lane | {row} | [{found.fingerprint}] {end}\n")
    assert (decision.outcome.gate, decision.findings[0].state) == ("needs-correction", "open")
    assert decision.warnings[0].startswith("the adjudicator approved, but")


A, B = "a" * 12, "b" * 12
UPHELD, RULED_OUT = "secondary-only | accepted", "no-evidence | rejected-no-evidence"


@pytest.mark.parametrize(
    ("rows", "states"),
    [
        ([f"contradicted | accepted | [{A}] One lane disagrees"], ["open", "open"]),
        ([f"contradicted | needs-primary-review | [{A}]"], ["open", "open"]),
        ([f"contradicted | | [{A}]"], ["overruled", "open"]),
        ([f"{UPHELD} | [{A}]", f"duplicate | duplicate | The same as [{A}]"], ["open", "open"]),
        ([f"{RULED_OUT} | [{A}]", f"{UPHELD} | [{A}]"], ["open", "open"]),
        ([f"duplicate | duplicate | Wrong sum [{A}]: the same as [{B}]"], ["overruled", "open"]),
        ([f"{RULED_OUT} | Unlike [{A}], it leaks [{B}]: it does not"], ["open", "overruled"]),
    ],
)
def test_a_row_clears_only_the_finding_that_it_rules_out(rows, states):
    findings = [finding(), finding(name=B, title=f"Unlike [{A}], it leaks")]
    table = "".join(f"| lane | high | {row} |\n" for row in rows)
    settled = adjudicated(findings, table, "REJECTED").findings
    assert [f.state for f in sorted(settled, key=lambda f: f.fingerprint)] == states


@pytest.mark.parametrize(("weight", "state"), [("approved", "overruled"), ("rejected", "open")])
def test_an_adjudicator_can_overrule_the_primarys_remark_but_not_its_rejection(weight, state):
    found = finding(weight=weight)
    found.reports[0].source = "primary"
    decision = adjudicated([found], f"| primary | high | {RULED_OUT} | [{A}] |\n")
    assert (decision.findings[0].state, passes(decision)) == (state, state == "overruled")
