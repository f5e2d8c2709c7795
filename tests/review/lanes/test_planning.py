"""Which lanes a request gets, and every reason for none."""

import json
import re

import pytest

from tests.support.installation import APPROVE, CRITIC, REVIEWER
from tests.support.project import SAFE_QUERY


def edit_config(daemon, edit):
    path = daemon.config / "parallel-agents.local.json"
    config = json.loads(path.read_text())
    edit(config)
    path.write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("trigger", "agent", "forward"),
    [
        ("after-plan", CRITIC, "pidex-implementer"),
        ("after-implementation", REVIEWER, "pidex-security"),
    ],
)
def test_each_trigger_runs_its_own_agent(daemon, project, trigger, agent, forward):
    daemon.lanes(a=APPROVE, b=APPROVE)
    run = daemon.review(project, trigger)

    assert [lane["lane_id"] for lane in run["lanes"]] == [f"{agent}:script:{n}" for n in "ab"]
    assert (run["gate"], run["reviewed"], run["route_to"]) == ("continue", True, forward)
    assert project.artifacts() == sorted(
        f"{run['run_id']}-{name}.md"
        for name in (
            f"{agent}.script.a.{trigger}",
            f"{agent}.script.b.{trigger}",
            f"{trigger}-merge",
        )
    )


def test_an_edit_of_the_config_counts_at_the_next_run(daemon, project):
    assert daemon.review(project)["skipped"] == "disabled"
    daemon.lanes(a=APPROVE, b=APPROVE)
    assert len(daemon.review(project)["lanes"]) == 2
    edit_config(daemon, lambda c: c["agents"][REVIEWER]["provider_models"][0].update(enabled=False))
    assert [lane["model"] for lane in daemon.review(project)["lanes"]] == ["b"]
    edit_config(daemon, lambda c: c["agents"][REVIEWER].update(enabled=False))
    assert daemon.review(project)["skipped"] == "no-eligible-lanes"


def test_broken_config_is_named_on_the_run(daemon, project):
    (daemon.config / "parallel-agents.local.json").write_text('{\n"enabled": true,\n}')
    run = daemon.review(project)

    assert (run["skipped"], run["reviewed"]) == ("no-eligible-lanes", False)
    assert "parallel-agents.local.json: line" in run["config_errors"][0]


def test_a_broken_edit_of_the_settings_leaves_the_last_good_ones(daemon, project):
    daemon.lanes(a=APPROVE)
    daemon.review(project)
    (daemon.config / "pidexd.toml").write_text("max_concurrency = ")
    run = daemon.review(project)

    assert run["reviewed"]
    assert "pidexd.toml" in run["config_errors"][0]


def test_skipped_runs_say_why_and_are_listed(daemon, project):
    daemon.lanes(a=APPROVE)
    minimal = daemon.review(project, pipeline_id="p", task="A quick fix, please")
    rejected = daemon.review(project, primary_artifact=project.primary("REJECTED", "user"))
    project.write("app/db.py", SAFE_QUERY)
    unchanged = daemon.review(project)
    project.write("README.md", "# The shop\n")
    docs = daemon.review(project)

    runs = [minimal, rejected, unchanged, docs]
    assert [(run["skipped"], run["gate"], run["reviewed"], run["error"]) for run in runs] == [
        ("minimal-run", "continue", False, None),
        ("primary-failed", "needs-correction", False, None),
        ("no-diff", "continue", False, None),
        ("docs-only", "continue", False, None),
    ]
    assert rejected["route_to"] == "user"
    assert (minimal["task_checked"], docs["task_checked"]) == (True, False)
    assert daemon.runs()[-4:] == runs
    assert project.artifacts() == []


def test_a_plan_is_reviewed_though_it_is_all_prose(daemon, project):
    daemon.lanes(a=APPROVE)
    project.write("app/db.py", SAFE_QUERY)
    plan = project.write("agents.output/planning/план 1.md", "# Plan\n")
    run = daemon.review(project, "after-plan", inputs=[plan])

    assert run["reviewed"]
    assert (run["subject"]["kind"], run["subject"]["inputs"]) == ("plan", [plan])


def test_lanes_whose_names_would_collide_get_artifacts_of_their_own(daemon, project):
    daemon.set(**{"runners.any.command": ["sh", "-c", APPROVE]})
    models = ["Vendor/Model:Free", "vendor-model-free", "x" * 60 + "1", "x" * 60 + "2"]
    run = daemon.review(project, lanes=[f"any/{model}" for model in models])

    assert [(lane["model"], lane["status"]) for lane in run["lanes"]] == [
        (model, "success") for model in models
    ]
    assert len(project.artifacts()) == 5
    for lane in run["lanes"]:
        assert re.fullmatch(rf"{REVIEWER}\.any\.[a-z0-9_.-]{{1,48}}", lane["key"])


def test_in_a_pipeline_with_nothing_eligible_no_process_starts(pidexd, project, tmp_path):
    spies = tmp_path / "spies"
    spies.mkdir()
    for name in ("git", "bwrap"):
        (spies / name).write_text(f'#!/bin/sh\necho {name} >> "{spies}/called"\nexit 1\n')
        (spies / name).chmod(0o755)
    pidexd.environment["PATH"] = f"{spies}:{pidexd.environment['PATH']}"
    pidexd.start()

    pidexd.emit(project, "pipeline_started")
    pidexd.emit(project, "pipeline_stage_started", REVIEWER)
    pidexd.until_runs(1)
    assert pidexd.review(project, pipeline_id="p2", base="HEAD")["skipped"] == "disabled"
    assert not (spies / "called").exists()

    pidexd.lanes(a=APPROVE)
    pidexd.review(project)
    assert (spies / "called").exists()
