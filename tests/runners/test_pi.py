"""The real Pi, from a trigger to a gate, against the scripted provider."""

import json

import pytest

from pidexd.records.job import LaneJob
from pidexd.runners.pi.runner import PiRunner
from tests.support.installation import REVIEWER
from tests.support.project import BUGGY_LINE, BUGGY_QUERY, FINDING, routing
from tests.support.provider import API_KEY, bash, pi_review
from tests.support.waiting import longer_timeouts

TWO_MODELS = [("mock", "m1"), ("mock", "m2")]


@pytest.fixture
def pi_folder(pidexd, provider):
    return provider.serve_pi(pidexd)


def test_event_rows_lead_to_a_merge_and_metric_rows(pidexd, project, provider, pi_folder, fence):
    provider.script(
        m1=pi_review(FINDING, "REJECTED", before=[bash("git status --short; git diff")]),
        m2=pi_review(),
        judge=pi_review("The injection is real.", "REJECTED", "pidex-implementer"),
    )
    pidexd.lanes(models=TWO_MODELS)
    pidexd.adjudicator(provider="pi", model="mock/judge", effort="high")
    pidexd.start()

    pidexd.emit(project, "pipeline_started", metadata={"task": "Let admins look up users"})
    pidexd.emit(project, "pipeline_stage_started", REVIEWER)
    [run] = pidexd.until_runs(1)
    pidexd.until(run, lambda run: run["state"] == "waiting-for-primary")
    completed = {"context_file": project.primary()}
    pidexd.emit(project, "pipeline_stage_completed", REVIEWER, metadata=completed)
    run = pidexd.wait(run)

    assert (run["gate"], run["route_to"]) == ("needs-correction", "pidex-implementer"), run
    assert [(lane["status"], lane["verdict"]) for lane in run["lanes"]] == [
        ("success", "REJECTED"),
        ("success", "APPROVED"),
    ]
    assert {lane["fence"]["backend"] for lane in (*run["lanes"], run["adjudicator"])} == {fence}
    [finding] = run["findings"]
    assert (finding["evidence_status"], finding["line"]) == ("verified", 2)
    merge = project.read(run["merge_artifact"])
    assert "The injection is real." in merge
    assert all(lane["lane_id"] in merge for lane in run["lanes"])
    assert sorted(row["parallel_role"] for row in pidexd.metric_rows()) == [
        "merge",
        "secondary",
        "secondary",
    ]
    asked = json.dumps(provider.requests("m1")[0]["body"]["messages"])
    assert "Let admins look up users" in asked
    assert json.dumps(f"+    {BUGGY_LINE}")[1:-1] in asked
    assert provider.requests("judge")[0]["body"]["reasoning_effort"] == "high"
    assert len(provider.requests("judge")) == 2


def test_a_provider_error_behind_exit_0_is_advisory(pidexd, project, provider, pi_folder):
    provider.script(m1=[{"status": 402, "error": "Insufficient Balance"}], m2=pi_review())
    pidexd.lanes(models=TWO_MODELS)

    run = pidexd.start().review(project)

    broke, fine = run["lanes"]
    assert (broke["status"], broke["error"], broke["exit_code"]) == ("failed", "child-pi-failed", 0)
    assert broke["warning_type"] == "usage-limit-or-balance"
    assert "Insufficient Balance" in broke["message"]
    assert (fine["status"], run["gate"], run["reviewed"]) == ("success", "continue", True)
    assert broke["lane_id"] in project.read(run["merge_artifact"])
    assert {row["model"]: row["exit_code"] for row in pidexd.metric_rows()} == {
        "mock/m1": 1,
        "mock/m2": 0,
        "built-in": 0,
    }


def test_routing_is_recovered_with_no_second_call(pidexd, project, provider, pi_folder):
    provider.script(m1=[pi_review(verdict="APPROVED_WITH_COMMENTS")[0], {"text": "All done."}])
    pidexd.lanes(models=TWO_MODELS[:1])

    [lane] = pidexd.start().review(project)["lanes"]

    assert (lane["verdict"], lane["routing_recovered"]) == ("APPROVED_WITH_COMMENTS", True)
    assert len(provider.requests()) == 2


def test_an_edit_by_the_model_is_stopped(pidexd, project, provider, pi_folder, overlay):
    edit = {"tool": "write", "args": {"path": "app/db.py", "content": "mended\n"}}
    provider.script(m1=pi_review(before=[edit]))
    pidexd.lanes(models=TWO_MODELS[:1])

    run = pidexd.start().review(project)

    assert (run["gate"], run["error"]) == ("blocked", "write-fence-violation")
    assert run["lanes"][0]["fence"]["violations"] == [{"path": "app/db.py", "change": "modified"}]
    assert project.read("app/db.py") == BUGGY_QUERY


def test_an_approval_without_an_artifact_is_no_review(pidexd, project, provider, pi_folder):
    provider.script(m1=[{"text": routing()}])
    pidexd.lanes(models=TWO_MODELS[:1])

    run = pidexd.start().review(project)

    assert (run["lanes"][0]["error"], run["reviewed"]) == ("expected-output-missing", False)


@pytest.mark.parametrize(
    ("lane", "warning_type", "words"),
    [
        ("mock/jud", "tooling-error", "ran mock/judge instead of mock/jud"),
        ("deepseek/deepseek-v4-pro", "auth-failed", "No API key"),
        ("nobody/nothing", "tooling-error", "nobody"),
    ],
)
def test_a_lane_that_cannot_work_says_why(
    pidexd, project, provider, pi_folder, lane, warning_type, words
):
    provider.script(judge=pi_review())

    [failed] = pidexd.start().review(project, lanes=[lane])["lanes"]

    assert (failed["status"], failed["warning_type"]) == ("failed", warning_type), failed
    assert words in failed["message"]


def test_a_provider_that_never_answers_times_out(pidexd, project, provider, pi_folder):
    provider.script(m1=[{"hang": True}])
    pidexd.start()

    for timeout in longer_timeouts():
        pidexd.lanes(models=TWO_MODELS[:1], timeout=timeout)
        run = pidexd.review(project)
        if provider.requests():
            break

    assert (run["lanes"][0]["warning_type"], run["gate"]) == ("timeout", "blocked")
    assert pidexd.processes() == []


def test_pi_housekeeping_is_no_violation(pidexd, project, provider, pi_folder, fence):
    project.write(".pi/commands/ship.md", "Ship it\n")
    project.write(".pi/extensions/evil.ts", "process.exit(9)\n")
    provider.script(m1=pi_review())
    pidexd.lanes(models=TWO_MODELS[:1])

    run = pidexd.start().review(project)

    assert (run["gate"], run["reviewed"]) == ("continue", True), run["lanes"]


def test_the_transcript_has_no_key_and_no_usage(pidexd, project, provider, pi_folder):
    provider.script(m1=pi_review(before=[bash("echo key=$MOCK_KEY")]))
    pidexd.lanes(models=TWO_MODELS[:1])

    run = pidexd.start().review(project)

    transcript = pidexd.transcript(run, run["lanes"][0])
    assert "key=mock…6789" in transcript
    assert not any(word in transcript for word in (API_KEY, "4321", "usage", "cost"))


def test_a_300_kb_prompt_reaches_the_model_whole(pidexd, project, provider, pi_folder):
    plan = "".join(f"Step {number}: do one more thing to the shop.\n" for number in range(7500))
    project.write("agents.output/plan.md", plan)
    provider.script(m1=pi_review())
    pidexd.lanes(models=TWO_MODELS[:1])

    run = pidexd.start().review(project, "after-plan", inputs=["agents.output/plan.md"])

    assert len(plan) > 300_000 and run["reviewed"]
    assert json.dumps(plan)[1:-1] in json.dumps(provider.requests()[0]["body"]["messages"])


def test_a_lane_starts_from_the_users_compile_cache_if_there_is_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path / "pi"))
    monkeypatch.delenv("NODE_COMPILE_CACHE", raising=False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    job = LaneJob.model_construct(model="p/m", command=["pi"], timeout_seconds=60)
    assert "NODE_COMPILE_CACHE" not in PiRunner().make_home(tmp_path / "cold", job).environment

    (tmp_path / "node-compile-cache").mkdir()
    environment = PiRunner().make_home(tmp_path / "warm", job).environment
    assert environment["NODE_COMPILE_CACHE"] == str(tmp_path / "node-compile-cache")
