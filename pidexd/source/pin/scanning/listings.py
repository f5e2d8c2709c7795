"""Two listings that a scan needs, each got with as little work as a large tree allows."""

import os
import re
from typing import NamedTuple

from anyio.to_thread import run_sync

from pidexd.source.command import together
from pidexd.source.git import Git, split_names
from pidexd.source.pin.objects import null_separated
from pidexd.source.repository import Repository

# The rows of `ls-files --stage -v` that are not plain files which git watches.
_SPECIAL_ROW = re.compile(rb"\0(?!H 1[02]|S 04)(\w) (\d+) (\w+) 0\t([^\0]*)")
_MOST_NAMED_FOLDERS = 200
_MOST_REMEMBERED = 16
_CHECKSUM_BYTES = 32


class Untracked(NamedTuple):
    # A nested repository is one entry, which ends in a slash.
    new: list[str]
    # So is a folder that is ignored whole.
    ignored: list[str]


class IndexRow(NamedTuple):
    tag: str
    mode: str
    id: str
    path: str


_rows_by_index: dict[object, list[IndexRow]] = {}


async def list_untracked(git: Git, repository: Repository) -> Untracked:
    """The tree is walked once. Only folders that are new, and not ignored, are walked again.

    This misses a folder that has taken the place of a tracked file, which `walk_twice` does not.
    """
    if not repository.git_dir:
        return await walk_twice(git, repository)
    listed = split_names((await git.run(*repository.ls_files, "--others", "--directory")).stdout)
    if not listed:
        return Untracked([], [])
    # With its slash, a folder would match `folder/*` or its own .gitignore's `*`, though a later
    # `!` line brings files back.
    matched = await matching_ignore_rules(git, [path.removesuffix("/") for path in listed])
    ignored = {path for path in listed if path.removesuffix("/") in matched}
    files = [path for path in listed if path not in ignored and not path.endswith("/")]
    folders = [path for path in listed if path not in ignored and path.endswith("/")]
    if len(folders) > _MOST_NAMED_FOLDERS:
        return await walk_twice(git, repository)
    inside = await walk_twice(git, repository, *folders) if folders else Untracked([], [])
    return Untracked(sorted([*files, *inside.new]), sorted([*ignored, *inside.ignored]))


async def matching_ignore_rules(git: Git, paths: list[str]) -> set[str]:
    # "./" keeps a leading colon from being read as pathspec magic.
    names = null_separated([f"./{path}" for path in paths])
    done = await git.run("check-ignore", "--no-index", "--stdin", "-z", stdin=names, accept=(0, 1))
    return {name.removeprefix("./") for name in split_names(done.stdout)}


async def list_ignored(git: Git, repository: Repository, *pathspecs: str) -> list[str]:
    options = "--others", "--ignored", "--exclude-standard", "--directory"
    return split_names((await git.run(*repository.ls_files, *options, "--", *pathspecs)).stdout)


async def list_new(git: Git, repository: Repository, *pathspecs: str) -> list[str]:
    options = "--others", "--exclude-standard"
    return split_names((await git.run(*repository.ls_files, *options, "--", *pathspecs)).stdout)


async def special_rows(git: Git, repository: Repository, *, on_host: bool) -> list[IndexRow]:
    """The index's submodules, and the files that git was told not to watch."""
    index = git.environment.get("GIT_INDEX_FILE", f"{repository.git_dir}/index")
    version = await run_sync(_version_of, index) if on_host and repository.git_dir else None
    if version in _rows_by_index:
        return _rows_by_index[version]
    listing = b"\0" + (await git.run(*repository.ls_files, "--stage", "-v")).stdout

    def read() -> tuple[list[IndexRow], bool]:
        rows = [IndexRow(*map(os.fsdecode, row)) for row in _SPECIAL_ROW.findall(listing)]
        return rows, version is not None and version == _version_of(index)

    rows, is_current = await run_sync(read)
    # A sparse checkout's rows are too many to keep.
    if is_current and len(rows) <= _MOST_NAMED_FOLDERS:
        if len(_rows_by_index) >= _MOST_REMEMBERED:
            _rows_by_index.clear()
        _rows_by_index[version] = rows
    return rows


async def walk_twice(git: Git, repository: Repository, *folders: str) -> Untracked:
    named = [f":(literal){folder}" for folder in folders]
    return Untracked(
        *await together(list_new(git, repository, *named), list_ignored(git, repository, *named))
    )


def _version_of(index: str) -> object:
    """An index ends in a checksum, unless that is switched off; then its time tells."""
    try:
        with open(index, "rb") as file:
            file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
            info = os.fstat(file.fileno())
            return file.read(), info.st_size, info.st_mtime_ns
    except OSError:
        return None
