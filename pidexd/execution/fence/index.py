"""What git's index lists. A refresh rewrites the file but leaves the listing alone."""

import hashlib
from collections.abc import Sequence

from pidexd.execution.fence.policy import Change, is_git_housekeeping
from pidexd.source.git import Git
from pidexd.source.host import HostWorkspace
from pidexd.source.index import LIST_INDEX, index_rows, special_rows
from pidexd.source.pin.objects import SUBMODULE

# The limits on hashing, before a lane starts, the files whose content the index does not know.
MOST_HASHED_FILES = 5000
MOST_HASHED_BYTES = 32 * 1024 * 1024

_LIST = ("ls-files", "-z", *LIST_INDEX)


async def read_listing(git: Git) -> tuple[bytes, list[str]]:
    """The listing, with the files of submodules in it, and the submodules' paths."""
    listing = (await git.run(*_LIST)).stdout
    submodules = [row.path for row in special_rows(listing) if row.mode == SUBMODULE]
    if submodules:
        # Git before 2.36 refuses this.
        listing = (await git.run(*_LIST, "--recurse-submodules", accept=(0, 128))).stdout or listing
    return listing, submodules


async def staging_changed(git: Git, listing: bytes | None) -> bool:
    """Whether the index lists something else by now. Outside a repository there is no listing."""
    return listing is not None and (await read_listing(git))[0] != listing


def blob_ids(listing: bytes | None) -> dict[str, str]:
    """By path. A file that git was told not to look at has an empty id."""
    return {row.path: row.id if row.tag == "H" else "" for row in index_rows(listing or b"")}


def has_digest(data: bytes, digest: str) -> bool:
    """`digest` is a SHA-256 of the content, or the id that git gave it."""
    algorithm = "sha256" if len(digest) == 64 else "sha1"
    # Git may store with LF what it checks out with CRLF.
    blobs = [b"blob %d\0%s" % (len(form), form) for form in {data, data.replace(b"\r\n", b"\n")}]
    return any(hashlib.new(algorithm, form).hexdigest() == digest for form in (data, *blobs))


def rewritten(changes: Sequence[Change]) -> list[Change]:
    """The changes that are index files."""
    return [c for c in changes if c.path.endswith("/index") and is_git_housekeeping(c)]


def unwatched_files(listing: bytes) -> list[str]:
    """Those whose edits git would not report."""
    return [row.path for row in special_rows(listing) if row.tag != "H"]


async def list_differently(workspace: str, old_index: str, new_index: str) -> bool:
    """Whether the two index files stage different things."""
    host = HostWorkspace(workspace)
    old, new = [
        await Git(host, environment={"GIT_INDEX_FILE": file}).run(*_LIST, accept=(0, 128))
        for file in (old_index, new_index)
    ]
    # Git cannot read one half of a split index apart from the other.
    return not (old.exit_code or new.exit_code) and old.stdout != new.stdout
