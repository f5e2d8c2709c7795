"""Any program as a reviewer: prompt on stdin, final response on stdout."""

from collections.abc import Sequence
from dataclasses import replace

from pidexd.core.capture import Tail
from pidexd.core.text import decode
from pidexd.records.job import LaneJob
from pidexd.runners.base import Answer, OutputReader, Runner
from pidexd.runners.output import exit_failure

_END_BYTES = 128 * 1024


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
        self._must_be_whole = job.response_is_artifact
        self._limit = job.max_artifact_bytes
        self._response = Tail(self._limit)
        # Of a review that is too long for an artifact, only the end with its routing is read.
        self._end = Tail(self._limit if self._must_be_whole else _END_BYTES)

    def feed(self, chunk: bytes) -> bytes:
        self._end.add(chunk)
        if not self._response.dropped:
            self._response.add(chunk)
        return chunk

    def finish(self, exit_code: int, stderr: str) -> Answer:
        is_cut = self._response.dropped > 0
        response = decode((self._end if is_cut else self._response).value())
        ending = exit_failure(exit_code, stderr) if exit_code else Answer()
        if not self._must_be_whole:
            # A rejection that it printed counts whatever became of it.
            return replace(ending, response=response, is_cut=is_cut)
        if exit_code:
            return ending
        if is_cut:
            note = "[The start of this output is left out: it passed limits.artifact_kb.]\n"
            kept = response.encode()[len(note) - self._limit :]
            response = note + kept.decode("utf-8", "ignore")
        return Answer(response=response)
