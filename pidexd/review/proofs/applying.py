"""Apply a run's joined patch to the user's files: all of it, or none."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.files import write_atomically
from pidexd.core.text import decode, one_line
from pidexd.review.proofs.edits import Files, digest
from pidexd.review.proofs.patching import is_project_path

_UNCHANGED = "nothing was changed"


def apply_fix(project: str, patch: str, reviewed: Mapping[str, str | None]) -> list[str]:
    """`reviewed` holds the digest of each file that the patch changes. Returns their paths."""
    root = Path(os.path.realpath(project))
    before = {path: _read(root, path) for path in reviewed}
    if moved := [path for path in reviewed if digest(before[path]) != reviewed[path]]:
        raise PidexdError(
            f"{', '.join(moved)} changed since the review, so {_UNCHANGED}; review again, or try "
            "the printed patch with `git apply`",
            code="files-changed",
        )
    after = _patched(before, patch.encode())
    _write_all(root, before, after)
    return sorted(after)


def _read(root: Path, path: str) -> bytes | None:
    file = root / path
    if not is_project_path(path) or os.path.realpath(file) != str(file):
        raise PidexdError(f"{path!r} is a link, or lies outside the project; {_UNCHANGED}")
    if not file.exists():
        return None
    if not file.is_file() or not os.access(file, os.R_OK):
        raise PidexdError(f"{path} is not a file that can be read; {_UNCHANGED}")
    return file.read_bytes()


def _patched(before: Files, patch: bytes) -> Files:
    """Git patches copies, so that it can reach neither the repository nor any other file."""
    # A checkout may have CRLF line endings where git's own copy, and so the patch, has none.
    converted = [path for path in before if _is_all_crlf(before[path]) and b"\r" not in patch]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for path, data in before.items():
            if data and path in converted:
                data = data.replace(b"\r\n", b"\n")
            _write(folder / path, data)
        environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        environment["GIT_CEILING_DIRECTORIES"] = str(folder.parent)
        done = subprocess.run(
            ["git", "apply"], input=patch, cwd=folder, env=environment, capture_output=True
        )
        if done.returncode:
            raise PidexdError(f"git apply: {one_line(decode(done.stderr))}; {_UNCHANGED}")
        after = {path: _read(folder, path) for path in before}
    for path in converted:
        if data := after[path]:
            after[path] = data.replace(b"\n", b"\r\n")
    return after


def _is_all_crlf(data: bytes | None) -> bool:
    return data is not None and data.count(b"\r\n") == data.count(b"\n") > 0


def _write_all(root: Path, before: Files, after: Files) -> None:
    written = []
    try:
        # Deletions come last, since a deleted file's mode could not be restored.
        for path in sorted(after, key=lambda path: after[path] is None):
            _write(root / path, after[path])
            written.append(path)
    except (OSError, StorageError, KeyboardInterrupt) as error:
        for path in written:
            _write(root / path, before[path])
        raise PidexdError(f"{str(error) or 'interrupted'}; {_UNCHANGED}") from None


def _write(file: Path, data: bytes | None) -> None:
    if data is not None:
        write_atomically(file, data)
        return
    with contextlib.suppress(FileNotFoundError):
        file.unlink()
