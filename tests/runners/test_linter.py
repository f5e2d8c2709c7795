"""Linters as lanes: the reader on its own, and the real ruff and mypy behind a fence."""

import json
import os
import sys
from pathlib import Path

import pytest

from pidexd.findings.read.forms.sarif import read_sarif
from pidexd.records.job import LaneJob
from pidexd.runners.linter import LinterRunner
from tests.support.project import Project

PROGRAMS = Path(sys.executable).parent
OLD = "import os\n\nOLD: int = 'old'\n"
NEW = "NEW: int = 'new'\nprint(undefined)\n"


@pytest.fixture
def lint(tmp_path):
    """Gives the reader's failure, or else the results that it saved."""

    def read(stdout, exit_code=1, stderr=""):
        path = tmp_path / "results.sarif"
        job = LaneJob.model_construct(workspace="/nowhere", results_file=path, environment={})
        reader = LinterRunner().reader(job)
        reader.feed(stdout.encode())
        answer = reader.finish(exit_code, stderr)
        if answer.failure:
            assert answer.warning_type == "tooling-error"
            return answer.failure
        claims = read_sarif(json.loads(path.read_text()), "")
        return [(os.path.normpath(c.file), c.line, c.severity, c.title) for c in claims]

    return read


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
        ("n.ipynb:cell 2:3:1: S307 bad", ("n.ipynb", 3, "high", "S307 bad")),
        ("/nowhere/a.js\n  12:5  warning  bad    rule", ("a.js", 12, "medium", "bad rule")),
        (
            "/nowhere/b c.js\n  1:1  error  Parsing error: x",
            ("b c.js", 1, "high", "Parsing error: x"),
        ),
    ],
)
def test_a_result_is_read(lint, output, expected):
    assert lint(f"src/a.py:2: note: see the manual\n{output}\nFound 3 errors\n") == [expected]


def test_eslints_parse_error_in_sarif_is_a_result(lint):
    [error] = json.loads(sarif({"startLine": 3}))["runs"][0]["results"]
    call = {"executionSuccessful": False, "toolConfigurationNotifications": [error]}
    error["level"] = "error"
    assert lint(f"scanning\n{sarif(invocations=[call])}\ndone") == [("src/a.py", 3, "high", "m")]


@pytest.mark.parametrize(
    ("stdout", "exit_code", "stderr"),
    [
        ("", 2, "no such option"),
        ("src/a.py:2: bad", 137, ""),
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
def test_a_crash_or_unreadable_output_is_a_failure(lint, stdout, exit_code, stderr):
    assert lint(stdout, exit_code, stderr).startswith("the linter")


def test_a_linter_that_reports_on_stderr_is_told_how_to_be_read(lint):
    assert "2>&1" in lint("", stderr="src/a.py:2:1: error: bad")
    assert "2>&1" not in lint("", stderr="No module named mypy")


@pytest.fixture
def linted(daemon, tmp_path):
    ruff = [str(PROGRAMS / "ruff"), "check", "--isolated", "--select=F"]
    commands = {
        "ruff": ruff,
        "sarif": [*ruff, "--output-format=sarif"],
        "mypy": [str(PROGRAMS / "mypy"), "--pretty", "."],
        "crash": [*ruff, "--no-such-flag"],
    }
    for name, command in commands.items():
        daemon.set(**{f"runners.{name}.command": command, f"runners.{name}.kind": "linter"})
    project = Project.with_a_bug(tmp_path / "shop")
    (project.path / "typed.py").write_text(OLD)
    project.git("add", "-A")
    project.git("commit", "-m", "Add old faults")
    return project


def test_real_linters_stop_a_change_for_its_own_faults_alone(daemon, linted):
    (linted.path / "typed.py").write_text(OLD + NEW)

    run = daemon.review(linted, lanes=["ruff", "sarif", "mypy"], require_lanes=3)

    reports = [report for finding in run["findings"] for report in finding["reports"]]
    assert {(r["source"].split(":")[1], r["file"], r["line"]) for r in reports} == {
        ("mypy", "typed.py", 4),
        ("mypy", "typed.py", 5),
        ("ruff", "typed.py", 5),
        ("sarif", "typed.py", 5),
    }
    assert any(report["title"].endswith('"int") [assignment]') for report in reports)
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


def test_mypy_that_stops_at_a_syntax_error_is_a_review_only_of_that_error(daemon, linted):
    linted.write("broken.py", "def f(:\n")
    assert daemon.review(linted, lanes=["mypy"])["gate"] == "needs-correction"

    linted.commit()
    linted.write("typed.py", OLD + NEW)
    run = daemon.review(linted, lanes=["mypy"], base="HEAD")
    assert run["gate"] == "blocked"
    assert "may have stopped early" in run["lanes"][0]["message"]
