"""Find out whether the frozen view, proofs and untrusted lanes work here, by running each."""

import os
import stat
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.files import remove_tree
from pidexd.execution.fence.choice import FenceChooser
from pidexd.execution.host.place import HostPlace
from pidexd.execution.lifecycle import run_isolated, run_lane
from pidexd.execution.locks import WorkspaceLocks
from pidexd.execution.scratch import scratch_for
from pidexd.execution.script import as_lane_job
from pidexd.records.job import IsolatedJob, Mount
from pidexd.records.run import Run
from pidexd.source.base import WorkspaceError

FEATURES = ("frozen view", "proofs", "untrusted")
_SEES_THE_PIN = "test -e pinned && ! test -e deleted && ! test -e live && echo seen"


async def try_features(places: Places, settings: Settings) -> dict[str, str | None]:
    """For each feature, why it does not work, or None if it does."""
    name = f"probe-{os.getpid()}-{os.urandom(4).hex()}"
    folder = await run_sync(scratch_for, None, places, settings) / f"{name}-project"
    try:
        view = await run_sync(_make_project, folder)
        place = HostPlace(view.path, places, settings, FenceChooser(), WorkspaceLocks())
        await place.prepare(Run(project=view.path, trigger="after-implementation"))
        if not place.private_view:
            return dict.fromkeys(FEATURES, await place.why_no_isolation())
        job = IsolatedJob(name=name, workspace=view.path, view=[view], script=_SEES_THE_PIN)
        return {
            "frozen view": await _try_lane(place, job, untrusted=False),
            "proofs": await _try_proof(place, job),
            "untrusted": await _try_lane(place, job, untrusted=True),
        }
    except (WorkspaceError, OSError) as error:
        return dict.fromkeys(FEATURES, str(error))
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(remove_tree, folder)


def _make_project(folder: Path) -> Mount:
    for path in ("workspace/live", "base/deleted", "change/pinned"):
        (folder / path).parent.mkdir(parents=True)
        (folder / path).touch()
    os.mknod(folder / "change/deleted", stat.S_IFCHR, 0)
    return Mount(path=f"{folder}/workspace", layers=[f"{folder}/base", f"{folder}/change"])


async def _try_lane(place: HostPlace, script: IsolatedJob, *, untrusted: bool) -> str | None:
    job = as_lane_job(script).model_copy(
        update={
            "script": None,
            "untrusted": untrusted,
            "command": ["/bin/sh", "-c", script.script],
            "max_artifact_bytes": 1024,
            "max_manifest_files": 100,
        }
    )
    try:
        outcome = await run_lane(place, job)
    finally:
        with anyio.CancelScope(shield=True):
            await place.release(job)
    return None if outcome.status == "success" else outcome.message


async def _try_proof(place: HostPlace, script: IsolatedJob) -> str | None:
    try:
        result = await run_isolated(place, script)
    except WorkspaceError as error:
        return error.message
    if result.exit_code == 0:
        return None
    return f"a trial proof failed: {result.limit or result.output}"
