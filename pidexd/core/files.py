"""Write pidexd's own files whole or not at all, and one writer at a time."""

import contextlib
import json
import os
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from pidexd.core.errors import StorageError

LOCK_PATIENCE_SECONDS = 10.0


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
