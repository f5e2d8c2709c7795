"""Replace a folder of pidexd's own, so that a reader sees all of the old one or all of the new."""

import ctypes
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from pidexd.core.errors import StorageError
from pidexd.core.files import remove_tree

_CURRENT_FOLDER, _EXCHANGE = -100, 2


def replace_folder(folder: Path, files: Mapping[str, bytes], owned: Collection[str]) -> None:
    """Entries at its top that are not `owned` are somebody else's, and are carried over."""
    # A link is the user's arrangement: write to its target.
    folder = Path(os.path.realpath(folder))
    draft, previous = (folder.with_name(f".{folder.name}.{end}") for end in ("draft", "previous"))
    try:
        if previous.exists() and not folder.exists():
            previous.rename(folder)
        remove_tree(draft)
        remove_tree(previous)
        if folder.exists():
            shutil.copytree(
                folder,
                draft,
                symlinks=True,
                ignore=lambda parent, _: owned if parent == str(folder) else (),
            )
        for name, data in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
        if not folder.exists():
            draft.rename(folder)
        elif not _exchange(draft, folder):
            folder.rename(previous)
            draft.rename(folder)
            remove_tree(previous)
    except OSError as error:
        raise StorageError(f"cannot write {folder}: {error.strerror or error}") from None
    finally:
        remove_tree(draft)


def _exchange(one: Path, other: Path) -> bool:
    """False where the C library or the file system cannot swap two names in one step."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = _CURRENT_FOLDER, os.fsencode(one), _CURRENT_FOLDER, os.fsencode(other)
    return rename is not None and rename(*paths, _EXCHANGE) == 0
