"""The interface that every agent program is run through."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pidexd.core.capture import WholeLines
from pidexd.core.documents import read_json
from pidexd.core.errors import ConfigError
from pidexd.core.redact import redact
from pidexd.core.text import shorten
from pidexd.records.job import LaneJob
from pidexd.source import files

_LONGEST_EVENT = 4 * 1024 * 1024
_LARGEST_LOGIN = 4 * 1024 * 1024
_SHOWN_TOOL_TEXT = 2000


@dataclass(frozen=True)
class Answer:
    """What the program said for itself."""

    response: str = ""
    failure: str | None = None
    # Set where the runner knows better than the failure's words.
    warning_type: str | None = None
    # It failed before any model call, for a cause that passes.
    worth_retrying: bool = False


@dataclass(frozen=True)
class Login:
    """An agent program's real credentials file, which a lane may rewrite when it refreshes."""

    file: str
    # Whether the program guards it with a lock folder beside it.
    locked: bool
    # Matches each entry that the program would run as a command. A lane must not add one.
    command_pattern: bytes | None = None

    def commands(self) -> set[bytes]:
        if not self.command_pattern:
            return set()
        try:
            text = files.read_regular(self.file, _LARGEST_LOGIN)
        except (OSError, files.NotRegularError):
            return set()
        if len(text) == _LARGEST_LOGIN:
            return {b"whatever lies beyond the limit"}
        return set(re.findall(self.command_pattern, text))


class Renewal(Protocol):
    """Keeps a login fresh from outside the fence, for a program that cannot save one inside."""

    async def before_start(self, job: LaneJob) -> None: ...

    async def after_refusal(self, job: LaneJob) -> bool:
        """Whether there is now a newer login to try."""


@dataclass(frozen=True)
class Home:
    """A private folder for the program, with the user's real login linked into it."""

    environment: Mapping[str, str] = field(default_factory=dict)
    login: Login | None = None
    program_files: tuple[str, ...] = ()
    renewal: Renewal | None = None
    # The rest is all that an untrusted lane gets. Its provider's and its login's, as host:port.
    hosts: tuple[str, ...] = ()
    # The names that it inherits from the daemon's environment. One may end in *.
    variables: tuple[str, ...] = ()
    # What it must read besides its program's installation.
    readable: tuple[str, ...] = ()
    # Its keys, which are taken out of whatever it writes.
    secrets: tuple[str, ...] = ()


class OutputReader(Protocol):
    # Set as soon as letting the program go on would only waste money.
    fatal: str | None

    def feed(self, chunk: bytes) -> bytes:
        """Take a chunk of stdout; return what the transcript should show of it."""

    def finish(self, exit_code: int, stderr: str) -> Answer: ...


class Runner(Protocol):
    # Folders that the program renames in a workspace as it starts, as (old, new).
    housekeeping_moves: tuple[tuple[str, str], ...] = ()
    # A project's files that configure or instruct the program, at any depth. They may hold a *.
    configuring_files: tuple[str, ...] = ()

    def argv(self, job: LaneJob, fence: str) -> list[str]:
        """`fence` is the backend's name, or `container`."""

    def unenforced_tools_reason(self, tools: Sequence[str]) -> str | None:
        """None if a job with these `tools` gets them and no others. Else a warning for the user."""

    def make_home(self, folder: Path) -> Home:
        """For a lane on the host. `folder` does not exist yet, and the lane may write to it.

        Raises ConfigError if the program's own config cannot be read.
        """
        return Home()

    def login_digest(self, model: str) -> str:
        """Changes when the user logs in again or swaps a key."""
        return digest_of_login()

    def reader(self, job: LaneJob) -> OutputReader: ...


class JsonEvents:
    """Splits a stream into JSON objects, one to a line. Any other line is passed over."""

    def __init__(self, *, wanted: tuple[bytes, ...] = (b"{",)) -> None:
        self._lines = WholeLines(_LONGEST_EVENT)
        self._wanted = wanted

    def feed(self, chunk: bytes) -> list[dict[str, Any]]:
        events = []
        for line in self._lines.feed(chunk).split(b"\n"):
            # Checked before parsing: some events repeat the whole conversation.
            if line.startswith(b"{") and any(sign in line[:200] for sign in self._wanted):
                with contextlib.suppress(ValueError, RecursionError):
                    events.append(json.loads(line.decode("utf-8", "replace")))
        return events


class EventReader:
    """Builds the transcript from chosen fields of JSON events, so usage never enters it."""

    fatal: str | None = None

    def __init__(self, *, wanted: tuple[bytes, ...] = (b"{",)) -> None:
        self._events = JsonEvents(wanted=wanted)

    def feed(self, chunk: bytes) -> bytes:
        shown = [line for event in self._events.feed(chunk) for line in self.take(event) if line]
        return "".join(f"{line}\n" for line in shown).encode("utf-8", "replace")

    def take(self, event: dict[str, Any]) -> list[str]:
        """Note one event, and return the transcript's lines for it."""
        raise NotImplementedError


def as_table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def read_table(path: Path) -> dict[str, Any]:
    """A program's JSON file. One that is missing or broken is for the program to complain of."""
    try:
        return as_table(read_json(path))
    except (FileNotFoundError, ConfigError):
        return {}


def tool_text(text: str) -> str:
    """For a transcript. Redacted first, since the cut could go through a secret."""
    return shorten(redact(text), _SHOWN_TOOL_TEXT).rstrip()


def digest_of_login(*parts: object) -> str:
    """Of the given parts and the environment's keys. Too short to give any of them away."""
    keys = sorted(item for item in os.environ.items() if item[0].endswith(("_KEY", "_AUTH_TOKEN")))
    return hashlib.sha256(repr((parts, keys)).encode()).hexdigest()[:10]


def exit_failure(exit_code: int, stderr: str) -> Answer:
    message = stderr.strip() or f"the program exited with status {exit_code}"
    if exit_code in (126, 127):
        hint = "`pidexd doctor` checks the programs that lanes need"
        return Answer(failure=f"{message}; {hint}", warning_type="tooling-error")
    return Answer(failure=message)
