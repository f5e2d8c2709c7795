"""Write pidexd's own files whole or not at all, and one writer at a time."""

import contextlib
import itertools
import json
import os
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from pidexd.core.errors import StorageError

LOCK_PATIENCE_SECONDS = 10.0

# Each file's sync waits for the disk, so beyond this many, one wait for everything is quicker.
_MOST_SYNCED_SINGLY = 500


class LockedError(StorageError):
    code = "locked"


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace the file, keeping its mode. `durable` also survives a power cut."""
    # Dotfile managers make config files links, so the link is kept and its target is replaced.
    target = Path(os.path.realpath(path)) if path.is_symlink() else path
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise StorageError(f"cannot write {path}: {error.strerror}") from None


def sync_path(path: Path) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    """Make all that the folder holds survive a power cut."""
    paths = [folder, *itertools.islice(folder.rglob("*"), _MOST_SYNCED_SINGLY)]
    if len(paths) > _MOST_SYNCED_SINGLY:
        os.sync()
        return
    for path in paths:
        if not path.is_symlink():
            sync_path(path)


def write_json(path: Path, value: object, *, durable: bool = False) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    write_atomically(path, text.encode("utf-8", "replace"), durable=durable)


@contextlib.contextmanager
def locked(path: str, *, patience: float = LOCK_PATIENCE_SECONDS) -> Iterator[None]:
    """Keep pidexd's other processes and threads out. PIDEX itself takes no lock."""
    import filelock

    lock = filelock.FileLock(path, thread_local=False)
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        lock.acquire(timeout=patience, poll_interval=0.005)
    except filelock.Timeout:
        raise LockedError(f"another process holds {path}") from None
    except OSError as error:
        raise StorageError(f"cannot lock {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def keep_aside(path: str) -> str:
    """Copy a broken file that is about to be replaced, and return the copy's path."""
    aside = f"{path}.broken-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(2).hex()}"
    try:
        if Path(path).is_fifo():
            os.rename(path, aside)
            return aside
        # The copy is private, because the file may have been refused for holding a credential.
        with (
            open(path, "rb") as broken,
            open(aside, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as copy,
        ):
            shutil.copyfileobj(broken, copy)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(aside)
        raise StorageError(f"cannot keep a copy of the broken {path}: {error.strerror}") from None
    return aside


def remove_tree(path: Path) -> None:
    """Remove one of pidexd's own folders, whatever modes and depth a lane left in it."""
    with contextlib.suppress(OSError, RecursionError):
        shutil.rmtree(path)
    if os.path.lexists(path):
        import subprocess

        search_path = f"{os.defpath}:{os.environ.get('PATH', '')}"
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            subprocess.run([*command, "--", path], capture_output=True, env={"PATH": search_path})


def size_on_disk(*paths: str | Path) -> int:
    """Add up the bytes that these files and folders take, while others may be changing them."""
    folders: list[str | Path] = []

    def size(path: str | Path) -> int:
        try:
            info = os.lstat(path)
        except OSError:
            return 0
        if stat.S_ISDIR(info.st_mode):
            folders.append(path)
        # Empty files take room too, as inodes.
        return max(info.st_blocks * 512, 1024)

    total = sum(map(size, paths))
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            total += sum(size(entry.path) for entry in entries)
    return total
