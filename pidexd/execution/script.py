"""A script as a job: the command that runs it, and the reader of its output."""

import os
import re

from pidexd.core.capture import Tail
from pidexd.core.redact import redact_code
from pidexd.core.text import printable
from pidexd.records.job import IsolatedJob, LaneJob
from pidexd.records.run import ARTIFACT_FOLDER
from pidexd.runners.base import Answer, OutputReader

_KEPT_OUTPUT = 4096
_MOST_OUTPUT = 16 * 1024 * 1024
# The script arrives as a prompt does. It is saved first, so that nothing in it can read the rest.
_COMMAND = "cat > /tmp/proof.sh && exec {shell} /tmp/proof.sh < /dev/null 2>&1"
# A model tries its proof in bash, and on Debian `sh` knows none of these.
_NEEDS_BASH = re.compile(
    r"\A#!.*\bbash\b|\bpipefail\b|<<<|\s<\(|&>|\$\{?(?:PIPESTATUS|BASH_SOURCE)|(?<!\S)\$'"
    r"|\[\[ |\[ [^]\n]{0,200} == |\$\{\w+(?:\[|/|:\d)|\{\d+\.\.\d+\}|\becho -e |\bexport -f "
    r"|(?:^|[;&(])[ \t]*(?:source [^=\s]|pushd |shopt |declare |\w+=\(|function \w+ *\{)",
    re.MULTILINE,
)


def as_lane_job(job: IsolatedJob) -> LaneJob:
    shell = '"$(command -v bash || echo sh)"' if _NEEDS_BASH.search(job.script) else "sh"
    return LaneJob(
        name=job.name,
        role="secondary",
        workspace=job.workspace,
        view=job.view,
        script=job,
        artifact=f"{ARTIFACT_FOLDER}/{job.name}",
        publish=False,
        prompt=job.script,
        environment={"PIDEX_CHILD": "1", "GIT_OPTIONAL_LOCKS": "0"},
        runner="command",
        command=["/bin/sh", "-c", _COMMAND.format(shell=shell)],
        model="",
        effort="",
        timeout_seconds=job.timeout_seconds,
        grace_seconds=0,
        transcript=os.devnull,
        cache_paths=[],
        max_artifact_bytes=0,
        max_transcript_bytes=4096,
        max_scratch_bytes=job.scratch_mb * 1024 * 1024,
        max_manifest_files=0,
    )


class ScriptReader(OutputReader):
    """Keeps the end of the output, and leaves no transcript."""

    fatal: Answer | None = None

    def __init__(self) -> None:
        self._end = Tail(_KEPT_OUTPUT)

    def feed(self, chunk: bytes) -> bytes:
        self._end.add(chunk)
        if self._end.dropped > _MOST_OUTPUT:
            self.fatal = Answer(failure=f"printed more than {_MOST_OUTPUT >> 20} MiB")
        return b""

    def finish(self, exit_code: int, stderr: str) -> Answer:
        return Answer()

    @property
    def output(self) -> str:
        return redact_code(printable(self._end.value().decode("utf-8", "replace")))
