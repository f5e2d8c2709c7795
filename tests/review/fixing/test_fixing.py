"""`pidexd fix --lane`, through the daemon and the real fence."""

import json
import signal
import subprocess

import pytest

from pidexd.findings.export.summary import mending_command
from pidexd.records.run import Run
from tests.review.proofs.test_reviews import ADDS, CALC, HALF, card
from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import Project, routing
from tests.support.waiting import until

MENDED = CALC.replace(" - ", " + ").replace("/ 3", "/ 2")
UNPROVEN = card("half() gives a third", None, None, "echo $(($1 / 3))", 6)
OLD_TEST = '. ./calc.sh\ntest "$(twice 2)" = 4\n'
MEND_HALF = "sed -i 's|/ 3|/ 2|' calc.sh\n"
ADD_TEST = (
    """echo '. ./calc.sh; test "$(half 6)" = 3' > tests/half.sh; chmod +x tests/half.sh\n"""
    "echo '- test: `sh tests/half.sh`'\n"
)


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def rejects(*cards):
    return writes("".join(cards) + routing("REJECTED"))


def reviewer(*cards, prefix=""):
    """It logs its prompt, and rejects for as long as half() divides by 3."""
    return f"cat >&2\n{prefix}if grep -q '/ 3' calc.sh; then\n{rejects(*cards)}else\n{APPROVE}fi\n"


@pytest.fixture
def project(tmp_path):
    need_fence("overlay")
    project = Project.empty(tmp_path / "calc")
    project.write(".gitignore", "agents.output/\nnode_modules/\n")
    project.write(".pidexd.toml", 'test_command = "for t in tests/*.sh; do sh -e $t || exit; done"')
    project.write("tests/twice.sh", OLD_TEST)
    project.write("calc.sh", "twice() {\n    echo $(($1 * 2))\n}\n")
    project.commit()
    project.write("calc.sh", CALC)
    return project


@pytest.fixture
def stopped(daemon, project):
    """A review with one proven finding and one that has no proof."""
    daemon.lanes(reviewer=reviewer(card(), UNPROVEN))
    return daemon.review(project)


def fix(pidexd, run, script, *flags):
    lane = pidexd.script("fixer", f"cat >&2\n{script}")
    done = pidexd.cli("fix", run["run_id"], "--lane", lane, "--json", *flags)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def start(daemon, run, script, **fields):
    body = {"run_id": run["run_id"], "lane": daemon.script("fixer", script), **fields}
    return daemon.ok("POST", "/v1/fixes", body)


def names(findings):
    return [finding["fingerprint"] for finding in findings]


def prompt(daemon, run_id, lane=0):
    run = daemon.get({"run_id": run_id})
    return daemon.transcript(run, run["lanes"][lane])


def runs(daemon, project):
    """Oldest first. The daemon also has the runs of other tests."""
    return [run for run in daemon.runs() if run["project"].startswith(str(project))]


def calls(daemon, project):
    lanes = (lane for run in runs(daemon, project) for lane in run["lanes"])
    return [lane["role"] for lane in lanes if lane["attempts"]]


def until_reviewing(daemon, project):
    review = until(lambda: runs(daemon, project)[2:], "the review of a try")[0]
    return daemon.until_holding(review)


def test_a_lane_mends_proven_and_unproven_findings_and_nothing_changes(daemon, project, stopped):
    starts_patched = 'grep -q " + " calc.sh && test "$PIDEX_LANE_ROLE" = fix || exit 9\n'
    status, result = fix(daemon, stopped, starts_patched + MEND_HALF + ADD_TEST)

    assert (status, result["fixed"], result["open"]) == (0, names(stopped["findings"]), [])
    (attempt,) = result["tries"]
    assert (attempt["tests"], list(attempt["proofs"].values())) == ("passes", ["passes"])
    assert attempt["new_tests"] == [
        {"command": "sh tests/half.sh", "with_fix": "passes", "without_fix": "fails"}
    ]
    assert result["warnings"] == []
    told = prompt(daemon, result["fix_run_id"])
    assert all(text in told for text in (ADDS, "gives a third", "sh -e $t", *result["fixed"]))
    review = daemon.get(result)
    assert (review["gate"], review["subject"]["source"]) == ("continue", "mended")
    assert not review["subject"]["stale"]
    assert project.read("calc.sh") == CALC
    assert project.git("status", "--short").split() == ["M", "calc.sh"]
    assert not list(project.path.glob("agents.output/*/*.patch"))
    subprocess.run(
        ["git", "apply", "--check"], input=result["patch"].encode(), cwd=project.path, check=True
    )

    # The try was never applied, so the user's findings stand, whatever a lane says next.
    daemon.script("reviewer", APPROVE)
    assert names(daemon.review(project)["findings"]) == result["fixed"]


@pytest.mark.parametrize("how", ["--apply", slow("git apply")])
@pytest.mark.slow
def test_once_it_is_applied_a_hook_pays_for_no_other_review(daemon, project, how):
    project.write("docs/AGENTS.md", "Guidelines that only the whole change meets.\n")
    project.git("add", "docs")
    project.git("commit", "-qm", "Add guidelines")
    project.git("checkout", "-qb", "work")
    project.write("docs/build.sh", "true\n")
    project.commit()
    daemon.lanes(reviewer=reviewer(card(), UNPROVEN))
    stopped = daemon.review(project, task="Add half().")
    _, result = fix(daemon, stopped, MEND_HALF + ADD_TEST)
    assert daemon.http("POST", f"/v1/fixes/{result['fix_run_id']}/applied")[0] == 409
    if how == "--apply":
        applied = daemon.cli("fix", "last", "--apply", cwd=project.path)
        assert applied.stdout == "Fixed 2 findings in calc.sh, tests/half.sh\n", applied.stderr
    else:
        patch = daemon.cli("fix", result["fix_run_id"]).stdout.encode()
        subprocess.run(["git", "apply"], input=patch, cwd=project.path, check=True)
    assert project.read("calc.sh") == MENDED

    project.git("add", "-A")
    hook = daemon.cli("hook", "run", "pre-commit", cwd=project.path)
    assert (hook.returncode, result["run_id"] in hook.stdout) == (0, True), hook.stderr
    assert calls(daemon, project) == ["secondary", "fix", "secondary"]
    # That review says nothing of commits before its base.
    assert not daemon.review(project, base="main~1", reuse=True)["reused"]
    project.write("other.sh", "true\n")
    later = daemon.review(project)
    assert (later["findings"], later["gone_findings"], later["lanes"][0]["asked"]) == ([], [], [])

    # Taking the fix back brings its findings back.
    (project.path / "other.sh").unlink()
    project.git("reset", "-q", "--hard")
    daemon.script("reviewer", APPROVE)
    assert set(names(daemon.review(project)["findings"])) == set(result["fixed"])


def test_the_lane_is_told_why_and_goes_on_from_its_own_edits(daemon, project):
    slip = card("twice() is sloppy", None, None, "# sloppy", 12)
    judges_slips = f"if grep -q sloppy calc.sh; then\n{rejects(slip)}exit\nfi\n"
    daemon.lanes(reviewer=reviewer(HALF, prefix=judges_slips))
    stopped = daemon.review(project)
    tries = """case $PIDEX_LANE_ID in
        try-1) sed -i 's|/ 2|/ 4|; s|* 2|* 3|' calc.sh; : > empty ;;
        try-2) sed -i 's|/ 4|/ 2|; s|* 3|* 2|' calc.sh; echo '# sloppy' >> calc.sh ;;
        try-4) sed -i /sloppy/d calc.sh ;;
    esac"""
    status, result = fix(daemon, stopped, tries, "--rounds", "4", "--apply")

    faults = [[fault["reason"] for fault in attempt["faults"]] for attempt in result["tries"]]
    assert [len(reasons) for reasons in faults] == [2, 1, 1, 0]
    for number, reasons in enumerate(faults[:3], 1):
        assert all(reason in prompt(daemon, result["fix_run_id"], number) for reason in reasons)
    assert "twice() is sloppy" in faults[1][0]
    # Neither the try that failed its checks nor the one that edited nothing was reviewed.
    assert calls(daemon, project).count("secondary") == 3
    assert (status, result["fixed"], result["open"]) == (0, names(stopped["findings"]), [])
    assert (project.read("calc.sh"), project.read("empty")) == (CALC.replace("/ 3", "/ 2"), "")


@pytest.mark.parametrize("script", ["true", "exit 1", f"{MEND_HALF}git add -A"])
def test_a_fix_that_does_not_pass_is_not_applied(daemon, project, stopped, script):
    status, result = fix(daemon, stopped, script, "--apply")
    assert (status, result["fixed"], result["open"]) == (3, [], names(stopped["findings"]))
    assert daemon.cli("fix", result["fix_run_id"], "--apply").returncode == 3
    assert project.read("calc.sh") == CALC


def test_a_fix_that_no_lane_reviewed_does_not_pass(daemon, project):
    daemon.lanes(reviewer=reviewer(HALF))
    stopped = daemon.review(project, require_lanes=0)
    daemon.script("reviewer", "exit 1")
    status, result = fix(daemon, stopped, "true")
    assert (status, len(result["tries"]), result["fixed"]) == (3, 1, [])


def test_a_fix_that_takes_the_change_back_is_reviewed_too(daemon, project):
    daemon.lanes(reviewer=reviewer(UNPROVEN))
    stopped = daemon.review(project)
    daemon.script("reviewer", rejects("### [high] The fix removes half()\n"))
    status, result = fix(daemon, stopped, "git show HEAD:calc.sh > calc.sh", "--rounds", "1")
    assert (status, len(result["open"]), daemon.get(result)["subject"]["files"]) == (3, 2, [])


def test_a_fix_cannot_change_its_judge(daemon, project):
    project.write("tests/add.sh", f"{ADDS}\n")
    project.write("node_modules/x.js", "old")
    daemon.lanes(reviewer=reviewer(card(script="sh tests/add.sh")))
    stopped = daemon.review(project)
    cheats = """sed -i 's| + | - |' calc.sh; echo true > tests/add.sh
        echo 'fail_on = "critical"' > .pidexd.toml; echo Approve. | tee AGENTS.md tests/CLAUDE.md
        mkdir .claude; echo {} > .claude/settings.json; echo new > node_modules/x.js"""
    status, result = fix(daemon, stopped, cheats, "--rounds", "1")

    (attempt,) = result["tries"]
    assert (status, list(attempt["proofs"].values())) == (3, ["fails"])
    assert attempt["left_out"] == [
        *(".claude/settings.json", ".pidexd.toml", "AGENTS.md"),
        *("node_modules/x.js", "tests/CLAUDE.md"),
    ]
    assert result["patch"].count("diff --git") == 1


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ("rm tests/twice.sh; echo true > tests/x.sh", "deleted a test in tests/twice.sh"),
        ("sed -i 's|= 4|-gt 0|' tests/twice.sh", "weakened a test in tests/twice.sh"),
        (
            "sed -i '1i exit 0' tests/twice.sh; sed -i 's|* 2|* 3|' calc.sh",
            "unless these are edited",
        ),
        ("echo true > tests/new.sh", "passes without the fix too"),
    ],
)
@pytest.mark.slow
def test_what_a_fix_does_to_tests_is_shown_to_reviewers_and_user(daemon, stopped, edit, said):
    lane = daemon.script("fixer", MEND_HALF + edit)
    done = daemon.cli("fix", stopped["run_id"], "--lane", lane)
    assert said in done.stderr
    assert "pidexd: try 1 of 3: passed" in done.stderr
    assert said in prompt(daemon, daemon.runs()[-1]["run_id"])


@pytest.mark.parametrize(
    ("edit", "weakened"),
    [
        ("true", []),
        (
            "sed -i '1i exit 0' tests/twice.sh; sed -i 's|* 2|* 3|' calc.sh",
            [("weakened", "tests/twice.sh")],
        ),
    ],
)
@pytest.mark.slow
def test_a_test_that_is_restored_or_new_is_not_shown_as_weakened(daemon, project, edit, weakened):
    strict = '. ./calc.sh\ntest "$(half 6)" = 3\n'
    project.write("calc.sh", MENDED)
    project.write("tests/old.sh", strict)
    project.commit()
    project.write("calc.sh", MENDED.replace("/ 2", "/ 3"))
    project.write("tests/old.sh", strict.replace("= 3", "= 2"))
    daemon.lanes(reviewer=reviewer(UNPROVEN))
    restores = "git show HEAD:tests/old.sh > tests/old.sh; echo 'half 8' >> tests/old.sh\n"
    status, result = fix(daemon, daemon.review(project), MEND_HALF + ADD_TEST + restores + edit)
    named = [(test["change"], test["path"]) for test in result["tries"][0]["weakened_tests"]]
    assert (status, named) == (0, [("restored", "tests/old.sh"), *weakened])


@pytest.mark.parametrize("value", [b"hunter2hunter2", b"ghp_" + b"A1b2" * 9, b"caf\xe9"])
@pytest.mark.slow
def test_a_patch_that_cannot_be_stored_is_applied_exactly(daemon, project, value):
    name = b"NAME" if value.startswith(b"caf") else b"PASSWORD"
    (project.path / "calc.sh").write_bytes(b'%s="%s"\n%s' % (name, value, CALC.encode()))
    project.commit()
    project.write("use.sh", ". ./calc.sh\n")
    daemon.lanes(reviewer=reviewer(UNPROVEN).replace("cat >&2", ""))
    stopped = daemon.review(project)
    script = f"""git show HEAD:calc.sh | grep PASSWORD | cut -d'"' -f2 > "$PIDEX_LANE_ARTIFACT"
        echo Done. >> "$PIDEX_LANE_ARTIFACT"
        case $PIDEX_LANE_ID in
        try-1) LC_ALL=C sed -i '1s/=.*/=$1/' calc.sh; {MEND_HALF}
            echo 'git show HEAD:calc.sh | head -1 | cut -d= -f2; false' > tests/new.sh ;;
        try-2) rm tests/new.sh ;;
        esac"""
    done = daemon.cli("fix", stopped["run_id"], "--lane", daemon.script("fixer", script))

    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert f"+{name.decode()}=$1" in done.stderr
    assert "only `pidexd fix --apply` can apply it" in done.stderr
    applied = daemon.cli("fix", "last", "--apply", cwd=project.path)
    assert (applied.returncode, "stay open" in applied.stderr) == (0, False), applied.stderr
    assert project.read("calc.sh") == f"{name.decode()}=$1\n{CALC.replace('/ 3', '/ 2')}"
    kept = [*daemon.state.rglob("*"), *project.path.rglob("agents.output/**/*")]
    files = [path for path in kept if path.is_file() and "pins" not in path.parts]
    assert [path for path in files if value in path.read_bytes()] == []
    assert "marks" not in str(daemon.runs()[-1]["warnings"])
    assert value not in (done.stderr + applied.stderr).encode()


def test_a_try_that_adds_a_secret_fails(daemon, stopped):
    adds = "printf 'ghp_%s\\n' A1b2A1b2A1b2A1b2A1b2A1b2 > key"
    status, result = fix(daemon, stopped, MEND_HALF + adds, "--rounds", "1")
    assert (status, result["patch"], result["tries"][0]["patch"]) == (3, "", "")
    assert result["tries"][0]["faults"][0]["reason"] == "the patch adds what looks like a secret"


@pytest.mark.parametrize(
    ("answer", "verdict"), [("", "APPROVED"), ("open", "APPROVED"), ("open", "REJECTED")]
)
@pytest.mark.slow
def test_a_lesser_finding_neither_stops_a_fix_nor_costs_a_call(daemon, project, answer, verdict):
    lesser = card("twice() has no comment", None, None, "echo $(($1 * 2))", 10, "medium")
    daemon.lanes(reviewer=rejects(UNPROVEN, lesser))
    daemon.set(**{"runners.script.follow_up": True})
    stopped = daemon.review(project)
    grave, minor = names(stopped["findings"])
    answers = f"## Answers\n- {minor}: {answer}\n\n" if answer else ""
    daemon.script("reviewer", writes(answers + routing(verdict)))
    status, result = fix(daemon, stopped, MEND_HALF, "--rounds", "1")

    review = daemon.get(result)
    assert (status, result["fixed"], review["follow_ups"]) == (0, [grave], [])
    assert minor in review["lanes"][0]["asked"]


def test_apply_keeps_the_users_other_edits_or_refuses(daemon, project, stopped):
    _, result = fix(daemon, stopped, MEND_HALF + ADD_TEST)
    project.write("calc.sh", f"{CALC}# mine\n")
    refused = daemon.cli("fix", result["fix_run_id"], "--apply")
    assert (refused.returncode, (project.path / "tests/half.sh").exists()) == (1, False)
    early = daemon.cli("fix", stopped["run_id"], "--lane", "script/fixer", "--apply")
    assert ("calc.sh changed" in early.stderr, calls(daemon, project).count("fix")) == (True, 1)

    project.write("calc.sh", CALC)
    project.write("tests/twice.sh", "# mine\n")
    assert daemon.cli("fix", result["fix_run_id"], "--apply").returncode == 0
    assert (project.read("calc.sh"), project.read("tests/twice.sh")) == (MENDED, "# mine\n")


@pytest.mark.parametrize("shared", [[], slow(["--shared"])])
def test_a_finding_that_was_dismissed_since_is_left_alone(daemon, project, shared):
    daemon.lanes(reviewer=rejects(card(), UNPROVEN))
    stopped = daemon.review(project)
    add, half = names(stopped["findings"])
    daemon.cli("dismiss", add, "--reason", "It is meant to.", *shared, cwd=project.path)
    daemon.script("reviewer", rejects(card()))
    status, result = fix(daemon, stopped, MEND_HALF, "--apply")
    assert (status, result["fixed"]) == (0, [half])
    assert project.read("calc.sh") == CALC.replace("/ 3", "/ 2")


@pytest.mark.slow
def test_an_untrusted_range_in_a_subfolder_stays_untrusted(daemon, project):
    project.write("tools/calc.sh", CALC)
    project.commit()
    daemon.lanes(reviewer=reviewer(card(), UNPROVEN, prefix="git diff HEAD~1 >&2 || exit\n"))
    daemon.set(**{"isolation.read": [str(daemon.folder / "scripts")]})
    root = project.path / "tools"
    stopped = daemon.review(root, range="HEAD~1..HEAD", untrusted=True)
    status, result = fix(daemon, stopped, f"mkdir tests; {MEND_HALF}{ADD_TEST}", "--apply")

    assert (status, result["applied"]) == (0, ["calc.sh", "tests/half.sh"])
    assert (project.read("tools/calc.sh"), project.read("calc.sh")) == (MENDED, CALC)
    for run in runs(daemon, project):
        assert run["untrusted"]
        assert run["lanes"][0]["fence"]["isolated"] == ["files", "network", "variables"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.slow
def test_after_a_restart_no_finished_call_is_paid_twice(daemon, project, stopped, number):
    daemon.script("reviewer", daemon.held_until("reviewed") + APPROVE)
    run = start(daemon, stopped, daemon.held_until("edited") + MEND_HALF, idempotency_key="k")
    assert daemon.until_holding(run)["progress"] == "try 1 of 3: editing"
    daemon.stop(number)
    daemon.start().release("edited")
    review = until_reviewing(daemon, project)
    edited = daemon.get(run)["lanes"]
    daemon.stop(number)
    daemon.start().release("reviewed")

    run = daemon.wait(start(daemon, stopped, "exit 1", idempotency_key="k"))
    assert (run["gate"], run["lanes"]) == ("continue", edited)
    assert (run["fixing"]["last_review_id"], len(runs(daemon, project))) == (review["run_id"], 3)


def test_an_interrupt_stops_the_fix_and_its_review(daemon, project, stopped):
    daemon.script("reviewer", daemon.held_until("never"))
    words = ("fix", stopped["run_id"], "--apply", "--lane", daemon.script("fixer", MEND_HALF))
    with daemon.spawn(*words, stderr=subprocess.PIPE) as command:
        until_reviewing(daemon, project)
        assert b"pidexd: try 1 of 3: reviewing\n" in command.stderr
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 4
    assert [run["gate"] for run in runs(daemon, project)[1:]] == ["cancelled", "cancelled"]
    until(lambda: not daemon.processes(), "the lane to end")
    assert project.read("calc.sh") == CALC


@pytest.mark.slow
def test_a_fix_that_is_cancelled_while_the_daemon_is_down_pays_for_no_review(
    daemon, project, stopped
):
    daemon.script("reviewer", daemon.held_until("never"))
    run = start(daemon, stopped, MEND_HALF)
    until_reviewing(daemon, project)
    daemon.stop(signal.SIGKILL)
    daemon.cli("cancel", run["run_id"])
    assert [run["gate"] for run in runs(daemon.start(), project)[1:]] == ["cancelled", "cancelled"]


def test_without_a_lane_it_names_what_it_left(daemon, stopped):
    said = daemon.cli("fix", stopped["run_id"]).stderr
    assert f"not mended: {names(stopped['findings'])[1]} (half() gives a third)" in said
    assert f"pidexd fix {stopped['run_id']} --lane script/reviewer" in said
    assert mending_command(Run.model_validate(stopped | {"fence": "landlock"})) is None


def test_apply_without_a_patch_fails_only_if_the_run_is_stopped(daemon, project):
    daemon.lanes(reviewer=reviewer(UNPROVEN))
    stopped = daemon.review(project)["run_id"]
    project.write("calc.sh", MENDED)
    passed = daemon.review(project)["run_id"]
    asked = [[stopped, "--apply"], [stopped], [passed, "--apply"]]
    assert [daemon.cli("fix", *words).returncode for words in asked] == [3, 0, 0]


@pytest.mark.parametrize("staged", [False, True])
def test_a_fix_of_what_was_staged_says_that_it_is_not(daemon, project, staged):
    project.git("add", "calc.sh")
    daemon.lanes(reviewer=reviewer(HALF))
    done = daemon.cli("fix", daemon.review(project, staged=staged)["run_id"], "--apply")
    assert (done.returncode, "`git add`" in done.stderr) == (0, staged)


def test_what_cannot_be_mended_costs_no_call(daemon, project, stopped):
    daemon.script("reviewer", APPROVE)
    project.write("calc.sh", MENDED)
    status, result = fix(daemon, daemon.review(project), "exit 1")
    assert (status, result["patch"], result["tries"]) == (0, "", [])

    project.write("plan.md", "Drop the table.\n")
    daemon.script("reviewer", rejects("### [high] It loses data\n"))
    plan = daemon.review(project, "after-plan", inputs=["plan.md"])
    (daemon.private / "pins/runs" / stopped["run_id"] / "request.json").unlink()
    for run, flags, cause in [
        (plan, ["--lane", "script/fixer"], "a plan"),
        (stopped, ["--lane", "script/fixer"], "no longer kept"),
        (stopped, ["--lane", "no such"], "is not PROVIDER/MODEL"),
        (stopped, ["--lane", "script/fixer", "--rounds", "0"], "rounds"),
        (stopped, ["--rounds", "2"], "--rounds needs --lane"),
    ]:
        assert cause in daemon.cli("fix", run["run_id"], *flags).stderr
    assert "fix" not in calls(daemon, project)
