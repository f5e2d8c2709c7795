"""The interface that every agent program is run through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pidexd.records.job import LaneJob
from pidexd.runners.logins.copy import LoginCopy
from pidexd.runners.logins.stores import digest_of_login
from pidexd.runners.providers import Needs


@dataclass(frozen=True)
class Answer:
    """What the program said for itself."""

    response: str = ""
    # The response's start is missing, since it was longer than an artifact may be.
    is_cut: bool = False
    failure: str | None = None
    # Set where the runner knows better than the failure's words.
    warning_type: str | None = None
    # The provider's HTTP status, where the program passes it on.
    status: int | None = None
    # When the provider will take calls again, in seconds since the epoch.
    retry_at: float | None = None
    # It failed before any model call, for a cause that passes.
    worth_retrying: bool = False
    # Which call the program is about to try again. It is stopped unless the cause passes soon.
    retried_call: Literal["first", "later"] | None = None


class Renewal(Protocol):
    """Keeps a login fresh from outside the fence, for a program that cannot save one inside."""

    async def before_start(self, job: LaneJob) -> None: ...

    async def after_refusal(self, job: LaneJob) -> bool:
        """Whether there is now a newer login to try."""


@dataclass(frozen=True)
class Home:
    """A private folder for the program, with the user's login copied or linked into it."""

    environment: Mapping[str, str] = field(default_factory=dict)
    program_files: tuple[str, ...] = ()
    renewal: Renewal | None = None
    login_copy: LoginCopy | None = None
    # Variables of the daemon's that the lane must not inherit.
    withheld: tuple[str, ...] = ()
    # The rest is all that an isolated lane gets. Its provider's and its login's, as host:port.
    hosts: tuple[str, ...] = ()
    # The names that it inherits from the daemon's environment. One may end in *.
    variables: tuple[str, ...] = ()
    # What it must read besides its program's installation.
    readable: tuple[str, ...] = ()
    # What its set-up needs besides, which it gets only if the user allows it.
    needs: tuple[Needs, ...] = ()
    # Its keys, which are taken out of whatever it writes.
    secrets: tuple[str, ...] = ()
    # What the run should tell the user of this lane's login.
    warnings: tuple[str, ...] = ()


class OutputReader(Protocol):
    # Set as soon as letting the program go on would only waste money.
    fatal: Answer | None
    # The hard-coded secrets in output of which `feed` returns only a part.
    secrets_seen: frozenset[str] = frozenset()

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

    def argv(self, job: LaneJob) -> list[str]:
        """The command that starts the program. It gets the prompt on stdin."""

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
