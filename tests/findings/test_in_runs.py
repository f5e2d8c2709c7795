"""Findings through the real daemon and the real commands."""

import json
import sys

import pytest

from tests.support.installation import APPROVE, REVIEWER, writes
from tests.support.project import BUGGY_LINE, BUGGY_QUERY, FINDING, SAFE_QUERY, routing

ONE, TWO = f"{REVIEWER}:script:one", f"{REVIEWER}:script:two"
REWORDED = (
    f"1. **Major**: Unescaped name allows SQL injection (./app/db.py#L30)\n   `{BUGGY_LINE}`\n"
)
INVENTED = FINDING.replace(BUGGY_LINE, "os.system('rm ' + name)").replace("query", "command")
UNQUOTED = "### [high] Two callers can deadlock\n- file: app/db.py\n"
REMARK = "### [low] It has no docstring\n- file: app/db.py:1\n- evidence: `def find(cur, name):`\n"
HOLD = "needs-primary-review"


@pytest.fixture
def daemon(pidexd):
    return pidexd.start()


def says(body, verdict="REJECTED"):
    return writes(f"{body}\n{routing(verdict) if verdict else ''}")


def column(run, name):
    return [finding[name] for finding in run["findings"]]


def table(text):
    """As PIDEX's dashboard splits it."""
    rows = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in rows[2:]]


def test_each_branch_of_the_built_in_policy(daemon, project):
    cases = [
        (APPROVE, None, "continue", []),
        (says(FINDING, None), None, "needs-correction", ["accepted"]),
        (says(INVENTED), None, "needs-correction", [HOLD]),
        (says(REMARK), None, "continue", ["accepted"]),
        (says(UNQUOTED, "APPROVED"), None, "needs-correction", [HOLD]),
        (says("It is all wrong."), None, "needs-correction", [HOLD]),
        (says("Unsafe.\n\nVerdict: REJECTED", None), None, "needs-correction", [HOLD]),
        (says(FINDING.replace("app/", "src/")), None, "needs-correction", ["accepted"]),
        (APPROVE, f"{FINDING}\n{routing()}", "continue", ["accepted"]),
        (APPROVE, "Half a review", "needs-correction", [HOLD]),
    ]
    for number, (script, primary, gate, dispositions) in enumerate(cases):
        daemon.lanes(one=script)
        path = primary and project.write("agents.output/primary.md", primary)
        run = daemon.review(project, primary_artifact=path, pipeline_id=f"p{number}")
        assert (run["gate"], column(run, "disposition")) == (gate, dispositions), (script, primary)
        assert [row[3] for row in table(project.read(run["merge_artifact"]))] == dispositions


def test_a_primarys_late_rejection_stands_on_an_invented_quote(daemon, project):
    daemon.lanes(one=daemon.held_until("go") + APPROVE)
    run = daemon.submit(project, await_primary=True)
    daemon.until_holding(run)
    primary = project.primary("REJECTED", "pidex-implementer", INVENTED)
    daemon.ok("POST", f"/v1/runs/{run['run_id']}/primary", {"primary_artifact": primary})
    daemon.release("go")
    run = daemon.wait(run)
    assert (run["gate"], column(run, "disposition")) == ("needs-correction", [HOLD])


def test_a_review_that_says_nothing_is_flagged(daemon, project):
    daemon.lanes(one=says("Here are some thoughts.", None), two=APPROVE)
    run = daemon.review(project)
    assert "neither NO_FINDINGS nor" in run["warnings"][0]
    assert "neither NO_FINDINGS nor" in project.read(run["merge_artifact"])


def test_the_merge_the_terminal_and_sarif_tell_one_story(daemon, project):
    daemon.lanes(one=says(REMARK + FINDING + INVENTED), two=says(REWORDED))
    primary, sarif = project.primary(body=REMARK), daemon.home / "out.sarif"
    done = daemon.cli("review", project, "--primary", primary, "--sarif", sarif)
    assert done.returncode == 3, done.stderr
    [run] = daemon.runs()
    merge = project.read(run["merge_artifact"])
    assert [row[:4] for row in table(merge)] == [
        [f"{ONE}, {TWO}", "high", "confirmed-by-multiple-lanes", "accepted"],
        [ONE, "high", "no-evidence", HOLD],
        [f"primary, {ONE}", "low", "confirmed-by-multiple-lanes", "accepted"],
    ]
    assert column(run, "in_change") == [True, None, False]
    for outcome in (f"`{ONE}`: success, REJECTED", f"`{TWO}`: success", "primary: APPROVED"):
        assert outcome in merge

    order = ["HIGH The query", "app/db.py:2", BUGGY_LINE, "script/one, script/two", "LOW It has"]
    places = [done.stdout.index(text) for text in order]
    assert places == sorted(places)
    assert "stops the run · evidence not-found" in done.stdout

    results = json.loads(sarif.read_text())["runs"][0]["results"]
    assert [(result["level"], bool(result["suppressions"])) for result in results] == (
        [("error", False), ("error", False), ("note", False)]
    )
    assert results[0]["locations"][0]["physicalLocation"]["region"]["startLine"] == 2

    daemon.script("two", "exit 1")
    assert daemon.cli("review", project, "--require-lanes", "2").returncode == 3
    one, two = json.loads(daemon.cli("lanes", "--json").stdout)["lanes"]
    assert (one["runs"], one["findings"], one["share_with_evidence"]) == (2, 3, 2 / 3)
    # The other lane or the primary had each of its true findings too.
    assert (one["found_alone"], two["failures"], two["share_accepted"]) == (0, 1, 1)
    listed = daemon.cli("lanes", "--project", project).stdout.splitlines()
    assert listed[1].split()[:7] == [ONE, "2", "0", "3", "67%", "67%", "0"]


def test_the_adjudicator_gets_the_checked_table_and_decides(daemon, project):
    daemon.lanes(one=says(FINDING + INVENTED), two="echo '503 overloaded' >&2; exit 1")
    ruling = (
        "| Source | Severity | Classification | Disposition | Summary |\n|---|---|---|---|---|\n"
        f"| {ONE}, {TWO} | high | contradicted | deferred | The query is built from user input |\n"
    )
    daemon.adjudicator("cat >&2\n" + writes(f"{ruling}\n{routing('APPROVED', 'pidex-qa')}"))
    run = daemon.review(project)
    prompt = daemon.transcript(run, run["adjudicator"])
    assert "| high | secondary-only | accepted | The query is built" in prompt
    assert "| high | no-evidence | needs-primary-review | The command is built" in prompt
    assert INVENTED in prompt
    assert (run["gate"], run["route_to"]) == ("continue", "pidex-qa")
    assert column(run, "classification") == ["contradicted", "no-evidence"]
    assert column(run, "state") == ["overruled", "overruled"]
    merge = project.read(run["merge_artifact"])
    assert merge.startswith(ruling)
    assert f"`{TWO}`: failed" in merge


def test_rounds_follow_a_finding_as_lines_shift(daemon, project):
    daemon.lanes(one=says(FINDING + REMARK))
    first = daemon.review(project, pipeline_id="p")
    project.write("app/db.py", "import os\n" * 20 + BUGGY_QUERY)
    unused = "### [medium] Unused import\n- file: app/db.py:1\n- evidence: `import os`\n"
    daemon.lanes(one=says(REWORDED + unused))
    shown = daemon.cli("review", project, "--pipeline-id", "p").stdout
    second = daemon.runs()[-1]
    assert column(second, "round") == ["open", "new", "unconfirmed"]
    assert (second["findings"][0]["line"], second["findings"][0]["evidence_status"]) == (
        22,
        "moved",
    )
    assert column(second, "fingerprint")[0] == column(first, "fingerprint")[0]
    assert "still open" in shown
    assert (second["findings"][2]["line"], second["gone_findings"]) == (21, [])

    project.write("app/db.py", "# Mended.\n" + SAFE_QUERY)
    daemon.lanes(one=APPROVE)
    shown = daemon.cli("review", project, "--pipeline-id", "p").stdout
    third = daemon.runs()[-1]
    assert (third["gate"], column(third, "state")) == ("continue", [])
    assert len(third["gone_findings"]) == 3
    for text in (shown, project.read(third["merge_artifact"])):
        assert "Unused import" in text.partition("Fixed")[2]


def test_a_dismissal_outlasts_other_words_and_can_be_undone(daemon, project, tmp_path):
    daemon.lanes(one=says(FINDING.replace("The query is built from user input", "Unsafe lookup")))
    [name] = column(daemon.review(project), "fingerprint")
    assert daemon.cli("dismiss", name[:8], "--reason", "names are trusted").returncode == 0
    assert "names are trusted" in daemon.cli("dismiss", "--list").stdout

    project.write("app/db.py", "import os\n" * 20 + BUGGY_QUERY)
    daemon.lanes(one=says(REWORDED))
    run = daemon.review(project, pipeline_id="another")
    assert (run["gate"], column(run, "dismissed")) == ("continue", ["names are trusted"])
    assert daemon.review(project.with_a_bug(tmp_path / "other"))["gate"] == "needs-correction"

    # The same mistake in another function has not been waved through.
    project.write("app/db.py", BUGGY_QUERY.replace("find", "erase"))
    assert daemon.review(project, pipeline_id="another")["gate"] == "needs-correction"

    project.write("app/db.py", BUGGY_QUERY)
    daemon.stop()
    assert daemon.cli("review", project).returncode == 0
    assert daemon.cli("dismiss", name, "--undo").returncode == 0
    assert daemon.cli("review", project).returncode == 3


def test_an_unread_rejection_is_dismissed_for_its_own_subject_alone(daemon, project):
    daemon.lanes(one=says("It is all wrong."))
    [notice] = column(daemon.review(project), "fingerprint")
    for words, code, cause in [
        ((notice, "--reason", " "), 2, "reason"),
        (("zzz", "--reason", "noise"), 1, "no finding"),
        ((notice, "--undo"), 1, "no dismissal"),
    ]:
        done = daemon.cli("dismiss", *words)
        assert (done.returncode, cause in done.stderr) == (code, True), done.stderr
    assert daemon.cli("dismiss", notice, "--reason", "noise").returncode == 0
    assert daemon.review(project)["gate"] == "continue"
    project.write("app/db.py", BUGGY_QUERY + "x = 1\n")
    assert daemon.review(project)["gate"] == "needs-correction"


def test_ruff_is_a_lane_with_no_glue(pidexd, project):
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F821", "--exit-zero"]
    command = ["sh", "-c", '"$@" --output-format=sarif > "$PIDEX_LANE_ARTIFACT"', "sh", *ruff]
    pidexd.set(**{"runners.ruff.command": command})
    pidexd.lanes(models=[("ruff", "check")])
    assert pidexd.start().review(project)["gate"] == "continue"
    project.write("app/db.py", BUGGY_QUERY + "    return rows\n")
    run = pidexd.review(project)
    assert (run["gate"], run["warnings"]) == ("needs-correction", [])
    [finding] = run["findings"]
    assert (finding["file"], finding["line"], finding["in_change"]) == ("app/db.py", 3, True)
    assert (finding["title"][:5], finding["evidence"].strip()) == ("F821:", "return rows")
