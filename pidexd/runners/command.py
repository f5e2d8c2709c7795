"""Any program as a reviewer: prompt on stdin, final response on stdout."""

from collections.abc import Sequence
from dataclasses import replace

from pidexd.core.capture import Tail
from pidexd.core.text import decode
from pidexd.records.job import LaneJob
from pidexd.runners.base import Answer, OutputReader, Runner
from pidexd.runners.output import exit_failure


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

    def feed(self, chunk: bytes) -> bytes:
        self._response.add(chunk)
        return chunk

    def finish(self, exit_code: int, stderr: str) -> Answer:
        response, is_cut = decode(self._response.value()), self._response.dropped > 0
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
