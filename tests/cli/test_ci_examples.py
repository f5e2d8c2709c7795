"""The CI examples meet their sites' schemas, and their commands do what their comments say."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.installation import writes
from tests.support.needs import need_program
from tests.support.project import FINDING, routing

CONFIG = Path(__file__).parents[2] / "config"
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


@pytest.fixture
def job(pidexd, project, overlay):
    """Runs an example's shell lines on a pull request, with this script as its lane."""
    base, head = project.git("rev-parse", "HEAD"), project.commit()
    project.git("checkout", "--quiet", "--detach")
    variables = {"RANGE": f"{base}..{head}", "RUNNER_TEMP": str(pidexd.home)}
    variables |= {"CI_MERGE_REQUEST_DIFF_BASE_SHA": base, "CI_COMMIT_SHA": head}
    variables |= {"GITHUB_STEP_SUMMARY": str(pidexd.home / "summary.md")}
    variables["PATH"] = f"{Path(sys.executable).parent}:{pidexd.environment['PATH']}"

    def run(lines, lane=""):
        pidexd.set(**{"runners.inline.command": ["sh", "-c", lane or "true"]})
        script = lines.replace("api/openai/gpt-5.6-sol", "inline/model")
        options = {"cwd": project.path, "env": pidexd.environment | variables, "text": True}
        return subprocess.run(["bash", "-ec", script], capture_output=True, **options)

    return run


def test_githubs_steps_fail_the_job_and_still_write_the_reports(pidexd, job):
    steps = yaml.safe_load(GITHUB.read_text())["jobs"]["review"]["steps"]
    lines = {step.get("name"): step.get("run") for step in steps}

    review = job(lines["Review"], writes(FINDING + routing("REJECTED")))
    reports = job(lines["Write the reports"])

    assert (review.returncode, reports.returncode) == (3, 0), review.stderr + reports.stderr
    assert "::error file=app/db.py,line=2," in review.stdout
    assert "`app/db.py:2`" in (pidexd.home / "summary.md").read_text()
    assert len(json.loads((pidexd.home / "pidexd.sarif").read_text())["runs"][0]["results"]) == 1


def test_gitlabs_job_fails_when_the_provider_does(project, job):
    lines = yaml.safe_load(GITLAB.read_text())["pidexd"]

    review = job(lines["script"][0], "echo '401 Unauthorized' >&2; exit 1")
    job(lines["after_script"][0])

    assert review.returncode == 4, review.stderr
    [entry] = json.loads(project.read("gl-code-quality-report.json"))
    assert entry["description"].startswith("pidexd: Blocked")
