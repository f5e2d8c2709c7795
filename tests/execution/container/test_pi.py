"""The real Pi, in a container that can reach the scripted provider and nothing else."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.container import Sandbox, read_only
from tests.support.container_images import NODE_UID
from tests.support.project import BUGGY_LINE, FINDING
from tests.support.provider import API_KEY, bash, pi_review

pytestmark = pytest.mark.slow


def test_pi_reviews_and_merges_with_the_containers_own_login(pidexd, project, provider):
    provider.script(
        m1=pi_review(FINDING, "REJECTED", before=[bash("id -un; pwd; git status --short")]),
        judge=pi_review("The injection is real.", "REJECTED", "pidex-implementer"),
    )
    login = provider.serve_pi(pidexd).rename(pidexd.folder / "container-login")
    for path in (login, *login.iterdir()):
        os.chown(path, NODE_UID, -1)
    pidexd.environment["MOCK_KEY"] = "the-key-of-the-host"
    pidexd.set(**{"pi.program": "/only/on/the/host/pi"})
    pidexd.lanes(models=[("mock", "m1")])
    pidexd.adjudicator(provider="pi", model="mock/judge")
    node, pi = Path(shutil.which("node")).resolve(), Path(shutil.which("pi"))
    packages = next(p for p in reversed(pi.resolve().parents) if p.name == "node_modules")
    options = [
        *read_only(*{packages, pi.parent, node.parents[1]} - {Path("/usr"), Path("/usr/bin")}),
        *("--volume", f"{login}:/pidex-secrets/pi/agent"),
        *("--env", "PI_CODING_AGENT_DIR=/pidex-secrets/pi/agent", "--env", f"MOCK_KEY={API_KEY}"),
        *("--env", f"PATH={node.parent}:{pi.parent}:/usr/bin"),
        *("--network", f"ns:/proc/{provider.process.pid}/ns/net"),
    ]

    with Sandbox(pidexd, project, options=options) as sandbox:
        pidexd.start()
        run = sandbox.review(primary_artifact=project.primary())

    assert (run["gate"], run["route_to"]) == ("needs-correction", "pidex-implementer"), run
    assert "node\n/workspace\n M app/db.py" in pidexd.transcript(run, run["lanes"][0])
    assert run["findings"][0]["evidence_status"] == "verified"
    assert "The injection is real." in (sandbox.archive / run["merge_artifact"]).read_text()
    assert json.dumps(f"+    {BUGGY_LINE}")[1:-1] in json.dumps(provider.requests("m1")[0])
    assert {request["authorization"] for request in provider.requests()} == {f"Bearer {API_KEY}"}
