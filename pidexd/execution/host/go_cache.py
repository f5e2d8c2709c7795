"""Hand Go's build cache from one run of a proof's script to the next.

With an empty cache, each run would compile the standard library and every dependency again. The
user's own cache stays out of sight, since it holds other projects' code and test output.
"""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from pidexd.execution.fence.base import FenceSpec
from pidexd.records.job import LaneJob

_FOLDER = ".go-build"


def lend(job: LaneJob, spec: FenceSpec, found: Mapping[str, str]) -> dict[str, str]:
    """Move the cache into the job's own folder. Gives the variables to lay over those `found`."""
    if not (job.script and job.script.build_cache):
        return {}
    _move(spec.scratch.with_name(job.script.build_cache), spec.tmp / _FOLDER)
    # Without this flag, a test that passed once by chance would pass from the cache ever after.
    flags = f"{found.get('GOFLAGS', '')} -count=1".lstrip()
    return {"GOCACHE": str(spec.tmp / _FOLDER), "GOFLAGS": flags}


def take_back(job: LaneJob, spec: FenceSpec) -> None:
    if job.script and job.script.build_cache:
        _move(spec.tmp / _FOLDER, spec.scratch.with_name(job.script.build_cache))


def _move(old: Path, new: Path) -> None:
    # Most scripts make no cache, and one that is lost is only built again.
    with contextlib.suppress(OSError):
        if not old.is_symlink() and old.is_dir():
            old.rename(new)
