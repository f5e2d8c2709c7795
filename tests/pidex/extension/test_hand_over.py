"""The steps of docs/pidex.md, with its commands as they stand there."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.pidex.extension.pi_session import PIDEX, agent, review
from tests.support.installation import APPROVE, CRITIC, REVIEWER, writes
from tests.support.project import FINDING, SAFE_QUERY, routing
from tests.support.provider import bash
from tests.support.waiting import until

PAGE = Path(__file__).parents[3] / "docs/pidex.md"
PLAN = "agents.output/planning/1.md"
# Finds the bug for as long as it is there.
HONEST = f"""\
if [ "$PIDEX_LANE_TRIGGER" = after-implementation ] && grep -q '+ name' app/db.py; then
{writes(FINDING + routing("REJECTED"))}else
{APPROVE}fi
"""
# Takes the database and an event file, and ends once the daemon has read all of that file.
UNTIL_READ = """\
import os, sqlite3, sys, time
store, deadline = sqlite3.connect(sys.argv[1], timeout=60), time.monotonic() + 60
query = "SELECT 1 FROM event_files WHERE json_extract(cursor, '$[0]') = ?"
while not store.execute(query, [os.path.getsize(sys.argv[2])]).fetchall():
    assert time.monotonic() < deadline, "the row was not read"
    time.sleep(0.02)
"""


def documented(subcommand):
    blocks = map(textwrap.dedent, re.findall(r"```sh\n(.*?) *```", PAGE.read_text(), re.DOTALL))
    [block] = (block for block in blocks if block.startswith(f"pidexd {subcommand} "))
    return block


def start_in_shell(pidexd, subcommand, **options):
    environment = {k: v for k, v in pidexd.environment.items() if k != "PIDEXD_ROOT"}
    environment["PATH"] = f"{os.path.dirname(sys.executable)}:{environment['PATH']}"
    command = [*pidexd.prefix, "sh", "-c", f"exec {documented(subcommand)}"]
    return subprocess.Popen(command, cwd=pidexd.home, env=environment, **options)


def writing(path, text):
    return f"mkdir -p {os.path.dirname(path)} && printf %s {shlex.quote(text)} > {path}"


@pytest.fixture
def checkout(pidexd):
    (pidexd.root / "extensions/pidex").mkdir(parents=True)
    (pidexd.home / "pidex").symlink_to(pidexd.root)


@pytest.fixture
def pi(pidexd, checkout, pi_folder, open_pi):
    """Pi with PIDEX, after the hand-over. Like PIDEX's users, it sits outside the project."""
    pidexd.lanes(honest=HONEST)
    assert start_in_shell(pidexd, "install-extension").wait(120) == 0
    with pidexd.output.open("ab") as output:
        pidexd.process = start_in_shell(pidexd, "serve", stderr=output)
    until(lambda: any(entry["event"] == "daemon.ready" for entry in pidexd.log()))
    return open_pi("-e", PIDEX, folder=pidexd.home)


@pytest.fixture
def stage(pidexd, project):
    """An agent's stage, between the two event rows that PIDEX writes for it."""

    def steps(name, task="true", artifact=None):
        rows = [
            pidexd.row(project, "pipeline_stage_started", name),
            pidexd.row(project, "pipeline_stage_completed", name, message=artifact),
        ]
        before, after = (f"printf %s {shlex.quote(row)} >> {pidexd.events}" for row in rows)
        # A real stage lasts for minutes, so its first row is read long before it ends.
        paths = map(str, (pidexd.private / "pidexd.db", pidexd.events))
        read = shlex.join([sys.executable, "-I", "-c", UNTIL_READ, *paths])
        return agent(name, cwd=str(project), task=f"{before} && {read} && {task} && {after}")

    pidexd.events.parent.mkdir(parents=True, exist_ok=True)
    return steps


def primary(stage, name, route_to):
    path = f"agents.output/{name}/1.md"
    return stage(name, writing(path, f"NO_FINDINGS\n{routing('APPROVED', route_to)}"), path), path


@pytest.mark.parametrize("stage_events", [None, True])
def test_lanes_run_once_and_a_wayward_orchestrator_obeys_the_gate(
    pidexd, project, pi, stage, stage_events
):
    if stage_events:
        pidexd.set(stage_events=True)
    assert pi.command("/pdparallel status")[1].startswith("pidexd: parallel lanes are enabled")
    start = shlex.quote(pidexd.row(project, "pipeline_started"))
    base = project.git("rev-parse", "HEAD")
    critic, critique = primary(stage, CRITIC, "pidex-implementer")
    reviewer, code_review = primary(stage, REVIEWER, "pidex-security")
    fix = writing("app/db.py", f"{SAFE_QUERY}LIMIT = 10\n")

    said = pi.say(
        "/pidex Let admins look up users",
        bash(f"printf %s {start} >> {pidexd.events}"),
        stage("pidex-planner", writing(PLAN, "# Search\n"), PLAN),
        review("start", "after-plan"),
        critic,
        agent(CRITIC, laneId=f"{CRITIC}:script:honest"),
        agent("pidex-implementer"),
        review("finish", "after-plan", primary_artifact=critique),
        stage("pidex-implementer", "git commit -qam One && git commit -q --allow-empty -m Two"),
        reviewer,
        review("finish", primary_artifact=code_review),
        agent("pidex-security"),
        stage("pidex-implementer", fix),
        agent("pidex-qa"),
        review("start"),
        reviewer,
        review("finish", primary_artifact=code_review),
        agent("pidex-security"),
    )

    assert said[4].startswith(f"pidexd runs the lane {CRITIC}:script:honest")
    assert said[5].startswith("pidex-implementer may not start before the after-plan gate")
    assert said[10].startswith("The after-implementation gate is needs-correction")
    gates = ["continue", "needs-correction", "continue"]
    assert [text.split()[1] for text in said if text.startswith("GATE: ")] == gates
    assert pi.agents_run() == [
        *("pidex-planner", CRITIC),
        *("pidex-implementer", REVIEWER) * 2,
        "pidex-security",
    ]
    runs = pidexd.runs()
    assert [(run["pipeline_id"], run["gate"]) for run in runs] == [("p1", gate) for gate in gates]
    assert (runs[0]["subject"]["inputs"], runs[1]["subject"]["base"]) == ([PLAN], base)
    assert [row["parallel_role"] for row in pidexd.metric_rows()] == ["secondary", "merge"] * 3


def test_a_finish_takes_up_the_run_of_a_stage_row_that_is_past_joining(pidexd, pi, stage):
    pidexd.set(stage_events=True)
    pidexd.adjudicator(f"{pidexd.held_until('adjudicator')}exit 1")
    reviewer, code_review = primary(stage, REVIEWER, "pidex-security")
    pi.say("/pidex Add search", reviewer)
    [run] = pidexd.until_runs(1)
    pidexd.until(run, lambda run: run["state"] == "adjudicating")

    finish = review("finish", primary_artifact=code_review, next_phase="pidex-qa")
    since = pi.begin("Go on", finish)
    pi.until("tool_execution_update", since)
    pidexd.release("adjudicator")

    assert pi.results(since)[0].startswith("GATE: blocked (parallel-adjudication-failed)")
    assert [each["run_id"] for each in pidexd.runs()] == [run["run_id"]]


def test_only_the_user_opens_a_blocked_gate(pidexd, pi, stage):
    pidexd.adjudicator("exit 1")
    reviewer, code_review = primary(stage, REVIEWER, "pidex-security")
    finish, security = review("finish", primary_artifact=code_review), agent("pidex-security")

    _, gate, _ = pi.say("/pidex Add search", reviewer, finish, security)
    assert gate.startswith("GATE: blocked (parallel-adjudication-failed)\nDo not go on.")
    assert "/pdparallel release" in pi.say("What now?", security)[0]
    assert "the after-implementation gate is blocked" in pi.command("/pdparallel status")[1]
    assert pi.agents_run() == [REVIEWER]

    assert pi.command("/pdparallel release")[1].startswith("The pipeline may go on")
    assert pi.say("Go on", security) == ["done"]

    # The release was for that round, and the next pipeline owes nothing to this one.
    assert "may not start" in pi.say("Review again", reviewer, security)[1]
    assert pi.say("/pidex Audit the shop", security) == ["done"]


def test_what_pidexd_does_not_run_is_left_to_pidex(pidexd, pi):
    in_sandbox = agent(REVIEWER, laneId=f"{REVIEWER}:script:honest", projectId="shop")
    unknown = agent(REVIEWER, laneId=f"{REVIEWER}:other:model")
    assert pi.say("/pidex Add search", in_sandbox, unknown) == ["done"] * 2

    (pidexd.config / "parallel-agents.local.json").unlink()
    assert pi.say("Go on", agent(REVIEWER), agent("pidex-security")) == ["done"] * 2
    assert pidexd.runs() == []
