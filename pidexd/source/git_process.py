"""Start git so that a repository's config can run no program and reach no network.

Every start of git goes through `git_command`. Hooks use it too, so it imports little.
"""

import os
import subprocess
from collections.abc import Mapping, Sequence

from pidexd.core.environment import child_environment

# Variables for a git that works on pidexd's own files, where the user's config must not count.
WITHOUT_CONFIG = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_COUNT": "0",
    "GIT_ATTR_NOSYSTEM": "1",
}
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone fetches missing objects, through whatever program its config names.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_SETTINGS = {"core.fsmonitor": "false", "core.hooksPath": os.devnull, "core.quotePath": "false"}


def git_command(
    directory: str | os.PathLike[str],
    arguments: Sequence[str],
    settings: Mapping[str, str | None] | None = None,
    variables: Mapping[str, str] | None = None,
) -> tuple[list[str], dict[str, str]]:
    """The command line, and the variables to add to its environment.

    A setting that is given as None keeps the repository's own value.
    """
    options, environment = [], {**_VARIABLES, **(variables or {})}
    for index, (key, value) in enumerate({**_SETTINGS, **(settings or {})}.items()):
        # Unlike -c, this takes a key with `=` in it. Unlike GIT_CONFIG_COUNT, it leaves the user's
        # own variables in force, and a git that does not know it fails instead of ignoring it.
        if value is not None:
            options.append(f"--config-env={key}=PIDEXD_GIT_{index}")
            environment[f"PIDEXD_GIT_{index}"] = value
    return ["git", "-C", os.fspath(directory), "--no-pager", *options, *arguments], environment


def run_git(
    directory: str | os.PathLike[str],
    *arguments: str,
    stdin: bytes = b"",
    settings: Mapping[str, str | None] | None = None,
    variables: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git on this machine and wait for it. The event loop uses `git.Git` instead."""
    argv, added = git_command(directory, arguments, settings, variables)
    return subprocess.run(argv, env=child_environment() | added, input=stdin, capture_output=True)
