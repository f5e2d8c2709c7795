"""Claude Code, through `claude -p`."""

import json
from dataclasses import replace
from typing import Any

from pidexd.records.job import LaneJob
from pidexd.runners.agent import AgentProgram
from pidexd.runners.base import Answer, OutputReader
from pidexd.runners.claude import home
from pidexd.runners.launching import answering_in_response, own_tools, through_shell
from pidexd.runners.logins.stores import as_table
from pidexd.runners.output import (
    BROKEN_OFF,
    CUT_AT_LIMIT,
    EventReader,
    no_answer,
    stopped_early,
    tool_call,
    tool_text,
)

_PRINT_MODE = ("-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence")
# --safe-mode alone would still run the workspace's apiKeyHelper and apply its `env`.
_ISOLATION = (
    *("--safe-mode", "--setting-sources", "user", "--strict-mcp-config"),
    *("--disable-slash-commands", "--permission-mode", "dontAsk"),
)
_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # Else an `@path` in a diff would attach that file to the prompt.
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
    # A review by an older model is not the one that was asked for.
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    # By default it tries a wrong key for three minutes.
    "CLAUDE_CODE_MAX_RETRIES": "2",
}
_TOOLS = {
    "read": "Read",
    "grep": "Grep",
    "find": "Glob",
    "ls": "Glob",
    "bash": "Bash",
    "edit": "Edit",
    "write": "Write",
}
_LOWEST_EFFORTS = ("off", "none", "minimal")
_WARNING_TYPES = {
    "authentication_failed": "auth-failed",
    "billing_error": "usage-limit-or-balance",
    "model_not_found": "provider-unavailable",
}


class ClaudeRunner(AgentProgram):
    name = home.NAME
    title = "Claude Code"
    program = "claude"
    maker = "anthropic"
    folder_variable = home.FOLDER_VARIABLE
    how_to_install = "Install Node, then: npm install -g @anthropic-ai/claude-code"
    how_to_log_in = "Run `claude auth login`"
    full_model_prefix = "claude-"
    configuring_files = (".claude", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")

    make_home = staticmethod(home.make)
    login_digest = staticmethod(home.login_digest)
    listing_files = staticmethod(home.deciding_files)
    list_models = staticmethod(home.list_models)

    def prepare(self, job: LaneJob) -> LaneJob:
        return answering_in_response(job)

    def argv(self, job: LaneJob) -> list[str]:
        tools, effort = ",".join(own_tools(job, _TOOLS)), job.effort.lower()
        words = [*_PRINT_MODE, *_ISOLATION, f"--tools={tools}", f"--allowedTools={tools}"]
        if effort in _LOWEST_EFFORTS:
            effort = "low"
        # This variable wins over --effort, and the user's settings win over any variable. Settings
        # on the command line win over theirs.
        variables = _VARIABLES | {"CLAUDE_CODE_EFFORT_LEVEL": effort}
        words += [f"--effort={effort}", f"--settings={json.dumps({'env': variables})}"]
        if job.model:
            words.append(f"--model={job.model}")
        return through_shell(variables, 'exec "$@"', self.command_line(job, words))

    def reader(self, job: LaneJob) -> OutputReader:
        return _Reader()


class _Reader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._result: dict[str, Any] | None = None
        self._error_kind = ""
        self._resets_at: float | None = None
        # After a stop at the token limit it asks for the rest, and its result holds only that.
        self._earlier_pieces = ""
        self._piece = ""

    def take(self, event: dict[str, Any]) -> list[str]:
        match event:
            case {"type": "result"}:
                self._result = event
            case {"rate_limit_info": {"status": "rejected", "resetsAt": int(time) | float(time)}}:
                self._resets_at = time
            case {"type": "system", "subtype": "api_retry"}:
                return [f"error: {event.get('error')}; trying again"]
            case {"type": "assistant", "error": str(kind), "message": {"content": list(parts)}}:
                self._error_kind = kind
                return [f"error: {_text(parts)}"]
            case {"type": "assistant", "message": {"content": list(parts)}}:
                self._piece += _text(parts)
                calls = (part for part in map(as_table, parts) if part.get("type") == "tool_use")
                return [_text(parts), *(tool_call(c.get("name"), c.get("input")) for c in calls)]
            case {"type": "user", "isSynthetic": True}:
                self._earlier_pieces, self._piece = self._earlier_pieces + self._piece, ""
            case {"type": "user", "message": {"content": list(parts)}}:
                self._earlier_pieces = self._piece = ""
                return [tool_text(_text(as_table(part).get("content"))) for part in parts]
        return []

    def finish(self, exit_code: int, stderr: str) -> Answer:
        if self._result is None:
            return no_answer("claude", exit_code, stderr)
        result, stop = self._result, self._result.get("stop_reason")
        if (
            self._error_kind == "max_output_tokens" and result.get("is_error")
        ) or stop == "max_tokens":
            return replace(CUT_AT_LIMIT, response=self._earlier_pieces + self._piece)
        # `subtype` says "success" even after a provider's error.
        if result.get("is_error") or result.get("subtype") != "success":
            status = result.get("api_error_status")
            return Answer(
                failure=str(result.get("result") or result.get("errors") or result.get("subtype")),
                warning_type=_WARNING_TYPES.get(self._error_kind),
                status=status if isinstance(status, int) else None,
                retry_at=self._resets_at if status == 429 else None,
            )
        if stop not in ("end_turn", "stop_sequence"):
            return stopped_early(stop) if stop else BROKEN_OFF
        ending = no_answer("claude", exit_code, stderr) if exit_code else Answer()
        return replace(ending, response=self._earlier_pieces + str(result.get("result") or ""))


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(str(as_table(part).get("text", "")) for part in content)
    return content if isinstance(content, str) else ""
