"""The asked form is read by its marks alone."""

import textwrap

import pytest

from pidexd.findings.answer.reading import read_answer
from pidexd.records.reading import Statement
from tests.support.project import BUGGY_LINE, FINDING, routing

ANSWERS = (
    "## Answers\n- 3f9a1c2e77b0: withdrawn: The caller\n  checks it.\n"
    "- a2769773a3d5: fixed: load() refuses it.\n- 0c44e1b2d9aa: open\n- 111111111111: withdrawn\n"
    "- 222222222222: withdrawn -\n"
)
NOTES = "## Notes\nA critical bug is not there. Do not merge lists.\n\n- [high] nor this\n"
NOTES += " ### [high] nor this indented heading\n"
PATCH = "--- a/a.md\n+++ b/a.md\n@@ -1,2 +1,2 @@\n ```\n-a\n+b\n"


@pytest.mark.parametrize(
    "text",
    [
        FINDING,
        FINDING + routing("REJECTED"),
        f"# Review\n\n## Findings\n\n{FINDING}\n{ANSWERS}\n{NOTES}\n```\n{routing()}```\n",
        f"\ufeff{FINDING}".replace("\n", "\r\n").replace("SQL injection", "SQL\u00a0injection"),
        FINDING.replace("SQL injection", "SQL\ninjection"),
        FINDING.replace(f" `{BUGGY_LINE}`", f"\n  ```python\n  {BUGGY_LINE}\n  ```"),
        FINDING.replace(f"`{BUGGY_LINE}`", f"`` {BUGGY_LINE} ``"),
    ],
)
def test_one_finding(text):
    reading = read_answer(text)
    [claim] = reading.claims
    assert (reading.form, claim.severity, claim.file, claim.line) == (
        "asked",
        "high",
        "app/db.py",
        2,
    )
    assert (claim.evidence, claim.risk, claim.weight) == (BUGGY_LINE, "SQL injection", "rated")


@pytest.mark.parametrize("title", ["Resolved: tickets", "None", "A ticket — fixed", "Checks: PASS"])
def test_no_finding_is_dropped_for_its_words(title):
    text = FINDING.replace("The query is built from user input", title)
    assert len(read_answer(text).claims) == len(read_answer(f"Well.\n\n{text}").claims) == 1


def test_answers_and_notes_are_no_findings_and_no_verdict():
    reading = read_answer(f"NO_FINDINGS\n\n{ANSWERS}\n{NOTES}")
    assert (reading.form, reading.claims, reading.rejects) == ("asked", [], False)
    assert reading.notes == NOTES.partition("\n")[2].strip()
    assert reading.answers == {
        "3f9a1c2e77b0": Statement("withdrawn", "The caller checks it."),
        "a2769773a3d5": Statement("fixed", "load() refuses it."),
        "0c44e1b2d9aa": Statement("open"),
    }


@pytest.mark.parametrize(
    "after", [FINDING, FINDING.replace("high", "major"), "## Verdict\nRequest changes\n"]
)
def test_notes_swallow_nothing_that_follows_them(after):
    reading = read_answer(f"{FINDING.replace('high', 'low')}\n{NOTES}\n{after}")
    assert reading.rejects or reading.claims[0].severity == "high"


@pytest.mark.parametrize(
    ("after", "rejects"),
    [
        ("### [hi", True),
        ("### [high]", True),
        (FINDING.replace("high", "grave"), True),
        (FINDING.replace("high", "nit"), False),
        (FINDING.replace("high", "grave") + routing(), False),
    ],
)
def test_a_rating_that_cannot_be_read_is_not_taken_for_a_low_one(after, rejects):
    assert read_answer(f"{FINDING.replace('high', 'low')}\n{after}").rejects == rejects


REMARK = "It drops the first item. Do not merge."
LOW = "### [low] A vague name\n- file: a.py\n- evidence: `x = 1`\n- fix: Rename it.\n"


@pytest.mark.parametrize(
    "after",
    [
        *(f"{mark} {REMARK}" for mark in ("*", "+", "1.", ">")),
        f"---\n{REMARK}",
        f"- line: 1\n{REMARK}",
        f"- proof:\n```sh\nfalse\n```\n{REMARK}",
    ],
)
def test_a_field_absorbs_no_text_that_is_set_apart_from_it(after):
    reading = read_answer(LOW + after)
    assert (reading.form, reading.rejects) == ("other", True)


@pytest.mark.parametrize("indent", ["", "  ", "\n  "])
def test_what_is_wrapped_onto_a_field_has_the_lanes_own_rating(indent):
    reading = read_answer(LOW + indent + REMARK)
    assert (reading.form, reading.rejects) == ("asked", False)
    assert reading.claims[0].fix == f"Rename it. {REMARK}"


@pytest.mark.parametrize(
    ("text", "answers", "is_stray"),
    [
        ("NO_FINDINGS\n3F9A1C is still open.", {"3f9a1c2e77b0": Statement("open")}, True),
        ("NO_FINDINGS\n3f9a1c2e77b0 is fixed, and no longer open.", {}, True),
        ("NO_FINDINGS\n## Answers\n- the first: open", {}, True),
        ("NO_FINDINGS\n## Notes\n3f9a1c2e77b0 is open.", {}, False),
    ],
)
def test_outside_the_form_only_open_is_an_answer(text, answers, is_stray):
    reading = read_answer(text, asked=["3f9a1c2e77b0"])
    assert (reading.answers, reading.has_stray_answer) == (answers, is_stray)


@pytest.mark.parametrize(
    ("artifact", "message", "severities"),
    [(LOW, FINDING, ["high", "low"]), (FINDING, FINDING, ["high"]), (FINDING, LOW, ["high"])],
)
def test_a_last_message_counts_only_if_it_is_graver(artifact, message, severities):
    reading = read_answer(artifact, message=message)
    assert [claim.severity for claim in reading.claims] == severities


def test_a_patch_may_hold_a_fence():
    indented = "".join(f"  {line}\n" for line in PATCH.splitlines())
    reading = read_answer(f"{FINDING}- patch:\n  ```diff\n{indented}  ```\n")
    assert (reading.form, reading.claims[0].patch) == ("asked", PATCH)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (f"I would not ship this.\n\n{FINDING}", "text outside"),
        (f"NO_FINDINGS\n\n{FINDING}", "both findings and NO_FINDINGS"),
        (FINDING.replace("- file: app/db.py\n", ""), "no `- file:` field"),
        (f"{FINDING}- confidence: high\n", "no field of a finding"),
        ("NO_FINDINGS\n## Answers\n- the first: fine\n", "no answer"),
        ("NO_FINDINGS\nBut do not merge this.", "text outside"),
        ("Fine.", "neither"),
        ("## Answers\n- 3f9a1c2e77b0: fixed only in part\n", "no answer"),
        ("## Answers\n- 3f9a1c2e77b0: withdrawn? No.\n", "no answer"),
        (FINDING + textwrap.indent(FINDING, "  "), "no field of a finding"),
        ("NO_FINDINGS\n" + routing("REJECTED") + routing(), "several ROUTING blocks"),
    ],
)
def test_what_is_off_is_named(text, fault):
    reading = read_answer(text)
    assert (reading.form, fault in " ".join(reading.faults)) == ("other", True)


def test_a_fence_that_is_left_open_swallows_no_finding():
    assert len(read_answer(f"{FINDING}- proof:\n  ```sh\n  false\n\n{FINDING}").claims) == 2


def test_a_fence_that_opens_beside_its_label_swallows_no_finding():
    entry = "### [high] {0}\n- file: a.py\n- evidence: ```python\n{0} = 1\n```\n\n"
    reading = read_answer(entry.format("one") + entry.format("two"))
    assert [claim.evidence for claim in reading.claims] == ["one = 1", "two = 1"]
