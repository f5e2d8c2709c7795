"""Read a linter's output: SARIF, or results such as `file:line: message`, on stdout.

All of its results are saved as one SARIF log, in which paths start at the project.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from pidexd.core.capture import Tail
from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import parse_json
from pidexd.core.formats.sarif import is_sarif, items_at, location_of, ran_to_the_end, value_at
from pidexd.core.text import decode
from pidexd.records.job import LaneJob
from pidexd.runners.base import Answer, OutputReader
from pidexd.runners.command import CommandRunner

_MOST_OUTPUT_BYTES = 64 * 1024 * 1024
_LONGEST_LINE = 2000
_MOST_UNREAD_LINES = 2000
# The key under which a log with no result lists the lines that may be results in an unknown form.
UNREAD = "pidexdUnread"
# From here on, a status is the shell's: the program was not found, or was killed.
_CANNOT_RUN = 126
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PLACE = r"(?P<file>[^:\s][^:]*)(?::cell \d+)?:(?P<line>\d{1,9})(?P<column>:\d+){0,3}"
# A space alone ends a place only after a column, or every `host:port` would be one.
_ONE_LINE = re.compile(rf"\s*{_PLACE}(?:: *| - |(?(column) |(?!)))(?P<message>\S.*)")
# TypeScript's and Microsoft's compilers put the place in brackets.
_BRACKETED = re.compile(
    r"\s*(?P<file>[^:\s][^:]*\.\w+)\((?P<line>\d{1,9})(?:,\d+)*\): (?P<message>\S.*)"
)
# Its file has an ending, which tells it from a program that names itself before its error.
_WHOLE_FILE = re.compile(r"(?P<file>[^:\s][^:]*\.\w+): (?P<message>(?:error|warning): .*)")
# A log line that starts with the time of day has the form of a result.
_CLOCK = re.compile(r"(?:^|[\sT\[=\"])\d\d:\d\d:\d\d$")
# Ruff and rustc put the place on a line of its own, under the message.
_ARROW = re.compile(rf"\s*--> {_PLACE}\s*")
# ESLint names a file once, and lists its results below.
_UNDER_A_FILE = re.compile(r" +(?P<line>\d{1,9}):\d+ +(?P<level>error|warning) +(?P<message>.+)")
# A line of quoted source, or a note, only explains the result before it.
_EXPLANATION = re.compile(r"^\s*\d*\s*\||^[^:]+(?::\d+)+: note: ")
_LEVEL = re.compile(r"\[?(?:fatal )?(error|warning|note|info|hint|style)(?:\[\w+\])?[:\]] ?", re.I)
_LEVEL_AND_CODE = re.compile(r"(error|warning) (?=[A-Z]+\d+: )")
# ESLint's one-line format ends with the level.
_LAST_LEVEL = re.compile(r"\[(error|warning)(?:/[^\]]*)?\]$", re.I)
_LEVELS = {"error": "error", "warning": "warning"}
_WORD = re.compile(r"""[^\s:;,=()\[\]<>"'`]+""")
_CRASH = re.compile(
    r"^Traceback \(most recent call last\)|^panic: |panicked at|INTERNAL ERROR", re.M
)


class _UnreadableError(Exception):
    pass


class LinterRunner(CommandRunner):
    def prepare(self, job: LaneJob) -> LaneJob:
        # With `pretty = true`, mypy folds each message to the terminal's width.
        environment = job.environment | {"COLUMNS": str(_LONGEST_LINE)}
        return job.model_copy(update={"environment": environment})

    def reader(self, job: LaneJob) -> OutputReader:
        return _Reader(job)


class _Reader(OutputReader):
    fatal: Answer | None = None

    def __init__(self, job: LaneJob) -> None:
        self._job = job
        self._stdout = Tail(_MOST_OUTPUT_BYTES)

    def feed(self, chunk: bytes) -> bytes:
        self._stdout.add(chunk)
        return chunk

    def finish(self, exit_code: int, stderr: str) -> Answer:
        stdout = _COLOUR.sub("", decode(self._stdout.value())).strip()
        try:
            log = self._read(exit_code, stdout, stderr)
        except _UnreadableError as error:
            # Its words are about code, so they must not pass for a provider's limit or refusal.
            said = (stderr or stdout).strip().splitlines()[-3:]
            return Answer(failure=" ".join([f"{error}.", *said]), warning_type="tooling-error")
        if self._job.results_file:
            root, text = f"{self._job.workspace}/", json.dumps(log, ensure_ascii=False)
            for spelling in (f"file://{quote(root)}", f"file://{root}", quote(root), root):
                text = text.replace(json.dumps(spelling, ensure_ascii=False)[1:-1], "")
            Path(self._job.results_file).write_bytes(text.encode("utf-8", "replace"))
        return Answer(response="The linter's output was read.")

    def _read(self, exit_code: int, stdout: str, stderr: str) -> Any:
        if not 0 <= exit_code < _CANNOT_RUN:
            raise _UnreadableError(f"the linter exited with status {exit_code}")
        if _CRASH.search(stderr):
            raise _UnreadableError("the linter crashed")
        if self._stdout.dropped:
            raise _UnreadableError(f"the linter wrote more than {_MOST_OUTPUT_BYTES >> 20} MiB")
        if start := re.search(r'^(?:\{\s*"|\[\s*\{)', stdout, re.M):
            log = _parse_sarif(stdout[start.start() :])
        else:
            tool = {"driver": {"name": self._job.environment.get("PIDEX_LANE_PROVIDER")}}
            log = {"version": "2.1.0", "runs": [{"tool": tool, "results": list(_results(stdout))}]}
            if not log["runs"][0]["results"]:
                unread = _unread(stdout, _COLOUR.sub("", stderr))
                log[UNREAD] = {word: line for word, line in unread if "." in word or "/" in word}
        if exit_code and not any(run["results"] for run in log["runs"]):
            why = "wrote no SARIF and no `file:line: message`"
            if any(_results(_COLOUR.sub("", stderr))):
                why += " to stdout; if it reports on stderr, run it with `sh -c '… 2>&1'`"
            raise _UnreadableError(f"the linter exited with status {exit_code}, but {why}")
        return log


def _parse_sarif(text: str) -> Any:
    try:
        log = parse_json(text[: text.rfind("}") + 1], "its output")
    except ConfigError:
        log = None
    if not is_sarif(log):
        raise _UnreadableError("the linter wrote JSON that is not a whole SARIF log")
    for run in log["runs"]:
        _take_parse_errors(run)
    if not log["runs"] or not ran_to_the_end(log):
        raise _UnreadableError("the linter's SARIF log says that it did not finish")
    return log


def _take_parse_errors(run: Any) -> None:
    """ESLint says that it failed when a file does not parse, although it checked all others."""
    for call in items_at(run, "invocations"):
        notices = items_at(call, "toolConfigurationNotifications")
        errors = [notice for notice in notices if value_at(notice, "level") == "error"]
        if errors and all(location_of(error, run).line for error in errors):
            run["results"] = [*items_at(run, "results"), *errors]
            call.clear()


def _results(text: str) -> Iterator[dict[str, Any]]:
    previous = heading = ""
    for whole_line in text.splitlines():
        line = whole_line[:_LONGEST_LINE]
        if found := _ARROW.fullmatch(line):
            yield _result(found.groupdict(), previous)
        elif heading and (found := _UNDER_A_FILE.fullmatch(line)):
            message = " ".join([f"{found['level']}:", *found["message"].split()])
            yield _result({"file": heading, "line": found["line"]}, message)
        elif (found := _one_line(line)) and not _EXPLANATION.search(line):
            yield _result(found.groupdict(), found["message"])
        elif not line[:1].isspace():
            heading = line
        previous = line


def _unread(stdout: str, stderr: str) -> Iterator[tuple[str, str]]:
    """Each word that is the place of a result if it names a file, with the line that holds it."""
    for whole_line in stdout.splitlines()[:_MOST_UNREAD_LINES]:
        line = whole_line[:_LONGEST_LINE].strip()
        # npm and shells echo the command, which may name files too.
        if _EXPLANATION.search(line) or line.startswith(("> ", "$ ")):
            continue
        # A file stands alone as a heading or in a list, or else with the number of a line.
        yield line.removesuffix(":"), line
        words = _WORD.findall(line)
        if any(map(str.isdigit, words)):
            yield from ((word, line) for word in words)
    for result in _results(stderr):
        file = unquote(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"])
        yield file, f"{file}: {result['message']['text']} (on stderr, so add 2>&1)"


def _one_line(line: str) -> re.Match[str] | None:
    if found := _ONE_LINE.fullmatch(line):
        return None if _CLOCK.search(line[: found.end("line") + 3]) else found
    return _BRACKETED.fullmatch(line) or _WHOLE_FILE.fullmatch(line)


def _result(place: dict[str, str], message: str) -> dict[str, Any]:
    level = "error"
    if said := _LEVEL.match(message) or _LEVEL_AND_CODE.match(message):
        level, message = _LEVELS.get(said[1].lower(), "note"), message[said.end() :]
    elif said := _LAST_LEVEL.search(message):
        level = said[1].lower()
    location: dict[str, Any] = {"artifactLocation": {"uri": quote(place["file"], errors="replace")}}
    if line := int(place.get("line", 0)):
        location["region"] = {"startLine": line}
    return {
        "level": level,
        "message": {"text": message.strip()},
        "locations": [{"physicalLocation": location}],
    }
