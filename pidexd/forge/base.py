"""What pidexd needs of a forge. One object stands for one pull request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pidexd.core.errors import PidexdError
from pidexd.records.run import Gate
from pidexd.source.patches import FileChange

STATUS_NAME = "pidexd"
# GitHub takes the fewest characters, 65,536.
LONGEST_COMMENT = 65_000
# GitLab and Gitea work a pull request's diff out some time after a push.
PAUSES_FOR_THE_DIFF = (0, 1, 3, 10)


class ForgeError(PidexdError):
    code = "forge-failed"

    def __init__(self, message: str, answered: int = 0) -> None:
        super().__init__(message)
        # The HTTP status with which the forge refused the call, if it did.
        self.answered = answered


@dataclass(frozen=True)
class PullRequest:
    # The path of the repository that it asks to change, such as `team/shop`.
    repository: str
    title: str
    description: str
    head: str
    # A commit of the target branch. The change starts at its merge base with `head`.
    base: str
    # The revision whose rules judge it. A forge's `base` can lag behind the target branch, so this
    # is the branch itself, until that holds the change.
    target: str


@dataclass(frozen=True)
class Comment:
    id: str
    author: str
    body: str
    # The forge's name for the thread that this comment opens, if it opens one.
    thread: str | None = None


@dataclass(frozen=True)
class NewThread:
    """A comment on lines of a file, all of which one hunk of the file's change shows."""

    change: FileChange
    first: int
    last: int
    body: str
    # The lines were removed, so they count in the old file.
    is_removed: bool = False


@dataclass(frozen=True)
class ThreadEdit:
    comment: Comment
    body: str
    resolved: bool


class Forge(Protocol):
    """Every method raises ForgeError. Call `pull_request` before any other."""

    async def pull_request(self) -> PullRequest: ...

    async def account(self) -> str:
        """The name under which the token writes."""

    async def may_write(self, account: str) -> bool:
        """Whether the author of one of the comments may push to the repository."""

    async def comments(self) -> list[Comment]:
        """Every published comment, in threads too. Those of one kind come oldest first."""

    async def changes(self) -> dict[str, FileChange]:
        """The forge's own hunks, by path. Only their lines can take a thread."""

    def suggestion_tag(self, lines: int) -> str | None:
        """The name of a code block that replaces a thread's lines. None if there is no such."""

    async def write_comment(self, body: str, old: Comment | None) -> Comment:
        """Add a comment outside any thread, or edit the old one."""

    async def delete_comment(self, comment: Comment) -> None: ...

    async def open_threads(self, threads: Sequence[NewThread]) -> list[NewThread]:
        """Returns those that the forge would not take."""

    async def edit_threads(self, edits: Sequence[ThreadEdit]) -> str | None:
        """Returns what the user should know if the threads were edited, but not resolved."""

    async def set_status(self, gate: Gate, description: str) -> None:
        """Set the head's status, unless it has that description already."""
