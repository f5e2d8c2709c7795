import pytest

from pidexd.findings.answer.excuses import without_echo
from pidexd.findings.answer.reading import read_answer
from pidexd.findings.assess import Sources
from pidexd.findings.read.verdict import read_verdict_in_words
from pidexd.records.routing import read_routing
from tests.findings.judging import judge, passes

REJECTIONS = [
    "**Review status: 🔴 Request Changes**",
    "## Verdict\n\n❌ **NEEDS WORK**",
    "decision = changes_required",
    '{"overall_correctness": "patch is incorrect"}',
    '{"approved": false}',
    "| Verdict | Not approved |\n|-|-|",
    "# Code review: changes requested",
    "**Ready to merge:** With fixes",
    "Score: 3/10 - rejected",
    "Recommendation: approve after the lock is added",
    "The race must be fixed before this is merged.",
    "I can't approve this yet.",
    "Tests: fine.\nStatus: passed\n\nDo not merge until the key is rotated.",
    "LGTM once you fix the race.",
    "REJECTED",
    "## Approved scope\nThe race must be fixed before merging.",
    "Summary: looks good, but the race must be fixed before merging.",
    "Verdict: looks good. The race has to be fixed before we merge.",
    "结论：不通过",
    "审查结论：需修改后再合并",
    "Verdict: changes-requested",
    "Verdict: NO-SHIP",
    "Verdict: SERIOUS_ISSUES",
    "Verdict: ❌",
    "Verdict: Conditional approval",
    "Verdict: The design is approved with one required fix",
    "Verdict: The plan is not sound.",
    "Verdict (second look): REVISE",
    "QA verdict: FAIL\n\nLint verdict: PASS",
    "## Final Verdict ❌ REJECTED",
    "<verdict>REJECT</verdict>",
    "Overall status: PASS\n\n## Verdict\n- [ ] Approve\n- [x] Rework\n- [ ] Drop",
    "Verdict: ☐ Approve ☑ Request changes",
    "Overall result: passed\n\nThe race must be fixed before merging.",
    "**Ready to merge:** Yes, after fixing the race",
    "Can this be merged? No.",
    "I wouldn't ship this.",
    "I don't think this is safe to merge.",
    "Not LGTM.",
    "Both races have to be mended before my final approval.",
    "**Rate:** ⚠️ Needs Changes",
    "Rating: serious problems",
    "Once you take the lock, this is ready to merge.",
    "Verdict: Looks good overall, but needs fixes",
    "Verdict: Solid start. Request changes.",
    "Verdict: Ready with fixes",
    "Verdict: MAJOR CONCERNS",
    "The refund path takes the lock twice, which is a fault that must be\nfixed before merging.",
    "The lock is taken twice. " * 40 + "Do not merge this.",
    "Two points need a decision before implementation starts.",
    "The race that was added here must be fixed before merging.",
    "The earlier race is still there, so this is not ready to merge.",
    "The fee is not checked and must be fixed before merging.",
    "Good to merge after addressing the race.",
    "Otherwise LGTM, but the race is a blocker.",
]
APPROVALS = [
    "Verdict: approve with minor changes",
    "## Lint\nResult: FAIL\n\n## Verdict\nAPPROVED_WITH_COMMENTS",
    "Previous verdict: rejected\n\nVerdict: approved",
    "Ready to merge? Yes. Please fix the typo before merging.",
    "The last round was not ready to merge. Now it looks good to me.",
    "LGTM",
    "Verdict: SHIP",
    "## Verdict\n**Rating:** ✅ Ready",
    "Verdict: Approved after re-review",
    "Verdict: Approve, no changes required",
    "## Verdict\n- [x] Approve\n- [ ] Rejected - do not merge",
    "Status: [x] APPROVED | [ ] REJECTED",
    "Verdict: CONFIRMED\n\nFinal verdict: approve",
    "Ready to merge once CI is green.",
]
# Where a review gives two verdicts, the rejection counts.
REJECTIONS += [
    "# Review verdict: export fix\n\nVerdict: ship",
    "Verdict: REVISE → APPROVED",
    "Round 1 verdict: REVISE\n\nRound 2 verdict: APPROVE",
]
UNCLEAR = [
    "| Verdict | Score |\n|-|-|\n| REVISE | 4 |",
    "Verdict: Ponder",
]
NEITHER = [
    "Recommendation: reject requests that have no name",
    "Nothing must be fixed before merging.",
    "## Blocking issues\nNone.",
    "No changes required.",
    "Recommendation: no changes needed",
    "Result: fails with an empty list",
    "Do not merge lists by hand.",
    "```python\nstatus = FAILED\n```",
    "Changes required: none",
    "## Changes requested\n\nNone.",
    "These shouldn't block merging.",
    "I do not see any gap that would need rework before implementation.",
    "The keys should be sorted before merging the two maps.",
    "1. Reject it",
]


def stops(text):
    assert read_answer(text).no_review is None
    return not passes(judge(Sources("/w", {}, "", {}), lane=("COMPLETE", text)))


def test_reads_a_verdict_in_words():
    expected = dict.fromkeys(REJECTIONS, "rejects") | dict.fromkeys(APPROVALS, "approves")
    expected |= dict.fromkeys(UNCLEAR, "unclear") | dict.fromkeys(NEITHER)
    assert {text: read_verdict_in_words(text) for text in expected} == expected


@pytest.mark.parametrize(
    ("verdict", "rest", "objects"),
    [
        ("Ponder", "The lock is taken twice.", True),
        ("Amber", "### [medium] The lock is taken twice", True),
        ("Splendid", "NO_FINDINGS", False),
        ("Splendid", "### [low] The name is vague", False),
        ("Solid", "### [medium] The name is vague", False),
        ("Solid", "### [high] The lock is taken twice", True),
    ],
)
def test_only_a_plain_approval_waves_findings_through(verdict, rest, objects):
    assert stops(f"Verdict: {verdict}\n\n{rest}") is objects


MENDED = "## Findings\n### ✅ Resolved - Wrong sign\n- severity: high\n"


@pytest.mark.parametrize(
    ("text", "objects"),
    [
        (f"{MENDED}\n### [low] The name is vague", False),
        (f"{MENDED}\nNo new findings.", False),
        (f"{MENDED}\n## Notes\nThe new lock is a critical flaw.", True),
        ("## Findings\n1. Wrong sign at pay.py:14\n\n## Summary\nOne critical bug.", True),
        ("## Issues\n1. The loop in a.py:3 never ends. This is a **high** severity problem.", True),
        ("### [medium] Wrong sign\n\n## Summary\nIt is in critical code.", False),
    ],
)
def test_serious_words_must_be_accounted_for(text, objects):
    assert stops(text) is objects


@pytest.mark.parametrize("closing", ["<!-- /ROUTING -->", ""])
def test_reads_the_paired_routing_block(closing):
    routing = read_routing(f"Text\n<!-- ROUTING -->\nverdict: REJECTED\nroute_to: user\n{closing}")
    assert (routing.verdict, routing.route_to, routing.offset) == ("REJECTED", "user", 5)


@pytest.mark.parametrize(
    ("verdict", "text", "is_review"),
    [
        ("COMPLETE", "Let me look at the change first.", False),
        ("APPROVED", "I was unable to access the diff.\n\nNO_FINDINGS", False),
        ("COMPLETE", "No diff was provided, so I have no findings.", False),
        ("BLOCKED", "I could not read the changed files.", False),
        ("APPROVED", "The files could not be read. NO_FINDINGS", False),
        ("APPROVED", "There are no changes to review. NO_FINDINGS", False),
        ("APPROVED", "Review skipped: too many files. No issues found.", False),
        ("APPROVED", "I looked for the diff but could not find the changes. NO_FINDINGS", False),
        ("COMPLETE", "I will read it, then write findings or NO_FINDINGS.", False),
        ("APPROVED", "I don't see any changes needed. NO_FINDINGS", True),
        ("COMPLETE", MENDED, False),
        ("APPROVED", MENDED, True),
        ("COMPLETE", "NO_FINDINGS", True),
        ("COMPLETE", "Looks good to me.", True),
        ("APPROVED", "Fine.", True),
        ("APPROVED", "NO_FINDINGS. I could not run the tests.", True),
        ("APPROVED", "I couldn't see the diff, so I read both files. NO_FINDINGS", True),
    ],
)
def test_tells_a_review_from_no_review(verdict, text, is_review):
    assert (read_answer(text, verdict).no_review is None) is is_review


def test_an_echo_is_cut_out_but_a_quoted_line_is_not():
    rules = ["Rule one.", "Rule two.", "Write NO_FINDINGS or more."]
    assert without_echo("\n".join(["> ", *rules, "Mine."]), rules) == "> \nMine."
    assert without_echo("A\nRule one.\nB", rules) == "A\nRule one.\nB"
