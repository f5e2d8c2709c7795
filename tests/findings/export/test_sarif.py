import json
import subprocess
import sys

import pytest

from pidexd.findings.assess import Sources, assess, cited_paths
from pidexd.findings.check.texts import Texts
from pidexd.findings.export.sarif import to_sarif
from pidexd.findings.read.reader import read_findings
from pidexd.records.finding import Finding
from pidexd.records.run import Run, Subject


def ruff(folder, code):
    (folder / "a b.py").write_text(code)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F"]
    done = subprocess.run([*command, "--output-format=sarif"], cwd=folder, capture_output=True)
    return read_findings(done.stdout.decode() + "\n<!-- ROUTING\nverdict: COMPLETE\n-->", "ruff")


def log(*results, rules=(), **run):
    runs = [{"tool": {"driver": {"rules": list(rules)}}, "results": list(results), **run}]
    return json.dumps({"version": "2.1.0", "runs": runs})


def test_ruff_is_a_lane(tmp_path):
    code = "import os, sys\nx = y\n"
    reading = ruff(tmp_path, code)
    assert "a b.py" in cited_paths(reading.findings, str(tmp_path), "")
    sources = Sources(str(tmp_path), {"a b.py": code}, "", {})
    findings = assess(reading.findings, Texts(sources))
    assert [f.evidence for f in findings] == ["import os, sys", "import os, sys", "x = y"]
    assert {(f.severity, f.file, f.evidence_status) for f in findings} == {
        ("high", "a b.py", "verified")
    }


def test_a_clean_log_declares_none_unless_the_tool_failed(tmp_path):
    reading = ruff(tmp_path, "x = 1\n")
    assert (reading.findings, reading.declared_none) == ([], True)
    assert not read_findings(log(invocations=[{"executionSuccessful": False}]), "x").declared_none


def test_reads_semgreps_shape():
    rule = "python.lang.security.audit.eval-detected.eval-detected"
    location = {
        "artifactLocation": {"uri": "app/x.py", "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": 3, "endLine": 3, "snippet": {"text": "  eval(x)"}},
    }
    result = {"ruleId": rule, "message": {"text": "Eval"}}
    result["locations"] = [{"physicalLocation": location}]
    text = log(
        result,
        result | {"suppressions": [{"kind": "inSource"}]},
        result | {"kind": "pass"},
        rules=[{"id": rule, "defaultConfiguration": {"level": "error"}}],
    )
    [finding] = read_findings(text, "semgrep").findings
    assert (finding.severity, finding.title) == ("high", "eval-detected: Eval")
    assert (finding.file, finding.line, finding.evidence) == ("app/x.py", 3, "  eval(x)")


@pytest.mark.parametrize("junk", [None, 7, "x", [], [[]], {"a": {}}, True])
def test_misshapen_parts_do_not_lose_the_result(junk):
    result = dict.fromkeys(("ruleId", "ruleIndex", "level", "locations", "fixes"), junk)
    text = log(junk, result | {"message": {"text": "Bad"}}, rules=[junk])
    assert [finding.severity for finding in read_findings(text, "x").findings] == ["medium"]


def test_writes_places_fingerprints_and_suppressions():
    base = Finding(severity="high", title="Bad", file="a b.py", line=3, fingerprint="abc")
    changes = [
        {},
        {"state": "dismissed", "cleared_by": "a person", "cleared_because": "known"},
        {"state": "withdrawn", "file": "../out.py"},
    ]
    run = Run(project="/w", trigger="after-implementation", gate="continue", reviewed=True)
    run.findings = [base.model_copy(update=change) for change in changes]
    run.subject = Subject(kind="diff", files=["first.py"])
    document = to_sarif(run, with_suppressed=True)
    shown, dismissed, set_aside = document["runs"][0]["results"]
    assert shown["partialFingerprints"] == {"pidexd/v1": "abc", "primaryLocationLineHash": "abc:1"}
    assert dismissed["suppressions"][0]["justification"] == "dismissed by a person: known"
    assert set_aside["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "first.py"
    assert to_sarif(run, with_suppressed=False)["runs"][0]["results"] == [shown]
    [again] = read_findings(json.dumps(document), "x").findings
    assert (again.severity, again.file, again.line) == ("high", "/w/a b.py", 3)
