"""One run's pinned subject: make it, open it again, and read files from it."""

import contextlib
import functools
import json
import os
import posixpath
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import anyio
from anyio.to_thread import run_sync

from pidexd.core.errors import PidexdError, StorageError, UsageError
from pidexd.records.run import OUTPUT_FOLDER
from pidexd.source.base import Workspace, is_within
from pidexd.source.fetch import link_tree
from pidexd.source.git import Git, NotARepositoryError, split_names
from pidexd.source.host import HostWorkspace
from pidexd.source.pin.attributes import tree_attributes
from pidexd.source.pin.baselines import choose_baseline
from pidexd.source.pin.inputs import MAX_INPUT_BYTES, Input, copy_of, describe_inputs, keep_inputs
from pidexd.source.pin.objects import Objects, run_script
from pidexd.source.pin.scanning.scan import LeftOut
from pidexd.source.pin.secrets import secrets_among
from pidexd.source.pin.snapshot import (
    IgnoredProjectError,
    MayAppear,
    Snapshot,
    Snapshotter,
    TooLargeToPinError,
)
from pidexd.source.pin.storage import PinStorage
from pidexd.source.repository import Repository, find_repository
from pidexd.source.revisions import Revisions, Selection

_RECORD = "pin.json"
_FIND_SPARE_FOLDER = "if [ -w /tmp ]; then printf /tmp; else printf /dev/shm; fi"
# An image need not have `sync`.
_SYNC_FOLDER = 'if command -v sync > /dev/null; then find "$1" -exec sync {} +; fi'

T = TypeVar("T")

# Makes the rule for a project that has this path in its repository.
LeftOutIn = Callable[[str], Awaitable[LeftOut]]


@dataclass
class Pin:
    storage: PinStorage
    # The run's id; in a batch, followed by the number of the workspace.
    name: str
    # The live project.
    workspace: Workspace
    inputs: list[Input] = field(default_factory=list)
    # None if the inputs alone are pinned.
    snapshot: Snapshot | None = None
    # Whether any live file may be read, or only a tracked one.
    trusted: bool = True

    @classmethod
    async def open(
        cls, storage: PinStorage, name: str, workspace: Workspace, *, trusted: bool = True
    ) -> "Pin | None":
        """None if the run has no pin, or it was pruned."""
        try:
            record = json.loads(await anyio.Path(storage.folder(name), _RECORD).read_bytes())
        except (OSError, ValueError):
            return None
        pin = cls(storage, name, workspace, [Input(**item) for item in record["inputs"]])
        pin.trusted = trusted
        if fields := record["snapshot"]:
            fields["repository"] = Repository(**fields["repository"])
            fields["revisions"] = Revisions(**fields["revisions"])
            pin.snapshot = Snapshot(**fields)
        return pin

    @property
    def folder(self) -> Path:
        return self.storage.folder(self.name)

    @property
    def on_host(self) -> bool:
        return isinstance(self.workspace, HostWorkspace)

    @property
    def prefix(self) -> str:
        return self.snapshot.repository.prefix if self.snapshot else ""

    @property
    def objects(self) -> Objects:
        snapshot = self.snapshot
        assert snapshot
        baseline = f"{snapshot.baseline}/objects" if snapshot.baseline else None
        return Objects(self._objects_place, snapshot.git_dir, snapshot.repository, baseline)

    async def pin_inputs(self, paths: Sequence[str]) -> None:
        contents = await self.workspace.read_inputs(paths, MAX_INPUT_BYTES)

        def keep() -> None:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.inputs = describe_inputs(contents, self.workspace.root, on_host=self.on_host)
            keep_inputs(self.folder, self.inputs, contents)

        await self.on_disk(keep)

    async def pin_code(
        self,
        selection: Selection,
        left_out: LeftOutIn,
        *,
        trusted: bool = True,
        lasting: bool = True,
    ) -> None:
        """A pin that is not `lasting` borrows from the user's repository instead of copying it.

        `snapshot` stays None for a folder outside git that is in a container, or very large.
        """
        root = self.workspace.root
        take = functools.partial(self._take, selection, left_out, trusted, lasting)
        try:
            self.snapshot = await take(await find_repository(Git(self.workspace)))
        except (NotARepositoryError, IgnoredProjectError):
            if selection.base or selection.source != "working-tree":
                asked = "base" if selection.base else selection.source
                raise UsageError(f"{asked}: {root} is not a git repository") from None
            if self.on_host:
                with contextlib.suppress(TooLargeToPinError):
                    self.snapshot = await take(Repository(top=root))

    async def _take(
        self,
        selection: Selection,
        left_out: LeftOutIn,
        trusted: bool,
        lasting: bool,
        repository: Repository,
    ) -> Snapshot:
        git_dir = f"{self.folder}/git"
        if not self.on_host:
            spare = await run_script(self.workspace, _FIND_SPARE_FOLDER)
            git_dir = f"{os.fsdecode(spare)}/pidexd-pin-{self.name}"
        if selection.fetched:
            kept = self.folder / "fetched"
            await self.on_disk(functools.partial(link_tree, selection.fetched, kept))
            repository = replace(repository, fetched=str(kept), is_shallow=False)
        objects = Objects(self._objects_place, git_dir, repository)
        taker = Snapshotter(
            self.workspace, objects, await left_out(repository.prefix), self.on_host, trusted
        )
        if lasting and self.on_host:
            taker.choose_baseline = functools.partial(
                choose_baseline, self.storage, objects, self.name
            )
        try:
            return await taker.take(selection)
        except IgnoredProjectError:
            await run_script(self.workspace, 'rm -rf "$1"', git_dir)
            raise

    async def moved_paths(
        self, left_out: LeftOutIn, may_appear: MayAppear | None = None
    ) -> list[str]:
        """The inputs and the project's files that are no longer as they were pinned."""
        moved = []
        try:
            names = [item.name for item in self.inputs]
            contents = await self.workspace.read_inputs(names, MAX_INPUT_BYTES)
        except UsageError:
            contents = {}
        if self.inputs:
            describe = functools.partial(describe_inputs, on_host=self.on_host)
            now = await run_sync(describe, contents, self.workspace.root)
            moved = [item.name for item in self.inputs if item not in now]
        snapshot = self.snapshot
        if snapshot and snapshot.source in ("working-tree", "staged"):
            taker = Snapshotter(
                self.workspace,
                self.objects,
                await left_out(self.prefix),
                self.on_host,
                snapshot.trusted,
            )
            paths = await taker.moved_paths(snapshot, may_appear)
            moved += [path.removeprefix(self.prefix) for path in paths]
        return list(dict.fromkeys(moved))

    async def read(
        self, paths: Collection[str], limit: int, *, from_top: bool = False
    ) -> dict[str, bytes]:
        """The first `limit` bytes of each path that is a file, as lanes see it.

        Paths start at the project, or with `from_top` at the top of its repository.
        """
        found = {}
        if self.snapshot:
            found = await self._read_tree(self.snapshot.tree, paths, limit, from_top)
        if from_top and self.snapshot:
            return found
        pinned = {item.path: item for item in self.inputs if not item.is_cut}
        for path in paths:
            item = pinned.get(posixpath.join(self.workspace.root, path))
            if item and path not in found:
                found[path] = (await self.read_input(item))[:limit]
        live = [path for path in paths if path not in found and self._is_live(path)]
        # Most requests look for rule files that are not there, and then git need not be asked.
        present = set(await self.workspace.read(live, 1))
        return found | await self.workspace.read(present - await self._off_limits(present), limit)

    async def read_outside(self, paths: Collection[str], limit: int) -> dict[str, bytes]:
        """Read pinned files by paths that leave the project. A lane must not choose these."""
        names = {posixpath.normpath(self.prefix + path): path for path in paths}
        found = await self.read(names, limit, from_top=True) if names and self.snapshot else {}
        return {names[name]: data for name, data in found.items()}

    async def read_base(
        self, paths: Collection[str], limit: int, *, from_top: bool = False
    ) -> dict[str, bytes]:
        if not self.snapshot:
            return {}
        return await self._read_tree(self.snapshot.base_tree, paths, limit, from_top)

    async def read_rules(self, paths: Collection[str], limit: int) -> dict[str, bytes]:
        """Read from the tree whose rules judge the change. Paths start at its top."""
        if not self.snapshot:
            return {}
        return await self._read_tree(self.snapshot.rules_tree, paths, limit, from_top=True)

    async def read_input(self, item: Input) -> bytes:
        return await anyio.Path(copy_of(self.folder, item)).read_bytes()

    async def paths(self) -> list[str]:
        """Every file of the project in the subject."""
        if not self.snapshot:
            return []
        listing = await self.objects.git().run(
            "ls-tree", "-r", "-z", "--name-only", self.snapshot.tree, "--", self.prefix or "."
        )
        return [path.removeprefix(self.prefix) for path in split_names(listing.stdout)]

    async def without_content(self, paths: Collection[str]) -> set[str]:
        """Those for which the subject holds a filter's output or a stand-in, and not their text."""
        off_limits = await self._off_limits(paths)
        if not self.snapshot:
            return off_limits
        full = {self.prefix + path: path for path in paths if _is_in_a_tree(path)}
        attributes = await tree_attributes(self.objects, self.snapshot.base_tree, full)
        withheld = self.snapshot.withheld
        return off_limits | {
            path for name, path in full.items() if name in withheld or attributes.filter(name)
        }

    async def discard(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.remove_from_container()
            await run_sync(self.storage.remove, self.name)

    @property
    def _objects_place(self) -> Workspace:
        """On the host a pin can be read after its project has gone."""
        return HostWorkspace(str(self.folder)) if self.on_host else self.workspace

    async def remove_from_container(self) -> None:
        if self.snapshot and not self.on_host:
            with contextlib.suppress(PidexdError):
                await run_script(self.workspace, 'rm -rf "$1"', self.snapshot.git_dir)

    async def _off_limits(self, paths: Collection[str]) -> set[str]:
        """The live files that may be out of an isolated lane's sight, whether they exist or not.

        Checking its quotes against one would let it test guesses at a secret.
        """
        root, inputs = self.workspace.root, {item.path for item in self.inputs}
        live = {p for p in paths if self._is_live(p) and posixpath.join(root, p) not in inputs}
        if not live:
            return set()
        inside = {path for path in live if _is_in_a_tree(path)}
        plain = await run_sync(
            lambda: {p for p in inside if os.path.realpath(f"{root}/{p}") == f"{root}/{p}"}
        )
        git = Git(self.workspace)
        seen = await git.tracked(plain)
        if self.trusted:
            # A pipeline's plans lie there, although it is ignored.
            seen |= {path for path in plain if is_within(path, OUTPUT_FOLDER)}
            new = plain - seen - await git.ignored(plain - seen)
            seen |= new.difference(await secrets_among(self.workspace, root, new))
        return live - seen

    def _is_live(self, path: str) -> bool:
        """Whether lanes see the path as it is now, because the subject does not cover it."""
        if not self.snapshot:
            return True
        folders = (*self.snapshot.ignored, *self.snapshot.nested, self.prefix + OUTPUT_FOLDER)
        full = posixpath.normpath(self.prefix + path)
        return any(is_within(full, folder.removesuffix("/")) for folder in folders)

    async def _read_tree(
        self, tree: str, paths: Collection[str], limit: int, from_top: bool
    ) -> dict[str, bytes]:
        prefix = "" if from_top else self.prefix
        names = {p: f"{tree}:{prefix}{posixpath.normpath(p)}" for p in paths if _is_in_a_tree(p)}
        objects = self.objects
        found = await objects.look_up(set(names.values()), "--follow-symlinks")
        blobs = {p: f for p, n in names.items() if (f := found.get(n)) and f.type == "blob"}
        contents = await objects.read(blobs.values(), limit)
        return {path: contents[blob.id] for path, blob in blobs.items() if blob.id in contents}

    def save(self) -> None:
        """Until this has been called, the pin cannot be opened again."""
        snapshot = asdict(self.snapshot) if self.snapshot else None
        record = {"inputs": list(map(asdict, self.inputs)), "snapshot": snapshot}
        (self.folder / _RECORD).write_text(json.dumps(record))

    async def sync(self) -> None:
        """Make the saved pin survive a power cut, as the run that is accepted with it does."""
        await self.on_disk(lambda: self.storage.sync(self.name))
        if self.snapshot and not self.on_host:
            await run_script(self.workspace, _SYNC_FOLDER, self.snapshot.git_dir)

    async def on_disk(self, write: Callable[[], T]) -> T:
        try:
            return await run_sync(write)
        except OSError as error:
            raise StorageError(f"cannot write {self.folder}: {error.strerror}") from None


def _is_in_a_tree(path: str) -> bool:
    """A lane may cite any text as a file."""
    first = posixpath.normpath(path).partition("/")[0]
    return first not in ("", ".", "..") and not re.search("[\0\ud800-\udc7f\udd00-\udfff]", path)
