"""The manual's table for Codex, used by the real program against the scripted provider."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.installation import writes
from tests.support.project import FINDING, routing

pytestmark = pytest.mark.slow

MANUAL = Path(__file__).parents[3] / "docs/mcp.md"


def test_codex_gets_a_gate_with_the_manuals_table(pidexd, project, provider):
    pidexd.lanes(a=writes(FINDING + routing("REJECTED")))
    table = re.search(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    with (provider.serve_codex(pidexd) / "config.toml").open("a") as config:
        config.write(table.replace('"XDG_RUNTIME_DIR"', '"PIDEXD_ROOT"'))
    request = json.dumps({"project": str(project), "trigger": "after-implementation"})
    code = f"""
        const started = await tools.mcp__pidexd__start_review({request});
        const run_id = started.structuredContent.run_id;
        const ended = await tools.mcp__pidexd__wait_for_run({{run_id, format: "agent"}});
        text(ended.structuredContent.report);"""
    provider.script(**{"*": [{"code": code}, {"text": "Done."}]})
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"

    subprocess.run(
        [*provider.prefix, "codex", "exec", "--model", "gpt-5.6-sol", "Have it reviewed."],
        cwd=project.path,
        env={**pidexd.environment, "PATH": path},
        stdin=subprocess.DEVNULL,
        timeout=120,
        check=True,
    )

    told = json.dumps(provider.requests()[-1]["body"]["input"][-1])
    assert "Needs correction" in told and "The query is built from user input" in told
