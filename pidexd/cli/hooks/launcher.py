"""The shell text with which an installed hook starts pidexd."""

import shlex
import sys

from pidexd.config.places import Places


def launch_command(kind: str, places: Places, *options: str) -> str:
    """A shell command that runs the hook, to which a caller may append arguments.

    Editors run hooks with a bare PATH, so this installation is tried first. The PATH serves after
    a reinstall, and in a colleague's clone if the hook is committed.
    """
    python = shlex.quote(sys.executable)
    root = ["--root", places.root] if places.root else []
    words = shlex.join(["hook", "run", kind, *root, *options])
    # -P keeps a file in the project from being imported in place of one of Python's modules.
    return (
        f'run_pidexd() {{ if [ -x {python} ]; then {python} -P -m pidexd "$@"; '
        'elif command -v pidexd >/dev/null; then pidexd "$@"; '
        'else echo "pidexd is not installed, so this was NOT reviewed" >&2; fi; }; '
        f"run_pidexd {words}"
    )
