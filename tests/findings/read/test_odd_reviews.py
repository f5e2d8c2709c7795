"""Reviews that stray from the form. None may pass for an approval, nor stop a run for nothing."""

import json

import pytest

from pidexd.findings.assess import Sources
from pidexd.findings.read.reader import read_findings
from tests.findings import judging
from tests.support.project import BUGGY_LINE as CODE
from tests.support.project import BUGGY_QUERY, FINDING

DIFF = f"--- a/app/db.py\n+++ b/app/db.py\n@@ -1,0 +2 @@\n+    {CODE}\n"
NIT = "\n### [low] No docstring\n- file: app/db.py:1\n- evidence: `def find(cur, name):`\n"
OPENING = "### [high] Injection\n- file: app/db.py:2\n"
YAML = f"findings:\n  - severity: high\n    title: Injection\n    evidence: |\n      {CODE}\n"
READABLE = {
    "a wrong folder": FINDING.replace("app/db.py", "src/app/db.py"),
    "another root": FINDING.replace("app/db.py", "/repo/app/db.py"),
    "a module's name": FINDING.replace("app/db.py", "app.db"),
    "a link": FINDING.replace("app/db.py", "[app/db.py](/w/app/db.py:2)"),
    "fenced whole": f"Here is my review:\n\n````md\n{FINDING}\n````\n",
    "second thoughts": f"NO_FINDINGS\n\nWait, on a second look:\n\n{FINDING}",
    "thoughts": f"<think>\n```\nhmm\n</think>\n{FINDING}",
    "entities": FINDING.replace('"', "&quot;"),
    "yaml": YAML,
    "fenced yaml": f"```yaml\n{YAML}```\n",
    "tags": f"<finding><severity>high</severity><title>Injection</title>"
    f"<evidence>{CODE}</evidence></finding>",
    "chinese": f"### 【高】SQL 注入\n- 文件：app/db.py\n- 证据：`{CODE}`\n",
    "chinese labels": f"### 1. SQL 注入\n- **严重程度**：高\n- **证据**：`{CODE}`\n",
    "colours": f"\x1b[31m{FINDING}\x1b[0m",
    "loose JSON": '{"findings": [{"severity": "high", "file": "app/db.py", "line": 2,'
    + f' "evidence": {json.dumps(CODE)},}}]}}',
    "loose SARIF": '{"version": "2.1.0", "runs": [{"results": [{"level": "ERROR",'
    ' "message": {"text": "Injection"}, "locations": [{"physicalLocation":'
    ' {"artifactLocation": {"uri": "app/db.py"}, "region": {"startLine": "2"}}}]}]}]}',
    "an alert box": f"> [!CAUTION]\n> **Critical:** Injection at app/db.py:2\n> `{CODE}`\n",
    "in the summary": f"## Summary\n\n- **Critical**: Injection in `app/db.py:2`: `{CODE}`\n{NIT}",
}
UNREADABLE = {
    "a verdict in prose": "The name is concatenated.\n\n**Verdict: REJECTED**\n",
    "a verdict under a heading": "It is unsafe.\n\n## Verdict\n\nRequest changes\n",
    "a verdict in JSON": '{"verdict": "REJECTED", "summary": "SQL injection"}',
    "prose": "There is a critical SQL injection in the lookup.",
    "broken JSON": '{"findings": [{"severity": "high", "title": "Inject',
    "SARIF cut short": '{"version": "2.1.0", "runs": [{"results": [{"level": "error", "mess',
}
UNCHECKABLE = {
    "prose beside a remark": f"The change introduces a critical SQL injection.\n{NIT}",
    "a test's output": f"{OPENING}- evidence:\n```\nFAILED tests/test_db.py::test_find\n```\n",
    "a command": f"{OPENING}- evidence:\n```\n$ python -c 'find(cur, x)'\n[('admin',)]\n```\n",
    "an attack": f"{OPENING}- evidence: passing `' OR 1=1 --` returns every row\n",
    "an invented quote": FINDING.replace("app/", "src/").replace("cur.", "db."),
    "an invented file": FINDING.replace("db.py", "ghost.py"),
    "a remark under other words": f"No critical issues, but see below.\n{NIT}",
    "only the fix": f"{OPENING}\nUse this:\n```python\ncur.execute(QUERY, [name])\n```\n",
}
HARMLESS = {
    "a denial": ("COMPLETE", "I found no critical or high-severity problems."),
    "counts": ("COMPLETE", "Fine.\n\n- **High**: 0\n- Critical issues: none\n"),
    "everyday words": ("COMPLETE", "At a high level the critical path is sound."),
    "an approval": ("APPROVED", "The critical injection of the last round is mended."),
    "what is not rejected": ("COMPLETE", "Blank names are rejected.\n\nVerdict: approved"),
    "only a remark": ("REJECTED", NIT),
}


def judge(verdict, text):
    return judging.judge(Sources("/w", {"app/db.py": BUGGY_QUERY}, DIFF, {}), lane=(verdict, text))


@pytest.mark.parametrize("case", READABLE)
def test_a_true_finding_stops_whatever_the_verdict(case):
    decision = judge("APPROVED", READABLE[case])
    first = decision.findings[0]
    assert (judging.passes(decision), first.file, first.line) == (False, "app/db.py", 2)


@pytest.mark.parametrize(
    ("verdict", "case"),
    [*(("COMPLETE", case) for case in UNREADABLE), *(("REJECTED", case) for case in UNCHECKABLE)],
)
def test_an_objection_that_cannot_be_checked_stops_the_run(verdict, case):
    decision = judge(verdict, (UNREADABLE | UNCHECKABLE)[case])
    assert (judging.passes(decision), decision.findings[0].blocking) == (False, True)


@pytest.mark.parametrize("case", HARMLESS)
def test_what_is_no_objection_passes(case):
    assert not any(finding.blocking for finding in judge(*HARMLESS[case]).findings)


def test_a_standards_name_is_no_findings_number():
    [finding] = read_findings("### [low] UTF-8 is assumed\n", "lane").findings
    [other] = read_findings("### UTF-8 is assumed (low)\n", "lane").findings
    assert finding.title == other.title == "UTF-8 is assumed"
