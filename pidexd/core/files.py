"""Write pidexd's own files whole or not at all."""

import contextlib
import json
import os
import shutil
import stat
from pathlib import Path

from pidexd.core.errors import StorageError


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace the file, keeping its mode. `durable` also survives a power cut."""
    # A link is the user's arrangement, as with dotfile managers: write to its target.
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


def remove_tree(path: Path) -> None:
    """Remove one of pidexd's own folders, whatever modes and depth a lane left in it."""
    with contextlib.suppress(OSError, RecursionError):
        shutil.rmtree(path)
    if os.path.lexists(path):
        import subprocess

        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            subprocess.run([*command, "--", path], capture_output=True, check=False)
