"""Read and write files below a root that others control, following no link out of it."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from pidexd.core.errors import StorageError
from pidexd.source.base import WorkspaceError, is_within

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC
_KINDS = {stat.S_IFLNK: "a link", stat.S_IFDIR: "a folder", stat.S_IFIFO: "a pipe"}


class NotRegularError(Exception):
    """Its text says what the path is instead."""


@contextlib.contextmanager
def open_folder(root: str, relative: str, *, create: bool = False) -> Iterator[int]:
    """Descend one name at a time, so that no link is followed even if one appears meanwhile."""
    descriptor = os.open(root, _FOLDER)
    try:
        reached = root
        for name in filter(None, relative.split("/")):
            reached = f"{reached}/{name}"
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            try:
                inner = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=descriptor)
            except NotADirectoryError:
                kind = "a link" if os.path.islink(reached) else "a file"
                raise WorkspaceError(
                    f"{reached} is {kind}; pidexd writes artifacts only into a real folder"
                ) from None
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def read_regular(path: str, limit: int, *, folder: int | None = None) -> bytes:
    """The first `limit` bytes. Never follows a final link, and never waits on a pipe."""
    mode = os.stat(path, dir_fd=folder, follow_symlinks=False).st_mode
    if not stat.S_ISREG(mode):
        raise NotRegularError(_KINDS.get(stat.S_IFMT(mode), "a special file"))
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    with open(descriptor, "rb") as file:
        return file.read(min(limit, os.fstat(descriptor).st_size)) or b""


def read_inside(root: str, relative: str, limit: int) -> bytes | None:
    """None unless the path, with its links resolved, is a regular file below the root."""
    try:
        path = os.path.realpath(os.path.join(root, relative))
        return read_regular(path, limit) if is_within(path, root) else None
    except (OSError, ValueError, NotRegularError):
        return None


def publish(root: str, relative: str, data: bytes, *, replace: bool = False) -> None:
    """Make the file appear whole or not at all, even across a power cut.

    Without `replace`, an existing one raises FileExistsError.
    """
    parent, _, name = relative.rpartition("/")
    # The name is fixed, so that the next attempt clears what a crash left.
    draft = f".{name[:200]}.tmp"
    try:
        with open_folder(root, parent, create=True) as folder:
            _unlink(draft, folder)
            try:
                descriptor = os.open(
                    draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder
                )
                with open(descriptor, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(descriptor)
                if not replace and os.access(name, os.F_OK, dir_fd=folder, follow_symlinks=False):
                    raise FileExistsError(errno.EEXIST, "it exists", relative)
                os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                _unlink(draft, folder)
                raise
    except FileExistsError:
        raise
    except OSError as error:
        raise StorageError(f"cannot write {root}/{relative}: {error.strerror}") from None


def withdraw(root: str, relative: str) -> None:
    """Remove an artifact of pidexd's own. A folder stays: a lane may have moved files into it."""
    parent, _, name = relative.rpartition("/")
    with contextlib.suppress(OSError, WorkspaceError), open_folder(root, parent) as folder:
        os.unlink(name, dir_fd=folder)


def _unlink(name: str, folder: int) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
