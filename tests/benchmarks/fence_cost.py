"""What a fence costs, against hashing the tree and against other sandboxes."""

import functools
import hashlib
import json
import os
import subprocess

from anyio.from_thread import start_blocking_portal

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.engine.jobs import lane_artifact, make_job
from pidexd.execution.fence.choice import FenceChooser
from pidexd.execution.host.place import HostPlace
from pidexd.execution.lifecycle import run_lane
from pidexd.execution.locks import WorkspaceLocks
from pidexd.records.run import Lane, Run
from tests.benchmarks.bench import NO_OP, medians


def hash_twice(root):
    for _ in ("before", "after"):
        digests = {}
        for folder, folders, names in os.walk(root):
            folders[:] = [name for name in folders if name != ".git"]
            for name in names:
                with open(f"{folder}/{name}", "rb") as file:
                    digests[folder, name] = hashlib.sha256(file.read()).digest()


def one_lane(bench, project, fence, **fields):
    """Everything from an empty scratch folder to a published artifact and a removed one."""
    places, fences = Places(str(bench.folder())), FenceChooser()
    settings = Settings(fence=fence, runners={"no-op": {"command": ["sh", "-c", NO_OP]}})

    async def run_once():
        run = Run(project=str(project), trigger="after-plan")
        names = {"lane_id": "a", "key": "a", "agent": "a", "provider": "no-op", "model": "a"}
        run.lanes = [Lane(**names, assigned_artifact=lane_artifact(run, "a"))]
        place = HostPlace(run.project, places, settings, fences, WorkspaceLocks())
        await place.prepare(run)
        job = make_job(run, run.lanes[0], places, settings, workspace=run.project, prompt="Go.")
        job = job.model_copy(update=fields)
        outcome = await run_lane(place, job)
        await place.release(job)
        assert outcome.status == "success", outcome

    return run_once


def bare_bwrap(bench, project, script=NO_OP):
    layers = [bench.folder(), bench.folder()]
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    mounts += ["--overlay-src", project.path, "--overlay", *layers, project.path]
    isolation = ["--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"]
    return _under(["bwrap", *mounts, *isolation, "--chdir", project.path], project, script)


def srt(bench, project):
    settings = bench.folder() / "srt.json"
    network = {"allowedDomains": [], "deniedDomains": []}
    files = {"denyRead": [], "allowWrite": ["agents.output"], "denyWrite": []}
    settings.write_text(json.dumps({"network": network, "filesystem": files}))
    return _under(["srt", "--settings", settings, "--"], project, NO_OP)


def _under(wrapper, project, script):
    environment = {**os.environ, "PIDEX_LANE_ARTIFACT": "agents.output/baseline.md"}
    command = [*wrapper, "sh", "-c", script]
    return functools.partial(subprocess.run, command, cwd=project.path, env=environment, check=True)


def overlay(bench):
    """one no-op lane's fence and supervision, 45,000 files"""
    project = bench.tree(45_000)
    with start_blocking_portal() as portal:
        lane = functools.partial(portal.call, one_lane(bench, project, "overlay"))
        ours, bwrap = medians(200, lane, bare_bwrap(bench, project))
    hashing, other = medians(5, lambda: hash_twice(project.path), srt(bench, project))
    bench.compare("overlay", ours, hashing, "hashing before and after", faster=100)
    bench.compare("overlay", ours, bwrap, "bare bwrap", at_most=3)
    bench.compare("overlay", ours, other, "srt")


def manifest(bench):
    """one no-op lane between two snapshots, 45,000 files"""
    project = bench.tree(45_000)
    with start_blocking_portal() as portal:
        lanes = [
            functools.partial(portal.call, one_lane(bench, project, fence))
            for fence in ("manifest", "landlock")
        ]
        ours, landlock, hashing = medians(9, *lanes, lambda: hash_twice(project.path))
    bench.compare("manifest", ours, hashing, "hashing before and after", faster=4)
    bench.compare("landlock", landlock, hashing, "hashing before and after")
