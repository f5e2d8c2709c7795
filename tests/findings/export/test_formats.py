"""Each `--format`, read back as its consumer reads it."""

import difflib
import json
import re
import subprocess
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pidexd.findings.export.formats import render
from pidexd.findings.export.summary import mending_command
from pidexd.records.finding import Finding, Proof, Report
from pidexd.records.fix import Fixing
from pidexd.records.report import FORMATS
from pidexd.records.run import Lane, Run, Subject
from tests.support.needs import need_program

LANE = "pidex-code-reviewer:api:openai/sol"
PIECES = [
    *("\n", "\r", "\u2028", " ", "    ", "`", "``", "```", "\\", "x", "%0A", ",", "|", "> ", "# "),
    *("::add-mask::x", "##[error]x", "@team", "#12", "/merge", "GH-7", "**b**", "_i_", "~~s~~"),
    *("<img src=x>", "</details>", "<!--", "![a](b)", "[a](b)", "http://a.test", "www.a.test"),
    *("&#64;team", "<http://a.test>", "[^1]"),
]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
seeded = settings(derandomize=True, max_examples=80, deadline=None, database=None)


def finding(**fields):
    usual = {"severity": "high", "title": "Query built from input", "file": "app/db.py", "line": 2}
    usual |= {"risk": "Injection", "evidence": "cur.execute(q)", "evidence_status": "verified"}
    return Finding(**usual | {"sources": [LANE], "fingerprint": "abc123"} | fields)


def run_with(*findings, **fields):
    usual = {"state": "finished", "gate": "needs-correction", "reviewed": True, "message": "why"}
    usual["subject"] = Subject(kind="diff", files=["app/first.py"], file_count=1)
    return Run(project="/w", trigger="after-implementation", findings=findings, **usual | fields)


def saying(text):
    said = finding(
        blocking=True, title=text, risk=text, fix=text, evidence=text, file=f"a{text}.py"
    )
    said.proof_status, said.proof = "proven", Proof(script=text, patch=text, before=text, note=text)
    said.reports = [Report(source=LANE, severity="high", title=text)] * 2
    aside = finding(title=text, state="dismissed", cleared_by=text, cleared_because=text)
    return run_with(said, aside, message=text, warnings=[text], gone_findings=[aside])


def workflow_commands(log):
    """The name, properties and message of each line that a runner would obey."""
    for line in re.split("[\r\n]", log):
        if found := re.match(r"\s*::([\w-]+) ?(.*?)::(.*)", line):
            pairs = (pair.split("=", 1) for pair in found[2].split(",") if "=" in pair)
            yield found[1], {key: unquote(value) for key, value in pairs}, unquote(found[3])
        elif "##[" in line:
            yield "old form", {}, line


def test_annotations_have_the_place_and_leave_out_what_was_cleared():
    run = run_with(
        finding(file="a,b: c.py", end_line=4, blocking=True),
        finding(severity="low", file=None, line=None, fingerprint="def"),
        finding(title="Dismissed", state="dismissed"),
        finding(title="Withdrawn", state="withdrawn"),
        finding(title="In another file", elsewhere=True),
    )
    expected = [("a,b: c.py", 2, 4), ("app/first.py", 1, 1)]

    gate, *github = workflow_commands(render(run, "github"))
    gitlab = json.loads(render(run, "gitlab"))
    rdjson = json.loads(render(run, "rdjson"))["diagnostics"]

    assert gate == ("error", {"title": "pidexd"}, "Needs correction: why")
    assert [(p["file"], int(p["line"]), int(p["endLine"])) for _, p, _ in github] == expected
    assert [name for name, _, _ in github] == ["error", "notice"]
    places = [item["location"] for item in gitlab]
    assert [(p["path"], p["lines"]["begin"], p["lines"]["end"]) for p in places] == expected
    assert [(item["severity"], item["fingerprint"]) for item in gitlab] == [
        ("critical", "abc123"),
        ("minor", "def"),
    ]
    ranges = [(item["location"]["path"], item["location"]["range"]) for item in rdjson]
    assert [(path, r["start"]["line"], r["end"]["line"]) for path, r in ranges] == expected


@pytest.mark.parametrize("name", FORMATS)
def test_a_review_that_did_not_happen_reads_as_no_approval(name):
    lane = {"lane_id": LANE, "key": "k", "agent": "a", "provider": "api", "model": "m"}
    lane |= {"assigned_artifact": "a", "status": "failed", "warning_type": "auth-failed"}
    run = run_with(gate="continue", reviewed=False, lanes=[Lane(**lane, message="Bad key")])

    report = render(run, name)

    assert "NOT reviewed" in report and "Bad key" in report and "Passed" not in report
    assert "NOT reviewed" not in render(run_with(gate="continue"), name)


@pytest.mark.parametrize(
    ("gate", "skipped", "is_successful"),
    [
        ("continue", "docs-only", True),
        ("continue", "disabled", False),
        ("blocked", "no-diff", False),
    ],
)
def test_having_nothing_to_review_is_no_failed_run_in_sarif(gate, skipped, is_successful):
    log = json.loads(render(run_with(gate=gate, skipped=skipped, reviewed=False), "sarif"))

    assert log["runs"][0]["invocations"][0]["executionSuccessful"] == is_successful


@seeded
@given(hostile)
def test_a_lane_cannot_forge_a_workflow_command(text):
    run = saying(text)
    for name in set(FORMATS) - {"github"}:
        assert not list(workflow_commands(render(run, name))), name
    log = render(run, "github")
    assert [name for name, _, _ in workflow_commands(log)] == ["error", "warning", "error"]
    assert "##[" not in log


def structure(markdown):
    """The elements that Markdown makes, and the text in which a code host looks for mentions."""
    elements, prose = [], ""
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown):
        elements.append((token.type, token.content if token.type == "html_block" else ""))
        for child in token.children or ():
            prose += child.content if child.type in ("text", "text_special") else " "
            if child.type not in ("text", "text_special", "code_inline"):
                elements.append((child.type, ""))
    return elements, prose


@seeded
@given(hostile)
def test_a_lane_cannot_forge_markup_or_a_mention(text):
    text = f"{text}x"
    run, plain = saying(text), saying("x")
    plain.run_id = run.run_id

    def documents(run):
        yield render(run, "markdown")
        yield json.loads(render(run, "rdjson"))["diagnostics"][0]["message"]
        yield json.loads(render(run, "gitlab"))[0]["content"]["body"]

    for written, harmless in zip(documents(run), documents(plain), strict=True):
        elements, prose = structure(written)
        assert elements == structure(harmless)[0]
        assert not re.search(r"@\w|#\d|GH-\d|://|www\.", prose)
        assert not re.search(r"(?m)^\s*/", written)


@pytest.mark.parametrize("name", FORMATS)
def test_every_report_the_proof_and_the_repositorys_path_are_shown(name):
    reports = [Report(source=f"a:{n}:m", severity="high", title=f"Wording {n}") for n in "AB"]
    proof = Proof(script="python3 check.py")
    run = run_with(finding(reports=reports, proof=proof, proof_status="proven"))
    run.subject.prefix = "services/billing/"

    report = render(run, name)

    assert all(text in report for text in ("Wording A", "Wording B", "proof proven"))
    assert ("services/billing/app/db.py" in report) is (name != "agent")


file_lines = st.lists(st.sampled_from(["a\n", "b\n", "-- c\n", "\n", "d\r\n"]), max_size=25)


@seeded
@given(file_lines, file_lines)
def test_fixes_and_suggestions_make_what_the_patch_makes(old, new):
    patch = "".join(difflib.unified_diff(old, new, "a/app/db.py", "b/app/db.py"))
    proven = finding(proof=Proof(script="false", patch=patch), proof_status="proven")
    unproven = proven.model_copy(update={"proof_status": "inconclusive"})
    run = run_with(proven, unproven)
    fixed, left = json.loads(render(run, "sarif"))["runs"][0]["results"]
    suggested, bare = json.loads(render(run, "rdjson"))["diagnostics"]

    by_sarif, by_reviewdog = list(old), list(old)
    for fix in fixed.get("fixes", ()):
        for item in reversed(fix["artifactChanges"][0]["replacements"]):
            first, stop = (item["deletedRegion"][key] - 1 for key in ("startLine", "endLine"))
            by_sarif[first:stop] = [item["insertedContent"]["text"]]
    for item in suggested["suggestions"]:
        first, last = (item["range"][key]["line"] for key in ("start", "end"))
        assert 1 <= first <= last <= len(old)
        by_reviewdog[first - 1 : last] = [item["text"] and f"{item['text']}\n"]
        assert "".join(by_reviewdog) == "".join(new)

    assert "".join(by_sarif) == "".join(new)
    assert "fixes" not in left and not bare["suggestions"]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("abcdefghiX", [(10, 10, "X")]),
        ("abcdefghijX", [(10, 10, "j\nX")]),
        ("Xabcdefghij", [(1, 1, "X\na")]),
        ("acdefghij", [(2, 2, "")]),
        ("aXcYefghij", [(2, 4, "X\nc\nY")]),
        ("XbcdefghiY", []),
    ],
)
def test_reviewdog_gets_a_whole_patch_as_one_suggestion_or_none(new, expected):
    sides = ([f"{letter}\n" for letter in text] for text in ("abcdefghij", new))
    patch = "".join(difflib.unified_diff(*sides, "a/app/db.py", "b/app/db.py"))
    run = run_with(finding(proof=Proof(script="false", patch=patch), proof_status="proven"))

    [diagnostic] = json.loads(render(run, "rdjson"))["diagnostics"]

    assert diagnostic["suggestions"] == [
        {"range": {"start": {"line": first}, "end": {"line": last}}, "text": text}
        for first, last, text in expected
    ]


@pytest.mark.parametrize("name", FORMATS)
def test_pidexs_words_appear_only_in_a_pipeline(name):
    said = {"message": "no secondary lane has a finding", "reviewed": False, "gate": "continue"}
    said["warnings"] = [f"{LANE} was replaced", "pidex-code-reviewer:ruff:default: it is slow"]

    alone = render(run_with(**said), name).replace("\u2060", "")
    assert "pidex-" not in alone and "secondary" not in alone
    assert "api/openai/sol was replaced" in alone and "ruff: it is slow" in alone
    assert "secondary lane" in render(run_with(**said, pipeline_id="p"), name)


def test_an_agent_is_told_that_a_fix_is_still_to_be_applied():
    fixing = Fixing(run_id="earlier", lane="a/b", rounds=1, fixed=["abc123"], last_review_id="b")
    run = run_with(gate="continue", kind="fix", fixing=fixing)
    assert f"`pidexd fix {run.run_id} --apply`" in render(run, "agent")


@pytest.mark.parametrize(("form", "named"), [("asked", "mine"), ("other", "PROVIDER/MODEL")])
def test_a_linter_is_not_proposed_as_the_fixing_lane(form, named):
    lane = {
        "lane_id": "pidex-code-reviewer:mine:default",
        "key": "k",
        "agent": "a",
        "provider": "mine",
    }
    run = run_with(
        lanes=[Lane(**lane, model="", assigned_artifact="a.md", status="success", form=form)]
    )
    assert mending_command(run).endswith(f"--lane {named}")


def test_many_findings_fit_a_comment_and_an_agents_turn():
    run = run_with(*[finding(risk="long " * 400, evidence="line\n" * 500)] * 300)
    run.warnings = [f"{number} {'warning ' * 200}" for number in range(100)]

    comment, for_agent = render(run, "markdown"), render(run, "agent")

    assert len(comment) < 65_536 and len(for_agent.encode()) < 20_000
    assert f"And {300 - comment.count('### High')} more findings" in comment
    assert f"{300 - for_agent.count('[high]')} more findings did not fit" in for_agent


@pytest.mark.slow
def test_sarif_meets_the_schema_and_githubs_rules(tmp_path):
    need_program("sarif-multitool")
    proof = Proof(script="false", patch="--- a/a b.py\n+++ b/a b.py\n@@ -2 +2 @@\n-old\n+new\n")
    proven = finding(file="a b.py", proof=proof, proof_status="proven")
    run = run_with(proven, finding(file=None, line=None, fingerprint="def"))
    good = json.loads(render(run, "sarif"))
    bad = json.loads(render(run, "sarif"))
    del bad["runs"][0]["results"][0]["locations"]
    for name, log in (("good", good), ("bad", bad)):
        (tmp_path / f"{name}.sarif").write_text(json.dumps(log))

    command = ["sarif-multitool", "validate", "good.sarif", "bad.sarif", "--rule-kind", "Gh"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert set(re.findall(r"(\w+)\.sarif\S* error", done.stdout)) == {"bad"}, done.stdout


def test_a_finding_in_removed_code_is_put_where_that_code_stood():
    run = run_with(finding(line=40, end_line=42, removal_line=7))

    [result] = json.loads(render(run, "sarif"))["runs"][0]["results"]
    [diagnostic] = json.loads(render(run, "rdjson"))["diagnostics"]
    [issue] = json.loads(render(run, "gitlab"))
    _, properties, _ = list(workflow_commands(render(run, "github")))[-1]

    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": 7, "endLine": 7}
    assert diagnostic["location"]["range"] == {"start": {"line": 7}, "end": {"line": 7}}
    assert issue["location"]["lines"] == {"begin": 7, "end": 7}
    assert (properties["line"], properties["endLine"]) == ("7", "7")
    for name in ("sarif", "rdjson", "gitlab", "github", "markdown", "agent"):
        assert "in code that was removed" in render(run, name)
