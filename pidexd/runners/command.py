"""Any program as a reviewer: prompt on stdin, final response on stdout."""

from collections.abc import Sequence
from dataclasses import replace

from pidexd.core.capture import Tail
from pidexd.core.text import decode
from pidexd.records.job import LaneJob
from pidexd.runners.base import Answer, OutputReader, Runner
from pidexd.runners.output import exit_failure

_RESPONSE_BYTES = 128 * 1024


class CommandRunner(Runner):
    def argv(self, job: LaneJob) -> list[str]:
        return list(job.command)

    def unenforced_tools_reason(self, tools: Sequence[str]) -> str | None:
        return "pidexd cannot limit the tools of a command; only its fence holds it"

    def reader(self, job: LaneJob) -> OutputReader:
        return _Reader(job)


class _Reader(OutputReader):
    fatal: Answer | None = None

    def __init__(self, job: LaneJob) -> None:
        # Of a review's response only the end matters, where its routing is.
        self._must_be_whole = job.response_is_artifact
        self._limit = job.max_artifact_bytes if self._must_be_whole else _RESPONSE_BYTES
        self._response = Tail(self._limit)

    def feed(self, chunk: bytes) -> bytes:
        self._response.add(chunk)
        return chunk

    def finish(self, exit_code: int, stderr: str) -> Answer:
        response = decode(self._response.value())
        if exit_code:
            # A rejection that it printed counts whatever became of it.
            said = "" if self._must_be_whole else response
            return replace(exit_failure(exit_code, stderr), response=said)
        if self._must_be_whole and self._response.dropped:
            note = "[The start of this output is left out: it passed limits.artifact_kb.]\n"
            kept = response.encode()[len(note) - self._limit :]
            response = note + kept.decode("utf-8", "ignore")
        return Answer(response=response)
