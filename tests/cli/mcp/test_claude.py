"""The real Claude Code as the client, against the scripted provider."""

import json
import subprocess

import pytest

from tests.runners.agents import AGENTS
from tests.support.installation import PIDEXD, writes
from tests.support.project import routing

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [({"format": "agent"}, "did not fit"), ({}, "lists and texts are cut")],
)
def test_a_long_run_reaches_its_model(pidexd, project, provider, arguments, expected):
    AGENTS["claude"].serve(provider, pidexd)
    project.write("app/many.py", "".join(f"step_{n}(order)\n" for n in range(60)))
    card = "### [high] Defect {0} of its own\n- file: app/many.py\n- line: {1}\n"
    card += "- risk: {2}\n- evidence: `step_{0}(order)`\n\n"
    cards = "".join(card.format(n, n + 1, f"hazard{n} " * 80) for n in range(0, 60, 2))
    pidexd.lanes(finder=writes(cards + routing("REJECTED")))
    run_id = pidexd.start().review(project)["run_id"]
    tool = "mcp__pidexd__get_run"
    provider.script(
        **{"*": [{"tool": tool, "args": arguments | {"run_id": run_id}}, {"text": "."}]}
    )
    config = {"mcpServers": {"pidexd": {"command": PIDEXD[0], "args": [*PIDEXD[1:], "mcp"]}}}
    options = ["--mcp-config", json.dumps(config), "--allowedTools", tool]

    subprocess.run(
        [*provider.prefix, "claude", "-p", *options],
        cwd=project.path,
        env={**pidexd.environment, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        input=b"Read the run.",
        timeout=120,
        check=True,
    )

    told = json.dumps(provider.requests()[-1]["body"]["messages"])
    assert expected in told and told.count("of its own") >= 3
