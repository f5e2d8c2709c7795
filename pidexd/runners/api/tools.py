"""The built-in reviewer's tools. They stay in the project, and bound their output."""

import fnmatch
import itertools
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pidexd.core.text import decode
from pidexd.records.run import OUTPUT_FOLDER
from pidexd.source.git_process import git_command

_MOST_LINES = 400
_LONGEST_LINE = 1000
_MOST_CHARACTERS = 40_000
_MOST_BYTES = 16 * 1024 * 1024
_GIT_SECONDS = 30
_PRIVATE_NAMES = (".git", ".env", ".env.local", ".env.*.local", ".env.production")


class RefusedError(Exception):
    """Its text goes to the model."""


class ReviewerTools:
    """A method's docstring is what the model is told of it."""

    def __init__(self, root: Path, inputs: Sequence[str]) -> None:
        self._root = root.resolve()
        self._allowed = [self._root, *((root / path).resolve() for path in inputs)]

    def read_file(self, path: str, start_line: int = 1) -> str:
        """Read up to 400 numbered lines of a file. The path starts at the project's root."""
        real = self._checked(path)
        if not real.is_file():
            raise RefusedError(f"{path} is not a file")
        with real.open("rb") as file:
            text = decode(file.read(_MOST_BYTES))
        if "\0" in text[:8000]:
            raise RefusedError(f"{path} is a binary file")
        lines = text.removesuffix("\n").split("\n")
        return _page([f"{number}\t{line}" for number, line in enumerate(lines, 1)], start_line)

    def list_files(self, path: str = ".", start_line: int = 1) -> str:
        """List a folder. The names of folders end in a slash."""
        with os.scandir(self._checked(path)) as entries:
            bounded = itertools.islice(entries, 100_000)
            names = sorted(e.name + "/" * e.is_dir(follow_symlinks=False) for e in bounded)
        return _page(names, start_line)

    def search(self, pattern: str, path: str = ".", start_line: int = 1) -> str:
        """Find an extended regular expression in the files below a path, less ignored ones."""
        options = ("--no-index", "--exclude-standard", "--no-textconv", "-I", "-n", "-E")
        private = (f":(exclude,glob)**/{name}" for name in _PRIVATE_NAMES)
        found = self._git("grep", *options, "-e", pattern, "--", self._relative(path), *private)
        return _page(found, start_line)

    def show_diff(self, base: str = "HEAD", path: str = ".", start_line: int = 1) -> str:
        """Show the diff against a revision, and name the new files. The prompt gives the base."""
        if base.startswith("-") or ":" in base:
            raise RefusedError(f"{base} is not a revision")
        where = ("--", self._relative(path))
        lines = self._git("diff", "--no-ext-diff", "--no-textconv", "--relative", base, *where)
        new = self._git("ls-files", "--others", "--exclude-standard", *where)
        return _page([*(f"new file: {name}" for name in new), *lines], start_line)

    def edit_file(self, path: str, old_text: str, new_text: str) -> str:
        """Replace a text that stands in the file exactly once. Give it without line numbers."""
        file = self._changeable(path)
        data, old, new = file.read_bytes(), old_text.encode(), new_text.encode()
        if b"\r\n" in data and b"\r" not in old + new:
            old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
        if (found := data.count(old)) != 1:
            raise RefusedError(
                f"old_text stands in {path} {found} times, and must stand there once"
            )
        file.write_bytes(data.replace(old, new))
        return f"{path} was edited"

    def write_file(self, path: str, text: str) -> str:
        """Make a file, with its folders, or replace all of its content."""
        file = self._changeable(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        return f"{path} was written"

    def delete_file(self, path: str) -> str:
        """Delete a file."""
        self._changeable(path)
        # If it is a link, the link goes and its target stays.
        (self._root / path).unlink()
        return f"{path} was deleted"

    def _changeable(self, path: str) -> Path:
        real = self._checked(path)
        if not real.is_relative_to(self._root) or real.is_relative_to(self._root / OUTPUT_FOLDER):
            raise RefusedError(f"{path} may not be changed")
        return real

    def _checked(self, path: str) -> Path:
        real = (self._root / path).resolve()
        top = next((allowed for allowed in self._allowed if real.is_relative_to(allowed)), None)
        if top is None:
            raise RefusedError(f"{path} lies outside the project")
        for name in real.relative_to(top).parts:
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in _PRIVATE_NAMES):
                raise RefusedError(f"{name} may hold secrets, and is not shown")
        return real

    def _relative(self, path: str) -> str:
        """For git, to which a leading colon would be magic."""
        return f"./{os.path.relpath(self._checked(path), self._root)}"

    def _git(self, *arguments: str) -> list[str]:
        argv, variables = git_command(self._root, arguments)
        with subprocess.Popen(
            ["timeout", str(_GIT_SECONDS), *argv],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdout
            output = process.stdout.read(_MOST_BYTES).decode("utf-8", "replace")
        if process.returncode == 124:
            raise RefusedError(f"git did not finish within {_GIT_SECONDS} s")
        return output.split("\n")[:-1]


def _page(lines: list[str], start: int) -> str:
    start, room = max(start, 1), _MOST_CHARACTERS
    shown = []
    for line in lines[start - 1 : start - 1 + _MOST_LINES]:
        if room <= 0:
            break
        shown.append(line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} [cut]")
        room -= len(shown[-1])
    if (following := start + len(shown)) <= len(lines):
        shown.append(f"[{len(lines):,} lines in all; go on with start_line={following}]")
    return "\n".join(shown) or "[nothing]"
