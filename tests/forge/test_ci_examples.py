"""The action and the CI examples meet their sites' schemas, and their commands work."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.forge.team import BUGGY_CART, UNPROVEN, on, rejects, threads_of
from tests.support.needs import need_program

pytestmark = pytest.mark.slow

CONFIG = Path(__file__).parents[2] / "config"
ACTION = CONFIG.parent / "action.yml"
GITHUB, GITLAB = CONFIG / "github-actions.example.yml", CONFIG / "gitlab-ci.example.yml"
GITLAB_SCHEMA = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.gitlab-ci"]


@pytest.mark.parametrize(
    ("example", "checker"), [(GITHUB, ["actionlint"]), (GITLAB, GITLAB_SCHEMA)], ids=["gh", "gl"]
)
def test_the_example_is_valid(example, checker, tmp_path):
    need_program(checker[0])
    broken = tmp_path / "broken.yml"
    broken.write_text(example.read_text().replace("timeout", "time-out"))

    good, bad = (subprocess.run([*checker, f], capture_output=True) for f in (example, broken))

    assert (good.returncode, bad.returncode) == (0, 1), good.stdout


def test_the_action_is_valid():
    checker = [*GITLAB_SCHEMA[:-1], "vendor.github-actions", ACTION]
    assert subprocess.run(checker, capture_output=True).returncode == 0
    need_program("shellcheck")
    for step in yaml.safe_load(ACTION.read_text())["runs"]["steps"][:2]:
        script = f"#!/bin/bash -e\n{step['run']}"
        assert subprocess.run(["shellcheck", "-"], input=script, text=True).returncode == 0


def job(machine, lines, variables):
    """Run an example's shell lines, with the forge known from the job's variables alone."""
    settings = machine.config / "pidexd.toml"
    kept = (line for line in settings.read_text().splitlines() if not line.startswith("forge."))
    settings.write_text("\n".join(kept))
    path = f"{Path(sys.executable).parent}:{machine.environment['PATH']}"
    options = {
        "cwd": machine.checkout.path,
        "env": machine.environment | variables | {"PATH": path},
    }
    script = lines.replace("api/openai/gpt-5.6-sol", "inline/model")
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.parametrize("mode", ["posts", "annotates", "may not post"])
def test_the_action_fails_the_job_and_still_writes_the_reports(team, forge, mode):
    need_program("jq")
    head, machine = team.push({"cart.py": BUGGY_CART}), team.machine(rejects(UNPROVEN))
    forge.read_only, temporary = mode == "may not post", machine.home
    (temporary / "pidexd-program").symlink_to(sys.prefix)
    variables = {"GITHUB_ACTIONS": "true", "GITHUB_SERVER_URL": forge.url, "NUMBER": "1"}
    variables |= {"GITHUB_REPOSITORY": forge.name, "RUNNER_TEMP": str(temporary)}
    variables |= {"LANES": "inline/model", "ARGS": "--fail-on medium --exclude *.lock"}
    variables |= {name: str(temporary / name) for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
    variables["POST"] = "false" if mode == "annotates" else "true"
    lines = yaml.safe_load(ACTION.read_text())["runs"]["steps"][1]["run"]

    done = job(machine, f'cd "$RUNNER_TEMP"\n{lines}', variables)

    assert done.returncode == 3, done.stderr
    assert len(threads_of(forge)) == (mode == "posts")
    assert ("::error file=cart.py,line=6," in done.stdout) == (mode == "annotates")
    assert ("::warning title=pidexd::" in done.stdout) == (mode == "may not post")
    assert "`cart.py:6`" in (temporary / "GITHUB_STEP_SUMMARY").read_text()
    outputs = (temporary / "GITHUB_OUTPUT").read_text().split()
    assert outputs == ["gate=needs-correction", "reviewed=true", f"head={head}"]
    assert len(json.loads((temporary / "pidexd.sarif").read_text())["runs"][0]["results"]) == 1


@on("gitlab")
@pytest.mark.parametrize("has_token", [True, False])
def test_gitlabs_job_fails_when_the_provider_does(team, forge, has_token):
    head = team.push({"cart.py": BUGGY_CART})
    machine = team.machine("echo '401 Unauthorized' >&2; exit 1")
    machine.checkout.git("fetch", "--quiet", str(team.author), "search")
    variables = {"GITLAB_CI": "true", "CI_SERVER_URL": forge.url, "CI_MERGE_REQUEST_IID": "1"}
    variables |= {"CI_MERGE_REQUEST_DIFF_BASE_SHA": forge.base, "CI_COMMIT_SHA": head}
    variables["GITLAB_TOKEN"] = forge.token if has_token else ""
    lines = yaml.safe_load(GITLAB.read_text())["pidexd"]

    review = job(machine, lines["script"][0], variables)
    job(machine, lines["after_script"][0], variables)

    assert review.returncode == 4, review.stderr
    assert forge.states(head) == ["failed"] * has_token
    [entry] = json.loads(machine.checkout.read("gl-code-quality-report.json"))
    assert entry["description"].startswith("pidexd: Blocked")
