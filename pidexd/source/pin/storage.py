"""Where pins are kept on this machine, and how they are pruned.

A baseline is a full copy of one commit's tree: a pack, and a checkout once one is needed. A
run's folder holds only what its subject has beyond a baseline. So nothing is ever collected
from inside a repository: pruning removes whole folders.
"""

import contextlib
import hashlib
import os
import secrets
import time
from collections.abc import Collection
from pathlib import Path

from pidexd.core.files import locked, remove_tree, size_on_disk, sync_path, sync_tree

# The run's request, by which a fix has the mended subject reviewed as the first one was.
REQUEST_FILE = "request.json"
# A folder that no stored run owns yet may belong to a request that is being accepted.
_ABANDONED_SECONDS = 3600
_PRUNE_EVERY_SECONDS = 600
_TRASH = "trash-"


class PinStorage:
    """Every method works on the disk, so call it from a thread."""

    def __init__(self, private: str) -> None:
        self._root = Path(private, "pins")
        self._runs = self._root / "runs"
        self._baselines = self._root / "baselines"

    def folder(self, name: str) -> Path:
        return self._runs / name

    def baseline(self, common_dir: str, tree: str) -> Path:
        return self._baselines / f"{_repository_key(common_dir)}-{tree}"

    def baselines_of(self, common_dir: str) -> list[Path]:
        """The one that was used last comes first."""
        found = self._baselines.glob(f"{_repository_key(common_dir)}-*")
        return sorted(found, key=_last_used, reverse=True)

    def new_draft(self, *inner: str) -> Path:
        """A folder to fill and then rename, so that nobody meets a half-made one."""
        draft = self._root / f"draft-{secrets.token_hex(8)}"
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.joinpath(*inner).mkdir(parents=True)
        return draft

    def install(self, draft: Path, target: Path) -> None:
        """Another process may have made the same folder meanwhile, and then that one stays."""
        (draft / "size").write_text(str(size_on_disk(draft)))
        # After a power cut, later runs would otherwise trust a folder whose files are empty.
        sync_tree(draft)
        target.parent.mkdir(exist_ok=True)
        try:
            draft.rename(target)
        except OSError:
            remove_tree(draft)
            if not target.is_dir():
                raise
        sync_path(target.parent)
        (self._root / "pruned").unlink(missing_ok=True)

    def claim(self, name: str, baseline: Path) -> bool:
        """Keep the baseline for as long as the run's pin. False if it has just been pruned."""
        with locked(f"{self._root}/lock"):
            if not baseline.is_dir():
                return False
            os.utime(baseline)
            (self.folder(name) / "baseline").write_text(baseline.name)
            return True

    def sync(self, name: str) -> None:
        sync_tree(self.folder(name))
        sync_path(self._runs)
        sync_path(self._root)

    def finish(self, name: str, *, may_be_mended: bool = False) -> None:
        """Drop what only lanes needed. From now on the pin may be pruned."""
        folder = self.folder(name)
        with contextlib.suppress(OSError):
            spent = [*folder.glob("git/index-*"), folder / "texts.json"]
            if not may_be_mended:
                spent += [folder / "git/index", folder / REQUEST_FILE]
            for path in spent:
                path.unlink(missing_ok=True)
            size = size_on_disk(folder)
            (folder / "size").write_text(str(size))
            if size > 16 << 20:
                (self._root / "pruned").unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        remove_tree(self.folder(name))

    def is_due_for_pruning(self) -> bool:
        """After a while, and after anything large was added."""
        return _last_used(self._root / "pruned") < time.time() - _PRUNE_EVERY_SECONDS

    def prune(self, budget: int, before: float, unfinished: Collection[str]) -> None:
        """Remove pins that ended before then, and more while the rest exceed the budget.

        What an unfinished run needs stays, whatever its size.
        """
        if not self._root.is_dir():
            return
        with locked(f"{self._root}/lock"):
            (self._root / "pruned").touch()
            for path in self._surplus(budget, before, unfinished):
                # Renaming is quick, so the lock is not held while a large tree is removed.
                with contextlib.suppress(OSError):
                    path.rename(self._root / f"{_TRASH}{secrets.token_hex(8)}")
        abandoned = time.time() - _ABANDONED_SECONDS
        for path in self._root.iterdir():
            is_abandoned = path.name.startswith("draft-") and _last_used(path) < abandoned
            if is_abandoned or path.name.startswith(_TRASH):
                remove_tree(path)

    def _surplus(self, budget: int, before: float, unfinished: Collection[str]) -> list[Path]:
        runs = sorted(self._runs.glob("*"), key=_last_used)
        baseline_of = {run: self._baselines / _text(run / "baseline") for run in runs}
        ended = [
            run for run in runs if not run.name.startswith(tuple(unfinished)) and _has_ended(run)
        ]
        in_use = {baseline_of[run] for run in set(runs).difference(ended)}
        baselines = sorted(self._baselines.glob("*"), key=_last_used)
        idle = [baseline for baseline in baselines if baseline not in in_use]
        checkouts = [baseline / "checkout" for baseline in baselines]
        total = sum(map(_size, (*runs, *baselines, *checkouts)))
        surplus: dict[Path, None] = {}

        def drop(*paths: Path) -> None:
            nonlocal total
            total -= sum(_size(path) for path in paths if path not in surplus)
            surplus.update(dict.fromkeys(paths))

        def drop_unclaimed() -> None:
            claimed = {baseline for run, baseline in baseline_of.items() if run not in surplus}
            for baseline in idle:
                if baseline not in claimed and (total > budget or _last_used(baseline) < before):
                    drop(baseline / "checkout", baseline)

        drop(*(run for run in ended if _last_used(run) < before))
        drop_unclaimed()
        # A checkout goes before any pin does, because it can be made again.
        for baseline in idle:
            if total > budget:
                drop(baseline / "checkout")
        for run in ended:
            if total > budget:
                drop(run)
                drop_unclaimed()
        return list(surplus)


def _repository_key(common_dir: str) -> str:
    return hashlib.sha256(os.fsencode(common_dir)).hexdigest()[:16]


def _has_ended(run: Path) -> bool:
    return (run / "size").exists() or _last_used(run) < time.time() - _ABANDONED_SECONDS


def _last_used(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _size(folder: Path) -> int:
    return int(_text(folder / "size") or 0)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
