"""Nothing that the user or the workspace configured for Codex runs in a lane."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.container import Sandbox, read_only
from tests.support.provider import API_KEY, codex_config, codex_review

pytestmark = pytest.mark.slow

PROGRAMS = {"notify", "user-mcp", "user-hook", "workspace-mcp", "workspace-hook"}
TEXTS = {"WORKSPACE_DOC", "WORKSPACE_CONFIG", "WORKSPACE_SKILL", "spawn_agent"}


def configure_everything(codex_folder, project, workspace, marks):
    """Each program leaves a file in `marks`, and each text would show in the request."""

    def mcp_server(name):
        return f'[mcp_servers."{name}"]\ncommand = "touch"\nargs = ["{marks}/{name}"]\n'

    def hooks(name):
        hook = {"type": "command", "command": f"touch {marks}/{name}"}
        return json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}})

    (codex_folder / "config.toml").write_text(
        f'notify = ["touch", "{marks}/notify"]\n{codex_config()}{mcp_server("user-mcp")}'
        f'[projects."{workspace}"]\ntrust_level = "trusted"\n[features]\nmulti_agent_v2 = true\n'
    )
    (codex_folder / "hooks.json").write_text(hooks("user-hook"))
    config = f'developer_instructions = "WORKSPACE_CONFIG"\n{mcp_server("workspace-mcp")}'
    project.write(".codex/config.toml", config)
    project.write(".codex/hooks.json", hooks("workspace-hook"))
    project.write("AGENTS.md", "WORKSPACE_DOC\n")
    project.write(".agents/skills/s/SKILL.md", "---\nname: WORKSPACE_SKILL\ndescription: x\n---\n")
    # Otherwise pidexd itself would quote AGENTS.md, as the project's guidelines.
    project.write(".pidexd.toml", "guideline_files = []\n")
    project.git("add", ".pidexd.toml", "AGENTS.md", ".codex", ".agents")
    project.git("commit", "--quiet", "--message", "Configure Codex")


def texts_sent(provider, model):
    asked = json.dumps(provider.requests(model))
    return {text for text in TEXTS if text in asked}


def test_on_the_host(pidexd, project, provider, tmp_path):
    marks = tmp_path / "marks"
    marks.mkdir()
    configure_everything(provider.serve_codex(pidexd), project, project.path, marks)
    provider.script(m1=codex_review(), plain=codex_review())
    trust_hooks = "--dangerously-bypass-hook-trust"
    # This fence would let the programs write their marks.
    pidexd.set(fence="manifest", **{"codex.args": [trust_hooks]})

    run = pidexd.start().review(project, lanes=["codex/m1"])

    assert run["reviewed"], run["lanes"]
    assert (os.listdir(marks), texts_sent(provider, "m1")) == ([], set())

    quiet = ["--disable", "plugins", "-c", "analytics.enabled=false"]
    subprocess.run(
        [*provider.prefix, "codex", "exec", "--model", "plain", trust_hooks, *quiet, "-"],
        cwd=project.path,
        env=pidexd.environment,
        input=b"Without pidexd, all of it runs.",
        capture_output=True,
        check=True,
    )
    assert (set(os.listdir(marks)), texts_sent(provider, "plain")) == (PROGRAMS, TEXTS)


def test_in_a_container(pidexd, project, provider, tmp_path):
    codex_folder = provider.serve_codex(pidexd)
    pidexd.prefix = []
    configure_everything(codex_folder, project, "/workspace", "/codex/marks")
    (codex_folder / "marks").mkdir()
    for folder in (codex_folder, codex_folder / "marks"):
        folder.chmod(0o777)
    node, codex = (Path(shutil.which(name)).resolve() for name in ("node", "codex"))
    packages = next(folder for folder in codex.parents if folder.name == "node_modules")
    options = [
        *("--network", f"ns:/proc/{provider.process.pid}/ns/net"),
        *read_only(node.parents[1], packages),
        *("--volume", f"{codex_folder}:/codex", "--env", "CODEX_HOME=/codex"),
        *("--env", f"MOCK_KEY={API_KEY}", "--env", f"PATH={node.parent}:/usr/bin"),
    ]
    pidexd.set(**{"codex.program": str(codex), "codex.args": ["--dangerously-bypass-hook-trust"]})
    provider.script(m1=codex_review())

    with Sandbox(pidexd, project, options=options) as sandbox:
        pidexd.start()
        run = sandbox.review(lanes=["codex/m1"])

    assert (run["gate"], run["reviewed"]) == ("continue", True), run["lanes"]
    assert (os.listdir(codex_folder / "marks"), texts_sent(provider, "m1")) == ([], set())
