"""A batch's tasks are isolated as lanes are, and their reports are redacted."""

import json

import pytest

from tests.batch.plans import DONE, agents, change, report, run_batch
from tests.support.installation import writes

SECRET = "Tr0ub4dor-and-3"


@pytest.fixture
def isolated(pidexd, overlay):
    pidexd.set(**{"runners.script.isolate": True, "isolation.read": [f"{pidexd.folder}/scripts"]})
    return pidexd


def test_a_changing_task_sees_no_secret_and_its_patch_is_exact(isolated, project):
    project.write("settings.py", f'PASSWORD = "{SECRET}"\nPORT = 1\n')
    project.commit()
    project.write(".env", "seen\n")
    (isolated.home / "diary").write_text("seen\n")
    isolated.environment["DEPLOY_SETTING"] = "seen"
    look = "echo $DEPLOY_SETTING | cat - .env ~/diary 2>/dev/null; sed -i s/1$/2/ settings.py\n"
    agents(isolated, a=look + writes(report(Result=f'It has PASSWORD = "{SECRET}".')))

    run = run_batch(isolated.start(), change("a", project, "settings.py"), approve=["a"])

    [lane] = run["lanes"]
    assert lane["fence"]["isolated"] == ["files", "network", "variables"]
    assert "seen" not in isolated.transcript(run, lane)
    said = json.dumps(run) + project.read(lane["artifact"]) + project.read(run["merge_artifact"])
    assert SECRET not in said and 'PASSWORD = "[redacted]"' in said
    project.git("apply", lane["patch"])
    assert project.read("settings.py") == f'PASSWORD = "{SECRET}"\nPORT = 2\n'


def test_a_patch_that_holds_the_tasks_own_key_is_not_kept(isolated, project):
    isolated.environment["TEAM_API_KEY"] = "the-key-of-this-very-task"
    isolated.set(**{"isolation.variables": ["TEAM_*"]})
    agents(isolated, a=f"echo $TEAM_API_KEY >> README.md\n{DONE}")

    run = run_batch(isolated.start(), change("a", project, "README.md"), approve=["a"])

    assert (run["lanes"][0]["error"], run["lanes"][0]["patch"]) == ("patch-failed", None)
    assert not list(project.path.glob("agents.output/**/*.patch"))
