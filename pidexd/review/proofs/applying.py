"""Apply a run's joined patch to the user's files: all of it, or none."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Container, Mapping
from pathlib import Path

from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.formats.user_files import write_user_file
from pidexd.core.text import decode, one_line
from pidexd.review.proofs.edits import Files, digest
from pidexd.review.proofs.patching import is_project_path
from pidexd.source.git_process import WITHOUT_CONFIG, run_git

_UNCHANGED = "nothing was changed"


def apply_fix(
    project: str, patch: str, reviewed: Mapping[str, str | None], prefix: str = ""
) -> list[str]:
    """Apply the patch, and return the paths of the files that it changed.

    `reviewed` holds the digest of each of them. `prefix` stands before each path in the patch.
    """
    before = read_unchanged(project, reviewed)
    after, programs = _patched(before, patch.encode("utf-8", "surrogateescape"), prefix)
    _write_all(Path(os.path.realpath(project)), before, after, programs)
    return sorted(after)


def read_unchanged(project: str, reviewed: Mapping[str, str | None]) -> Files:
    """Read these files, and raise unless each still has its digest."""
    root = Path(os.path.realpath(project))
    before = {path: _read(root, path) for path in reviewed}
    if moved := [path for path in reviewed if digest(before[path]) != reviewed[path]]:
        message = f"{', '.join(moved)} changed since the review, so {_UNCHANGED}; review again"
        raise PidexdError(message, code="files-changed")
    return before


def _read(root: Path, path: str) -> bytes | None:
    file = root / path
    if not is_project_path(path) or os.path.realpath(file) != str(file):
        raise PidexdError(f"{path!r} is a link, or lies outside the project; {_UNCHANGED}")
    if not file.exists():
        return None
    if not file.is_file() or not os.access(file, os.R_OK):
        raise PidexdError(f"{path} is not a file that can be read; {_UNCHANGED}")
    return file.read_bytes()


def _patched(before: Files, patch: bytes, prefix: str) -> tuple[Files, set[str]]:
    """The files' new content, and the paths that the patch makes executable.

    Git patches copies, so that it can reach neither the repository nor any other file.
    """
    # A checkout may have CRLF line endings where git's own copy, and so the patch, has none.
    converted = [path for path in before if _is_all_crlf(before[path]) and b"\r" not in patch]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for path, data in before.items():
            if data and path in converted:
                data = data.replace(b"\r\n", b"\n")
            _write(folder / path, data)
        variables = {**WITHOUT_CONFIG, "GIT_CEILING_DIRECTORIES": str(folder.parent)}
        strip = f"-p{1 + prefix.count('/')}"
        done = run_git(folder, "apply", strip, stdin=patch, variables=variables)
        if done.returncode:
            raise PidexdError(f"git apply: {one_line(decode(done.stderr))}; {_UNCHANGED}")
        after = {path: _read(folder, path) for path in before}
        programs = {p for p in before if after[p] and (folder / p).stat().st_mode & stat.S_IXUSR}
    for path in converted:
        if data := after[path]:
            after[path] = data.replace(b"\n", b"\r\n")
    return after, programs


def _is_all_crlf(data: bytes | None) -> bool:
    return data is not None and data.count(b"\r\n") == data.count(b"\n") > 0


def _write_all(root: Path, before: Files, after: Files, programs: Container[str]) -> None:
    written = []
    try:
        # Deletions come last, since a deleted file's mode and owner could not be restored.
        for path in sorted(after, key=lambda path: after[path] is None):
            _write(root / path, after[path], executable=path in programs)
            written.append(path)
    except (OSError, StorageError, KeyboardInterrupt) as error:
        # In this order, each file finds the space that it had before.
        for path in reversed(list(written)):
            with contextlib.suppress(OSError, StorageError):
                _write(root / path, before[path])
                written.remove(path)
        outcome = f"only {', '.join(written)} got the fix" if written else _UNCHANGED
        raise PidexdError(f"{str(error) or 'interrupted'}; {outcome}") from None


def _write(file: Path, data: bytes | None, *, executable: bool = False) -> None:
    if data is None:
        file.unlink(missing_ok=True)
    else:
        write_user_file(file, data, executable=executable)
