"""Let the runs of a proof's script share what Go compiled in the first of them.

With an empty cache, each run would compile the standard library and every dependency again. The
user's own cache stays out of sight, since it holds other projects' code and test output.

The cache is sealed as soon as a run ends by itself, and what later runs write to it is thrown away.
Otherwise a script could count its runs there, and so fail and pass as a true proof does.
"""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path

from pidexd.core.files import size_on_disk
from pidexd.execution.fence.base import FenceSpec

_FOLDER = ".go-build"


def lend(name: str, spec: FenceSpec, found: Mapping[str, str]) -> tuple[FenceSpec, dict[str, str]]:
    """Give the job the cache of this name. Also gives the variables to lay over those `found`."""
    assert spec.isolation
    sealed, unfinished = _places(name, spec.tmp)
    if sealed.exists():
        cache, shown = str(sealed), spec.isolation
        readable, caches = [*shown.readable, cache], [*shown.caches, cache]
        isolation = dataclasses.replace(shown, readable=readable, caches=caches)
        spec = dataclasses.replace(spec, isolation=isolation)
    else:
        cache = str(spec.tmp / _FOLDER)
        _move(unfinished, spec.tmp / _FOLDER)
    # Without this flag, a test that passed once by chance would pass from the cache ever after.
    flags = f"{found.get('GOFLAGS', '')} -count=1".lstrip()
    return spec, {"GOCACHE": cache, "GOFLAGS": flags}


def take_back(name: str, tmp: Path, has_ended: bool) -> int:
    """Keep the cache that the job with this folder has filled, and give its size in MiB."""
    sealed, unfinished = _places(name, tmp)
    size = size_on_disk(tmp / _FOLDER) >> 20
    _move(tmp / _FOLDER, sealed if has_ended else unfinished)
    return size


def _places(name: str, tmp: Path) -> tuple[Path, Path]:
    return tmp.parent.with_name(name), tmp.parent.with_name(f"{name}-unfinished")


def _move(old: Path, new: Path) -> None:
    # Most scripts make no cache, and one that is lost is only built again.
    with contextlib.suppress(OSError):
        if not old.is_symlink() and old.is_dir() and not new.exists():
            old.rename(new)
