"""A batch task's list of tools, as it reaches the model."""

import json

import pytest

from pidexd.runners.registry import RUNNERS
from pidexd.runners.tools import FILE_AND_SHELL_TOOLS, read_tools
from tests.batch.plans import plan, report, saved, task


@pytest.mark.parametrize(
    ("names", "known", "others"),
    [
        (["Read", "Grep", "Glob", "LS"], ("read", "grep", "find", "ls"), ()),
        ([" BASH ", "shell", "MultiEdit", "write_file"], ("bash", "edit", "write"), ()),
        (["search", "apply-patch"], ("grep", "find", "edit"), ()),
        (["*"], FILE_AND_SHELL_TOOLS, ()),
        (["Bash(git diff:*)", "-write", "+bash"], (), ("Bash(git diff:*)", "-write", "+bash")),
        (["", "WebFetch", "WebFetch"], (), ("WebFetch",)),
    ],
)
def test_names_are_read_as_plans_write_them(names, known, others):
    assert read_tools(names) == (known, others)


@pytest.mark.parametrize(
    ("runner", "tools", "words"),
    [
        ("pi", ["Read", "Glob"], None),
        ("pi", ["Read", "WebFetch"], "WebFetch"),
        ("codex", ["Read", "Bash", "WebSearch"], None),
        ("codex", ["Read", "Grep"], "cannot be limited"),
        ("codex", ["Bash", "Task"], "Task"),
        ("command", ["Bash"], "cannot limit"),
    ],
)
def test_a_runner_says_when_it_does_not_hold_a_list(runner, tools, words):
    reason = RUNNERS[runner].unenforced_tools_reason(tools)

    assert words in reason if words else reason is None


def tools_offered(pidexd, project, provider, runner, **lists):
    """Runs one task for each list. Each only answers, and its answer is its report."""
    provider.script(**{name: [{"text": report(Result=f"By {name}.")}] for name in lists})
    routes = {name: {"provider": runner, "model": name} for name in lists}
    (pidexd.config / "agents.json").write_text(json.dumps({"agents": routes}))
    tasks = [task(name, project, allowedTools=tools) for name, tools in lists.items()]

    done = pidexd.cli("batch", "run", saved(pidexd, plan(*tasks)), "--json")

    assert done.returncode == 0, done.stdout + done.stderr
    offered = {}
    for name, lane in zip(lists, json.loads(done.stdout)["lanes"], strict=True):
        assert f"By {name}." in project.read(lane["artifact"])
        [request] = provider.requests(name)
        tools = (tool.get("function", tool) for tool in request["body"].get("tools", []))
        offered[name] = {tool.get("name", tool.get("type")) for tool in tools}
    return offered


@pytest.mark.slow
def test_pi_gets_the_listed_tools_and_never_more(pidexd, project, provider):
    lists = {
        "reader": ["Read", "Grep", "Glob"],
        "unknown": ["WebFetch"],
        "sly": ["-read", "b*", "read,bash", "Bash(git diff:*)"],
    }
    provider.serve_pi(pidexd, models=lists)

    assert tools_offered(pidexd, project, provider, "mock", **lists) == {
        "reader": {"read", "grep", "find"},
        "unknown": set(),
        "sly": set(),
    }


@pytest.mark.slow
def test_codex_gets_a_shell_or_the_web_only_if_listed(pidexd, project, provider):
    provider.serve_codex(pidexd)

    offered = tools_offered(pidexd, project, provider, "codex", reader=["Read"], web=["WebSearch"])

    assert offered["reader"] & {"exec_command", "web_search"} == {"exec_command"}
    assert offered["web"] & {"exec_command", "web_search"} == {"web_search"}
