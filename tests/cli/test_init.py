import json
import os
import pty
import subprocess
import tomllib

import pytest

from pidexd.cli.commands.init import propose
from pidexd.cli.main import main
from pidexd.config.project_file import ProjectFile, parse_project_file
from pidexd.server.models import FoundLane
from tests.support.installation import APPROVE
from tests.support.project import Project
from tests.support.provider import pi_review


@pytest.fixture
def init(pidexd, monkeypatch):
    """Runs the command in this process, which is enough where no agent program is looked for."""
    for name, value in pidexd.environment.items():
        monkeypatch.setenv(name, value)
    yield lambda *words: main(["init", *map(str, words)])
    monkeypatch.undo()


def lanes_of(pidexd):
    return tomllib.loads((pidexd.config / "pidexd.toml").read_text())["lanes"]


def test_it_keeps_what_is_there_and_is_safe_to_run_twice(pidexd, project, init):
    settings = pidexd.config / "pidexd.toml"
    settings.write_bytes(b"# Mine.\r\n" + settings.read_bytes().replace(b"\n", b" # Why.\r\n"))
    before = settings.read_bytes().splitlines(keepends=True)
    project.write(".gitignore", "build/\r\n*.log")
    lane = pidexd.script("a", APPROVE)

    assert init(project.path / "app", "--lane", lane) == 0
    files = (settings, project.path / ".gitignore", project.path / ".pidexd.toml")
    first = [path.read_bytes() for path in files]
    assert set(before) < set(first[0].splitlines(keepends=True))
    assert first[1] == b"build/\r\n*.log\r\nagents.output/\r\n"
    assert parse_project_file(first[2]) == (ProjectFile(prune_artifacts=20), None)

    for flags in ((), ("--lane", lane)):
        assert init(project, *flags) == 0
    assert [path.read_bytes() for path in files] == first
    assert json.loads(pidexd.cli("review", project, "--json").stdout)["reviewed"]

    init(project, "--lane", "codex")
    assert lanes_of(pidexd) == [lane, "codex"]


def test_every_example_in_the_new_project_file_is_valid(pidexd, project, init):
    pidexd.lanes(a=APPROVE)
    assert init(project) == 0
    assert "lanes" not in (pidexd.config / "pidexd.toml").read_text()

    lines = project.read(".pidexd.toml").splitlines()
    text = "\n".join(line.removeprefix("# ") for line in lines if " = " in line)
    file, fault = parse_project_file(text.encode())
    assert (fault, file.model_fields_set) == (None, set(ProjectFile.model_fields) - {"dismissed"})


def test_a_mistyped_lane_changes_nothing(project, init, capsys):
    assert init(project, "--lane", "opus") == 2
    assert "'opus' is not PROVIDER/MODEL" in capsys.readouterr().err
    assert not (project.path / ".pidexd.toml").exists()


def test_with_no_reviewer_it_says_what_to_do(pidexd, project, path_with):
    done = pidexd.cli("init", project, "--yes", environment={"PATH": path_with("git")})

    assert done.returncode == 1
    assert "ANTHROPIC_API_KEY" in done.stderr
    assert "lanes" not in (pidexd.config / "pidexd.toml").read_text()


def test_lanes_of_different_vendors_are_proposed():
    found = [("claude-code", "anthropic"), ("api/anthropic/x", "anthropic"), ("codex", "openai")]
    working = [FoundLane(lane=lane, vendor=by, works=True, reason="") for lane, by in found]

    assert propose(working) == ["claude-code", "codex"]
    any_model = FoundLane("pi", True, "", "")
    assert propose([any_model, *working]) == ["claude-code", "codex"]
    assert propose([any_model, working[0]]) == ["claude-code", "pi"]


@pytest.mark.parametrize(("typed", "taken"), [("\n", 2), ("7\n2\n", 1)])
def test_a_terminal_is_asked(pidexd, project, path_with, typed, taken):
    keys = {"ANTHROPIC_API_KEY": "not-a-real-key", "OPENAI_API_KEY": "not-a-real-key"}
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())
    environment = {**pidexd.environment, **keys, "PATH": path_with("git")}
    command = pidexd.spawn("init", project, stdin=terminal, stdout=subprocess.PIPE, env=environment)
    shown = command.communicate(timeout=60)[0]
    os.close(keyboard), os.close(terminal)

    assert (command.returncode, b"Press Enter" in shown) == (0, True)
    assert len(lanes_of(pidexd)) == taken


@pytest.mark.slow
def test_from_a_fresh_install_to_a_review_by_the_real_pi(pidexd, provider, tmp_path, path_with):
    project = Project.with_a_bug(tmp_path / "new")
    del pidexd.environment["PIDEXD_ROOT"]
    provider.serve_pi(pidexd, models=["m1"])
    provider.script(m1=pi_review())

    only_pi = {"PATH": path_with("git", "node", "pi", "nsenter")}
    assert pidexd.cli("init", cwd=project.path, environment=only_pi).returncode == 0
    done = pidexd.cli("review", "--require-lanes", "1", cwd=project.path)
    assert (done.returncode, "Gate: continue ·" in done.stdout) == (0, True), done.stdout
    assert provider.requests("m1")


@pytest.mark.parametrize(
    ("lane", "warning"),
    [
        ("claude/opus", "did you mean claude-code/opus?"),
        ("gemini/pro", "did you mean gemini-cli/pro?"),
        ("openai/sol", "api/openai/sol needs no program"),
        ("codex", "codex is not on PATH"),
        ("api/opnai/sol", "write it as api/PROVIDER/MODEL"),
        ("api/openai", "write it as api/PROVIDER/MODEL"),
        ("api/openai/sol", ""),
        ("script/a", ""),
    ],
)
def test_a_lane_that_cannot_run_is_warned_of(pidexd, project, path_with, lane, warning):
    only_git = {"PATH": path_with("git")}
    done = pidexd.cli("init", project, "--lane", lane, environment=only_git)

    assert (done.returncode, lanes_of(pidexd)) == (0, [lane])
    assert warning in done.stdout and ("Warning" in done.stdout) == bool(warning)
