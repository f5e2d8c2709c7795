"""Change a file that is the user's, and nothing else about it.

Every such write goes through here. pidexd's own files are written by `core.files`.
"""

import codecs
import contextlib
import errno
import json
import os
import shutil
from pathlib import Path

from pidexd.core.errors import StorageError


def write_user_file(path: Path, data: bytes, *, executable: bool = False) -> None:
    """Write the file whole or not at all, keeping its links, owner, mode and attributes.

    A new file belongs to the owner of its folder. Raises StorageError for a read-only file, even
    as root, and for anything but a regular file.
    """
    target = Path(os.path.realpath(path))
    try:
        if not os.path.lexists(target):
            _make_folder(target.parent)
        elif not target.is_file():
            raise OSError(errno.EINVAL, "it is not a regular file")
        elif not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
            raise OSError(errno.EACCES, "it is read-only")
        if not _replace(target, data):
            _overwrite(target, data)
        if executable and not os.access(target, os.X_OK):
            target.chmod(target.stat().st_mode | 0o111)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None


def write_user_text(path: Path, text: str) -> None:
    """The same for text with Unix line ends. It gets the file's own encoding and line ends."""
    old = path.read_bytes() if path.is_file() else b""
    encoding, mark = json.detect_encoding(old), b""
    if encoding == "utf-16" and old.startswith(codecs.BOM_UTF16_BE):
        encoding, mark = "utf-16-be", codecs.BOM_UTF16_BE
    if "\r" in old.decode(encoding, "replace"):
        text = text.replace("\n", "\r\n")
    write_user_file(path, mark + text.encode(encoding))


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _give_to_folders_owner(folder)


def _give_to_folders_owner(path: Path) -> None:
    """What root makes in a user's folder, as under sudo, that user could not change again."""
    folder = path.parent.stat()
    if os.geteuid() == 0:
        # A container or a network share may not let root do this.
        with contextlib.suppress(OSError):
            os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def _replace(target: Path, data: bytes) -> bool:
    """Put a new file in the target's place. False if that could not be the same file to others."""
    old = target.stat() if target.exists() else None
    if old and old.st_nlink > 1:
        return False
    draft = target.with_name(f".pidexd-{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if old:
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
                shutil.copystat(target, draft)
                os.utime(file.fileno())
            else:
                _give_to_folders_owner(draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        # The file is another user's, its folder is read-only, or it is mounted here.
        if old and error.errno in (errno.EPERM, errno.EINVAL, errno.EACCES, errno.EBUSY):
            return False
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    return True


def _overwrite(target: Path, data: bytes) -> None:
    """Write in place. What lies beyond the old end comes first, since only that needs space."""
    size = target.stat().st_size
    try:
        with open(target, "ab") as file:
            file.write(data[size:])
    except OSError:
        os.truncate(target, size)
        raise
    with open(target, "r+b") as file:
        file.write(data)
        file.truncate()
