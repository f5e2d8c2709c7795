"""`review`, `runs`, `wait` and `cancel`, with a daemon and without."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess

import pytest

from tests.support.installation import APPROVE, writes
from tests.support.project import BUGGY_LINE, FINDING, Project, routing
from tests.support.waiting import until

REJECT = writes(FINDING + routing("REJECTED"))


def until_a_lane_holds(pidexd):
    def holding():
        logs = pidexd.private.glob("transcripts/*/*.log")
        return next((log.parent.name for log in logs if "holding" in log.read_text()), None)

    return until(holding, "a lane")


def test_it_works_alone_from_any_folder_of_a_repository(pidexd, project):
    done = pidexd.cli("review", "--lane", pidexd.script("a", REJECT), cwd=project.path / "app")

    assert (done.returncode, done.stderr) == (3, "")
    for shown in ("HIGH The query is built", "app/db.py:2", BUGGY_LINE, "Gate: needs-correction"):
        assert shown in done.stdout
    assert not [line for line in done.stdout.splitlines() if line.endswith(" ")]
    [run] = json.loads(pidexd.cli("runs", "--json").stdout)["runs"]
    assert (run["project"], len(pidexd.metric_rows())) == (str(project), 2)


def test_with_nothing_configured_it_says_how_to_choose_a_lane(pidexd, project):
    del pidexd.environment["PIDEXD_ROOT"]
    done = pidexd.cli("review", cwd=project.path)

    assert done.returncode == 4
    assert "no reviewer is chosen" in done.stdout
    assert "--lane PROVIDER/MODEL" in done.stderr
    assert f"{pidexd.home}/.config/pidexd/pidexd.toml" in done.stderr
    assert not (project.path / "agents.output").exists()


@pytest.mark.parametrize(
    ("script", "options", "code", "gate"),
    [
        (APPROVE, [], 0, "continue"),
        (REJECT, [], 3, "needs-correction"),
        (APPROVE, ["--require-lanes", 2], 4, "blocked"),
    ],
)
def test_review_and_wait_exit_by_the_gate(daemon, project, script, options, code, gate):
    daemon.lanes(a=script)
    done = daemon.cli("review", project, "--json", *options)
    run = json.loads(done.stdout)
    waited = daemon.cli("wait", run["run_id"], "--json")

    assert (done.returncode, run["gate"]) == (code, gate)
    assert (waited.returncode, json.loads(waited.stdout)) == (code, daemon.get(run))


@pytest.mark.parametrize(
    ("words", "code", "named"),
    [
        (["review", "--lane", "deepseek", "."], 2, "is not PROVIDER/MODEL"),
        (["review", "--trigger", "soon"], 2, "--trigger"),
        (["review"], 2, "no git repository"),
        (["review", "absent"], 1, "absent does not exist"),
        (["wait", "absent"], 1, "there is no run absent"),
        (["cancel", "absent"], 1, "there is no run absent"),
    ],
)
def test_mistakes_are_named(daemon, words, code, named):
    done = daemon.cli(*words)

    assert (done.returncode, done.stdout) == (code, "")
    assert named in done.stderr


def test_broken_config_is_an_error_and_no_pass(pidexd, project):
    (pidexd.config / "parallel-agents.local.json").write_text("{'enabled': true}")
    done = pidexd.cli("review", project)

    assert done.returncode == 4
    assert "parallel-agents.local.json: line 1" in done.stderr
    assert pidexd.cli("review", project, "--require-lanes=0").returncode == 1


def test_a_dry_run_shows_the_plan_and_leaves_no_trace(daemon, project):
    daemon.lanes(a=APPROVE)
    before = daemon.runs()
    done = daemon.cli("review", project, "--dry-run")

    assert done.returncode == 0
    assert re.search("script/a +would run", done.stdout)
    assert "queued" not in done.stdout
    assert "app/db.py" in done.stdout
    assert (daemon.runs(), project.artifacts()) == (before, [])


def test_a_run_left_to_the_daemon_can_be_listed_and_cancelled(daemon, project):
    daemon.lanes(a=daemon.held_until("never"))
    run = json.loads(daemon.cli("review", project, "--no-wait", "--json").stdout)
    daemon.until_holding(run)

    assert f"{run['run_id']}  after-implementation  running" in daemon.cli("runs").stdout
    assert daemon.cli("cancel", run["run_id"]).returncode == 0
    assert daemon.cli("wait", run["run_id"]).returncode == 4


def test_no_wait_needs_a_daemon(pidexd, project):
    done = pidexd.cli("review", project, "--no-wait")

    assert done.returncode == 1
    assert "pidexd serve" in done.stderr


@pytest.mark.parametrize("how", ["interrupt", "cancel"])
def test_a_review_without_a_daemon_can_be_stopped(pidexd, project, how):
    pidexd.lanes(a=pidexd.held_until("never"))
    command = pidexd.spawn("review", project, "--json", stdout=subprocess.PIPE)
    run_id = until_a_lane_holds(pidexd)
    if how == "interrupt":
        command.send_signal(signal.SIGTERM)
    else:
        assert pidexd.cli("cancel", run_id).returncode == 0

    assert json.loads(command.communicate(timeout=60)[0])["gate"] == "cancelled"
    assert command.returncode == 4


def test_a_killed_review_takes_its_lane_along_and_never_reads_as_a_pass(pidexd, project):
    pidexd.lanes(a=pidexd.held_until("never"))
    command = pidexd.spawn("review", project)
    run_id = until_a_lane_holds(pidexd)
    command.kill()
    command.wait()
    until(lambda: not pidexd.processes(), "the lane to end")
    waited = pidexd.cli("wait", run_id, "--json")

    assert (waited.returncode, json.loads(waited.stdout)["error"]) == (4, "interrupted")


def test_a_terminal_shows_live_progress_and_none_of_a_lanes_escape_codes(daemon, project):
    hostile = FINDING.replace("The query", "\x1b]0;owned\x07[blink]The query")
    daemon.lanes(slow=daemon.held_until("go") + writes(hostile + routing("REJECTED")))
    screen, terminal = pty.openpty()
    environment = {**daemon.environment, "TERM": "xterm-256color", "COLUMNS": "100"}
    command = daemon.spawn("review", project, stdout=terminal, stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    while b"script/slow" not in shown or b"running" not in shown:
        shown += os.read(screen, 4096)
    daemon.release("go")
    while b"Gate: needs-correction" not in shown:
        shown += os.read(screen, 4096)

    assert command.wait(60) == 3
    os.close(screen)
    assert b"[blink]The query" in shown
    assert b"\x1b]0;" not in shown


def test_a_dry_run_names_the_adjudicator_and_fails_on_a_broken_one(daemon, project):
    daemon.lanes(a=APPROVE)
    daemon.adjudicator(APPROVE)
    assert "adjudicator (script/adjudicator)" in daemon.cli("review", project, "--dry-run").stdout

    (daemon.config / "agents.json").write_text("{")
    done = daemon.cli("review", project, "--dry-run")
    assert (done.returncode, "agents.json: line 1" in done.stderr) == (1, True)


def test_only_a_docs_only_skip_can_be_exempted_from_required_lanes(daemon, project):
    def outcome(*flags):
        done = daemon.cli("review", project, "--json", "--base=HEAD", "--require-lanes=1", *flags)
        return done.returncode, json.loads(done.stdout)["skipped"]

    daemon.lanes(a="exit 1")
    assert outcome("--allow-docs-only") == (4, None)
    project.commit()
    assert outcome("--allow-docs-only") == (4, "no-diff")
    project.write("README.md", "# The shop\n")
    assert (outcome(), outcome("--allow-docs-only")) == ((4, "docs-only"), (0, "docs-only"))


def test_the_last_report_is_no_part_of_the_next_change(pidexd, project):
    def reviewed():
        words = ["--json", "--base=HEAD", "--sarif=review.sarif"]
        return json.loads(pidexd.cli("review", *words, cwd=project.path).stdout)["subject"]["files"]

    pidexd.lanes(a=APPROVE)
    assert [reviewed(), reviewed()] == [["app/db.py"], ["app/db.py"]]
    project.git("add", "review.sarif")
    assert reviewed() == ["app/db.py", "review.sarif"]


@pytest.mark.parametrize(
    ("report", "named"),
    [
        ("absent/new.sarif", "does not exist"),
        ("absent/", "is a folder"),
        ("closed", "is a folder"),
        ("closed/new.sarif", "may not write"),
        ("closed.sarif", "may not write"),
    ],
)
def test_a_report_that_cannot_be_written_is_refused_before_any_lane(pidexd, project, report, named):
    pidexd.lanes(a=APPROVE)
    (pidexd.home / "closed").mkdir(0o555)
    (pidexd.home / "closed.sarif").touch(0o444)
    if os.getuid() == 0:
        pidexd.prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    done = pidexd.cli("review", project, "--sarif", report)

    assert done.returncode == 2
    assert not (project.path / "agents.output").exists()
    assert named in done.stderr


def test_the_list_of_runs_shows_a_pass_that_nobody_reviewed(pidexd, project):
    lane = pidexd.script("a", "no-such-program")
    done = pidexd.cli("review", project, "--lane", lane, "--require-lanes=0")

    assert "not found; `pidexd doctor` checks" in done.stdout
    assert "continue (NOT reviewed)" in pidexd.cli("runs").stdout


def test_a_skip_for_the_users_words_names_the_word(daemon, project):
    daemon.lanes(a=APPROVE)
    words = ("review", project, "--task=Fix quick sort")

    assert 'the task says "quick"' in daemon.cli(*words, "--pipeline-id=p").stdout
    assert "script/a" in daemon.cli(*words).stdout, "alone, the task's words skip nothing"


@pytest.mark.parametrize("detached", [False, True])
def test_a_shallow_clone_that_hides_the_change_does_not_pass(daemon, project, tmp_path, detached):
    daemon.lanes(a=APPROVE)
    project.commit()
    clone = Project(tmp_path / "clone")
    project.git("clone", "--quiet", "--depth=1", f"file://{project}", clone.path)
    if detached:
        clone.git("switch", "--quiet", "--detach")

    hidden = daemon.cli("review", clone)
    assert (hidden.returncode, "fetch more history" in hidden.stdout) == (4, True)
    allowed = daemon.cli("review", clone, "--allow-partial")
    assert (allowed.returncode, "Warning: this shallow clone" in allowed.stdout) == (0, True)
    assert "git fetch --unshallow" in daemon.cli("review", clone, "--base=HEAD~1").stderr
    clone.write("app/new.py", "x = 1\n")
    assert "shallow clone" not in daemon.cli("review", clone).stdout


def test_a_person_gets_the_gate_the_findings_and_the_next_command_in_plain_words(daemon, project):
    lanes = [daemon.script("a", REJECT), daemon.script("b", "echo '503 overloaded' >&2; exit 1")]
    flags = [word for lane in lanes for word in ("--lane", lane)]
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    done = daemon.cli("review", *flags, cwd=project.path, environment=ascii_only)
    fingerprint = daemon.runs()[-1]["findings"][0]["fingerprint"]

    order = ["script/b", "Gate: needs-correction", "HIGH", BUGGY_LINE, "Found by script/a"]
    order += [f"Next: pidexd review {' '.join(flags)}", f"Next: pidexd dismiss {fingerprint}"]
    places = [done.stdout.index(text) for text in order]
    assert (done.returncode, places) == (3, sorted(places))
    others = (
        daemon.cli(*words, cwd=project.path) for words in (["runs"], ["lanes"], ["logs", "last"])
    )
    for shown in (done, *others):
        assert shown.stdout
        assert not re.search("pidex-|after-implementation|adjudicator .pidexd", shown.stdout)


@pytest.mark.parametrize("subject", [[], ["--commit", "HEAD"], ["--range", "HEAD~1..HEAD"]])
def test_the_next_command_does_not_pass_until_the_finding_is_mended(daemon, project, subject):
    lane = daemon.script("a", writes(FINDING.replace("[high]", "[medium]") + routing()))
    if subject:
        project.commit()
    project.write("app/other.py", "x = 1\n")
    flags = ["--lane", lane, "--fail-on", "medium", "--no-proofs", "--task", "Don't\nbreak it"]
    shown = daemon.cli("review", project, *subject, *flags, "--timeout", "60").stdout

    words = shlex.split(re.search("Next: pidexd (review .*)", shown)[1], comments=True)
    assert daemon.cli(*words).returncode == 3
    assert "app/db.py" in daemon.runs()[-1]["subject"]["files"]


def test_the_next_commands_lead_to_work_that_is_not_checked_out(daemon, project):
    project.git("switch", "--quiet", "--create", "topic")
    project.commit()
    project.git("switch", "--quiet", "main")
    options = {"cwd": project.path, "environment": {"PIDEXD_ROOT": ""}}
    flags = ["--range", "main..topic", "--lane", daemon.script("a", REJECT), "--root", daemon.root]
    shown = daemon.cli("review", *flags, **options).stdout

    switch, _, again, dismiss = (
        shlex.split(step, comments=True)[1:] for step in re.findall("Next: (.*)", shown)
    )
    project.git(*switch)
    statuses = [daemon.cli(*words, **options).returncode for words in (again, dismiss, again)]
    assert statuses == [3, 0, 0]


@pytest.mark.parametrize(
    ("given", "hint"), [("app/db.py", "--path"), ("main", "--commit"), ("main..work", "--range")]
)
def test_a_file_or_a_revision_in_place_of_the_project_is_given_its_flag(
    daemon, project, given, hint
):
    done = daemon.cli("review", given, cwd=project.path)
    assert (done.returncode, f"{hint} {given}" in done.stderr) == (1, True)


@pytest.mark.parametrize("path", ["./db.py", "../app/db.py", ".", "/app/db.py", "{link}/app/db.py"])
def test_a_path_is_taken_as_the_shell_completes_it(daemon, project, tmp_path, path):
    (tmp_path / "link").symlink_to(project.path)
    project.write("db.py", "x = 1\n")
    flags = ["--lane", daemon.script("a", REJECT), "--path", path.format(link=tmp_path / "link")]
    done = daemon.cli("review", "--dry-run", "--json", *flags, cwd=project.path / "app")
    assert [item["path"] for item in json.loads(done.stdout)["subject"]["omitted"]] == ["db.py"]


def test_a_fingerprint_may_be_pasted_from_a_warning(daemon, project):
    daemon.lanes(a=REJECT)
    fingerprint = daemon.review(project)["findings"][0]["fingerprint"]

    daemon.cli("dismiss", f"[{fingerprint.upper()}]", "--reason", "Bound.", cwd=project.path)
    assert daemon.review(project)["gate"] == "continue"


def test_a_mistyped_provider_is_not_left_as_a_missing_pi(pidexd, project, path_with):
    no_agents = {"PATH": path_with("git", "sh")}
    done = pidexd.cli("review", project, "--lane", "claude/opus", environment=no_agents)
    assert "did you mean claude-code/opus?" in done.stderr


def test_a_plan_from_a_file_or_from_standard_input_has_rounds(daemon, project):
    plan = "Drop the users table before the backup.\n"
    finding = f"### [high] It loses data\n- evidence: `{plan.strip()}`\n{routing('REJECTED')}"
    daemon.lanes(a=f"if grep -q 'Drop the'; then\n{writes(finding)}else\n{APPROVE}fi")
    project.write("plan.md", plan)

    done = daemon.cli("review", "--plan", "../plan.md", cwd=project.path / "app")
    assert (done.returncode, "pidexd review --plan plan.md " in done.stdout) == (3, True)
    assert daemon.wait(daemon.ok("POST", "/v1/runs", {"project": str(project), "plan": "plan.md"}))[
        "subject"
    ]["inputs"] == ["plan.md"]

    answers = [
        daemon.cli("review", "--plan", "-", cwd=project.path, stdin=text)
        for text in (plan, "Back the table up first.\n", " ")
    ]
    assert [done.returncode for done in answers] == [3, 0, 2]
    assert "Fixed: It loses data" in answers[1].stdout
