"""The Pi coding agent, in JSON mode."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pidexd.records.job import LaneJob
from pidexd.runners.agent import AgentProgram
from pidexd.runners.base import Answer, OutputReader
from pidexd.runners.output import (
    BROKEN_OFF,
    CUT_AT_LIMIT,
    EventReader,
    leading_status,
    no_answer,
    tool_call,
    tool_text,
)
from pidexd.runners.pi import home, models
from pidexd.runners.tools import read_tools

_PACKAGE = "@earendil-works/pi-coding-agent"
_PRINT_MODE = ("-p", "--mode", "json", *home.ISOLATION, "--no-themes", "--no-mcp")


def _tool_flags(tools: Sequence[str]) -> list[str]:
    known, others = read_tools(tools)
    # A plain name may be an extension's tool. To Pi, `+name`, `-name` and `*` mean more tools.
    names = [*known, *(name for name in others if re.fullmatch(r"\w[\w.-]*", name))]
    return ["--tools", ",".join(names)] if names else ["--no-tools"]


class PiRunner(AgentProgram):
    name = program = "pi"
    title = "Pi"
    folder_variable = "PI_CODING_AGENT_DIR"
    how_to_install = f"Install Node 22.19 or later, then: npm install -g {_PACKAGE}"
    how_to_log_in = "Run `pi`, then /login"
    lists_every_model = True
    housekeeping_moves = ((".pi/commands", ".pi/prompts"),)
    configuring_files = (".pi", ".agents", "AGENTS.md", "CLAUDE.md")

    make_home = staticmethod(home.make)
    login_digest = staticmethod(home.login_digest)
    listing_files = staticmethod(models.listing_files)
    list_models = staticmethod(models.list_models)
    listed_as = staticmethod(models.listed_as)
    check_listing = staticmethod(models.check_listing)
    check_model = staticmethod(models.check_model)

    def argv(self, job: LaneJob) -> list[str]:
        program, *extra = job.command
        model = ["--model", job.model] if job.model else []
        tools = [] if job.tools is None else _tool_flags(job.tools)
        return [program, *_PRINT_MODE, *model, "--thinking", job.effort, *tools, *extra]

    def reader(self, job: LaneJob) -> OutputReader:
        return _Reader(job.model)

    def throwaway_variables(self, folder: str) -> dict[str, str]:
        return {self.folder_variable: folder, "PI_OFFLINE": "1"}


class _Reader(EventReader):
    def __init__(self, model: str) -> None:
        super().__init__(wanted=(b'"message_end"',))
        self._model = model
        self._last: dict[str, Any] | None = None

    def take(self, event: dict[str, Any]) -> list[str]:
        match event:
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                self._last = message
                self._check_model(message)
                return _describe(message)
            case {"type": "message_end", "message": {"role": "toolResult"} as message}:
                return [tool_text(_text(message))]
        return []

    def finish(self, exit_code: int, stderr: str) -> Answer:
        last = self._last or {}
        # In JSON mode Pi exits 0 whatever the provider said.
        if last.get("stopReason") == "length":
            return replace(CUT_AT_LIMIT, response=_text(last))
        if last.get("stopReason") in ("error", "aborted"):
            message = str(last.get("errorMessage") or "the provider failed")
            if message.startswith("Stream ended without"):
                return BROKEN_OFF
            return Answer(failure=message, status=leading_status(message))
        if last and not exit_code:
            return Answer(response=_text(last))
        if last.get("stopReason") == "stop":
            return replace(no_answer("pi", exit_code, stderr), response=_text(last))
        answer = no_answer("pi", exit_code, stderr.replace("--list-models", "`pidexd models`"))
        if "--list-models" in stderr:
            # Pi itself knows no such model, so no provider was asked.
            return replace(answer, warning_type="tooling-error")
        return answer

    def _check_model(self, message: dict[str, Any]) -> None:
        """`--model` matches loosely, and a review by another model is not the one asked for."""
        ran = f"{message.get('provider')}/{message.get('model')}"
        asked = self._model.lower()
        names = {asked, asked.rpartition(":")[0]}
        if asked and not names & {ran.lower(), str(message.get("model")).lower()}:
            failure = f"pi ran {ran} instead of {self._model}; name the model exactly"
            self.fatal = Answer(failure=failure, warning_type="tooling-error")


def _parts(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content")
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def _text(message: dict[str, Any]) -> str:
    return "\n".join(str(part.get("text")) for part in _parts(message) if part.get("text"))


def _describe(message: dict[str, Any]) -> list[str]:
    lines = [_text(message)]
    for part in _parts(message):
        if part.get("type") == "toolCall":
            lines.append(tool_call(part.get("name"), part.get("arguments")))
    if message.get("errorMessage"):
        lines.append(f"error: {message['errorMessage']}")
    return lines
