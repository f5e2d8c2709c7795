"""Keep what was built from other source from standing in for the subject.

Ignored build output is shown as it is on disk. That is sound only while the disk holds the subject,
and only if a build tool takes the subject's files to be at least as new as they are there.
"""

import contextlib
import os
import posixpath
import shutil
from collections.abc import Sequence

from anyio.to_thread import run_sync

from pidexd.records.job import Mount
from pidexd.records.run import OUTPUT_FOLDER
from pidexd.source.git import split_names
from pidexd.source.kinds import has_binary_ending, is_build_folder, is_dependency_folder
from pidexd.source.pin.pin import Pin


async def usable_ignored(pin: Pin, layers: Sequence[str]) -> list[str]:
    """The ignored paths that the view may show. It also renews outdated files in the top layer."""
    snapshot = pin.snapshot
    assert snapshot
    top = snapshot.repository.top
    ignored = [path.removesuffix("/") for path in snapshot.ignored]
    # Bytecode is compiled from other versions of the files, and there is too much of it to mount.
    ignored = [path for path in ignored if "__pycache__" not in path.split("/")]
    if not await run_sync(lambda: any(_may_be_built(f"{top}/{path}") for path in ignored)):
        return ignored
    written = await _write_times(pin)
    differing = await _differing(pin, written)
    await run_sync(_renew, layers, written, differing)
    if not differing:
        return ignored
    return await run_sync(lambda: [p for p in ignored if not _is_build_output(f"{top}/{p}")])


async def without_stale_builds(pin: Pin, mounts: list[Mount]) -> list[Mount]:
    """The view, less its build folders if the user has edited the source since it was made."""
    ignored = [path for mount in mounts for path in mount.ignored]
    builds = await run_sync(lambda: set(filter(_is_build_output, ignored)))
    if not builds or not await _differing(pin, await _write_times(pin)):
        return mounts
    return [mount for mount in mounts if mount.path not in builds]


def _is_build_output(path: str) -> bool:
    if os.path.isdir(path):
        return is_build_folder(path)
    return has_binary_ending(path) or os.access(path, os.X_OK)


def _may_be_built(path: str) -> bool:
    name = posixpath.basename(path)
    is_other = name.startswith(".") or name == OUTPUT_FOLDER or is_dependency_folder(path)
    return _is_build_output(path) or not is_other


async def _write_times(pin: Pin) -> dict[str, int]:
    """When each of the subject's files was last changed on disk."""
    snapshot = pin.snapshot
    assert snapshot
    listing = await pin.objects.git().run("ls-tree", "-r", "-z", "--name-only", snapshot.tree)

    def look() -> dict[str, int]:
        times = {}
        for path in split_names(listing.stdout):
            with contextlib.suppress(OSError):
                times[path] = os.lstat(f"{snapshot.repository.top}/{path}").st_ctime_ns
        return times

    return await run_sync(look)


async def _differing(pin: Pin, written: dict[str, int]) -> set[str]:
    """The files that may be other on disk than in the subject. No file is read to make sure."""
    snapshot = pin.snapshot
    assert snapshot
    pinned = await run_sync(os.stat, f"{snapshot.git_dir}/HEAD")
    paths = {path for path, time in written.items() if time > pinned.st_mtime_ns}
    if snapshot.source == "working-tree":
        return paths
    options = ("-z", "--name-only", "--ignore-submodules")
    if snapshot.source == "staged":
        git = pin.objects.user_git(pin.workspace, pin.objects.index_copy)
        done = await git.run("diff-files", *options)
    else:
        git = pin.objects.user_git(pin.workspace, None)
        done = await git.run("diff-index", *options, snapshot.revisions.head or "HEAD")
    return paths.union(split_names(done.stdout))


def _renew(layers: Sequence[str], written: dict[str, int], differing: set[str]) -> None:
    """The baseline's checkout serves many runs, so its files can be older than a later build."""
    baseline, changes = layers[0], layers[-1]
    checked_out = os.stat(baseline).st_mtime_ns
    for path in differing.union(path for path, time in written.items() if time > checked_out):
        old, new = f"{baseline}/{path}", f"{changes}/{path}"
        # A link on the way could lead out of either layer.
        is_plain = all(os.path.realpath(file) == file for file in (old, new))
        if is_plain and os.path.isfile(old) and not os.path.lexists(new):
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                os.makedirs(posixpath.dirname(new), exist_ok=True)
                shutil.copy(old, new)
