import json
import os
import pty
import shutil
import signal
import subprocess

import pytest

from tests.batch.plans import (
    DONE,
    agents,
    change,
    plan,
    report,
    run_batch,
    saved,
    statuses,
    submit,
    synthesis,
    task,
)
from tests.support.installation import writes
from tests.support.needs import need_fence
from tests.support.project import BUGGY_QUERY, FINDING, Project
from tests.support.provider import bash
from tests.support.telegram_server import TelegramServer

SECTIONS = [
    "Tasks",
    "Evidence",
    "Conflicts",
    "Failures and timeouts",
    "Residual risk",
    "Next action",
]


def held(pidexd, *names):
    return {name: pidexd.held_until(name) + DONE for name in names}


def running(run):
    return [name for name, status in statuses(run).items() if status == "running"]


def test_one_tasks_failure_stops_no_other_and_all_is_reported(pidexd, project, fence):
    found = report(
        "REJECTED",
        Result="One injection.",
        Evidence="I traced `name` from the handler.",
        Findings=FINDING,
        Conflicts="The README promises bound parameters.",
        Residual_risk="I did not read the admin pages.",
        Next_action="Bind the parameter.",
    )
    agents(
        pidexd,
        {"slow": 0.5},
        broke="echo '402 Insufficient Balance' >&2; exit 1",
        slow="sleep 100",
        silent="true",
        audit=writes(found),
    )
    tasks = [task(name, project) for name in ("broke", "slow", "silent", "audit")]

    with TelegramServer() as telegram:
        pidexd.environment |= telegram.environment
        run = run_batch(pidexd.start(), *tasks, maxConcurrency=1)
        [alert] = telegram.wait_for(1)

    assert (run["kind"], run["gate"], run["error"]) == (
        "batch",
        "needs-correction",
        "batch-incomplete",
    )
    assert [lane["warning_type"] for lane in run["lanes"]] == [
        "usage-limit-or-balance",
        "timeout",
        "tooling-error",
        None,
    ]
    [finding] = run["findings"]
    assert (finding["evidence_status"], finding["sources"]) == ("verified", ["audit"])
    parts = synthesis(project, run)
    assert list(parts) == SECTIONS
    assert "I traced `name` from the handler." in parts["Evidence"]
    assert "The README promises bound parameters." in parts["Conflicts"]
    assert "Insufficient Balance" in parts["Failures and timeouts"]
    assert "slow timed out" in parts["Failures and timeouts"]
    assert "I did not read the admin pages." in parts["Residual risk"]
    assert "The scope of slow" in parts["Residual risk"]
    assert "Bind the parameter." in parts["Next action"]
    rows = {row["parallel_lane_id"]: row["exit_code"] != 0 for row in pidexd.metric_rows()}
    assert rows == {"broke": True, "slow": True, "silent": True, "audit": False}
    assert "broke:script:broke" in alert["text"]


def test_a_task_is_told_its_bounds_and_its_answer_can_be_its_artifact(pidexd, project, fence):
    agents(pidexd, echo="env | grep ^PIDEX_LANE_ROLE; grep -v -e ROUTING -e '^#'")
    reader = task(
        "echo", project, allowedTools=["Read", "Grep"], targetPaths=["app/"], scopeSummary="Cost $5"
    )

    run = run_batch(pidexd.start(), reader)

    [lane] = run["lanes"]
    assert (run["gate"], lane["fence"]["violations"]) == ("continue", [])
    told = project.read(lane["artifact"])
    for words in (
        "PIDEX_LANE_ROLE=task",
        "Cost $5",
        f"- Workspace: {project}",
        "- Target paths: app\n",
        "- Tools: Read, Grep",
        "Do not delegate",
        "Your final message is your report",
    ):
        assert words in told
    assert lane["task"]["tools_unenforced"] in " ".join(run["warnings"])


def test_a_free_slot_is_filled_at_once(pidexd, project, overlay):
    agents(pidexd, **held(pidexd, *"abcd"))
    run = submit(pidexd.start(), *(task(name, project) for name in "abcd"), maxConcurrency=2)

    assert running(pidexd.until_holding(run, 2)) == ["a", "b"]
    pidexd.release("b")
    pidexd.until(run, lambda run: running(run) == ["a", "c"])
    assert statuses(pidexd.until_holding(run, 2))["d"] == "queued"
    for name in "acd":
        pidexd.release(name)
    assert pidexd.wait(run)["gate"] == "continue"


def test_the_daemons_bound_holds_too(pidexd, project, overlay):
    pidexd.set(max_concurrency=1)
    agents(pidexd, **held(pidexd, *"ab"))
    run = submit(pidexd.start(), task("a", project), task("b", project), maxConcurrency=8)

    run = pidexd.until_holding(run)

    assert statuses(run) == {"a": "running", "b": "queued"}
    assert pidexd.ok("GET", "/v1/health")["queued_lanes"] == 1
    assert "max_concurrency allows 1" in run["warnings"][0]


def test_tasks_in_other_and_nested_workspaces(pidexd, project, tmp_path, fence):
    other = Project.with_a_bug(tmp_path / "other")
    where = 'sleep 0.2; pwd > "$PIDEX_LANE_ARTIFACT"'
    agents(pidexd, where=where)
    roots = {"top": project.path, "../inner": project.path / "app", "TOP": other.path}

    run = run_batch(
        pidexd.start(), *(task(n, root, agentName="where") for n, root in roots.items())
    )

    assert run["gate"] == "continue", run["lanes"]
    for lane, root in zip(run["lanes"], roots.values(), strict=True):
        assert (root / lane["artifact"]).read_text() == f"{root}\n"
    assert f"{other}/{run['lanes'][2]['artifact']}" in synthesis(project, run)["Evidence"]


def test_a_workspace_that_cannot_be_fenced_fails_only_its_tasks(pidexd, project, tmp_path):
    other = Project.with_a_bug(tmp_path / "other")
    other.write("agents.output", "a file")
    agents(pidexd, a=DONE, b=DONE)

    run = run_batch(pidexd.start(), task("a", other), task("b", project))

    assert statuses(run) == {"a": "failed", "b": "success"}
    assert (run["gate"], run["error"]) == ("blocked", "write-fence-manifest-failed")
    assert "agents.output is a file" in synthesis(project, run)["Failures and timeouts"]


def test_a_workspace_that_vanishes_fails_only_its_tasks(pidexd, project, tmp_path, fence):
    other = Project.with_a_bug(tmp_path / "other")
    agents(pidexd, a=DONE, b=pidexd.held_until("b") + DONE, c=DONE, d=DONE)
    tasks = task("a", other), task("b", project), task("c", other), task("d", project)
    run = submit(pidexd.start(), *tasks, maxConcurrency=1)
    pidexd.until_holding(run)

    shutil.rmtree(other.path)
    pidexd.release("b")
    run = pidexd.wait(run)

    assert statuses(run) == {"a": "success", "b": "success", "c": "failed", "d": "success"}
    assert "a: its report was removed" in synthesis(project, run)["Residual risk"]


def test_what_cannot_work_is_refused_before_anything_starts(pidexd, project):
    agents(pidexd, a=DONE, b=DONE, **{":c": DONE})
    pidexd.start()
    fine = task("a", project)

    for request, code, words in [
        ({"plan": plan(fine, task("ghost", project))}, "unknown-agent", "'ghost'; it has :c, a, b"),
        ({"plan": plan(fine, task(":c", project, id="c"))}, "invalid-request", "not a lane id"),
        ({"plan": plan(fine, task("b", project.path / "no"))}, "project-not-found", "task b"),
        ({"plan": plan(fine, task("b"))}, "invalid-request", "relative workspaceRoot"),
        ({"plan": plan(fine, fine)}, "invalid-plan", "duplicate-task-id"),
        ({"plan": plan(fine, change("b", project, "app/*.py"))}, "invalid-plan", "pattern"),
        ({"plan": plan(fine, change("b", project, ".git/hooks"))}, "invalid-plan", ".git"),
        ({"plan": plan(fine), "approve": ["b"]}, "invalid-request", "no task 'b'"),
    ]:
        status, answer = pidexd.http("POST", "/v1/batches", request)
        assert (status, answer["error"]["code"]) == (400, code)
        assert words in answer["error"]["message"]
    assert pidexd.runs() == [] and project.artifacts() == []

    once = {"plan": plan(fine), "idempotency_key": "k"}
    first, again = (pidexd.ok("POST", "/v1/batches?wait=true", once) for _ in range(2))
    assert first == again


def test_a_change_outside_the_targets_blocks_and_gives_no_patch(pidexd, project, overlay):
    agents(
        pidexd,
        stray=f"echo x > app/db.py; rm README.md\n{DONE}",
        reader=f"echo x > app/db.py\n{DONE}",
        tidy=f"echo x > notes.txt\n{DONE}",
    )
    tasks = (
        change("stray", project, "app"),
        task("reader", project, targetPaths=["app"]),
        change("tidy", project, "notes.txt"),
    )

    run = run_batch(pidexd.start(), *tasks, approve=["stray", "tidy"])

    stray, reader, tidy = run["lanes"]
    assert (run["gate"], run["error"]) == ("blocked", "write-fence-violation")
    assert stray["fence"]["violations"] == [{"path": "README.md", "change": "deleted"}]
    assert reader["fence"]["violations"] == [{"path": "app/db.py", "change": "modified"}]
    assert [name for name in project.artifacts() if name.endswith(".patch")] == [
        os.path.basename(tidy["patch"])
    ]
    assert project.read("app/db.py") == BUGGY_QUERY
    assert tidy["task"]["apply_command"] in synthesis(project, run)["Next action"]


@pytest.mark.parametrize("backend", ["landlock", "manifest"])
def test_a_changing_task_is_refused_without_a_private_view(pidexd, project, backend):
    need_fence(backend)
    pidexd.set(fence=backend)
    agents(pidexd, edit=f"echo x > app/db.py\n{DONE}", look=DONE)

    run = run_batch(
        pidexd.start(), change("edit", project, "app"), task("look", project), approve=["edit"]
    )

    edit, look = run["lanes"]
    assert (edit["error"], edit["attempts"], look["status"]) == (
        "private-view-unavailable",
        0,
        "success",
    )
    assert f"the {backend} fence is in use" in edit["message"]
    assert project.read("app/db.py") == BUGGY_QUERY


def test_the_command_runs_only_approved_tasks_with_no_daemon(pidexd, project):
    agents(pidexd, yes=DONE, no=DONE, free=DONE)
    risky = {"riskTier": "risky", "requiresPreflight": True}
    path = saved(pidexd, plan(task("yes", **risky), task("no", **risky), task("free")))

    done = pidexd.cli(
        "batch", "run", path, "--approve", "yes", "--json", cwd=project.path, stdin="y\ny\n"
    )

    run = json.loads(done.stdout)
    assert (done.returncode, run["project"]) == (3, str(project))
    assert statuses(run) == {"yes": "success", "no": "skipped", "free": "success"}
    assert [lane["task"]["approved"] for lane in run["lanes"]] == [True, False, None]
    assert run["lanes"][1]["error"] == "preflight-not-approved"
    assert "Have a person approve no" in pidexd.cli("runs", run["run_id"]).stdout


def test_the_command_lists_an_invalid_plans_issues(pidexd):
    done = pidexd.cli(
        "batch", "run", saved(pidexd, plan(task("a", riskTier="risky"), maxConcurrency=0))
    )

    assert done.returncode == 1
    assert "risky-preflight-required" in done.stderr and "invalid-concurrency" in done.stderr
    assert not pidexd.state.exists()


def test_a_terminal_is_asked(pidexd, project):
    agents(pidexd, a=DONE, b=DONE, c=DONE)
    tasks = [task(n, project, requiresPreflight=True, scopeSummary=f"Do \x1b[2J{n}") for n in "abc"]
    keyboard, terminal = pty.openpty()
    words = ["batch", "run", saved(pidexd, plan(*tasks)), "--approve", "c", "--json"]
    process = pidexd.spawn(*words, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE)
    os.close(terminal)

    os.write(keyboard, b"\ny\n")
    shown = b""
    with open(keyboard, "rb", buffering=0) as screen, pytest.raises(OSError):
        while True:
            shown += screen.read(4096)

    run = json.loads(process.communicate()[0])
    assert statuses(run) == {"a": "skipped", "b": "success", "c": "success"}
    assert b"Scope: Do b" in shown and b"Run b? [y/N]" in shown and b"Run c?" not in shown


def test_a_cancelled_batch_keeps_what_was_done(pidexd, project, overlay):
    agents(pidexd, a=DONE, **held(pidexd, *"bc"))
    run = submit(pidexd.start(), *(task(name, project) for name in "abc"), maxConcurrency=1)
    pidexd.until_holding(run)

    run = json.loads(pidexd.cli("cancel", run["run_id"], "--json").stdout)

    assert (run["gate"], pidexd.processes()) == ("cancelled", [])
    assert statuses(run) == {"a": "success", "b": "cancelled", "c": "cancelled"}
    parts = synthesis(project, run)
    assert list(parts) == SECTIONS
    assert "Seen at README.md:1." in parts["Evidence"]
    assert "b was cancelled" in parts["Failures and timeouts"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_repeats_no_finished_task(pidexd, project, overlay, number):
    agents(
        pidexd,
        a=f"echo a > a.txt\n{DONE}",
        b=f"echo b >> README.md\n{pidexd.held_until('b')}{DONE}",
        c=DONE,
    )
    tasks = change("a", project, "a.txt"), change("b", project, "README.md"), task("c", project)
    run = submit(pidexd.start(), *tasks, approve=["a", "b"], maxConcurrency=1)
    before = pidexd.until_holding(run)

    pidexd.stop(number)
    assert not any("synthesis" in name for name in project.artifacts())
    pidexd.release("b")
    run = pidexd.start().wait(run)

    assert (run["gate"], run["resumes"]) == ("continue", 1)
    assert run["lanes"][0]["started_at"] == before["lanes"][0]["started_at"]
    assert sorted(row["parallel_lane_id"] for row in pidexd.metric_rows()) == ["a", "b", "c"]
    project.git("apply", *(lane["patch"] for lane in run["lanes"][:2]))
    assert (project.read("a.txt"), project.read("README.md")) == ("a\n", "# Shop\nb\n")


@pytest.mark.slow
def test_a_batch_with_the_real_pi(pidexd, project, provider, overlay):
    provider.serve_pi(pidexd)
    routes = {"reader": {"model": "mock/m1"}, "fixer": {"model": "mock/m2", "effort": "high"}}
    (pidexd.config / "agents.json").write_text(json.dumps({"agents": routes}))
    answer = report("REJECTED", Evidence="I read app/db.py.", Findings=FINDING)
    provider.script(
        m1=[{"tool": "read", "args": {"path": "app/db.py"}}, bash("touch stray"), {"text": answer}],
        m2=[
            {"tool": "write", "args": {"path": "app/db.py", "content": "mended\n"}},
            {"tool": "write", "args": {"path": "{artifact}", "content": report(Result="Mended.")}},
            {"text": "Done."},
        ],
    )
    reader = task("reader", project, allowedTools=["Read", "Grep"])
    fixer = change("fixer", project, "app/db.py", allowedTools=["read", "write"])

    run = run_batch(pidexd.start(), reader, fixer, approve=["fixer"])

    assert (run["gate"], run["error"]) == ("needs-correction", "batch-needs-correction"), run
    offered = {tool["function"]["name"] for tool in provider.requests("m1")[0]["body"]["tools"]}
    assert offered == {"read", "grep"}
    assert [lane["task"]["tools_unenforced"] for lane in run["lanes"]] == [None, None]
    assert project.read(run["lanes"][0]["artifact"]).strip() == answer.strip()
    assert run["batch"]["conflicts"] == [
        "reader has a finding at app/db.py:2, and did not see fixer's patch"
    ]
    assert project.read("app/db.py") == BUGGY_QUERY
    project.git("apply", run["lanes"][1]["patch"])
    assert project.read("app/db.py") == "mended\n"
