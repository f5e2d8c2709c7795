"""/pidex in project-pipeline mode: the real Pi, and a container with no .git."""

import hashlib
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.container import Sandbox, podman, read_only
from tests.support.container_images import NODE_UID
from tests.support.installation import APPROVE, writes
from tests.support.pidex_reviews import ACTIVE, final_answer, outcome_block
from tests.support.project import BUGGY_QUERY, FINDING, Project, routing
from tests.support.provider import API_KEY
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(900)
PHASES = ["planner", "critic", "implementer", "code-reviewer", "security", "qa"]
IN_THE_CONTAINER = '[ "$PWD" = /workspace ] && [ ! -e .git ] || exit 1\n'
# PIDEX starts `pi` with no model, so this gives each phase the scripted model of its own name.
PI_BY_PHASE = """#!/bin/sh
phase=$(node -p 'JSON.parse(atob(process.env.PIDEX_PROJECT_AGENT_PAYLOAD)).agent.slice(6)')
exec {pi} --offline --model "mock/$phase" "$@"
"""
# The sandbox is running already, so its image need not be built.
DOCKER = '#!/bin/sh\n[ "$1" = image ] && exit\nexec {podman} "$@"\n'


def executable(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path.parent


def script_phase(provider, workspace, name, text):
    artifact = workspace.write(f"agents.output/{name}/1.md", text)
    provider.script(**{name: [{"text": final_answer("COMPLETE", "orchestrator", artifact)}]})


@pytest.fixture
def sandbox(pidexd, provider, project, checkout, pi_folder, tmp_path):
    models = json.loads((pi_folder / "models.json").read_text())
    models["providers"]["mock"]["models"] = [{"id": name} for name in PHASES]
    login = tmp_path / "login"
    login.mkdir()
    (login / "models.json").write_text(json.dumps(models))
    os.chown(login, NODE_UID, -1)
    node, pi = Path(shutil.which("node")).resolve(), Path(shutil.which("pi"))
    packages = next(p for p in reversed(pi.resolve().parents) if p.name == "node_modules")
    programs = executable(tmp_path / "in-container/pi", PI_BY_PHASE.format(pi=pi))
    options = [
        *read_only(*{packages, pi.parent, node.parents[1]} - {Path("/usr"), Path("/usr/bin")}),
        *("--volume", f"{programs}:/programs:ro", "--volume", f"{login}:/login"),
        *("--env", "PI_CODING_AGENT_DIR=/login", "--env", f"MOCK_KEY={API_KEY}"),
        *("--env", f"PATH=/programs:{node.parent}:/usr/bin", "--user", "node"),
        *("--network", f"ns:/proc/{provider.process.pid}/ns/net"),
    ]
    workspace = Project(tmp_path / "workspace")
    workspace.write("app/db.py", BUGGY_QUERY)
    project_id = f"pp-shop-{hashlib.sha256(str(project).encode()).hexdigest()[:12]}"
    for name in PHASES:
        script_phase(provider, workspace, name, outcome_block("APPROVED"))
    with Sandbox(pidexd, workspace, project_id, options=options) as started:
        names = ("container_name", "workspace_volume", "secrets_volume", "cache_volume")
        record = {"schema_version": 2, "project_id": project_id, "mode": "project-pipeline"}
        record |= {"target": {"kind": "local"}, "docker": dict.fromkeys(names, started.name)}
        record |= {"source": {"kind": "host-path", "ref": str(project)}, "runs": []}
        started.record.write_text(json.dumps(record))
        yield started


@pytest.fixture
def pipeline(pidexd, sandbox, checkout, open_pi, tmp_path):
    """Runs /pidex, and gives whether it passed and all that the user was told."""
    docker = executable(
        tmp_path / "on-host/docker", DOCKER.format(podman=shlex.join(podman().argv))
    )
    environment = checkout | {
        "PATH": f"{docker}:{pidexd.environment['PATH']}",
        "PIDEX_PIPELINE_MODE": "project-pipeline",
        "PIDEX_PROJECT_PIPELINE_COPY_PI_CREDENTIALS": "0",
    }
    del environment["PIDEX_CONFIG_FILE"]
    pi = open_pi(**environment)

    def run(task):
        since = len(pi.events)
        pi.send("prompt", message=f"/pidex {task}")
        until(lambda: pi.seen("response", since), "the pipeline to end", 500)
        told = pi.seen("extension_ui_request", since)
        return told[-1]["notifyType"] == "info", "\n".join(event["message"] for event in told)

    return run


def phases_run(sandbox):
    runs = json.loads(sandbox.record.read_text())["runs"]
    return [run["agent"].removeprefix("pidex-") for run in runs]


def test_lanes_run_in_the_container_and_the_pipeline_goes_on(pidexd, project, sandbox, pipeline):
    pidexd.lanes(a=IN_THE_CONTAINER + APPROVE)
    pidexd.start()

    passed, told = pipeline("Build plan 007: let admins look up users")

    assert passed, told
    assert phases_run(sandbox) == PHASES
    runs = pidexd.runs()
    assert [(run["gate"], run["reviewed"], run["route_to"]) for run in runs] == [
        ("continue", True, "pidex-implementer"),
        ("continue", True, "pidex-security"),
    ]
    assert runs[0]["subject"]["inputs"] == ["agents.output/planner/1.md"]
    primaries = json.loads(sandbox.record.read_text())["runs"][1:4:2]
    assert [run["project_run_id"] for run in runs] == [run["project_run_id"] for run in primaries]
    rows = [row for row in pidexd.metric_rows() if "lane_key" in row]
    assert [(row["project"], row["plan"]) for row in rows] == [(str(project), "plan-007")] * 4
    assert "\nplan: 007\n" in (sandbox.archive / runs[1]["merge_artifact"]).read_text()
    if os.environ.get("PIDEX_CHECKOUT"):
        assert ingested(pidexd, project) == {(str(project), "plan-007")}
        assert "degraded" not in told


def ingested(pidexd, project):
    """The project and the plan under which PIDEX's dashboard files the lanes and the merges."""
    database = pidexd.folder / "dashboard.sqlite"
    ingest = ["node", pidexd.root / "scripts/dashboard/ingest.mjs", "--db", database]
    subprocess.run([*ingest, "--project", project.path], env=pidexd.environment, check=True)
    query = (
        "SELECT projects.path, plan_key FROM {} JOIN projects ON projects.id = project_id WHERE "
    )
    with closing(sqlite3.connect(database)) as tables:
        lanes = tables.execute(query.format("agent_runs") + "provider = 'script'").fetchall()
        merges = tables.execute(query.format("artifacts") + "artifacts.path LIKE '%-merge.md'")
        merges = merges.fetchall()
    assert len(lanes) == 2
    assert len(merges) >= 2
    return {*lanes, *merges}


def test_a_closed_gate_stops_the_pipeline_and_the_next_can_start(
    pidexd, provider, sandbox, pipeline
):
    finds_it = writes(FINDING + routing("REJECTED"))
    pidexd.lanes(a=f'if [ "$PIDEX_LANE_TRIGGER" = after-plan ]; then\n{APPROVE}else\n{finds_it}fi')

    passed, told = pipeline("Let admins look up users")

    assert not passed
    assert "error=parallel-review-needs-correction" in told
    assert "pidexd: the after-implementation gate is needs-correction" in told
    assert phases_run(sandbox) == PHASES[:4]

    # PIDEX itself ignores a primary's verdict here, and "quick" spares only the lanes.
    script_phase(provider, sandbox.project, "critic", outcome_block("REJECTED", ACTIVE))
    passed, told = pipeline("A quick fix")

    assert not passed
    assert "pidexd: the after-plan gate is needs-correction" in told
    assert phases_run(sandbox) == PHASES[:4] + PHASES[:2]
    assert not list(pidexd.state.glob("pipeline-events/*/*.current"))


def test_with_lanes_off_the_pipeline_runs_as_it_does_without_pidexd(
    pidexd, provider, sandbox, pipeline
):
    script_phase(provider, sandbox.project, "critic", outcome_block("REJECTED", ACTIVE))

    passed, told = pipeline("Let admins look up users")

    assert passed, told
    assert "pidexd:" not in told
    assert phases_run(sandbox) == PHASES
