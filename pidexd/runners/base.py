"""The interface that every agent program is run through."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pidexd.records.job import LaneJob
from pidexd.runners.logins.copy import LoginCopy
from pidexd.runners.logins.stores import digest_of_login
from pidexd.source import files

_LARGEST_LOGIN = 4 * 1024 * 1024


@dataclass(frozen=True)
class Answer:
    """What the program said for itself."""

    response: str = ""
    failure: str | None = None
    # Set where the runner knows better than the failure's words.
    warning_type: str | None = None
    # The provider's HTTP status, where the program passes it on.
    status: int | None = None
    # When the provider will take calls again, in seconds since the epoch.
    retry_at: float | None = None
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
    # In place of `login`, for a program that cannot share the real file.
    login_copy: LoginCopy | None = None
    # Variables of the daemon's that the lane must not inherit.
    withheld: tuple[str, ...] = ()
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
    fatal: Answer | None

    def feed(self, chunk: bytes) -> bytes:
        """Take a chunk of stdout; return what the transcript should show of it."""

    def finish(self, exit_code: int, stderr: str) -> Answer: ...


class Runner(Protocol):
    # Folders that the program renames in a workspace as it starts, as (old, new).
    housekeeping_moves: tuple[tuple[str, str], ...] = ()
    # A project's files that configure or instruct the program, at any depth. They may hold a *.
    configuring_files: tuple[str, ...] = ()

    def prepare(self, job: LaneJob) -> LaneJob:
        """The job, with whatever this program must be told besides."""
        return job

    def argv(self, job: LaneJob, fence: str) -> list[str]:
        """`fence` is the backend's name, or `container`."""

    def unenforced_tools_reason(self, tools: Sequence[str]) -> str | None:
        """None if a job with these `tools` gets them and no others. Else a warning for the user."""

    def make_home(self, folder: Path, job: LaneJob) -> Home:
        """For a lane on the host. `folder` does not exist yet, and the lane may write to it.

        Raises ConfigError if the program's own config cannot be read.
        """
        return Home()

    def login_digest(self, model: str, command: list[str]) -> str:
        """Changes when the user logs in again or swaps a key."""
        return digest_of_login()

    def reader(self, job: LaneJob) -> OutputReader: ...
