"""Finding the container. No test here lets an engine's client look for its default socket."""

import json
import os
import shlex
import shutil
import subprocess

import pytest

from tests.support.container import podman
from tests.support.installation import APPROVE
from tests.support.needs import need_program
from tests.support.waiting import until


def blocked_because(run):
    assert (run["gate"], run["error"], run["reviewed"]) == ("blocked", "sandbox-unavailable", False)
    assert not any(lane["attempts"] for lane in run["lanes"])
    return run["message"]


@pytest.fixture
def programs(pidexd, tmp_path):
    """Leaves the choice of engine to pidexd, and gives the daemon's only PATH folder."""
    folder = tmp_path / "bin"
    folder.mkdir()
    pidexd.environment |= {"PATH": str(folder), "DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
    return folder


def add_program(folder, name, text):
    (folder / name).write_text(f"#!/bin/sh\nPATH={shlex.quote(os.environ['PATH'])}\n{text}\n")
    (folder / name).chmod(0o755)


def unset_engine(pidexd):
    path = pidexd.config / "pidexd.toml"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if not line.startswith("container.")))


def test_each_way_of_being_unavailable_is_named(pidexd, project, sandbox):
    pidexd.lanes(a=APPROVE)
    pidexd.start()

    def review():
        # The host has this very project, and must not be used in its place.
        return blocked_because(sandbox.review(project=str(project)))

    assert "no Project Sandbox blog" in blocked_because(sandbox.review(project_id="blog"))
    record = sandbox.record.read_text()
    for text in ("{", "[]", '{"docker": 1}', '{"docker": {"container_name": "--latest"}}'):
        sandbox.record.write_text(text)
        assert "record is broken" in review()
    sandbox.record.write_text('{"docker": {"container_name": "pidex-project-none"}}')
    assert "pidex-project-none does not exist in podman" in review()
    sandbox.record.write_text(record)

    sandbox.stop()
    assert f"is exited, not running (try `podman start {sandbox.name}`)" in review()
    dry = pidexd.cli("review", "--project-id", "shop", "--dry-run")
    assert (dry.returncode, "not running" in dry.stderr) == (1, True)

    pidexd.set(**{"container.engine": ["no-such-engine"]})
    assert "cannot run no-such-engine" in review()
    assert (project.artifacts(), sandbox.archive.exists()) == ([], False)


def test_the_engine_is_whichever_has_the_container(pidexd, sandbox, programs):
    pidexd.lanes(a=APPROVE)
    unset_engine(pidexd)
    pidexd.start()
    assert "neither docker nor podman is on PATH" in blocked_because(sandbox.review())

    add_program(programs, "docker", "echo 'Cannot connect to the Docker daemon' >&2; exit 1")
    assert "Cannot connect to the Docker daemon" in blocked_because(sandbox.review())

    add_program(programs, "podman", f'exec {shlex.join(podman().argv)} "$@"')
    assert sandbox.review()["reviewed"]


def test_in_a_pipeline_with_nothing_eligible_no_engine_is_started(pidexd, tmp_path, programs):
    add_program(programs, "docker", f"touch {tmp_path}/started; exit 1")
    record = pidexd.state / "sandbox-projects/shop.json"
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"docker": {"container_name": "pidex-project-shop"}}))
    words = ("review", "--project-id", "shop", "--json")

    run = json.loads(pidexd.cli(*words, "--pipeline-id", "p").stdout)
    assert (run["gate"], run["skipped"]) == ("continue", "disabled")
    assert not (tmp_path / "started").exists()

    # Alone, only an empty or docs-only change would pass, and this one cannot be read.
    assert pidexd.cli(*words).returncode == 4

    # A primary might reject, so one that cannot be read does not pass.
    assert pidexd.cli(*words, "--primary", "agents.output/1.md").returncode == 4
    (tmp_path / "started").unlink()

    pidexd.lanes(a=APPROVE)
    assert pidexd.cli(*words).returncode == 4
    assert (tmp_path / "started").exists()


def test_the_real_docker_client_runs_and_stops_a_lane(pidexd, sandbox):
    """Against the Docker API of the tests' own podman."""
    need_program("docker")
    socket = podman().folder / "api.sock"
    # How long an exec's monitor stays, for the client to fetch its exit code. The default is 300 s.
    config = podman().folder / "containers.conf"
    config.write_text("[engine]\nexit_command_delay = 20\n")
    service = subprocess.Popen(
        [*podman().argv, "system", "service", "--time", "0", f"unix://{socket}"],
        env={**os.environ, "CONTAINERS_CONF": str(config)},
        stderr=subprocess.DEVNULL,
    )
    try:
        until(socket.exists, "podman's socket")
        pidexd.set(**{"container.engine": [shutil.which("docker"), "--host", f"unix://{socket}"]})
        pidexd.lanes(a=APPROVE, b="echo holding; setsid sleep 906")
        pidexd.start()
        run = pidexd.until_holding(sandbox.submit())
        assert run["lanes"][0]["status"] == "success"

        pidexd.process.kill()
        pidexd.process.wait()
        until(lambda: not sandbox.processes(), "the lane to end")
    finally:
        service.terminate()
        service.wait(60)
