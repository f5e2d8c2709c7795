"""Make an editable install resolve to the copy of the project that is under test.

pidexd puts this file on a job's PYTHONPATH, with a call of `redirect` at its end. So it runs in the
project's own Python, whichever version that is, and imports nothing of pidexd's.
"""

from __future__ import annotations

import contextlib
import os
import sys

# A test that starts another Python in a temporary folder passes its copy on in this variable.
_IN_SCRATCH = "PIDEX_IN_SCRATCH"


def redirect(aliases: list[str], top: str, workspace: str, scratch: str) -> None:
    """Aliases are other paths of the repository at `top`. `scratch` is a copy of `workspace`."""
    moves = [(alias, top) for alias in aliases]
    if _is_within(os.getcwd(), scratch) or os.environ.get(_IN_SCRATCH):
        os.environ[_IN_SCRATCH] = "1"
        moves.append((workspace, scratch))

    def moved(path: str) -> str:
        if "-packages" in path or _is_within(path, f"{sys.base_prefix}/lib"):
            return path
        for old, new in moves:
            # A linked work tree may lie inside the main one.
            is_there = _is_within(new, old) and _is_within(path, new)
            if _is_within(path, old) and not is_there:
                path = new + path[len(old) :]
        return path

    # Python has passed over the folders that are out of this job's sight.
    for alias in aliases:
        sys.path += [path for path in _listed_folders() if _is_within(path, alias)]
    sys.path[:] = [moved(path) for path in sys.path if path != os.path.dirname(__file__)]
    # For a flat layout, setuptools installs a finder with a table of paths.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            table = getattr(module, "MAPPING", {})
            table.update({package: moved(path) for package, path in table.items()})
    _run_the_hidden_one()


def _listed_folders() -> list[str]:
    """The lines of the .pth files, in which installers list the folders to import from."""
    lines: list[str] = []
    for folder in sys.path:
        if folder.endswith("-packages") and os.path.isdir(folder):
            for name in (name for name in os.listdir(folder) if name.endswith(".pth")):
                with open(f"{folder}/{name}", errors="replace") as file:
                    lines += file.read().splitlines()
    return lines


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _run_the_hidden_one() -> None:
    """The system or the project may have a module of this name too."""
    ours = sys.modules.pop(__name__)
    with contextlib.suppress(ImportError):
        __import__(__name__)
    sys.modules.setdefault(__name__, ours)
