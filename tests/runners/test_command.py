"""The command runner, and the recipes of docs/runners.md as they stand there."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.batch.plans import agents, plan, report, saved, task
from tests.support.installation import APPROVE
from tests.support.project import BUGGY_LINE, FINDING, routing
from tests.support.provider import BASE_URL

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "runners.md").read_text() + (DOCS / "reference/programs.md").read_text()
LOCAL_SERVER = "http://127.0.0.1:8000/v1"


def section(title):
    return re.split(r"^##+ (?!\[)", PAGE.partition(f"# {title}\n")[2], flags=re.MULTILINE)[0]


def follow_recipe(title, pidexd, project):
    """Saves its files, and returns a function that runs its command."""
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", section(title), re.MULTILINE | re.DOTALL))
    (pidexd.config / "pidexd.toml").write_text(blocks["toml"].replace(LOCAL_SERVER, BASE_URL))
    search_path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    return lambda: subprocess.run(
        [*pidexd.prefix, "sh", "-c", f"{blocks['sh'].strip()} --json"],
        cwd=project.path,
        env={**pidexd.environment, "PATH": search_path},
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_the_recipe_for_a_chat_api(pidexd, project, provider):
    pidexd.prefix = provider.prefix
    pidexd.environment["LOCAL_KEY"] = "the-chat-key"
    review = follow_recipe("Recipe: a local server", pidexd, project)
    provider.script(**{"qwen3:32b": [{"text": f"{FINDING}\n{routing('REJECTED')}"}]})

    done = review()

    assert done.returncode == 3, done.stdout + done.stderr
    assert json.loads(done.stdout)["findings"][0]["evidence_status"] == "verified"
    [request] = provider.requests()
    assert request["authorization"] == "Bearer the-chat-key"
    assert BUGGY_LINE in request["body"]["messages"][-1]["content"]

    provider.script(**{"qwen3:32b": [{"status": 402, "error": "Insufficient Balance"}]})
    [lane] = json.loads(review().stdout)["lanes"]
    assert lane["warning_type"] == "usage-limit-or-balance"


def test_the_recipe_for_a_linter(pidexd, project):
    review = follow_recipe("Recipe: a linter", pidexd, project)

    done = review()

    assert done.returncode == 3, done.stdout + done.stderr
    [finding] = json.loads(done.stdout)["findings"]
    assert (finding["file"], finding["line"], finding["severity"]) == ("app/db.py", 2, "high")

    project.write("app/db.py", "def find(cur, name):\n    return None\n")
    done = review()
    assert (done.returncode, json.loads(done.stdout)["reviewed"]) == (0, True)


def test_a_lane_gets_the_variables_that_the_page_lists(pidexd, project):
    lane = pidexd.script("a", f"env\n{APPROVE}")

    run = pidexd.start().review(project, lanes=[lane])

    given = set(re.findall(r"^(\w+)=", pidexd.transcript(run, run["lanes"][0]), re.MULTILINE))
    listed = set(re.findall(r"`([A-Z_]{4,})`", section("Environment")))
    assert {name for name in given if name.startswith("PIDEX_")} <= listed <= given


def test_a_tasks_output_is_its_report_up_to_the_limit(pidexd, project):
    sign_off = f"cat <<'END'\n{report(Result='Done.')}END"
    agents(pidexd, long=f"seq 30000; {sign_off}", longer=f"seq 90000; {sign_off}")
    pidexd.set(**{"limits.artifact_kb": 256})
    tasks = [task(name, project, allowedTools=["read"]) for name in ("long", "longer")]

    done = pidexd.cli("batch", "run", saved(pidexd, plan(*tasks)), "--json")

    whole, cut = (project.read(lane["artifact"]) for lane in json.loads(done.stdout)["lanes"])
    assert whole.startswith("1\n2\n") and "Done." in whole
    assert cut.startswith("[The start of this output is left out") and "Done." in cut
