import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pidexd.findings.answer.reading import read_answer
from pidexd.findings.assess import Sources, assess
from pidexd.findings.check.texts import Texts
from pidexd.findings.read.reader import read_findings

ROUTING = "\n<!-- ROUTING\nverdict: REJECTED\nreason: [high] bug at app/x.py:3\n-->\n"
TITLE = "The query is built from input"
CODE = 'cur.execute("SELECT " + name)'

FORMS = {
    "asked-for": "### [high] {t}\n- file: app/db.py\n- line: 12-13\n- evidence: `{c}`\n- fix: No.",
    "bold-labels": "## Finding 1: {t}\n**Severity:** High\n**Location**: `app/db.py:12`\n"
    "**Evidence:**\n```python\n{c}\n```\n**Fix:**\n```python\nsafe()\n```",
    "severity-sections": "## Findings\n### Critical\nNone.\n### Major\n#### M-1: {t}\n"
    "- **File/line**: app/db.py, line 12\n- **Description**: It is bad.\n\n```\n{c}\n```\n"
    "### Minor\n- None\n## Positive Observations\n- Clean code in app/db.py:3",
    "numbered": "1. **High** — {t} (app/db.py:12)\n   Evidence: `{c}`\n   Fix: bind",
    "bold-item": "## 🔴 High severity issues (1)\n\n1. **{t}** - see `app/db.py#L12-L14`\n"
    "   ```py\n   {c}\n   ```",
    "table": "| # | Severity | Location | Issue | Evidence |\n|--|--|--|--|--|\n"
    "| 1 | **High** | app/db.py:12 | {t} | `{c}` |",
    "field-table": "### {t}\n| Field | Value |\n|--|--|\n| Severity | High |\n"
    "| File | app/db.py |\n| Line | 12 |\n| Evidence | `{c}` |",
    "id": "### H1. {t}\nFile: [db.py](app/db.py#L12)\nCode: `{c}`",
    "emoji": "### 🔴 {t}\n📍 Location: app/db.py (lines 12–13)\nEvidence: `{c}`",
    "labels-only": "Severity: High\nTitle: {t}\nFile: app/db.py\nLine: 12\nEvidence: {c}",
    "yaml": "findings:\n  - severity: high\n    title: {t}\n    file: app/db.py\n    line: 12\n"
    "    evidence: {c}",
    "trailing": "### {t} (High)\n`app/db.py:12`\n```\n{c}\n```",
    "one-line": "- [P1] {t}. File: app/db.py:12. Evidence: `{c}`. Fix: bind it.",
    "place-first": "- **[MAJOR]** `app/db.py:12` — {t}\n  - Evidence: `{c}`",
    "sub-headings": "## [High] {t}\n### Location\napp/db.py:12\n### Evidence\n```\n{c}\n```\n"
    "### Recommendation\nBind.",
    "by-file": "## app/db.py\n- **High**: {t}\n  - Line: 12\n  - Evidence: `{c}`",
    "bold-section": "**Major:**\n- {t}\n  - Where: app/db.py:L12\n  - Quote: `{c}`\n\n"
    "**Minor:** none",
    "blocking": "## Blocking Findings (M-level)\n**M-1: {t}**\nFile: app/db.py:12\n"
    "Evidence: `{c}`\n## Non-Blocking Findings (n-level)\nNone.",
    "wrapped": "```markdown\n# Review\n### [high] {t}\n- file: app/db.py:12\n- evidence:\n"
    "```python\n{c}\n```\n```",
    "late-fence": "### [high] {t}\n- file: app/db.py:12\n- evidence: ```python\n{c}\n```",
    "block-quote": "### HIGH: {t}\nFile: app/db.py:12\nEvidence:\n> {c}",
    "indented": "### HIGH: {t}\nFile: app/db.py:12\nEvidence:\n\n    {c}\n\nFix: bind",
    "under-summary": "# Review summary\n## Summary\n- High: the query (app/db.py:12)\n"
    "### [high] {t}\n- file: app/db.py:12\n- evidence: `{c}`",
    "details": "<details><summary><b>High:</b> {t}</summary>\n\napp/db.py:12\n```\n{c}\n```\n"
    "</details>",
    "deep": "1. [high] {t}\n    File: app/db.py:12\n    Evidence: {c}\n    Fix: bind",
    "grouped": "## Findings\n### Security\n- **{t}** (app/db.py:12)\n  - Severity: high\n"
    "  - Evidence: `{c}`",
}


def facts(finding):
    quote = finding.quotes[0].text if finding.quotes else None
    return finding.severity, finding.file, finding.line, quote


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_reads_each_form(form, newline):
    text = (FORMS[form].format(t=TITLE, c=CODE) + ROUTING).replace("\n", newline)
    [finding] = read_findings(text, "lane").findings
    assert facts(finding) == ("high", "app/db.py", 12, CODE)
    assert finding.title == TITLE
    assert finding.sources == ["lane"]


@pytest.mark.parametrize("form", sorted(set(FORMS) - {"wrapped", "under-summary"}))
def test_keeps_two_findings_apart(form):
    text = "\n\n".join(FORMS[form].format(t=title, c=CODE) for title in (TITLE, "A second one"))
    findings = read_findings(text, "lane").findings
    assert [facts(finding) for finding in findings] == [("high", "app/db.py", 12, CODE)] * 2


@pytest.mark.parametrize("wrap", ["{}", "Here:\n```json\n{}\n```", '{{"findings": {}}}'])
def test_reads_json(wrap):
    item = {"severity": "HIGH", "title": TITLE, "filePath": "app/db.py", "lines": [12, 13]}
    text = wrap.format(json.dumps([item | {"snippet": CODE}], indent=1)) + ROUTING
    [finding] = read_findings(text, "lane").findings
    assert (*facts(finding), finding.end_line) == ("high", "app/db.py", 12, CODE, 13)


@pytest.mark.parametrize(
    "text",
    [
        "- Critical: none\n- Major: 0\n- **Minor**: None found.",
        "Critical: 0, High: 2, Low: 1",
        "| Severity | Count |\n|--|--|\n| Critical | 0 |\n| High | 2 |",
        "| Critical | High |\n|--|--|\n| 1 | 2 |",
        "## High-level overview\n- The critical path in app/db.py:3 is fine.",
        "## Critical\nNo critical issues were found in app/db.py.\n## Major\n_None._",
        "## Positive observations\n- High: test coverage\n- Good use of `x` in a.py:3",
        "## Resolved\n### [high] Old bug\n- file: a.py:3",
        "## Previous findings\n### Critical\n- SQL injection in a.py:3 is gone",
        "### [high] Old bug\n- Status: RESOLVED\n- file: a.py:3",
        "### [high] Old bug — FIXED\n- file: a.py:3",
        "- ~~[high] Old bug in a.py:3~~",
        "| Severity | Issue | Status |\n|--|--|--|\n| High | Old bug | ✅ Addressed |",
        "## Risk Assessment\n- Low: the change is small\n\n## Verdict\nSeverity: low",
        "## Files Reviewed\n| File | Comment |\n|--|--|\n| a.py | fine |",
        "Note: I could not run tests/test_a.py.",
        "```\n### [high] An example\n- file: a.py\n```",
        "---\nID: 7\nStatus: OPEN\n---\n# Code review\n## Findings\nI read a.py closely.",
        "",
    ],
)
def test_makes_no_finding_of(text):
    assert read_findings(text + ROUTING, "lane").findings == []


@pytest.mark.parametrize(
    "text",
    [
        "### [high] No timeout on the request\n- file: a.py:3",
        "### [high] None is returned for a missing key\n- file: a.py:3",
        "### [high] The file is never closed\n- file: a.py:3",
        "### [high] Fixed-size buffer overflows\n- file: a.py:3",
        "### [high] Connection is not (closed) on error\n- file: a.py:3\n- status: not resolved",
        "## Previous findings\n- [high] Injection in a.py:3 is still there",
        "## Summary\n- High: injection in a.py:3",
        "## Major\n### Error handling issues\n- file: a.py:3\n- fix: catch it",
        "a.py:3: high: injection",
        "### [high] Uses a (fixed) size\n- file: a.py:3\n- result: OK is returned",
        "NO_FINDINGS\n### [high] Injection\n- file: a.py:3",
    ],
)
def test_does_not_mistake_a_finding_for_noise(text):
    reading = read_findings(text, "lane")
    assert [facts(finding)[:3] for finding in reading.findings] == [("high", "a.py", 3)]
    assert not reading.declared_none


@pytest.mark.parametrize(
    ("text", "declared"),
    [
        ("**NO_FINDINGS**", True),
        ("No issues found.", True),
        ("## Findings\n\nNone.", True),
        ('{"findings": []}', True),
        ("[]", True),
        ("This is all wrong.", False),
        ('{"version": "2.1.0", "runs": [{"results": [', False),
    ],
)
def test_tells_a_clean_review_from_an_unreadable_one(text, declared):
    assert read_findings(text + ROUTING, "lane").declared_none is declared


def test_reads_json_lines():
    text = "\n".join(json.dumps({"severity": "low", "message": word}) for word in ("one", "two"))
    assert [finding.title for finding in read_findings(text, "lane").findings] == ["one", "two"]


def test_reads_a_quote_with_backticks_in_it():
    [finding] = read_findings("### [high] Bad\n- evidence: `q = `${x} y`;`", "lane").findings
    assert finding.quotes[0].text == "q = `${x} y`;"


def test_keeps_the_most_severe_of_too_many():
    text = "- [low] Small thing in a.py:1\n" * 400 + "- [critical] " + "long " * 900
    reading = read_findings(text, "lane")
    assert (len(reading.findings), reading.omitted) == (300, 101)
    assert reading.findings[0].severity == "critical"
    assert len(reading.findings[0].title) <= 200


FLOODS = ["`", "```a\n", "<!--\n", "[", "*", " ", "a/", "a.", "|a", "- [high] `a` b\n", "#", '"\\']


@pytest.mark.parametrize("unit", FLOODS)
@pytest.mark.slow
def test_a_flood_does_not_stall_the_reader(unit):
    """At this size, a reader whose time grew with the square would run into the test's timeout."""
    text = "### [high] Flood\n- evidence: " + unit * (1_000_000 // len(unit))

    reading = read_answer(text)
    assert reading.claims[0].title == "Flood"
    # Any other form has been through the forgiving reader already.
    if reading.form == "asked":
        assert read_findings(text, "lane").findings[0].title == "Flood"


PIECES = [line for form in FORMS.values() for line in form.split("\n")]


@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=12), max_size=25))
def test_any_text_can_be_read_and_assessed(lines):
    reading = read_findings("\n".join(lines), "lane")
    sources = Sources("/w", {"app/db.py": "{c}\n"}, "", {"plan.md": "{t}"})
    findings = assess(reading.findings, Texts(sources))
    assert len({finding.fingerprint for finding in findings}) == len(findings)
