"""A linter as a reviewer: SARIF or `file:line: message` on stdout, and exit 1 for findings.

Its artifact is a SARIF log of the results on changed lines.
"""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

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
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PLACE = r"(?P<file>[^:\s][^:]*):(?P<line>\d{1,9})(?P<column>:\d+){0,3}"
# A space alone ends a place only after a column, or every `host:port` would be one.
_ONE_LINE = re.compile(rf"\s*{_PLACE}(?:: ?| - |(?(column) |(?!)))(?P<message>\S.*)")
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
# A line of quoted source, or a note, only explains the result before it.
_EXPLANATION = re.compile(r"^\s*\d*\s*\||^[^:]+(?::\d+)+: note: ")
_LEVEL = re.compile(r"\[?(?:fatal )?(error|warning|note|info|hint|style)(?:\[\w+\])?[:\]] ?", re.I)
_LEVEL_AND_CODE = re.compile(r"(error|warning) (?=[A-Z]+\d+: )")
# ESLint's one-line format ends with the level.
_LAST_LEVEL = re.compile(r"\[(error|warning)(?:/[^\]]*)?\]$", re.I)
_LEVELS = {"error": "error", "warning": "warning"}
_CRASH = re.compile(
    r"^Traceback \(most recent call last\)|^panic: |panicked at|INTERNAL ERROR", re.M
)


class _UnreadableError(Exception):
    pass


class LinterRunner(CommandRunner):
    def reader(self, job: LaneJob) -> OutputReader:
        return _Reader(job)


class _Reader:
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
        for run in items_at(log, "runs"):
            run["results"] = [result for result in run["results"] if self._counts(result, run)]
            _drop_unused_rules(run)
        # With no angle bracket left, a message cannot pose as a ROUTING block.
        return Answer(response=json.dumps(log).replace("<", "\\u003c") + "\n")

    def _read(self, exit_code: int, stdout: str, stderr: str) -> Any:
        if exit_code not in (0, 1):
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
        if exit_code and not any(run["results"] for run in log["runs"]):
            why = "wrote no SARIF and no `file:line: message`"
            if any(_results(_COLOUR.sub("", stderr))):
                why += " to stdout; if it reports on stderr, run it with `sh -c '… 2>&1'`"
            raise _UnreadableError(f"the linter exited with status 1, but {why}")
        return log

    def _counts(self, result: Any, run: Any) -> bool:
        changed = self._job.changed_lines
        if changed is None:
            return True
        file, line, end_line = location_of(result, run)
        path = self._changed_path(file, changed) if file else None
        if path is None:
            return False
        # The path as the project spells it is the one that the quote check can find.
        result["locations"][0]["physicalLocation"]["artifactLocation"] = {"uri": quote(path)}
        if line is None:
            return True
        return any(first <= (end_line or line) and line <= last for first, last in changed[path])

    def _changed_path(self, file: str, changed: dict[str, Any]) -> str | None:
        root = self._job.workspace
        path = posixpath.normpath(file).removeprefix(f"{root}/")
        if path in changed:
            return path
        if os.path.lexists(posixpath.join(root, path)):
            return None
        # A linter that ran in another folder spells paths from there. Passing over all of its
        # results would look like an approval.
        alike = (name for name in changed if name.endswith(f"/{path}") or path.endswith(f"/{name}"))
        return max(alike, key=len, default=None)


def _parse_sarif(text: str) -> Any:
    try:
        log = parse_json(text[: text.rfind("}") + 1], "its output")
    except ConfigError:
        log = None
    if not is_sarif(log):
        raise _UnreadableError("the linter wrote JSON that is not a whole SARIF log")
    if not log["runs"] or not ran_to_the_end(log):
        raise _UnreadableError("the linter's SARIF log says that it did not finish")
    return log


def _results(text: str) -> Iterator[dict[str, Any]]:
    previous = ""
    for whole_line in text.splitlines():
        line = whole_line[:_LONGEST_LINE]
        if found := _ARROW.fullmatch(line):
            yield _result(found, previous)
        elif (found := _one_line(line)) and not _EXPLANATION.search(line):
            yield _result(found, found["message"])
        previous = line


def _one_line(line: str) -> re.Match[str] | None:
    if found := _ONE_LINE.fullmatch(line):
        return None if _CLOCK.search(line[: found.end("line") + 3]) else found
    return _BRACKETED.fullmatch(line) or _WHOLE_FILE.fullmatch(line)


def _result(place: re.Match[str], message: str) -> dict[str, Any]:
    level = "error"
    if said := _LEVEL.match(message) or _LEVEL_AND_CODE.match(message):
        level, message = _LEVELS.get(said[1].lower(), "note"), message[said.end() :]
    elif said := _LAST_LEVEL.search(message):
        level = said[1].lower()
    location: dict[str, Any] = {"artifactLocation": {"uri": quote(place["file"], errors="replace")}}
    if line := int(place.groupdict().get("line", 0)):
        location["region"] = {"startLine": line}
    return {
        "level": level,
        "message": {"text": message.strip()},
        "locations": [{"physicalLocation": location}],
    }


def _drop_unused_rules(run: dict[str, Any]) -> None:
    """Their documentation can be megabytes. Results point into the list, so each leaves a gap."""
    used = {value_at(result, "ruleIndex") for result in run["results"] if _is_indexed(result)}
    names = [value_at(r, "ruleId") or value_at(r, "rule", "id") for r in run["results"]]
    rules = items_at(run, "tool", "driver", "rules")
    for index, rule in enumerate(rules):
        if index not in used and value_at(rule, "id") not in names:
            rules[index] = {"id": value_at(rule, "id")}


def _is_indexed(result: Any) -> bool:
    return isinstance(value_at(result, "ruleIndex"), int)
