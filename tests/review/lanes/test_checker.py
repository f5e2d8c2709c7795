"""A lane checks its draft with $PIDEX_LANE_CHECK."""

import pytest

from pidexd.execution.checking import MOST_CHECKS
from tests.review.proofs.test_reviews import ADDS, CALC, FALSE_ALARM, HALF, card
from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence, need_program
from tests.support.project import Project, routing

CHECK = '"$PIDEX_LANE_CHECK"; echo "status $?"\n'
UNPROVEN = card(script=None, patch=None)


@pytest.fixture
def project(tmp_path):
    project = Project.empty(tmp_path / "calc")
    project.write(".gitignore", "agents.output/\n.env\n")
    project.write("calc.sh", CALC.replace(" - ", " + "))
    project.commit()
    project.write("calc.sh", CALC)
    return project


def rejects(*cards):
    return writes("".join(cards) + routing("REJECTED"))


def said(pidexd, project, script, *trigger, **fields):
    """The run of a lane with this script, and what the lane printed."""
    run = pidexd.review(project, *trigger, lanes=[pidexd.script("one", script)], **fields)
    return run, pidexd.transcript(run, run["lanes"][0])


@pytest.mark.parametrize("staged", [False, True])
def test_it_finds_quotes_and_places_patches_under_every_fence(daemon, project, fence, staged):
    daemon.set(fence=fence)
    project.git("add", "calc.sh")
    script = f"{rejects(card(script=None, line=9))}cd /\n{CHECK}"
    run, text = said(daemon, project, script, staged=staged)

    assert (run["gate"], run["lanes"][0]["fence"]["violations"]) == ("needs-correction", [])
    assert "[high] add() subtracts\nIts quote was found at calc.sh:2.\nIts patch applies." in text
    assert "All is in order.\nstatus 0" in text


@pytest.mark.parametrize("untrusted", [False, True])
def test_it_runs_proofs_while_the_lane_holds_the_only_slot(pidexd, project, untrusted):
    need_fence("overlay")
    pidexd.set(max_concurrency=1, **{"isolation.read": [str(pidexd.folder / "scripts")]})
    script = rejects(card(script=f"echo trying; {ADDS}"), FALSE_ALARM) + CHECK + APPROVE
    run, text = said(pidexd.start(), project, script, untrusted=untrusted)

    assert "it is proven" in text
    assert "the script passes: the change broke this.\nWithout the patch, its output ends:" in text
    assert "PROBLEM: Its proof shows nothing: the script passed on the reviewed code" in text
    assert "status 1" in text
    # Only the lane's last answer counts.
    assert (run["gate"], run["findings"], run["warnings"]) == ("continue", [], [])


def test_it_names_each_fault(daemon, project):
    drafts = {
        "There is nothing to check": "",
        "is missing or empty": writes(""),
        "It is not in the asked form: it has text outside": rejects("Looks bad.\n\n", UNPROVEN),
        "Its quote is not in calc.sh": rejects(card(script=None, quote="return a.minus(b)")),
        "Its patch does not apply": rejects(card(script=None, patch="-nowhere\n+here")),
        "for a reason that no finding gives": rejects("NO_FINDINGS\n"),
        "must route to orchestrator": writes(f"NO_FINDINGS\n{routing('APPROVED', 'user')}"),
        "not asked about 0c44e1b2d9aa": writes("NO_FINDINGS\n## Answers\n- 0c44e1b2d9aa: open"),
    }
    _, text = said(daemon, project, "".join(script + CHECK for script in drafts.values()))

    *answers, _ = text.split("status 1\n")
    for expected, answer in zip(drafts, answers, strict=True):
        assert expected in answer


def test_a_follow_up_is_told_what_it_has_not_answered(daemon, project):
    daemon.set(**{"runners.script.follow_up": True})
    withdraw = """printf '## Answers\\n- %s: withdrawn: I misread it.\\n' "$PIDEX_LANE_ASKED" """
    again = f'{APPROVE}{CHECK}{withdraw} > "$PIDEX_LANE_ARTIFACT"\n{CHECK}'
    first = rejects(card(script=None, quote="return a.minus(b)"))
    run, _ = said(daemon, project, f'if [ "$PIDEX_LANE_FOLLOW_UP" ]; then\n{again}else\n{first}fi')

    (finding,) = run["findings"]
    unanswered, answered = daemon.transcript(run, run["follow_ups"][0]).split("status 1")
    assert f"{finding['fingerprint']} has no answer" in unanswered
    assert ("status 0" in answered, finding["state"]) == (True, "withdrawn")


def test_each_part_of_a_large_change_has_it(daemon, project):
    daemon.set(**{"limits.inline_kb": 1})
    for name in "ab":
        project.write(f"{name}.sh", f"echo {name}\n" * 90)
    run, _ = said(daemon, project, APPROVE + '"$PIDEX_LANE_CHECK"')
    assert (run["subject"]["parts"] > 1, run["gate"]) == (True, "continue")


def test_it_checks_a_plan_given_on_standard_input(daemon, project):
    plan = project.write("plan.md", "# Plan\n\nDrop the table of users first.\n")
    finding = "### [high] Data is lost\n- file: plan.md\n- evidence: `Drop the table of users`"
    script = f"\"$PIDEX_LANE_CHECK\" - <<'END'\n{finding}\nEND\n{APPROVE}"
    _, text = said(daemon, project, script, "after-plan", inputs=[plan])
    assert "Its quote was found at plan.md:3" in text


def test_it_tests_no_guess_at_an_ignored_file(daemon, project):
    project.write(".env", "PASSWORD=opensesame\n")
    guesses = (
        f"### [high] A guess\n- file: .env\n- evidence: `PASSWORD={guess}`\n"
        for guess in ("opensesame", "abracadabra")
    )
    _, text = said(daemon, project, "".join(rejects(g) + CHECK for g in guesses) + APPROVE)
    right, wrong, _ = text.split("status 0\n")
    assert right == wrong
    assert "was not checked" in right


def test_calls_may_overlap_and_their_number_is_bounded(daemon, project):
    together = f"for n in 1 2 3; do ({CHECK}) & done; wait\n"
    run, text = said(daemon, project, APPROVE + together + CHECK * MOST_CHECKS)
    assert text.count("status 0") >= MOST_CHECKS
    assert text.rstrip().endswith("Finish your review without it.\nstatus 1")
    assert run["gate"] == "continue"


@pytest.mark.slow
def test_a_slow_proof_takes_only_a_share_of_the_lanes_time(daemon, project):
    need_fence("overlay")
    daemon.lanes(timeout=12, one=rejects(card(script="sleep 50"), HALF) + CHECK * 4 + APPROVE)
    run = daemon.review(project)
    assert daemon.transcript(run, run["lanes"][0]).count("for lack of time") == 8
    assert run["gate"] == "continue"


def test_a_link_in_its_folder_leads_pidexd_nowhere(daemon, project, tmp_path):
    (tmp_path / "other.md").write_text(UNPROVEN)
    script = (
        f'{APPROVE}cd "${{PIDEX_LANE_CHECK%/*}}"\n'
        f"ln -s {tmp_path}/other.md draft; ln -s {tmp_path}/other.md answer; echo >> asked\n"
        "while [ -L answer ]; do sleep 0.05; done; cat answer"
    )
    _, text = said(daemon, project, script)
    assert "is missing or empty" in text
    assert (tmp_path / "other.md").read_text() == UNPROVEN


def test_a_lane_that_spoils_its_folder_is_still_heard(daemon, project):
    spoil = 'cd "${PIDEX_LANE_CHECK%/*}"; mkdir -p answer/x; mkfifo draft; echo >> asked\n'
    wait = f"until grep -q checker.stopped {daemon.output}; do sleep 0.05; done"
    run, _ = said(daemon, project, APPROVE + spoil + wait)
    assert (run["gate"], run["lanes"][0]["status"]) == ("continue", "success")


def test_its_proofs_change_nothing_and_get_none_of_the_daemons_variables(pidexd, project):
    need_fence("overlay")
    pidexd.environment["SHOP_NAME"] = "corner"
    proof = card(script='echo "shop=$SHOP_NAME."; echo > calc.sh; touch new.sh; false', patch=None)
    script = f'echo "lane=$SHOP_NAME."\n{rejects(proof)}{CHECK}cat calc.sh\n{APPROVE}'
    run, text = said(pidexd.start(), project, script)

    assert "lane=corner." in text
    assert "shop=." in text
    assert text.endswith(CALC)
    assert (run["gate"], (project.path / "new.sh").exists()) == ("continue", False)


def test_it_takes_a_here_document_from_zsh(daemon, project, fence):
    need_program("zsh")
    daemon.set(fence=fence)
    command = '"$PIDEX_LANE_CHECK" - <<END\nNO_FINDINGS\nEND'
    _, text = said(daemon, project, f"zsh -fc '{command}'\n{APPROVE}")
    assert "pidexd reads 0 findings" in text
