"""What git's index lists. A refresh rewrites the file but leaves the listing alone."""

import os
import re
from collections.abc import Collection, Mapping, Sequence

from pidexd.source.base import Completed
from pidexd.source.git import Git
from pidexd.source.host import HostWorkspace

_LIST = ("ls-files", "-z", "--stage", "-v")
_ROW = re.compile(rb"(\w) \d+ (\w+) \d\t([^\0]*)\0")
_SUBMODULE = re.compile(rb" 160000 \w+ \d\t([^\0]*)")
# A tag other than H marks a file that git was told not to look at.
_UNWATCHED = re.compile(rb"\0[^H] \d+ \w+ \d\t([^\0]*)")


async def read_listing(workspace: str) -> tuple[bytes, list[str]]:
    """The listing, with the files of submodules in it, and the submodules' paths."""
    git = Git(HostWorkspace(workspace))
    listing = (await git.run(*_LIST)).stdout
    submodules = [os.fsdecode(path) for path in _SUBMODULE.findall(listing)]
    if submodules:
        # Git before 2.36 refuses this.
        listing = (await git.run(*_LIST, "--recurse-submodules", accept=(0, 128))).stdout or listing
    return listing, submodules


def blob_ids(listing: bytes, paths: Collection[str]) -> dict[str, str]:
    """For those of the paths that are listed."""
    wanted = set(map(os.fsencode, paths))
    rows = _ROW.finditer(listing)
    return {os.fsdecode(row[3]): row[2].decode() for row in rows if row[3] in wanted}


def unwatched_files(listing: bytes) -> list[str]:
    """Those whose edits git would not report."""
    return [os.fsdecode(path) for path in _UNWATCHED.findall(b"\0" + listing)]


async def lists_otherwise(workspace: str, index_file: str) -> bool:
    """Whether that file stages something else than the workspace's own index does."""
    # Git cannot read one half of a split index apart from the other.
    other = await Git(_WithIndex(workspace, index_file)).run(*_LIST, accept=(0, 128))
    if other.exit_code:
        return False
    return other.stdout != (await Git(HostWorkspace(workspace)).run(*_LIST)).stdout


class _WithIndex(HostWorkspace):
    def __init__(self, root: str, index_file: str) -> None:
        super().__init__(root)
        self._index_file = index_file

    async def execute(
        self, argv: Sequence[str], *, environment: Mapping[str, str], stdin: bytes, limit: int
    ) -> Completed:
        environment = {**environment, "GIT_INDEX_FILE": self._index_file}
        return await super().execute(argv, environment=environment, stdin=stdin, limit=limit)
