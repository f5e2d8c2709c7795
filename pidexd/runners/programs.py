"""Find an outside program, and ask it something harmless."""

import functools
import os
import shutil
from collections.abc import Mapping, Sequence

import anyio.from_thread

from pidexd.core.environment import child_environment
from pidexd.core.errors import PidexdError
from pidexd.core.redact import safe_message
from pidexd.core.text import decode
from pidexd.source.base import WorkspaceError
from pidexd.source.command import run_helper

# Two in a row must fit in the minute that a client waits for the daemon.
_PATIENCE_SECONDS = 25
_LONGEST_OUTPUT = 16 * 1024 * 1024


class ProgramError(PidexdError):
    code = "program-failed"


def locate(program: str) -> str:
    found = shutil.which(program)
    if not found:
        where = "is not an executable file" if "/" in program else "is not on PATH"
        raise ProgramError(f"{program} {where}", code="program-missing")
    return os.path.abspath(found)


def output_of(
    argv: Sequence[str], *, cwd: str = "/", variables: Mapping[str, str] | None = None
) -> str:
    """Call it in one of anyio's threads, like the reading of files that goes with it."""
    environment = {**child_environment(), **(variables or {})}
    ask = functools.partial(run_helper, cwd=cwd, environment=environment, limit=_LONGEST_OUTPUT)
    try:
        done = anyio.from_thread.run(lambda: ask(argv, timeout=_PATIENCE_SECONDS))
    except WorkspaceError as error:
        raise ProgramError(error.message) from None
    if done.exit_code:
        said = safe_message(done.stderr) or "it gave no reason"
        raise ProgramError(f"{argv[0]} exited with status {done.exit_code}: {said}")
    return decode(done.stdout)
