"""Lay a pin out on disk, for a fence that mounts it or for lanes that work in a copy."""

import contextlib
import os
import posixpath
import re
import secrets
import shutil
import stat
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from pidexd.core.files import remove_tree
from pidexd.records.job import Mount
from pidexd.records.run import OUTPUT_FOLDER
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.git import split_names
from pidexd.source.kinds import is_dependency_folder
from pidexd.source.pin.baselines import check_out, tree_of
from pidexd.source.pin.builds import usable_ignored
from pidexd.source.pin.inputs import copy_of
from pidexd.source.pin.objects import ABSENT, FOLDER, run_script
from pidexd.source.pin.pin import Pin

_MOST_MOUNTS = 100
_MOST_COPIED_FILES = 1000
_LARGEST_COPIED_FILE = 1024 * 1024
_PRIVATE_GIT_DIR = r"""
mkdir -p "$1/.git/objects/info" "$1/.git/refs" "$1/.git/info" "$1/$2" && cd "$1/.git" || exit
printf '%s\n' "$3" > HEAD && printf '%s\n' "$4/objects" > objects/info/alternates &&
printf '[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = %s\n' "$5" > config &&
echo agents.output > info/exclude || exit
[ ! -f "$4/shallow" ] || cp "$4/shallow" shallow
[ ! -f "$6" ] || cp "$6" index
"""


async def make_view(
    pin: Pin, folder: Path, on_checkout: Callable[[], Awaitable[None]], *, decrypted: bool
) -> list[Mount]:
    """Mounts that show the subject at the project's usual path. Their layers go in `folder`.

    With `decrypted`, files under any git filter are shown as they are on disk, and not only LFS's.
    """
    try:
        if not pin.snapshot:
            return await run_sync(_View(pin, folder, [pin.workspace.root]).of_inputs)
        await run_sync(_make_afresh, folder / "changes")
        layers = await _frozen_layers(pin, f"{folder}/changes", on_checkout)
        index = await _index_for_lanes(pin)
        on_disk = await _shown_from_disk(pin, decrypted)
        ignored = await usable_ignored(pin, layers)
        return await run_sync(_View(pin, folder, layers).of_snapshot, index, on_disk, ignored)
    except OSError as error:
        raise WorkspaceError(f"cannot lay out the subject in {folder}: {error}") from None


async def with_tree(pin: Pin, mounts: Sequence[Mount], tree: str) -> list[Mount]:
    """The subject's view, showing another tree or commit of the repository in its place.

    What differs becomes one more layer. Its files are new, so a build tool builds them again.
    """
    assert pin.snapshot
    by_path, top = {mount.path: mount for mount in mounts}, pin.snapshot.repository.top
    *below, extras = by_path[top].layers
    layer = Path(extras).with_name(f"tree-{secrets.token_hex(4)}")
    below.append(str(layer))
    try:
        await run_sync(_make_afresh, layer)
        await _write_differences(pin, pin.snapshot.tree, tree, str(layer))
    except OSError as error:
        raise WorkspaceError(f"cannot lay out {tree} in {layer}: {error}") from None
    for path, prefix in {pin.workspace.root: pin.prefix, top: ""}.items():
        # The uppermost layer holds the mount points, and stays on top.
        layers = [*await run_sync(_merged_folders, below, prefix), by_path[path].layers[-1]]
        by_path[path] = by_path[path].model_copy(update={"layers": layers})
    return list(by_path.values())


async def make_checkout(pin: Pin, top: str) -> None:
    """A whole copy of the subject, with a small git folder that borrows the user's history."""
    snapshot, objects = pin.snapshot, pin.objects
    assert snapshot
    repository, index = snapshot.repository, objects.new_index()
    head = snapshot.revisions.head or "ref: refs/heads/main"
    await objects.git(GIT_INDEX_FILE=index).run("read-tree", snapshot.tree)
    await run_script(objects.workspace, 'mkdir -m 700 "$1"', top)
    await objects.write_files(index, top)
    await run_script(
        objects.workspace,
        _PRIVATE_GIT_DIR,
        *(top, pin.prefix, head, repository.common_dir, repository.object_format, index),
    )


def link_dependencies(pin: Pin, top: str) -> None:
    """Let a checkout on this machine use the packages that are installed in the project."""
    assert pin.snapshot
    for path in (path.removesuffix("/") for path in pin.snapshot.ignored):
        if is_dependency_folder(path) and _is_free([top], path):
            with (
                contextlib.suppress(FileNotFoundError),
                open(f"{top}/.git/info/exclude", "a") as rules,
            ):
                os.symlink(f"{pin.snapshot.repository.top}/{path}", f"{top}/{path}")
                # The project's own rule may end in a slash, which matches no link.
                print(posixpath.basename(path), file=rules)


async def make_checkout_in_container(pin: Pin) -> str:
    """The project's folder in it. Artifacts go through a link, to where the fence expects them."""
    top = f"{pin.objects.folder}/checkout"
    folder = posixpath.normpath(f"{top}/{pin.prefix}")
    await run_script(pin.workspace, 'rm -rf "$1"', top)
    await make_checkout(pin, top)
    link, real = f"{folder}/{OUTPUT_FOLDER}", f"{pin.workspace.root}/{OUTPUT_FOLDER}"
    await run_script(pin.workspace, 'rm -rf "$1" && ln -s "$2" "$1"', link, real)
    return folder


async def _frozen_layers(
    pin: Pin, changes: str, on_checkout: Callable[[], Awaitable[None]]
) -> list[str]:
    """The baseline's checkout, and over it what the subject changes."""
    snapshot, objects = pin.snapshot, pin.objects
    assert snapshot
    layers, start, missing = [changes], snapshot.repository.empty_tree, set[str]()
    if snapshot.baseline:
        baseline = Path(snapshot.baseline)
        files, lacking = await check_out(pin.storage, objects, baseline, on_checkout)
        layers, start, missing = [files, changes], tree_of(baseline), set(lacking)
    await _write_differences(pin, start, snapshot.tree, changes, missing)
    return layers


async def _write_differences(
    pin: Pin, old: str, new: str, layer: str, missing: Collection[str] = ()
) -> None:
    """Fill a layer that turns the `old` tree, whose `missing` files are not there, into `new`."""
    objects = pin.objects
    differences = await objects.differences(old, new, "-t")
    entries = {d.path: d.new for d in differences if d.new.mode not in (ABSENT, FOLDER)}
    if missing:
        # The clone may have fetched them since the baseline was checked out.
        whole = await objects.differences(objects.repository.empty_tree, new)
        entries |= {item.path: item.new for item in whole if item.path in missing}
    if entries:
        await objects.write_files(await objects.index_of(entries), layer)
    if deleted := [item.path for item in differences if item.new.mode == ABSENT]:
        await run_sync(_hide, layer, deleted)


async def _shown_from_disk(pin: Pin, decrypted: bool) -> list[str]:
    """The working tree's files that tests may need, and for which the tree has only a stand-in."""
    snapshot = pin.snapshot
    assert snapshot
    if snapshot.source != "working-tree" or not snapshot.trusted:
        return []
    repository = snapshot.repository
    paths = [
        path for path, reason in snapshot.withheld.items() if reason in ("binary", "too-large")
    ]
    drivers = [name for name in repository.filters if decrypted or name == "lfs"]
    if pathspecs := [f":(attr:filter={name})" for name in drivers if re.fullmatch(r"[\w-]+", name)]:
        git = pin.objects.user_git(pin.workspace, pin.objects.index_copy)
        paths += split_names((await git.run(*repository.ls_files, "--", *pathspecs)).stdout)
    return paths


async def _index_for_lanes(pin: Pin) -> str:
    """The user's index as it was, or that of the commit under review."""
    snapshot, objects = pin.snapshot, pin.objects
    assert snapshot
    # The user's repository lacks a fix's blobs, so a lane's git must see those as edits on disk.
    if snapshot.source in ("commit", "range") and not snapshot.is_mended:
        await objects.git(GIT_INDEX_FILE=objects.index_copy).run("read-tree", snapshot.tree)
    return objects.index_copy


def _hide(layer: str, paths: Sequence[str]) -> None:
    """An overlay takes the character device 0:0 for a deletion."""
    for path in sorted(paths):
        if _is_plain(path) and _is_free([layer], path):
            os.makedirs(posixpath.dirname(f"{layer}/{path}"), exist_ok=True)
            os.mknod(f"{layer}/{path}", stat.S_IFCHR, 0)


class _View:
    """Adds what is no part of the tree: ignored files, git's folder and the inputs."""

    def __init__(self, pin: Pin, folder: Path, layers: list[str]) -> None:
        self._pin = pin
        self._root = pin.workspace.root
        self._top = pin.snapshot.repository.top if pin.snapshot else self._root
        self._folder = folder
        self._layers = layers
        # The uppermost layer, with mount points and copies of small files.
        self._extras = folder / "extras"
        self._mounts: dict[str, list[str]] = {}
        self._copied = 0
        self._ignored: list[str] = []

    def of_inputs(self) -> list[Mount]:
        if not self._pin.inputs:
            return []
        _make_afresh(self._extras)
        self._mounts[self._root] = [self._root, str(self._extras)]
        self._add_inputs()
        return self._finished()

    def of_snapshot(
        self, index: str, on_disk: Sequence[str], ignored: Sequence[str]
    ) -> list[Mount]:
        snapshot, prefix = self._pin.snapshot, self._pin.prefix
        assert snapshot
        _make_afresh(self._extras)
        (self._extras / prefix).mkdir(parents=True, exist_ok=True)
        self._mounts[self._top] = [*self._layers, str(self._extras)]
        if prefix:
            inner = _merged_folders(self._layers, prefix.removesuffix("/"))
            self._mounts[self._root] = [*inner, str(self._extras / prefix)]
        self._add_git(index)
        if snapshot.trusted:
            # It may not exist yet, but the adjudicator must find the lanes' reviews there.
            output = f"{self._root}/{OUTPUT_FOLDER}"
            if self._can_cover(prefix + OUTPUT_FOLDER):
                self._mount_live(output, self._extras / prefix / OUTPUT_FOLDER, stat.S_IFDIR)
        for path in snapshot.nested:
            self._add_live(path, over_the_subject=True)
        for path in ignored:
            self._add_live(path)
        # An ignored file may have the name of one that the subject has, and is then not shown.
        self._ignored = [f"{self._top}/{p}" for p in ignored if os.path.lexists(self._extras / p)]
        for path in on_disk:
            self._add_live(path, over_the_subject=True)
        self._add_inputs()
        return self._finished()

    def _finished(self) -> list[Mount]:
        ignored = {self._top: self._ignored}
        return [
            Mount(path=path, layers=layers, ignored=ignored.get(path, []))
            for path, layers in sorted(self._mounts.items())
        ]

    def _add_git(self, index: str) -> None:
        """HEAD and the index stay as they were, so that a lane's `git diff` shows the subject."""
        snapshot = self._pin.snapshot
        assert snapshot
        git_dir, head = snapshot.repository.git_dir, snapshot.revisions.head
        if not git_dir:
            return
        layer = self._folder / "git"
        _make_afresh(layer)
        # With the reftable format, HEAD is not read from this file.
        if head and not os.path.isdir(f"{git_dir}/reftable"):
            (layer / "HEAD").write_text(f"{head}\n")
        if os.path.exists(index):
            link_or_copy(index, layer / "index")
        self._mounts[git_dir] = [git_dir, str(layer)]
        if fetched := snapshot.repository.fetched:
            common_dir = snapshot.repository.common_dir
            self._mounts.setdefault(common_dir, [common_dir]).insert(1, fetched)
        if is_within(git_dir, self._top):
            (self._extras / posixpath.relpath(git_dir, self._top)).mkdir(parents=True)
        if git_dir != f"{self._top}/.git":
            (self._extras / ".git").write_text(f"gitdir: {git_dir}\n")

    def _add_live(self, path: str, *, over_the_subject: bool = False) -> None:
        live, point = f"{self._top}/{path}", self._extras / path
        is_covered = any(is_within(live, m) and not is_within(self._root, m) for m in self._mounts)
        if is_covered or not path.isprintable() or not os.path.lexists(live):
            return
        is_folder = os.path.isdir(live) and not os.path.islink(live)
        may_cover = over_the_subject and self._can_cover(
            path if is_folder else posixpath.dirname(path)
        )
        if not (may_cover or _is_free(self._layers, path)) or point.is_symlink():
            return
        # A file that vanishes meanwhile, or cannot be read, is simply not shown.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            info = os.lstat(live)
            point.parent.mkdir(parents=True, exist_ok=True)
            is_small = info.st_size <= _LARGEST_COPIED_FILE and self._copied < _MOST_COPIED_FILES
            if stat.S_ISLNK(info.st_mode) or (stat.S_ISREG(info.st_mode) and is_small):
                shutil.copy2(live, point, follow_symlinks=False)
                self._copied += 1
            elif len(self._mounts) < _MOST_MOUNTS:
                self._mount_live(live, point, info.st_mode)

    def _can_cover(self, path: str) -> bool:
        """Whether a folder can be mounted there: the subject has a folder there, or nothing."""
        return bool(_merged_folders(self._layers, path)) or _is_free(self._layers, path)

    def _mount_live(self, live: str, point: Path, mode: int) -> None:
        if stat.S_ISDIR(mode):
            point.mkdir(exist_ok=True)
            self._mounts[live] = [live]
        elif stat.S_ISREG(mode):
            point.touch()
            self._mounts[live] = [live]

    def _add_inputs(self) -> None:
        for item in self._pin.inputs:
            copy = copy_of(self._pin.folder, item)
            if item.is_cut or not item.path.isprintable():
                continue
            if not is_within(item.path, self._root):
                if len(self._mounts) < _MOST_MOUNTS and os.path.isfile(item.path):
                    self._mounts[item.path] = [str(copy)]
                continue
            mount = max(path for path in self._mounts if is_within(item.path, path))
            relative = posixpath.relpath(item.path, self._top)
            if mount == item.path:
                self._mounts[mount] = [str(copy)]
            elif mount != self._root:
                layer = self._extras / posixpath.relpath(mount, self._top)
                self._mounts[mount] = [mount, str(layer)]
                self._place(copy, relative)
            elif not self._pin.snapshot or _is_free(self._layers, relative):
                self._place(copy, relative)

    def _place(self, copy: Path, relative: str) -> None:
        target = self._extras / relative
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(copy, target)
        with contextlib.suppress(OSError):
            shutil.copymode(f"{self._top}/{relative}", target)


def _merged_folders(layers: Sequence[str], path: str) -> list[str]:
    """The folders that an overlay of the layers would merge at the path, bottom first."""
    folders = list(layers)
    for name in filter(None, path.split("/")):
        inner: list[str] = []
        for folder in reversed(folders):
            mode = _mode(f"{folder}/{name}")
            if mode and not stat.S_ISDIR(mode):
                break
            if mode:
                inner.insert(0, f"{folder}/{name}")
        folders = inner
    return folders


def _is_free(layers: Sequence[str], path: str) -> bool:
    """Whether the layers show nothing at the path, and no file or link above it."""
    folders = list(layers)
    names = path.split("/")
    for depth, name in enumerate(names, 1):
        mode = next(filter(None, (_mode(f"{folder}/{name}") for folder in reversed(folders))), 0)
        if not mode:
            return True
        if stat.S_ISCHR(mode):
            # In one layer alone, nothing can be put below a deletion.
            return len(layers) > 1
        if not stat.S_ISDIR(mode) or depth == len(names):
            return False
        folders = _merged_folders(folders, name)
    return False


def _is_plain(path: str) -> bool:
    """A crafted tree can hold any name."""
    return {"", ".", "..", ".git"}.isdisjoint(path.split("/"))


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0


def _make_afresh(folder: Path) -> None:
    remove_tree(folder)
    folder.mkdir(parents=True)


def link_or_copy(source: str, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
