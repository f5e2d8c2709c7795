"""Lay edits over a pin's subject. They become trees of the pin, and touch no file of the user's."""

import errno
import glob
import shutil
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from pidexd.source.git import split_names
from pidexd.source.pin.objects import ABSENT, TreeDifference
from pidexd.source.pin.pin import Pin
from pidexd.source.pin.view import link_or_copy


async def copy_with_tree(source: Pin, pin: Pin, tree: str) -> None:
    """Make the empty `pin` a copy of `source`, with another of that pin's trees as its subject."""
    old = source.snapshot
    assert old
    repository = old.repository
    if repository.fetched:
        repository = replace(repository, fetched=str(pin.folder / "fetched"))
    pin.inputs = source.inputs
    pin.snapshot = replace(
        old, repository=repository, tree=tree, git_dir=f"{pin.folder}/git", is_mended=True
    )

    def copy() -> None:
        # These are written in place, so two pins must not share them.
        own = shutil.ignore_patterns("*.json", "size", "baseline", "index-*")
        shutil.copytree(source.folder, pin.folder, ignore=own, copy_function=link_or_copy)
        if old.baseline and not pin.storage.claim(pin.name, Path(old.baseline)):
            raise OSError(errno.ENOENT, "the files that it builds on have been pruned")

    await pin.on_disk(copy)


async def paths_in(pin: Pin, patch: bytes, folder: str = "") -> list[str]:
    """The files that a patch changes, from the top. Its own paths start at `folder`."""
    options = ("--numstat", "-z", f"--directory={folder}")
    listing = await pin.objects.git().run("apply", *options, stdin=patch)
    return [row.split("\t", 2)[2] for row in split_names(listing.stdout)]


async def patched_tree(
    pin: Pin, tree: str, patch: bytes, *, without: Collection[str], folder: str = ""
) -> str:
    """The tree with the patch applied, less its changes to the paths in `without`."""
    objects, index = pin.objects, pin.objects.new_index()
    await objects.git(GIT_INDEX_FILE=index).run("read-tree", tree)
    # Borrowing would touch the time of each object that the user's repository has already.
    git = objects.git(borrow=False, GIT_INDEX_FILE=index)
    options = ["--cached", "--whitespace=nowarn", f"--directory={folder}"]
    options += [f"--exclude={glob.escape(path)}" for path in without]
    await git.run("apply", *options, stdin=patch)
    return (await git.run("write-tree", "--missing-ok")).stdout.decode().strip()


async def subject_with(pin: Pin, differences: Iterable[TreeDifference]) -> str:
    """The subject's tree with just these changes."""
    assert pin.snapshot
    edits = {item.path: item.new if item.new.mode != ABSENT else None for item in differences}
    return await pin.objects.edited_tree(pin.snapshot.tree, edits)


async def patch_to(pin: Pin, tree: str, context: int, limit: int, old: str = "") -> bytes:
    """The start of the patch from `old`, or else the subject, to the tree, with full paths."""
    assert pin.snapshot
    options = ("-r", "--binary", "--no-renames", f"--unified={context}")
    old = old or pin.snapshot.tree
    return (await pin.objects.git().run("diff-tree", *options, old, tree, limit=limit)).stdout
