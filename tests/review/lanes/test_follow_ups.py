"""A lane is asked once more where the gate would rest on a guess, and never a third time."""

import signal

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.project import BUGGY_LINE, routing
from tests.support.waiting import until

WITHDRAWS = (
    """printf '## Answers\\n- %s: withdrawn: I misread it.\\n' "$PIDEX_LANE_ASKED" """
    '> "$PIDEX_LANE_ARTIFACT"\n'
)


def reports(quote):
    finding = f"### [high] The query is built from input\n- file: db.py\n- evidence: `{quote}`\n"
    return writes(finding + routing("REJECTED"))


QUOTES, MISQUOTES = reports(BUGGY_LINE), reports("os.system(command)")
UNRATED = MISQUOTES.replace("[high] ", "").replace("REJECTED", "COMPLETE")
IN_PROSE = writes("I would not ship this: the lookup trusts its caller.\n")


@pytest.fixture(autouse=True)
def _source(project):
    project.write("db.py", f"{BUGGY_LINE}\n")


def answers(pidexd, first, second):
    pidexd.set(**{"runners.script.follow_up": True})
    pidexd.lanes(one=f'if [ "$PIDEX_LANE_FOLLOW_UP" ]; then\n{second}\nelse\n{first}\nfi')


def states(run):
    return [(finding["state"], finding["evidence_status"]) for finding in run["findings"]]


@pytest.mark.parametrize(
    ("first", "second", "calls", "state"),
    [
        pytest.param(QUOTES, WITHDRAWS, 0, ("open", "verified"), id="no doubt"),
        pytest.param(MISQUOTES, WITHDRAWS, 1, ("withdrawn", "not-found"), id="withdrawn"),
        pytest.param(MISQUOTES, QUOTES, 1, ("open", "verified"), id="corrected"),
        pytest.param(MISQUOTES, MISQUOTES, 1, ("open", "not-found"), id="wrong again"),
        pytest.param(MISQUOTES, APPROVE, 1, ("open", "not-found"), id="left out"),
        pytest.param(MISQUOTES, "exit 1", 1, ("open", "not-found"), id="failed"),
        pytest.param(MISQUOTES, UNRATED, 1, ("open", "not-found"), id="no longer rated"),
        pytest.param(IN_PROSE, QUOTES, 1, ("open", "verified"), id="restated"),
    ],
)
def test_only_the_lanes_answer_clears_its_finding(daemon, project, first, second, calls, state):
    answers(daemon, first, second)
    run = daemon.review(project)
    assert (len(run["follow_ups"]), states(run)) == (calls, [state])
    assert (run["gate"] == "continue") == (state[0] == "withdrawn")


@pytest.mark.parametrize("trigger", ["after-implementation", "after-plan"])
def test_it_tests_no_guess_at_a_secret(daemon, project, trigger):
    secrets = (".env", "local.log", "app/.env.local")
    for path in secrets:
        project.write(path, "PASSWORD=opensesame\n")
    (project.path / "link").symlink_to(".env")
    project.write("agents.output/plan.md", "Drop the table of users.\n")
    guesses = [(path, f"PASSWORD={word}") for path in secrets for word in ("opensesame", "wrong")]
    guesses += [("link/a", "x = 1"), ("agents.output/plan.md", "Drop the table of users.")]
    cards = (
        f"### [high] {quote} in {p}\n- file: {p}\n- evidence: `{quote}`\n" for p, quote in guesses
    )
    answers(daemon, writes("".join(cards) + routing("REJECTED")), WITHDRAWS)

    findings = daemon.review(project, trigger)["findings"]

    found = {
        (report["file"], report["evidence_status"]) for f in findings for report in f["reports"]
    }
    assert {status for path, status in found if path in secrets} == {"unquoted"}
    assert ("agents.output/plan.md", "verified") in found


def test_it_can_be_switched_off(daemon, project):
    answers(daemon, MISQUOTES, WITHDRAWS)
    run = daemon.review(project, no_follow_up=True)
    assert (run["gate"], run["follow_ups"]) == ("needs-correction", [])


def test_it_is_held_to_the_fence(daemon, project):
    daemon.set(fence="manifest")
    answers(daemon, MISQUOTES, f"{WITHDRAWS}touch stray.py")
    run = daemon.review(project)
    assert (run["gate"], run["error"]) == ("blocked", "write-fence-violation")


def restart_once_holding(pidexd, run, call_of):
    def is_holding():
        call = call_of(pidexd.get(run))
        return call and "holding" in pidexd.transcript(run, call)

    until(is_holding, "the call")
    pidexd.stop(signal.SIGKILL)
    until(lambda: not pidexd.processes(), "the call to end")
    pidexd.release("go")
    return pidexd.start().wait(run)


def attempts(run):
    return [call["attempts"] for call in (*run["lanes"], *run["follow_ups"])]


def test_one_that_a_crash_cut_short_is_made_again_but_not_its_lane(pidexd, project):
    answers(pidexd, MISQUOTES, pidexd.held_until("go") + WITHDRAWS)
    run = pidexd.start().submit(project)

    run = restart_once_holding(pidexd, run, lambda run: next(iter(run["follow_ups"]), None))

    assert (run["gate"], states(run)) == ("continue", [("withdrawn", "not-found")])
    assert attempts(run) == [1, 2]


@pytest.mark.parametrize(("second", "state"), [(WITHDRAWS, "withdrawn"), (APPROVE, "open")])
def test_one_that_has_ended_counts_after_a_crash_and_is_not_repeated(
    pidexd, project, second, state
):
    answers(pidexd, MISQUOTES, second)
    pidexd.adjudicator(pidexd.held_until("go") + writes(routing("REJECTED", "pidex-implementer")))
    run = pidexd.start().submit(project)

    run = restart_once_holding(pidexd, run, lambda run: run["adjudicator"])

    assert [found["state"] for found in run["findings"] if found["file"] == "db.py"] == [state]
    assert attempts(run) == [1, 1]
