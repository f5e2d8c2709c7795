import pytest

from pidexd.findings.assess import Dismissed, Sources, assess
from pidexd.findings.judge.policy import Opinion, decide
from pidexd.findings.read.reader import read_findings

TRUE = "### [high] Shell injection\n- file: a.py:1\n- evidence: `os.system(command)`\n"
INVENTED = TRUE.replace("os.system", "os.popen")
UNQUOTED = "### [high] It can deadlock\n- file: a.py:1\n"
ABSENT_FILE = "### [high] Tests are absent\n- file: test_a.py\n"
LOW = TRUE.replace("high", "low")
UNRATED = "## Findings\n" + TRUE.replace("[high] ", "")
HOLD = "needs-primary-review"


def judge(dismissed=None, **reviews):
    opinions = [
        Opinion(source, verdict, read_findings(text, source))
        for source, (verdict, text) in reviews.items()
    ]
    sources = Sources("/w", {"a.py": "os.system(command)\n"}, "", {})
    readings = [opinion.reading for opinion in opinions]
    findings = assess(readings, sources, dismissed=dismissed or [], previous=[]).findings
    return decide(opinions, findings)


@pytest.mark.parametrize(
    ("source", "verdict", "text", "approved", "dispositions"),
    [
        ("lane", "APPROVED", "NO_FINDINGS", True, []),
        ("lane", "APPROVED", TRUE, False, ["accepted"]),
        ("lane", "COMPLETE", TRUE, False, ["accepted"]),
        ("lane", "APPROVED", UNQUOTED, True, ["deferred"]),
        ("lane", "COMPLETE", UNQUOTED, False, [HOLD]),
        ("lane", "COMPLETE", UNQUOTED + "\nVerdict: approve", True, ["deferred"]),
        ("lane", "REJECTED", INVENTED, True, ["rejected-no-evidence"]),
        ("lane", "REJECTED", LOW, True, ["accepted"]),
        ("lane", "REJECTED", UNQUOTED, False, [HOLD]),
        ("lane", "REJECTED", UNQUOTED + INVENTED, False, [HOLD, "rejected-no-evidence"]),
        ("lane", "REJECTED", ABSENT_FILE, False, [HOLD]),
        ("lane", "REJECTED", UNRATED, False, [HOLD]),
        ("lane", "REJECTED", "It is all wrong.", False, [HOLD]),
        ("lane", "BLOCKED", "NO_FINDINGS", False, [HOLD]),
        ("lane", "REJECTED", INVENTED * 300 + TRUE, False, ["rejected-no-evidence", HOLD]),
        ("primary", "APPROVED", TRUE, True, ["accepted"]),
        ("primary", "REJECTED", TRUE, False, ["accepted"]),
        ("primary", "REJECTED", INVENTED, False, [HOLD]),
        ("primary", "REJECTED", "", False, [HOLD]),
        ("primary", None, "NO_FINDINGS", False, [HOLD]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_one_review(source, verdict, text, approved, dispositions):
    decision = judge(**{source: (verdict, text)})
    assert decision.approved is approved
    assert [finding.disposition for finding in decision.findings] == dispositions


@pytest.mark.parametrize(("text", "approved"), [(LOW, True), (TRUE, False)])
def test_a_shared_finding_stops_only_if_the_lane_rates_it_high(text, approved):
    decision = judge(primary=("APPROVED", TRUE), lane=("APPROVED", text))
    assert [finding.sources for finding in decision.findings] == [["primary", "lane"]]
    assert decision.approved is approved


@pytest.mark.parametrize("text", [TRUE, UNQUOTED])
def test_a_dismissal_lifts_a_lanes_rejection_but_not_the_primarys(text):
    [finding] = judge(lane=("REJECTED", text)).findings
    dismissed = [Dismissed(finding.model_copy(update={"dismissed": "known"}))]
    assert judge(dismissed, lane=("REJECTED", text)).approved
    assert not judge(dismissed, primary=("REJECTED", text)).approved
