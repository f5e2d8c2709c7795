"""A rejection counts or is overruled aloud, and what is no review approves nothing."""

import json
import signal

import pytest

from tests.findings.test_in_runs import ONE, REMARK, column, says
from tests.support.installation import APPROVE, writes
from tests.support.project import FINDING, routing
from tests.support.waiting import until


def prints(text):
    return f"cat <<'END_OF_ANSWER'\n{text}\nEND_OF_ANSWER\n"


@pytest.fixture
def review(pidexd, project):
    """Each review is in a pipeline of its own, so that none remembers another."""
    daemon = pidexd.start()

    def run(script, **fields):
        daemon.lanes(one=script)
        return daemon.review(project, pipeline_id=f"p{len(daemon.runs())}", **fields)

    return run


def test_a_rejection_counts_whatever_became_of_its_lane(review, project):
    run = review(prints(FINDING))
    assert (run["gate"], run["reviewed"]) == ("needs-correction", True)
    assert project.read(run["lanes"][0]["artifact"]).strip() == FINDING.strip()
    for script, has_finding in [
        (says(FINDING) + "\nexit 1", True),
        (says(FINDING + routing("REJECTED", "user"), None), True),
        (says(routing("CHANGES_REQUESTED"), None), False),
        (prints(routing("REJECTED")), False),
    ]:
        run = review(script)
        assert (run["gate"], run["reviewed"]) == ("needs-correction", False), script
        assert (run["lanes"][0]["status"], column(run, "blocking")) == ("failed", [True])
        assert (run["findings"][0]["file"] is not None) is has_finding
    run = review(APPROVE + "\nexit 1")
    assert (run["gate"], run["lanes"][0]["artifact"]) == ("continue", None)


def test_an_overruled_rejection_is_named_and_fail_on_moves_the_threshold(review, project):
    for script, fail_on, why in [
        (says(REMARK), None, "1 finding rated low, below fail_on (high)"),
        (says(FINDING), "critical", "1 finding rated high, below fail_on (critical)"),
    ]:
        run = review(script, fail_on=fail_on)
        assert run["gate"] == "continue"
        assert run["warnings"] == [f"{ONE}: its rejection was overruled: {why}"]
        assert why in project.read(run["merge_artifact"])
    assert review(says(REMARK, "APPROVED"), fail_on="low")["gate"] == "needs-correction"


def test_what_is_no_review_counts_for_nothing(review):
    notice = "Usage limit reached. Try again at 5pm."
    for script, status in [
        (says("I could not read the diff.", "APPROVED"), "success"),
        ('grep -v ROUTING > "$PIDEX_LANE_ARTIFACT"', "success"),
        (prints(routing("APPROVED")), "failed"),
        (says(notice, None), "failed"),
    ]:
        run = review(script, require_lanes=1)
        assert (run["error"], run["reviewed"], run["findings"]) == ("too-few-lanes", False, [])
        assert run["lanes"][0]["status"] == status, script
    assert run["lanes"][0]["warning_type"] == "usage-limit-or-balance"


OBJECTION = "total() drops the first item."
UNREADABLE = [
    prints(OBJECTION),
    prints("The login check is skipped."),
    prints(OBJECTION + routing("COMPLETE")),
    "cat\n" + prints(OBJECTION),
    prints(OBJECTION) + "exit 1",
    prints(OBJECTION) + "echo '503 Service Unavailable' >&2; exit 1",
    writes(OBJECTION) + "kill -SEGV $$",
    'yes | head -c 9000000 > "$PIDEX_LANE_ARTIFACT"',
]
PLAIN_FAILURES = [
    "true",
    "cat",
    "echo '503 Service Unavailable' >&2; exit 1",
    "echo 'API Error: 503'",
    "echo 'API Error: 503' | tee \"$PIDEX_LANE_ARTIFACT\"; exit 1",
    "echo 'Quota exceeded'; exit 1",
    "echo 'Not logged in'",
]


def beside_an_approval(daemon, project, script, **fields):
    """The lanes are named, so that none is left out to cool down."""
    daemon.lanes(one=script, two=APPROVE)
    return daemon.review(project, lanes=["script/one", "script/two"], **fields)


def test_an_answer_that_cannot_be_read_is_not_outvoted(daemon, project):
    for script in UNREADABLE:
        run = beside_an_approval(daemon, project, script)
        assert (run["gate"], run["error"]) == ("blocked", "incomplete-review"), script
        if "yes" not in script:
            assert run["lanes"][0]["artifact"] in run["message"]
            assert project.read(run["lanes"][0]["artifact"]).strip()
    for waiver in ({"allow_partial": True}, {"pipeline_id": "p"}):
        assert beside_an_approval(daemon, project, UNREADABLE[4], **waiver)["gate"] == "continue"


def test_a_graver_last_message_is_kept_in_the_artifact(review, project):
    run = review(says(REMARK, "APPROVED") + prints(FINDING))
    artifact = project.read(run["lanes"][0]["artifact"])
    assert (REMARK in artifact, FINDING in artifact) == (True, True)
    assert run["gate"] == "needs-correction"


def test_a_plain_failure_beside_a_review_passes(daemon, project):
    for script in PLAIN_FAILURES:
        run = beside_an_approval(daemon, project, script)
        assert (run["gate"], run["lanes"][0]["status"]) == ("continue", "failed"), script


@pytest.mark.parametrize("script", [UNREADABLE[4], UNREADABLE[-1]])
def test_an_unreadable_answer_still_blocks_after_a_crash(pidexd, project, script):
    pidexd.lanes(one=script, two=pidexd.held_until("go") + APPROVE)
    run = pidexd.start().submit(project)
    until(lambda: pidexd.get(run)["lanes"][0]["status"] == "failed", "the first lane")
    pidexd.stop(signal.SIGKILL)
    until(lambda: not pidexd.processes(), "the second lane to end")
    pidexd.release("go")
    assert pidexd.start().wait(run)["error"] == "incomplete-review"


def test_a_crashed_lane_is_shown_with_its_cause_and_the_way_on(pidexd, project):
    pidexd.lanes(one=prints(OBJECTION) + "echo 'out of luck' >&2; exit 1", two=APPROVE)
    done = pidexd.cli("review", project)
    said = " ".join(done.stdout.split())
    assert (done.returncode, "out of luck" in said, "read that answer" in said) == (4, True, True)


def test_the_only_lanes_answer_is_pointed_to_if_there_is_one(pidexd, project):
    pidexd.lanes(one=prints(OBJECTION))
    run = json.loads(pidexd.cli("review", project, "--json").stdout)
    assert (run["gate"], run["lanes"][0]["artifact"] in run["warnings"][0]) == ("blocked", True)
    pidexd.lanes(one=UNREADABLE[-1], two=APPROVE)
    said = " ".join(pidexd.cli("review", project).stdout.split())
    assert ("Next: review again" in said, "NO_FINDINGS" in said) == (True, False)


def test_an_adjudicator_cannot_answer_for_what_it_was_not_shown(pidexd, project):
    pidexd.adjudicator(writes(routing("APPROVED", "pidex-security")))
    daemon = pidexd.start()
    assert beside_an_approval(daemon, project, UNREADABLE[0])["gate"] == "continue"
    assert beside_an_approval(daemon, project, UNREADABLE[-1])["error"] == "incomplete-review"


def test_no_approval_is_reused_after_an_answer_that_cannot_be_read(daemon, project):
    assert beside_an_approval(daemon, project, APPROVE)["gate"] == "continue"
    daemon.script("one", prints(OBJECTION))
    for reuse in (False, True):
        run = daemon.review(project, lanes=["script/one", "script/two"], reuse=reuse)
        assert run["gate"] == "blocked"


def test_a_long_review_on_stdout_is_read_from_its_start(daemon, project):
    notes = "echo '## Notes'; yes 'One more thing was checked.' | head -n"
    too_long = beside_an_approval(daemon, project, f"{prints(FINDING)}{notes} 99999; echo LGTM")
    assert too_long["error"] == "incomplete-review"
    long = beside_an_approval(daemon, project, f"{prints(FINDING)}{notes} 9999; echo LGTM")
    assert long["gate"] == "needs-correction"


def test_in_a_pipeline_a_lane_that_only_signs_off_fails_and_is_replaced(pidexd, project):
    pidexd.lanes(one=prints("Something went wrong."))
    pidexd.set(**{'fallbacks."script/one"': pidexd.script("spare", APPROVE)})
    run = pidexd.start().review(project, pipeline_id="p", require_lanes=1)
    assert (run["gate"], run["lanes"][0]["error"]) == ("continue", "expected-output-missing")


def test_a_branch_remembers_its_own_findings(pidexd, project):
    daemon = pidexd.start()
    daemon.lanes(one=says(FINDING))
    [first] = daemon.review(project)["findings"]
    daemon.lanes(one="cat >&2\n" + APPROVE)
    second = daemon.review(project, lanes=["script/one"], task="a small change")
    prompt = daemon.transcript(second, second["lanes"][0])
    assert f"- {first['fingerprint']}: [high] {first['title']} (app/db.py:2)" in prompt
    assert "Another reviewer" not in prompt
    assert (second["gate"], column(second, "round")) == ("needs-correction", ["unconfirmed"])
    project.git("checkout", "-qb", "other")
    project.write("app/db.py", "x = 1\n")
    assert daemon.review(project)["findings"] == []


def test_check_judges_a_review_with_no_lane(pidexd, project, tmp_path):
    assert pidexd.cli("check", "-", project, stdin="A shopping list").returncode == 4
    saved = tmp_path / "review.md"
    saved.write_bytes(FINDING.replace("\n", "\r\n").encode("utf-16"))
    done = pidexd.cli("check", saved, project, "--json")
    assert (done.returncode, column(json.loads(done.stdout), "blocking")) == (3, [True])
    done = pidexd.cli("check", "-", project, "--fail-on", "critical", stdin=FINDING)
    assert (done.returncode, "The query is built" in done.stdout) == (0, True)
    done = pidexd.cli("check", tmp_path / "absent.md", project)
    assert (done.returncode, "absent.md: No such file" in done.stderr) == (2, True)
