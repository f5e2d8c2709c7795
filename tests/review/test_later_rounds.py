"""No later run loses a finding, or passes over it, without somebody's statement."""

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import BUGGY_LINE, BUGGY_QUERY, FINDING, SAFE_QUERY, Project, routing

REJECT = writes(FINDING + routing("REJECTED"))
STOPS = "needs-correction"


def answers(word, verdict="APPROVED", above=""):
    """A lane script that gives one answer for all that it is asked about."""
    listing = f'for name in $PIDEX_LANE_ASKED; do echo "- $name: {word}"; done'
    rest = f"echo '## Answers'; {listing}; echo '{routing(verdict)}'"
    return f"{{ echo '{above}'; {rest}; }} > \"$PIDEX_LANE_ARTIFACT\"\n"


def dismiss(daemon, project, finding):
    body = {"project": str(project), "fingerprint": finding["fingerprint"], "reason": "known"}
    daemon.ok("POST", "/v1/dismissals", body)


@pytest.fixture
def review(daemon, project):
    def run(*scripts, **fields):
        lanes = [daemon.script(f"lane{n}", script) for n, script in enumerate(scripts)]
        return daemon.review(project, lanes=lanes, **fields)

    return run


def test_a_fixed_finding_comes_back_with_its_file(review, project):
    review(REJECT)
    project.write("app/db.py", SAFE_QUERY)
    project.write("app/other.py", "x = 1\n")
    assert len(review(APPROVE)["gone_findings"]) == 1
    project.write("app/db.py", BUGGY_QUERY)
    assert review(APPROVE)["gate"] == STOPS


def test_a_fixed_finding_comes_back_with_its_quoted_code(review, project):
    review(REJECT)
    project.write("app/db.py", f"{SAFE_QUERY}LIMIT = 1\n")
    assert len(review(APPROVE)["gone_findings"]) == 1
    project.write("app/db.py", f"{BUGGY_QUERY}LIMIT = 2\n")
    assert review("exit 1")["gate"] == STOPS


def test_a_finding_that_was_fixed_around_its_quoted_code_stays_fixed(review, project):
    review(REJECT)
    guarded = BUGGY_QUERY.replace(":\n", ":\n    assert name.isalpha()\n")
    project.write("app/db.py", guarded)
    assert len(review(answers("fixed: the name is checked"))["gone_findings"]) == 1
    project.write("app/db.py", f"{guarded}LIMIT = 2\n")
    run = review(APPROVE)
    assert (run["gate"], run["findings"], run["gone_findings"]) == ("continue", [], [])


def test_a_finding_that_was_fixed_in_another_file_stays_fixed(review, project):
    review(REJECT)
    project.write("app/other.py", "x = 1\n")
    assert len(review(answers("fixed: the caller checks"))["gone_findings"]) == 1
    project.write("app/other.py", "x = 2\n")
    run = review(APPROVE)
    assert (run["gate"], run["findings"], run["gone_findings"]) == ("continue", [], [])


def test_a_lane_that_upholds_a_finding_and_then_fails_outweighs_one_that_says_fixed(
    review, project
):
    review(REJECT)
    project.write("app/other.py", "x = 1\n")
    run = review(answers("open", "REJECTED") + "exit 1", answers("fixed: it looks fine"))
    assert (run["gate"], run["gone_findings"]) == (STOPS, [])


@pytest.mark.parametrize(
    "answer",
    [
        "NO_FINDINGS\n## Answers\n- {:.8}: open\n",
        "NO_FINDINGS\n### Answers\n- **{}**: Open\n",
        "NO_FINDINGS\n## Answers\n- 0c44e1b2d9aa: open\n",
        "NO_FINDINGS\n## Answers\n- the query: as before\n",
        "No new findings. {} still holds.\n",
        "NO_FINDINGS\n" + routing("REJECTED"),
        "It is as it was.\n\n" + FINDING.replace("[high] ", ""),
    ],
)
def test_an_untidy_repeat_is_not_taken_for_silence(review, project, answer):
    [found] = review(REJECT)["findings"]
    project.write("app/db.py", "import os\n" + BUGGY_QUERY)
    run = review(writes(answer.format(found["fingerprint"])))
    assert (run["gate"], run["gone_findings"]) == (STOPS, [])


def test_a_rejection_in_another_form_is_not_explained_by_upholding_a_remark(review):
    review(writes(FINDING.replace("high", "low")))
    assert review(answers("open", "REJECTED"))["gate"] == "continue"
    assert review(answers("open", "REJECTED", above="And so is the rest."))["gate"] == STOPS


def test_a_dismissal_of_another_defect_on_its_line_does_not_clear_it_later(review, daemon, project):
    def reports(title):
        return writes(f"### [high] {title}\n- file: app/db.py\n- evidence: `{BUGGY_LINE}`\n")

    [first] = review(reports("SQL injection in find"))["findings"]
    dismiss(daemon, project, first)
    [second] = review(reports("Shell injection in find"))["findings"]
    assert (second["fingerprint"], second["state"]) == (first["fingerprint"], "open")
    assert review(APPROVE)["gate"] == STOPS
    dismiss(daemon, project, second)
    assert review(APPROVE)["gate"] == "continue"


def test_a_rejection_that_is_shown_on_a_new_branch_is_remembered_there(review, project):
    review(REJECT, reuse=True)
    project.git("checkout", "--quiet", "-b", "topic")
    assert review(REJECT, reuse=True)["gate"] == STOPS
    project.write("app/other.py", "x = 1\n")
    assert review(APPROVE)["gate"] == STOPS


@pytest.mark.parametrize(
    "move", ["branch --move topic", "checkout --quiet -b topic", "checkout --quiet --detach"]
)
def test_a_finding_follows_its_code_off_the_branch(review, project, move):
    review(REJECT)
    project.git(*move.split())
    project.write("app/db.py", "import os\n" + BUGGY_QUERY)
    assert review("exit 1", require_lanes=0)["gate"] == STOPS


def test_a_finding_follows_its_code_out_of_a_worktree(review, daemon, project, tmp_path):
    project.git("checkout", "app/db.py")
    project.git("worktree", "add", "--quiet", "-b", "topic", tmp_path / "topic")
    other = Project(tmp_path / "topic")
    other.write("app/db.py", BUGGY_QUERY)
    other.commit()
    daemon.review(other, lanes=[daemon.script("lane0", REJECT)])
    project.git("worktree", "remove", other.path)
    project.write("app/db.py", "import os\n" + SAFE_QUERY)
    assert review(APPROVE)["findings"] == []
    project.write("app/db.py", BUGGY_QUERY)
    project.write("app/other.py", "x = 1\n")
    assert review(APPROVE)["gate"] == STOPS


def test_a_branchs_finding_is_listed_once_whichever_worktree_reviewed_it(
    review, daemon, project, tmp_path
):
    def listed():
        return [
            f["branch"] for f in daemon.ok("GET", f"/v1/findings?project={project}")["findings"]
        ]

    project.git("switch", "--quiet", "--create", "topic")
    project.commit()
    project.git("switch", "--quiet", "main")
    project.git("worktree", "add", "--quiet", tmp_path / "topic", "topic")
    daemon.review(Project(tmp_path / "topic"), lanes=[daemon.script("lane0", REJECT)])
    project.git("worktree", "remove", tmp_path / "topic")
    assert listed() == ["topic"]
    project.git("switch", "--quiet", "topic")
    review(APPROVE)
    assert listed() == ["topic"]
    project.write("app/db.py", SAFE_QUERY + "x = 1\n")
    review(APPROVE)
    assert listed() == []


def test_what_was_cleared_under_a_new_name_is_not_open_under_the_old(review, daemon, project):
    review(REJECT)
    project.git("branch", "--move", "topic")
    project.write("app/other.py", "x = 1\n")
    review(answers("withdrawn: the name is a constant"))
    assert daemon.ok("GET", f"/v1/findings?project={project}")["findings"] == []
    project.git("checkout", "--quiet", "-b", "next")
    project.write("app/other.py", "x = 2\n")
    assert review(APPROVE)["findings"] == []


def test_a_finding_follows_its_file_through_a_commit_that_only_renames_it(review, project):
    review(REJECT)
    project.commit()
    project.git("mv", "app/db.py", "app/store.py")
    run = review("exit 1", require_lanes=0, staged=True)
    assert (run["gate"], [found["file"] for found in run["findings"]]) == (STOPS, ["app/store.py"])


def test_a_finding_in_old_code_stays_on_its_branch(review, project):
    project.commit()
    project.write("app/db.py", BUGGY_QUERY + "x = 1\n")
    review(REJECT)
    project.git("checkout", "--quiet", "-b", "topic")
    project.write("app/db.py", BUGGY_QUERY + "y = 1\n")
    assert review("exit 1", require_lanes=0)["findings"] == []


@pytest.mark.parametrize("later", [{}, {"fail_on": "critical"}])
def test_an_approval_is_not_reused_once_a_later_run_has_disproved_it(review, later):
    remark = writes(FINDING.replace("high", "low"))
    assert review(remark, reuse=True)["gate"] == "continue"
    review(REJECT, **later)
    assert review(remark, reuse=True)["gate"] == STOPS


def test_an_approval_is_reused_after_a_dismissal(review, daemon, project):
    dismiss(daemon, project, review(REJECT)["findings"][0])
    assert review(APPROVE, reuse=True)["run_id"] == review(APPROVE, reuse=True)["run_id"]


def test_a_slow_run_does_not_close_what_a_newer_one_has_seen_again(review, daemon, project):
    review(REJECT)
    project.write("app/db.py", SAFE_QUERY + "x = 1\n")
    slow = daemon.submit(project, lanes=[daemon.script("slow", daemon.held_until("go") + APPROVE)])
    daemon.until_holding(slow)
    project.write("app/db.py", BUGGY_QUERY + "x = 2\n")
    review(REJECT)
    daemon.release("go")
    assert len(daemon.wait(slow)["gone_findings"]) == 1
    project.write("app/db.py", BUGGY_QUERY + "x = 3\n")
    assert review("exit 1", require_lanes=0)["gate"] == STOPS


def test_what_an_adjudicator_added_stays_open_until_it_is_dismissed(review, daemon, project):
    row = "| me | high | secondary-only | accepted | The cursor is never closed (db.py:2) |\n"
    daemon.adjudicator(writes(row + routing("APPROVED", "pidex-qa")))
    [added] = review(APPROVE)["findings"]
    (daemon.config / "agents.json").unlink()
    assert review(APPROVE)["gate"] == STOPS

    dismiss(daemon, project, added)
    daemon.adjudicator()
    assert [finding["state"] for finding in review(APPROVE)["findings"]] == ["dismissed"]


def test_a_pipelines_skipped_round_does_not_pass_if_its_code_cannot_be_read(review, project):
    review(REJECT, pipeline_id="p")
    project.write(".git/index", "broken")
    assert review(pipeline_id="p")["gate"] == "blocked"


def test_a_finding_in_a_plan_that_nobody_named_can_be_fixed(review, project):
    plan = project.write("agents.output/planning/1.md", "Drop the table of users first.\n")
    finding = f"### [high] It loses data\n- file: {plan}\n- evidence: `Drop the table of users`\n"
    assert review(writes(finding), trigger="after-plan")["gate"] == STOPS
    assert review(answers("fixed: it looks fine"), trigger="after-plan")["gate"] == STOPS
    project.write(plan, "Copy the rows first.\n")
    assert review(APPROVE, trigger="after-plan")["gate"] == "continue"


def test_a_proof_that_once_passed_is_run_again_when_its_defect_is_back(review, project):
    need_fence("overlay")
    good, bad = 'echo "$(($1 + $2))"', 'echo "$(($1 - $2))"'
    finding = (
        f"### [high] The sum subtracts\n- file: add.sh\n- evidence: `{bad}`\n"
        '- proof:\n  ```sh\n  [ "$(sh add.sh 1 2)" = 3 ]\n  ```\n'
        f"- patch:\n  ```diff\n  -{bad}\n  +{good}\n  ```\n"
    )
    gates = []
    for text, script in [(bad, writes(finding)), (good, APPROVE), (bad, APPROVE)]:
        project.write("add.sh", f"{text}\n")
        run = review(script)
        gates.append((run["gate"], [found["proof_status"] for found in run["findings"]]))
    assert gates == [(STOPS, ["proven"]), ("continue", []), (STOPS, ["proven"])]
