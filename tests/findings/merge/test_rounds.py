"""An earlier finding stays open until a statement clears it."""

import pytest

from pidexd.core.redact import redact_all
from pidexd.findings.merge.rounds import Reviewer, Round, carry
from pidexd.records.finding import Finding, Proof
from pidexd.records.reading import Statement
from tests.findings.test_assess import DB, QUERY, entry, run, texts_of

FILE = "app/db.py"
SAFE = DB.replace(QUERY, "cur.execute(SQL, [name])")
GUARDED = DB.replace("    try:", "    check(name)\n    try:")
TWIN = DB.replace("def find", "def search")
DIFF = "--- a/other.py\n+++ b/other.py\n@@ -0,0 +1 @@\n+x = 1\n"
FIXED, OPEN = Statement("fixed", "the caller checks"), Statement("open")
WITHDRAWN = Statement("withdrawn", "I misread it")


def round_of(*reviews, earlier=(), files=None, diff=DIFF, subject="two", changed=(FILE,), **more):
    findings = run(*reviews, previous=earlier, files=files, diff=diff)
    carried = carry(findings, earlier, Round(texts_of(files, diff), subject, changed, **more))
    carried.findings = [Finding(**redact_all(item.model_dump())) for item in carried.findings]
    return carried


def first(*reviews, **options):
    return round_of(*reviews or [entry()], subject="one", **options).findings


def places(carried):
    """Where each finding is, or "gone"."""
    assert all(finding.round == "unconfirmed" for finding in carried.findings)
    assert all(finding.state == "fixed" for finding in carried.fixed)
    return [f"{f.file}:{f.line}" for f in carried.findings] + ["gone"] * len(carried.fixed)


def lanes(earlier, **answers):
    """Reviewers that were asked about the findings, and gave this answer, or None."""
    names = [finding.fingerprint for finding in earlier]
    return {
        source: Reviewer(names, dict.fromkeys(names, answer) if answer else {})
        for source, answer in answers.items()
    }


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (DB, "app/db.py:11"),
        ("import os\n" * 20 + DB, "app/db.py:31"),
        (DB.replace("def find", "def lookup"), "app/db.py:11"),
        (DB.replace("def find", "def lookup") + TWIN, "app/db.py:11"),
        (SAFE, "gone"),
    ],
    ids=["unchanged", "shifted", "its function renamed", "renamed and copied", "mended"],
)
def test_a_quote_is_followed_until_it_is_gone(text, outcome):
    assert places(round_of(earlier=first(), files={FILE: text})) == [outcome]


@pytest.mark.parametrize("quote", [None, "os.system(name + suffix)"])
def test_without_a_true_quote_no_edit_alone_clears_it(quote):
    earlier, files = first(entry(quote)), {FILE: SAFE}
    assert places(round_of(earlier=earlier, files=files)) == ["app/db.py:11"]
    silent = lanes(earlier, lane0=None)
    assert places(round_of(earlier=earlier, files=files, reviewers=silent)) == ["gone"]


@pytest.mark.parametrize(("text", "outcome"), [(SAFE + TWIN, "gone"), (DB + SAFE, "app/db.py:11")])
def test_an_equal_line_in_another_function_is_not_its_code(text, outcome):
    earlier = first(files={FILE: DB + TWIN})
    assert places(round_of(earlier=earlier, files={FILE: text})) == [outcome]


def test_it_follows_a_renamed_file_and_goes_with_a_deleted_one():
    body = "".join(f"+{line}\n" for line in DB.splitlines())
    added = f"--- /dev/null\n+++ b/store.py\n@@ -0,0 +1,15 @@\n{body}"
    assert places(round_of(earlier=first(), files={}, diff=added)) == ["store.py:11"]
    assert places(round_of(earlier=first(), files={})) == ["gone"]


@pytest.mark.parametrize(("text", "outcome"), [(DB, "store.py:11"), (TWIN, "gone")])
def test_it_follows_its_function_into_another_file(text, outcome):
    body = "".join(f"+{line}\n" for line in text.splitlines())
    added = f"--- /dev/null\n+++ b/store.py\n@@ -0,0 +1,15 @@\n{body}"
    assert places(round_of(earlier=first(), files={FILE: SAFE}, diff=added)) == [outcome]


def test_a_finding_about_a_removed_line_goes_only_when_the_line_is_back():
    guard = "check_access(name)"
    diff = f"--- a/app/db.py\n+++ b/app/db.py\n@@ -11 +10,0 @@\n-    {guard}\n"
    earlier, restored = first(entry(guard), diff=diff), DB.replace(QUERY, f"{guard}\n    {QUERY}")
    assert places(round_of(earlier=earlier, diff=diff)) == ["app/db.py:11"]
    assert places(round_of(earlier=earlier)) == ["app/db.py:11"]
    assert places(round_of(earlier=earlier, files={FILE: restored})) == ["gone"]


@pytest.mark.parametrize("has_a_twin", [False, True])
def test_a_finding_about_a_removed_line_follows_the_removal(has_a_twin):
    guard = "check_access(name)"
    files = {FILE: DB + f"\n\ndef other(name):\n    {guard}\n" * has_a_twin}
    diff = f"--- a/app/db.py\n+++ b/app/db.py\n@@ -11 +10,0 @@\n-    {guard}\n"
    earlier = first(entry(guard), diff=diff, files=files)

    later = diff.replace("-11 +10", "-14 +8")
    [finding] = round_of(earlier=earlier, diff=later, files=files).findings

    assert (earlier[0].removal_line, finding.line, finding.removal_line) == (10, 14, 8)


def test_a_masked_key_in_its_quote_is_not_code_that_has_gone():
    secret = 'client = Client("sk-' + "Ab1" * 10 + '")'
    earlier = first(entry(secret, title="A key is in the source"), files={FILE: DB + secret})
    assert secret != earlier[0].evidence
    assert len(round_of(earlier=earlier, files={FILE: GUARDED + secret}).findings) == 1
    assert places(round_of(earlier=earlier, files={FILE: DB})) == ["gone"]


def test_what_was_dismissed_is_not_carried_on():
    [old] = first()
    assert places(round_of(earlier=[old.model_copy(update={"dismissed": "known"})])) == []


@pytest.mark.parametrize(
    ("subject", "text", "answers", "is_fixed"),
    [
        ("one", DB, {"lane0": FIXED}, False),
        ("two", DB, {"lane0": FIXED}, True),
        ("two", DB, {"other": FIXED}, True),
        ("two", DB, {"lane0": FIXED, "other": OPEN}, False),
        ("two", DB, {"lane0": None, "lane1": None}, False),
        ("two", GUARDED, {"lane0": None, "lane1": None}, True),
        ("two", GUARDED, {"lane0": None}, False),
        ("two", GUARDED, {"other": None}, False),
        ("two", SAFE, {}, True),
        ("two", SAFE, {"lane0": OPEN}, False),
    ],
)
def test_who_can_say_that_it_is_fixed(subject, text, answers, is_fixed):
    earlier = first(entry(), entry())
    reviewers = lanes(earlier, **answers)
    carried = round_of(earlier=earlier, files={FILE: text}, subject=subject, reviewers=reviewers)
    assert (len(carried.fixed), len(carried.findings)) == (is_fixed, not is_fixed)


def test_its_lanes_may_pass_over_it_in_different_rounds_but_not_unasked_or_unread():
    earlier, files = first(entry(), entry()), {FILE: GUARDED}
    earlier = round_of(earlier=earlier, files=files, reviewers=lanes(earlier, lane0=None)).findings
    names = [earlier[0].fingerprint]
    for reviewer, is_fixed in [
        (Reviewer(), False),
        (Reviewer(names, is_understood=False), False),
        (Reviewer(names), True),
    ]:
        carried = round_of(earlier=earlier, files=files, reviewers={"lane1": reviewer})
        assert bool(carried.fixed) is is_fixed


def test_a_linter_that_no_longer_reports_it_has_answered():
    linter = {"lane0": Reviewer(is_linter=True)}
    assert round_of(earlier=first(), reviewers=linter).fixed
    assert not round_of(earlier=first(), reviewers=linter, subject="one").fixed


def test_a_lane_withdraws_only_its_own_report():
    earlier = first(entry(), entry())
    reviewers = lanes(earlier, lane0=WITHDRAWN, other=WITHDRAWN)
    [finding] = round_of(earlier=earlier, subject="one", reviewers=reviewers).findings
    assert [report.withdrawn for report in finding.reports] == ["I misread it", None]


def test_a_repeat_in_other_words_is_the_same_finding_and_cannot_talk_it_down():
    earlier = first()
    again = entry(title="The query is built from user input", severity="low")
    [same_code] = round_of(again, earlier=earlier).findings
    assert (same_code.round, same_code.fingerprint) == ("open", earlier[0].fingerprint)
    assert [report.severity for report in same_code.reports] == ["low", "high"]
    [half_mended] = round_of(again, earlier=earlier, files={FILE: GUARDED}).findings
    assert [report.severity for report in half_mended.reports] == ["low"]


@pytest.mark.parametrize(
    ("blamed", "changed", "elsewhere"),
    [([FILE], [FILE], False), ([FILE], ["b.py"], True), (["b.py"], ["b.py"], False)],
)
def test_it_bears_on_a_change_to_its_file_or_to_the_one_it_blamed(blamed, changed, elsewhere):
    [finding] = round_of(earlier=first(changed=blamed), changed=changed).findings
    assert finding.elsewhere is elsewhere


@pytest.mark.parametrize(
    ("files", "passes", "is_fixed"),
    [({FILE: SAFE}, False, False), ({FILE: DB}, True, True), ({}, False, True)],
)
def test_a_proven_finding_answers_to_its_proof_and_its_file_alone(files, passes, is_fixed):
    [old] = first()
    old.proof_status = old.reports[0].proof_status = "proven"
    old.reports[0].proof = Proof(script="false")
    reviewers, proofs = lanes([old], lane0=WITHDRAWN, other=FIXED), {old.fingerprint: passes}
    carried = round_of(earlier=[old], files=files, reviewers=reviewers, proofs_pass=proofs)
    assert bool(carried.fixed) is is_fixed
    assert not any(report.withdrawn for item in carried.findings for report in item.reports)


def test_code_that_is_only_not_staged_is_not_fixed():
    carried = round_of(earlier=first(), files={FILE: SAFE}, live={FILE: DB})
    assert (len(carried.unseen), carried.fixed, carried.findings) == (1, [], [])


def test_a_staged_file_that_holds_the_quote_is_held_by_it():
    earlier, staged = first(files={FILE: GUARDED}), {"files": {FILE: DB}, "live": {FILE: GUARDED}}
    assert places(round_of(earlier=earlier, **staged)) == ["app/db.py:11"]
    answered = round_of(earlier=earlier, reviewers=lanes(earlier, lane0=FIXED), **staged)
    assert (len(answered.unseen), answered.fixed, answered.findings) == (1, [], [])


@pytest.mark.parametrize("text", [GUARDED, SAFE], ids=["its file changed", "its quote gone"])
def test_the_edit_that_a_lane_found_wanting_does_not_clear_it_a_round_later(text):
    earlier, files = first(), {FILE: text}
    upheld = round_of(earlier=earlier, files=files, reviewers=lanes(earlier, lane0=OPEN)).findings
    assert not round_of(earlier=upheld, files=files, subject="three").fixed


def test_a_lanes_silence_on_an_edit_lapses_when_the_edit_is_undone():
    earlier = first()
    fixed = round_of(earlier=earlier, files={FILE: GUARDED}, reviewers=lanes(earlier, lane0=None))
    assert places(round_of(earlier=[fixed.fixed[0].model_copy(update={"state": "open"})])) == [
        "app/db.py:11"
    ]


def test_a_lane_does_not_pass_over_a_file_that_it_was_not_shown():
    earlier = first()
    silent = {"files": {FILE: GUARDED}, "reviewers": lanes(earlier, lane0=None)}
    assert places(round_of(earlier=earlier, omitted=[FILE], **silent)) == ["app/db.py:11"]


def test_a_rejection_in_another_form_outlasts_a_change_to_another_file():
    earlier = first(entry(severity="medium"))
    earlier[0].reports[0].weight = "rejected"
    [finding] = round_of(earlier=earlier, reviewers=lanes(earlier, lane0=None)).findings
    assert finding.reports[0].weight == "rejected"


def test_the_same_words_about_other_code_do_not_replace_it():
    files = {FILE: DB + TWIN}
    second = round_of(entry(place="app/db.py:26"), earlier=first(files=files), files=files)
    assert [(f.line, f.round) for f in second.findings] == [(26, "new"), (11, "unconfirmed")]


def test_an_answer_is_about_the_finding_that_it_names():
    [old] = first()
    old.reports[0].fingerprint = "b" * 12
    assert not round_of(earlier=[old], reviewers={"lane0": Reviewer([], {"b" * 12: FIXED})}).fixed


def proven(*reviews, **options):
    [old] = first(*reviews, **options)
    old.proof_status = old.reports[0].proof_status = "proven"
    old.reports[0].proof = Proof(script="false")
    return {"earlier": [old], "proofs_pass": {old.fingerprint: False}}


def test_a_proven_finding_without_a_quote_goes_with_its_file_but_follows_a_rename():
    rename = f"diff --git a/{FILE} b/store.py\nrename from {FILE}\nrename to store.py\n"
    assert round_of(**proven(entry(None)), files={}).fixed
    [moved] = round_of(**proven(entry(None)), files={}, diff=rename).findings
    assert moved.file == "store.py"


@pytest.mark.parametrize(
    ("later", "is_fixed"),
    [
        ({"base": "old"}, True),
        ({"base": "new"}, False),
        ({"base": "old", "omitted": [FILE]}, False),
    ],
    ids=["taken back", "reworded and committed", "reworded and excluded"],
)
def test_a_proof_that_still_fails_yields_only_if_its_change_was_taken_back(later, is_fixed):
    carried = round_of(**proven(base="old"), files={FILE: SAFE}, changed=["b.py"], **later)
    assert bool(carried.fixed) is is_fixed
