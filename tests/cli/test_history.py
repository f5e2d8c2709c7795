"""`pidexd findings`, the filters of `pidexd runs`, and what `pidexd lanes` counts."""

import contextlib
import json
import sqlite3
from datetime import date, timedelta

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.project import BUGGY_QUERY, FINDING, SAFE_QUERY, Project, routing

REJECT = writes(FINDING + routing("REJECTED"))
REMARK = "### [low] It has no docstring\n- file: app/db.py:1\n- evidence: `def find(cur, name):`\n"


def answer(daemon, project, *words):
    done = daemon.cli(*words, "--json", cwd=project.path)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def states(daemon, project, *flags):
    listed = answer(daemon, project, "findings", *flags)["findings"]
    return [(finding["branch"], finding["state"]) for finding in listed]


def test_findings_follow_dismissals_and_fixes_in_every_worktree(daemon, project, tmp_path):
    daemon.lanes(one=REJECT)
    run = daemon.review(project)
    daemon.review(Project.with_a_bug(tmp_path / "another"))
    [found] = answer(daemon, project, "findings")["findings"]
    assert (found["run_id"], found["branch"], found["line"]) == (run["run_id"], "main", 2)
    name = found["fingerprint"]
    assert daemon.cli("findings", cwd=project.path / "app").stdout == (
        f"{name} HIGH The query is built from user input\n  app/db.py:2 · main · {run['run_id']}\n"
    )

    for flags in ((), ("--shared",)):
        answer(daemon, project, "dismiss", name, "--reason", "Trusted.", *flags)
        assert states(daemon, project) == []
        assert states(daemon, project, "--all") == [("main", "dismissed")]
        answer(daemon, project, "dismiss", name, "--undo")
        assert states(daemon, project) == [("main", "open")]

    side = Project(tmp_path / "side")
    project.git("worktree", "add", "--quiet", "-b", "side", str(side))
    side.write("app/db.py", BUGGY_QUERY + "x = 1\n")
    daemon.review(side)
    daemon.lanes(one=APPROVE)
    project.write("app/db.py", SAFE_QUERY + "x = 2\n")
    daemon.review(project)
    assert states(daemon, project, "--all") == [("side", "open"), ("main", "fixed")]
    assert states(daemon, side, "--branch", "main") == []


def test_a_deleted_branchs_finding_is_listed_while_its_code_is_there(daemon, project):
    daemon.lanes(one=REJECT)
    project.git("switch", "--quiet", "--create", "side")
    daemon.review(project)
    project.git("switch", "--quiet", "main")
    project.git("branch", "--quiet", "--delete", "side")
    assert states(daemon, project) == [("side", "open")]
    project.write("app/db.py", SAFE_QUERY)
    assert (states(daemon, project), len(states(daemon, project, "--all"))) == ([], 1)


def test_a_finding_can_be_dismissed_after_its_run_was_pruned(daemon, project):
    daemon.lanes(one=REJECT)
    run = daemon.review(project)
    with contextlib.closing(sqlite3.connect(daemon.private / "pidexd.db")) as database, database:
        database.execute("DELETE FROM runs WHERE run_id = ?", [run["run_id"]])
    answer(daemon, project, "dismiss", run["findings"][0]["fingerprint"], "--reason", "Trusted.")
    assert states(daemon, project, "--all") == [("main", "dismissed")]


def test_a_whole_fingerprint_from_elsewhere_can_be_shared(daemon, project):
    words = ("--shared", "--reason", "CI is wrong.")
    short = daemon.cli("dismiss", "0123456789", *words, cwd=project.path)
    assert (short.returncode, "all 12 characters" in short.stderr) == (1, True)
    answer(daemon, project, "dismiss", "0123456789AB", *words)
    assert answer(daemon, project, "dismiss", "--list", "--shared")["shared"] == [
        {"fingerprint": "0123456789ab", "reason": "CI is wrong.", "folder": "."}
    ]


def test_each_filter_narrows_the_list_of_runs(daemon, project, tmp_path):
    project.write("web/page.py", "x = 1\n")
    daemon.lanes(one=APPROVE)
    web = daemon.review(project.path / "web")["run_id"]
    daemon.review(Project.with_a_bug(tmp_path / "another"))
    project.git("switch", "--quiet", "--create", "side")
    daemon.lanes(one=REJECT)
    side = daemon.review(project)["run_id"]

    today = date.today()
    for flags, expected in [
        ((), [side, web]),
        (("--project", "app"), [side]),
        (("--project", "web"), [side, web]),
        (("--branch", "main"), [web]),
        (("--gate", "needs-correction"), [side]),
        (("--gate", "continue", "--limit", "1"), [web]),
        (("--search", "db.py USER input"), [side]),
        (("--since", today - timedelta(1)), [side, web]),
        (("--since", today + timedelta(2)), []),
    ]:
        runs = answer(daemon, project, "runs", "--project", ".", *flags)["runs"]
        assert [run["run_id"] for run in runs] == expected, flags


@pytest.mark.parametrize("words", [("--since", "last week"), ("last", "--gate", "blocked")])
def test_a_filter_that_cannot_apply_is_refused(daemon, words):
    assert daemon.cli("runs", *words).returncode == 2


def test_a_lane_gets_credit_once_for_what_it_found(daemon, project):
    def records():
        lanes = answer(daemon, project, "lanes", "--project", project)["lanes"]
        return [(la["findings"], la["share_accepted"], la["found_alone"]) for la in lanes]

    daemon.lanes(one=REJECT, two=writes(REMARK + routing()))
    injection, remark = (found["fingerprint"] for found in daemon.review(project)["findings"])
    # The second lane only repeats what its prompt lists.
    daemon.lanes(one=REJECT, two=writes(FINDING + REMARK + routing("REJECTED")))
    daemon.review(project)
    assert records() == [(1, 1, 1), (1, 1, 1)]

    answer(daemon, project, "dismiss", injection, "--shared", "--reason", "Trusted.")
    assert records() == [(1, 0, 0), (1, 1, 1)]
    answer(daemon, project, "dismiss", injection, "--undo")

    project.write("app/db.py", SAFE_QUERY + "x = 1\n")
    withdrawal = f"NO_FINDINGS\n## Answers\n- {remark}: withdrawn: It is private.\n"
    daemon.lanes(one=APPROVE, two=writes(withdrawal + routing()))
    daemon.review(project)
    assert records() == [(1, 1, 1), (1, 0, 0)]
