"""Linters as lanes: the reader on its own, and the real ruff and mypy behind a fence."""

import json
import sys
from pathlib import Path

import pytest

from pidexd.findings.read.reader import read_findings
from pidexd.records.job import LaneJob
from pidexd.records.routing import read_routing
from pidexd.runners.linter import LinterRunner
from tests.support.project import Project, routing

PROGRAMS = Path(sys.executable).parent
OLD = "import os\n\nOLD: int = 'old'\n"
NEW = "NEW: int = 'new'\nprint(undefined)\n"


def lint(stdout, exit_code=1, stderr="", workspace="/nowhere"):
    changed = {"src/a.py": [(2, 3)], "src/né w.py": [(1, 1)]}
    job = LaneJob.model_construct(workspace=workspace, changed_lines=changed, environment={})
    reader = LinterRunner().reader(job)
    reader.feed(stdout.encode())
    return reader.finish(exit_code, stderr)


def found(answer):
    findings = read_findings(answer.response, "lint").findings
    return [(item.file, item.line, item.severity, item.title) for item in findings]


def sarif(*regions, uri="file:///nowhere/src/a.py", **run):
    places = ({"artifactLocation": {"uri": uri}, "region": region} for region in regions)
    results = [{"message": {"text": "m"}, "locations": [{"physicalLocation": p}]} for p in places]
    return json.dumps({"version": "2.1.0", "runs": [{"results": results, **run}]}, indent=1)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("src/a.py:2: bad", ("src/a.py", 2, "high", "bad")),
        ("./src/a.py:3:7: error: bad  [code]", ("src/a.py", 3, "high", "bad [code]")),
        ("/nowhere/src/a.py:2:1:2:9: warning: bad\r", ("src/a.py", 2, "medium", "bad")),
        ("\x1b[1msrc/a.py\x1b[0m:2:1: E1 bad", ("src/a.py", 2, "high", "E1 bad")),
        ("src/a.py:2:4 - info: bad", ("src/a.py", 2, "low", "bad")),
        ("E1 bad\n --> src/a.py:2:1\n  |\n2 | x = 'b.py:1: no'", ("src/a.py", 2, "high", "E1 bad")),
        ("src/né w.py:1: bad", ("src/né w.py", 1, "high", "bad")),
        ("src/a.py:2:81 MD013 long", ("src/a.py", 2, "high", "MD013 long")),
        ("src/a.py:2:1: bad [Warning/rule]", ("src/a.py", 2, "medium", "bad [Warning/rule]")),
        ("src/a.py(3,7): warning TS61: bad", ("src/a.py", 3, "medium", "TS61: bad")),
        ("src/a.py: error: cannot be parsed", ("src/a.py", None, "high", "cannot be parsed")),
        ("src/a.py:0: warning: bad", ("src/a.py", None, "medium", "bad")),
        ("src/a.py:2: not before 12:30:45", ("src/a.py", 2, "high", "not before 12:30:45")),
        ("a.py:2: from inside src", ("src/a.py", 2, "high", "from inside src")),
    ],
)
def test_a_result_on_a_changed_line_is_a_finding(output, expected):
    noise = "src/a.py:1: error: old\nsrc/a.py:2: note: see the manual\nb.py:2: old\nFound 3 errors"
    assert found(lint(f"{noise}\n{output}\n")) == [expected]


def test_a_file_of_the_same_name_elsewhere_is_not_the_changed_one(tmp_path):
    (tmp_path / "a.py").touch()
    answer = lint("a.py:2: old", workspace=str(tmp_path))
    assert read_findings(answer.response, "lint").declared_none


def test_sarif_results_count_if_any_of_their_lines_changed():
    regions = [{"startLine": 1}, {"startLine": 1, "endLine": 2}, {"startLine": 4}, {}]
    regions.append({"startLine": 1, "endLine": 2, "endColumn": 1})
    assert [line for _, line, *_ in found(lint(f"scanning\n{sarif(*regions)}\ndone"))] == [1, None]


def test_thousands_of_old_results_do_not_crowd_out_a_new_one():
    old = "".join(f"old.py:{number}: error: old\n" for number in range(1, 20_000))
    assert found(lint(old + "src/a.py:2: warning: new")) == [("src/a.py", 2, "medium", "new")]


@pytest.mark.parametrize(
    ("stdout", "exit_code", "stderr"),
    [
        ("src/a.py:2: bad", 2, ""),
        ("", 137, ""),
        ("", 1, "No module named mypy; 401 invalid API key"),
        ("old.py:2: bad", 1, "Traceback (most recent call last):\nKeyError"),
        ("a report in a form of its own", 1, ""),
        ("12:30:45 failed to load the config", 1, ""),
        ("2026-01-01 12:30:45: fatal: no licence", 1, ""),
        ("[2026-01-01T12:30:45] - no licence", 1, ""),
        ("mypy: error: no such option", 1, ""),
        ("localhost:8080 does not answer", 1, ""),
        (sarif({"startLine": 2})[:-20], 0, ""),
        (sarif(), 1, ""),
        (sarif(invocations=[{"executionSuccessful": False}]), 0, ""),
        ('[{"code": "F401", "filename": "src/a.py"}]', 0, ""),
    ],
)
def test_a_crash_or_unreadable_output_is_a_failure(stdout, exit_code, stderr):
    answer = lint(stdout, exit_code, stderr)
    assert (answer.warning_type, answer.response) == ("tooling-error", "")
    assert answer.failure.startswith("the linter")


def test_a_linter_that_reports_on_stderr_is_told_how_to_be_read():
    assert "2>&1" in lint("", stderr="src/a.py:2:1: error: bad").failure
    assert "2>&1" not in lint("", stderr="No module named mypy").failure


def test_a_message_cannot_route_the_lane():
    assert read_routing(lint(sarif({"startLine": 2}, note=routing())).response) is None


@pytest.fixture
def linted(daemon, tmp_path):
    ruff = [str(PROGRAMS / "ruff"), "check", "--isolated", "--select=F"]
    commands = {
        "ruff": ruff,
        "sarif": [*ruff, "--output-format=sarif"],
        "mypy": [str(PROGRAMS / "mypy"), "."],
        "crash": [*ruff, "--no-such-flag"],
    }
    for name, command in commands.items():
        daemon.set(**{f"runners.{name}.command": command, f"runners.{name}.kind": "linter"})
    project = Project.with_a_bug(tmp_path / "shop")
    (project.path / "typed.py").write_text(OLD)
    project.git("add", "-A")
    project.git("commit", "-m", "Add old faults")
    return project


def test_real_linters_stop_a_change_for_its_own_lines_alone(daemon, linted):
    (linted.path / "typed.py").write_text(OLD + NEW)

    run = daemon.review(linted, lanes=["ruff", "sarif", "mypy"], require_lanes=3)

    reports = [report for finding in run["findings"] for report in finding["reports"]]
    assert {(r["source"].split(":")[1], r["file"], r["line"]) for r in reports} == {
        ("mypy", "typed.py", 4),
        ("mypy", "typed.py", 5),
        ("ruff", "typed.py", 5),
        ("sarif", "typed.py", 5),
    }
    assert run["gate"] == "needs-correction"
    assert all(finding["blocking"] for finding in run["findings"])


def test_old_faults_pass_and_a_crash_does_not_count(daemon, linted):
    (linted.path / "typed.py").write_text(OLD + "FINE = 1\n")

    run = daemon.review(linted, lanes=["ruff", "sarif", "crash"], require_lanes=2)

    assert (run["gate"], run["findings"]) == ("continue", [])
    assert [lane["status"] for lane in run["lanes"]] == ["success", "success", "failed"]


def test_a_linter_is_no_review_of_a_plan(daemon, linted):
    run = daemon.review(linted, "after-plan", lanes=["ruff"], require_lanes=1)

    assert (run["error"], run["lanes"][0]["status"]) == ("too-few-lanes", "skipped")
    assert "a linter cannot check a plan" in run["message"]
