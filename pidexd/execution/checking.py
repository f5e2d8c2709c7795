"""Carry a lane's draft to its run, and the run's remarks back, while the lane is at work.

The lane's program, check.sh, only leaves files in a folder of the lane's own. So it needs no socket
and no interpreter, and all that a lane can ask for is a bounded number of checks.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import anyio
import structlog

from pidexd.core.errors import PidexdError
from pidexd.execution.outcome import ArtifactContent
from pidexd.records.job import LaneJob
from pidexd.records.reading import Reading

log = structlog.get_logger()

MOST_CHECKS = 10
_PROGRAM = Path(__file__).with_name("check.sh").read_text()
_GO_ON = "Finish your review without it."


@dataclass(frozen=True)
class Remarks:
    text: str
    is_in_order: bool = False


class Checker(Protocol):
    async def __call__(self, job: LaneJob, draft: ArtifactContent) -> Remarks: ...

    async def cited_files(self, reading: Reading) -> list[str]:
        """The text of each pinned file that the answer cites."""


class Mailbox(Protocol):
    """The folder with the program and its files. The lane can write there, so none is trusted."""

    @property
    def program(self) -> str:
        """The program's path, as the lane sees it."""

    async def install(self, program: bytes) -> None:
        """Put the program in place. It is called before each start of the lane."""

    async def wait(self, seen: int) -> int:
        """Wait until the lane has asked more than `seen` times, and say how often it has."""

    async def read_draft(self, limit: int) -> bytes: ...

    async def answer(self, data: bytes) -> None: ...


def program_for(job: LaneJob) -> bytes:
    artifact = shlex.quote(f"{job.workspace}/{job.artifact}")
    return _PROGRAM.replace("@ARTIFACT@", artifact).encode("utf-8", "surrogateescape")


async def serve(mailbox: Mailbox, job: LaneJob, checker: Checker) -> str:
    """Answer the lane's calls, one at a time. It never returns, since no check may stop a lane."""
    seen, checks = 0, 0
    try:
        while True:
            seen = await mailbox.wait(seen)
            checks += 1
            remarks = Remarks(f"The checker can be run {MOST_CHECKS} times. {_GO_ON}")
            if checks <= MOST_CHECKS:
                remarks = await _check(mailbox, job, checker)
            answer = f"{seen} {int(not remarks.is_in_order)}\n{remarks.text}\n"
            await mailbox.answer(answer.encode("utf-8", "replace"))
    except (PidexdError, OSError) as error:
        log.warning("checker.stopped", message=str(error))
    while True:
        await anyio.sleep_forever()


async def _check(mailbox: Mailbox, job: LaneJob, checker: Checker) -> Remarks:
    limit = job.max_artifact_bytes
    try:
        return await checker(job, ArtifactContent.of(await mailbox.read_draft(limit + 1), limit))
    except Exception:
        # The lane's model is being paid, and its review is worth more than this check.
        log.exception("checker.failed")
        return Remarks(f"The checker failed, which says nothing of your draft. {_GO_ON}")
