"""Ask git about the repository that a command was given, or is run in."""

import os
from pathlib import Path

from pidexd.core.errors import PidexdError, UsageError
from pidexd.source.git_process import run_git
from pidexd.source.work_tree import work_tree


def repository_around(folder: str) -> str:
    """The root of the work tree that holds the folder, or else the folder itself."""
    return work_tree(folder) or folder


def named_project(given: str | None) -> str | None:
    """A folder, or else a Project Sandbox's id."""
    return os.path.realpath(given) if given and os.path.isdir(given) else given


class LocalRepository:
    def __init__(self, folder: str | None = None) -> None:
        folder = os.path.realpath(folder or ".")
        if not os.path.isdir(folder):
            raise UsageError(f"{folder} is not a folder")
        root = work_tree(folder)
        if root is None:
            raise UsageError(f"{folder} is in no git repository; `git init` makes one")
        self.root = Path(root)

    def ask(self, *arguments: str) -> str | None:
        """The output of a git command, or None if it exits 1, which means "no" or "none"."""
        # The installers ask where the hooks are, and none of these questions runs one.
        done = run_git(self.root, *arguments, settings={"core.hooksPath": None})
        if done.returncode > 1:
            raise PidexdError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def lines(self, *arguments: str) -> list[str]:
        return (self.ask(*arguments) or "").splitlines()

    def resolve(self, revision: str, kind: str = "commit") -> str | None:
        name = f"{revision}^{{{kind}}}"
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name)

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", older, newer) is not None

    def git_path(self, name: str) -> Path:
        """Where git keeps this file for this work tree. `hooks` follows core.hooksPath."""
        return Path(os.path.realpath(self.root / (self.ask("rev-parse", "--git-path", name) or "")))

    def common_folder(self) -> Path:
        """The git folder that all work trees of the repository share."""
        return (self.root / (self.ask("rev-parse", "--git-common-dir") or "")).resolve()
