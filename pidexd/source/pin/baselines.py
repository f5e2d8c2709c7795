"""Choose or make the full copy of a tree that a pin builds on, and check it out."""

import json
import weakref
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from pidexd.core.files import remove_tree
from pidexd.source.pin.objects import Objects
from pidexd.source.pin.storage import PinStorage

# Each run stores, and writes out, the files in which its subject differs from the baseline.
_MOST_DIFFERENCES = 500
_MOST_TRIED = 3
_locks: weakref.WeakValueDictionary[str, anyio.Lock] = weakref.WeakValueDictionary()


def tree_of(baseline: Path) -> str:
    return baseline.name.rpartition("-")[2]


async def choose_baseline(storage: PinStorage, objects: Objects, name: str, tree: str) -> Path:
    """One that is near the tree, claimed for the pin of that name."""
    common_dir = objects.repository.common_dir
    exact = storage.baseline(common_dir, tree)
    if await run_sync(storage.claim, name, exact):
        return exact
    # A burst of requests waits for one copy, instead of making one each.
    async with _locks.setdefault(common_dir, anyio.Lock()):
        for baseline in (await run_sync(storage.baselines_of, common_dir))[:_MOST_TRIED]:
            if await _is_near(objects, baseline, tree) and await run_sync(
                storage.claim, name, baseline
            ):
                return baseline
        while not await run_sync(storage.claim, name, exact):
            draft = await run_sync(storage.new_draft, "objects", "pack")
            try:
                await objects.copy_in([tree], known=None, into=f"{draft}/objects")
                await run_sync(storage.install, draft, exact)
            finally:
                await _remove(draft)
    return exact


async def check_out(
    storage: PinStorage, objects: Objects, baseline: Path, on_start: Callable[[], Awaitable[None]]
) -> tuple[str, list[str]]:
    """The folder with the baseline's files, and the files that a partial clone could not give."""
    checkout = baseline / "checkout"
    async with _locks.setdefault(str(checkout), anyio.Lock()):
        if not await anyio.Path(checkout).is_dir():
            await on_start()
            draft = await run_sync(storage.new_draft, "files")
            try:
                index = objects.new_index()
                await objects.git(GIT_INDEX_FILE=index).run("read-tree", tree_of(baseline))
                missing = await objects.write_files(index, f"{draft}/files")
                await anyio.Path(draft, "missing.json").write_text(json.dumps(missing))
                await run_sync(storage.install, draft, checkout)
            finally:
                await _remove(draft)
    return f"{checkout}/files", json.loads(await anyio.Path(checkout, "missing.json").read_bytes())


async def _is_near(objects: Objects, baseline: Path, tree: str) -> bool:
    beside = Objects(objects.workspace, objects.folder, objects.repository, f"{baseline}/objects")
    done = await beside.git().run(
        "diff-tree", "-r", "-z", "--name-only", tree_of(baseline), tree, accept=(0, 128)
    )
    return not done.exit_code and done.stdout.count(b"\0") <= _MOST_DIFFERENCES


async def _remove(draft: Path) -> None:
    with anyio.CancelScope(shield=True):
        await run_sync(remove_tree, draft)
