"""Real lanes in real fences, driven from the test's own process, which saves a daemon's start."""

import asyncio
import os
import shlex
import sys
import time
import uuid
from pathlib import Path

import pytest

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.engine.jobs import lane_artifact, make_job
from pidexd.execution.fence.choice import FenceChooser
from pidexd.execution.host.place import HostPlace
from pidexd.execution.lifecycle import run_lane
from pidexd.execution.locks import WorkspaceLocks
from pidexd.records.run import Lane, Run
from tests.support.installation import APPROVE
from tests.support.needs import need_fence
from tests.support.project import GIT_ENVIRONMENT, Project

BACKENDS = ("overlay", "landlock", "manifest")


def under(*backends):
    """Runs a test that takes `rig` under only these."""
    return pytest.mark.parametrize("rig", backends, indirect=True)


def python(code):
    """A script's line that runs this code."""
    return f"{shlex.quote(os.path.realpath(sys.executable))} -I -S -c {shlex.quote(code)}\n"


def violations(outcome):
    return {(item.path, item.change) for item in outcome.fence.violations}


def contents(folder):
    """Every file below the folder, with its mode and bytes, less the lanes' artifacts."""
    found = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names if "parallel-agents" not in parent):
            data = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(folder))] = path.lstat().st_mode, data
    return found


class Rig:
    def __init__(self, backend, folder, monkeypatch):
        need_fence(backend)
        self.backend = backend
        self.folder = folder
        self.project = Project.with_a_bug(folder / "shop")
        self.settings = {"fence": backend}
        self.home = folder / "home"
        self.home.mkdir()
        self._mark = uuid.uuid4().hex
        for name in [name for name in os.environ if name.startswith(("PIDEX", "XDG_", "PI_"))]:
            monkeypatch.delenv(name)
        for name, value in {**GIT_ENVIRONMENT, "HOME": str(self.home)}.items():
            monkeypatch.setenv(name, value)
        self.places = Places(str(folder / "root"))
        self._fences, self._locks = FenceChooser(), WorkspaceLocks()

    async def prepare(self, script, *, then=APPROVE, project=None, **fields):
        """The place, and a job whose `fields` are overridden."""
        workspace = str(project or self.project)
        runners = {"script": {"command": ["sh", "-c", f"{script}\n{then}"]}}
        settings = Settings(runners=runners, **self.settings)
        run = Run(project=workspace, trigger="after-implementation")
        artifact = lane_artifact(run, "lane")
        names = {"lane_id": "lane", "key": "lane", "agent": "agent", "model": "model"}
        run.lanes = [Lane(**names, provider="script", assigned_artifact=artifact)]
        job = make_job(run, run.lanes[0], self.places, settings, workspace=workspace, prompt="Go.")
        environment = {**job.environment, "RIG_MARK": self._mark}
        self.job = job = job.model_copy(update={"environment": environment, **fields})
        place = HostPlace(workspace, self.places, settings, self._fences, self._locks)
        await place.prepare(run)
        return place, job

    async def run(self, script, **options):
        return await self._run(*await self.prepare(script, **options))

    async def _run(self, place, job):
        async with place.lock():
            outcome = await run_lane(place, job)
        await place.release(job)
        return outcome

    async def hold(self, before="", after="", **options):
        """Start a lane, and wait until it stands between its two parts. Gives a way to end it."""
        latch = self.folder / "latches" / uuid.uuid4().hex
        latch.parent.mkdir(exist_ok=True)
        wait = f'echo holding; until [ -e "{latch}" ]; do sleep 0.02; done'
        place, job = await self.prepare(f"{before}\n{wait}\n{after}", **options)
        task = asyncio.create_task(self._run(place, job))
        await self.until_said("holding", job, task)

        async def finish():
            latch.touch()
            return await task

        return finish

    async def until_said(self, words, job, task):
        deadline = time.monotonic() + 60
        while words not in self.transcript(job):
            assert not task.done(), task.result()
            assert time.monotonic() < deadline
            await asyncio.sleep(0.01)

    def transcript(self, job=None):
        """Of the latest job, unless another is given."""
        path = Path((job or self.job).transcript)
        return path.read_text() if path.exists() else ""

    def processes(self):
        """Every living process that a lane started."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if self._mark.encode() in (entry / "environ").read_bytes():
                    found.append(int(entry.name))
            except OSError:
                continue
        return found


@pytest.fixture(params=BACKENDS)
def rig(request, tmp_path, monkeypatch):
    made = Rig(request.param, tmp_path, monkeypatch)
    yield made
    assert not made.processes()
