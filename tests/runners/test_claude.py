"""The real Claude Code in the other roles, and the doctor's view of the newer runners."""

import json

import pytest

from pidexd.runners.registry import RUNNERS
from tests.batch.plans import plan, report, saved, task
from tests.runners.agents import AGENTS, answer, write_json
from tests.support.needs import need_program
from tests.support.project import FINDING
from tests.support.provider import ADDRESS, API_KEY


@pytest.mark.slow
def test_it_adjudicates(pidexd, project, provider):
    agent = AGENTS["claude"].serve(provider, pidexd)
    merge = answer("The injection is real.", "REJECTED", "pidex-implementer")
    provider.script(m1=[answer(FINDING, "REJECTED")], judge=[merge])
    pidexd.adjudicator(provider="claude-code", model="judge")

    run = pidexd.start().review(project, lanes=agent.lanes("m1"))

    assert (run["gate"], run["adjudicator"]["status"]) == ("needs-correction", "success"), run
    assert "The injection is real." in project.read(run["merge_artifact"])


@pytest.mark.slow
def test_a_task_gets_only_its_tools(pidexd, project, provider):
    AGENTS["claude"].serve(provider, pidexd)
    provider.script(m1=[{"text": report(Result="Done.")}])
    routes = {"agents": {"scout": {"provider": "claude-code", "model": "m1"}}}
    (pidexd.config / "agents.json").write_text(json.dumps(routes))
    tasks = plan(task("scout", project, allowedTools=["read", "grep"]))

    done = pidexd.cli("batch", "run", saved(pidexd, tasks), "--json")

    [lane] = json.loads(done.stdout)["lanes"]
    assert "Done." in project.read(lane["artifact"])
    offered = {tool["name"] for tool in provider.requests()[0]["body"]["tools"]}
    # Claude Code adds this stub, which does nothing.
    assert offered - {"DeferredToolPlaceholder"} == {"Read", "Grep"}


@pytest.mark.slow
@pytest.mark.parametrize("key", ["unchosen", "approved", "for a gateway"])
def test_a_key_replaces_the_login_only_if_chosen_or_said(pidexd, project, provider, key):
    need_program("claude")
    provider.stand_in_for(pidexd, "api.anthropic.com")
    provider.script(**{"*": [answer()]})
    login = {"accessToken": "the-login", "refreshToken": "unused", "expiresAt": 4_000_000_000_000}
    stored = {"claudeAiOauth": login | {"scopes": ["user:inference"]}}
    write_json(pidexd.home / ".claude/.credentials.json", stored)
    pidexd.environment["ANTHROPIC_API_KEY"] = API_KEY
    if key == "approved":
        state = {"customApiKeyResponses": {"approved": [API_KEY[-20:]]}}
        write_json(pidexd.home / ".claude.json", state)
    if key == "for a gateway":
        pidexd.environment["ANTHROPIC_BASE_URL"] = ADDRESS

    run = pidexd.start().review(project, lanes=["claude-code"])

    assert run["reviewed"], run["lanes"]
    sent = {request["authorization"] for request in provider.requests()}
    assert sent == {"Bearer the-login" if key == "unchosen" else API_KEY}
    assert ("ANTHROPIC_API_KEY is billed" in str(run["warnings"])) == (key == "for a gateway")


@pytest.mark.slow
def test_the_lanes_effort_wins_over_the_users(pidexd, project, provider):
    AGENTS["claude"].serve(provider, pidexd)
    provider.script(**{"*": [answer()]})
    settings = json.loads((pidexd.home / ".claude/settings.json").read_text())
    settings["env"]["CLAUDE_CODE_EFFORT_LEVEL"] = "low"
    write_json(pidexd.home / ".claude/settings.json", settings)
    pidexd.environment["CLAUDE_CODE_EFFORT_LEVEL"] = "medium"
    pidexd.set(**{"isolation.variables": ["CLAUDE_CODE_EFFORT_LEVEL"]})

    pidexd.start().review(project, lanes=["claude-code/opus"], effort="high")

    assert [r["body"]["output_config"]["effort"] for r in provider.requests()] == ["high"]


def test_an_answer_that_it_continued_is_joined():
    reader = RUNNERS["claude-code"].reader(None)
    events = [
        {"type": "assistant", "message": {"content": [{"text": "Looking."}]}},
        {"type": "user", "message": {"content": [{"content": "a tool's output"}]}},
        {"type": "assistant", "message": {"content": [{"text": "The first ha"}]}},
        {"type": "user", "isSynthetic": True},
        {"type": "assistant", "message": {"content": [{"text": "lf."}]}},
        {"type": "result", "subtype": "success", "stop_reason": "end_turn", "result": "lf."},
    ]
    reader.feed("".join(f"{json.dumps(event)}\n" for event in events).encode())
    assert reader.finish(0, "").response == "The first half."


@pytest.mark.slow
def test_the_doctor_and_the_model_list_know_the_newer_runners(pidexd, provider, path_with):
    names = ("claude", "opencode", "api")
    lanes = [AGENTS[name].serve(provider, pidexd).lanes("m1")[0] for name in names]
    pidexd.set(lanes=["claude-code/opus", *lanes[1:], "api/openai/m1", "api/nobody/m1"])
    pidexd.environment["PATH"] = path_with("claude", "opencode", "git", "sh", "bwrap", "nsenter")

    checks = json.loads(pidexd.cli("doctor", "--json").stdout)["checks"]
    listed = json.loads(pidexd.cli("models").stdout)["models"]

    failed = [check["message"] for check in checks if check["status"] == "failed"]
    assert len(failed) == 2, failed
    assert "knows no provider" in failed[0] and "nobody" in failed[0]
    assert failed[1] == "api/openai: OPENAI_API_KEY is not set"
    assert [check["status"] for check in checks if check["name"] == "pi"] == ["ok"]
    usable = {(model["provider"], model["model"]) for model in listed if model["authenticated"]}
    assert {("claude-code", "opus"), ("opencode-cli", "mock/m2"), ("api", "mock/m1")} <= usable
