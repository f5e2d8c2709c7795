"""PIDEX's own settings and guards, where the root is its checkout."""

import json

import pytest

from pidexd.config import anthropic_guard
from pidexd.config.lanes import load_lane_config
from pidexd.config.places import Places
from pidexd.config.routes import load_route
from pidexd.config.settings import Settings
from pidexd.execution.fence.policy import Change, GitFacts, Rules, judge
from pidexd.pidex.telemetry import Telemetry
from pidexd.records.run import Lane, Run
from pidexd.server.doctor.pidex import check_pidex
from tests.support.installation import APPROVE, REVIEWER

CLAUDE = "anthropic/claude-opus-4"
EVIDENCE = "pidex/state/modules/evidence/2026-12-25.jsonl"


@pytest.fixture
def root(pidexd, monkeypatch):
    for name in ("PIDEX_ALLOW_ANTHROPIC", "PIDEX_CONFIG_FILE", "PIDEX_STATE_DIR"):
        monkeypatch.delenv(name, raising=False)
    (pidexd.root / "package.json").write_text('{"name": "@d-trattner/pidex", "version": "0.4.1"}')
    return str(pidexd.root)


@pytest.mark.parametrize(
    ("runner", "model", "covered"),
    [
        *(("pi", m, True) for m in (CLAUDE, "openrouter/anthropic/Claude-4", "claude-4", "Opus")),
        ("pi", "anthropic/next", True),
        ("pi", "deepseek/deepseek-v4-pro", False),
        ("pi", "local/octopus", False),
        ("claude-code", "opus", False),
        ("api", CLAUDE, False),
    ],
)
def test_which_models_the_anthropic_guard_covers(runner, model, covered):
    assert anthropic_guard.covers(runner, model) == covered


def test_the_guard_holds_in_a_checkout_unless_the_variable_is_1(root, tmp_path, monkeypatch):
    assert anthropic_guard.refusal(Places(str(tmp_path)), CLAUDE) is None
    for value, is_refused in (("", True), ("true", True), ("1", False)):
        monkeypatch.setenv("PIDEX_ALLOW_ANTHROPIC", value)
        assert bool(anthropic_guard.refusal(Places(root), CLAUDE)) == is_refused


def test_a_guarded_lane_is_skipped_and_a_guarded_adjudicator_blocks(pidexd, project, root):
    pidexd.lanes(a=APPROVE, models=[CLAUDE.split("/")])
    run = pidexd.start().review(project)

    assert [(lane["status"], lane["attempts"]) for lane in run["lanes"]] == [
        ("success", 1),
        ("skipped", 0),
    ]
    assert any("PIDEX_ALLOW_ANTHROPIC=1" in warning for warning in run["warnings"])

    pidexd.adjudicator(provider="pi", model=CLAUDE)
    run = pidexd.review(project)

    assert (run["gate"], run["error"]) == ("blocked", "parallel-adjudication-failed")
    assert "PIDEX_ALLOW_ANTHROPIC=1" in run["message"]


def test_the_named_routes_file_replaces_agents_json_even_if_missing(pidexd, root, monkeypatch):
    pidexd.adjudicator(provider="pi", model="a/b")
    named = pidexd.folder / "profile.json"
    monkeypatch.setenv("PIDEX_CONFIG_FILE", str(named))
    assert load_route(Places(root), REVIEWER) is None

    named.write_text(json.dumps({"defaults": {"model": "c/d", "timeout_seconds": 0}}))

    route = load_route(Places(root), REVIEWER)
    assert (route.model, route.timeout_seconds) == ("c/d", 7 * 24 * 3600)


def test_a_lane_timeout_of_0_is_the_default(pidexd, root):
    pidexd.lanes(a=APPROVE, timeout=0)

    config = load_lane_config(Places(root))

    assert (config.errors, config.panels[REVIEWER].timeout_seconds) == ([], 600)


def test_status_and_sandboxes_stay_under_the_checkout(root, tmp_path, monkeypatch):
    monkeypatch.setenv("PIDEX_STATE_DIR", f"{tmp_path}/elsewhere")
    places, plain = Places(root), Places(str(tmp_path))

    assert places.status_file == f"{root}/state/parallel-agents/status.json"
    assert places.archive("shop") == f"{root}/state/project-archives/shop"
    assert places.database == plain.database
    assert plain.archive("shop") == f"{tmp_path}/elsewhere/project-archives/shop"


@pytest.mark.parametrize(
    ("path", "kind", "discards", "violates"),
    [
        (EVIDENCE, "created", False, False),
        (EVIDENCE, "modified", False, False),
        (EVIDENCE, "deleted", False, True),
        (EVIDENCE, "modified", True, True),
        ("pidex/state/modules/evidence/run.sh", "created", False, True),
        (f"src/{EVIDENCE}", "created", False, True),
    ],
)
def test_pidexs_evidence_log_is_no_lanes_violation(path, kind, discards, violates):
    rules = Rules("agents.output/a.md", (), discards)

    assert bool(judge([Change(path, kind)], rules, GitFacts()).violations) == violates


@pytest.mark.parametrize("source", [{"kind": "host-path", "ref": "/srv/shop"}, {"kind": "git"}])
async def test_a_sandboxs_row_names_the_real_project_and_the_runner(pidexd, root, source):
    (pidexd.state / "sandbox-projects").mkdir(parents=True)
    (pidexd.state / "sandbox-projects/shop.json").write_text(json.dumps({"source": source}))
    run = Run(project="/workspace", trigger="after-plan")
    run.project_mode, run.project_id = "project-pipeline", "shop"
    names = {"lane_id": "l", "key": "k", "agent": REVIEWER, "assigned_artifact": "a.md"}
    lane = Lane(provider="openrouter", model="qwen/qwen3", **names)
    telemetry = Telemetry(Places(root), Settings)

    await telemetry.append(run, lane)

    [row] = pidexd.metric_rows()
    assert row["project"] == source.get("ref", f"{root}/state/project-archives/shop")
    assert (row["plan"], row["provider"]) == ("project-pipeline", "pi")
    assert row["model"] == "openrouter/qwen/qwen3"
    assert await telemetry.has_row(run, lane)


def test_doctor_names_the_versions_that_were_tried_and_warns_on_others(pidexd, root):
    def check():
        return next(c for c in check_pidex(Places(root), Settings()) if "tried" in c.message)

    tried = check()
    (pidexd.root / "package.json").write_text('{"name": "pidex", "version": "0.5.0"}')

    assert (tried.status, check().status) == ("ok", "warning")
    assert "is 0.5.0; pidexd was tried with 0.4.1" in check().message
