"""The real Claude Code in the other roles, and the doctor's view of the newer runners."""

import json

from pidexd.runners.registry import RUNNERS
from tests.batch.plans import plan, report, saved, task
from tests.runners.agents import AGENTS, answer
from tests.support.project import FINDING


def test_it_adjudicates(pidexd, project, provider):
    agent = AGENTS["claude"].serve(provider, pidexd)
    merge = answer("The injection is real.", "REJECTED", "pidex-implementer")
    provider.script(m1=[answer(FINDING, "REJECTED")], judge=[merge])
    pidexd.adjudicator(provider="claude-code", model="judge")

    run = pidexd.start().review(project, lanes=agent.lanes("m1"))

    assert (run["gate"], run["adjudicator"]["status"]) == ("needs-correction", "success"), run
    assert "The injection is real." in project.read(run["merge_artifact"])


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
