"""OpenCode, through `opencode run`."""

import json
import re
from dataclasses import replace
from typing import Any

from pidexd.records.job import LaneJob
from pidexd.runners.agent import AgentProgram
from pidexd.runners.base import Answer, OutputReader
from pidexd.runners.launching import answering_in_response, own_tools, through_shell
from pidexd.runners.logins.stores import as_table
from pidexd.runners.opencode import home
from pidexd.runners.output import (
    BROKEN_OFF,
    CUT_AT_LIMIT,
    EventReader,
    no_answer,
    retry_time,
    stopped_early,
    tool_call,
    tool_text,
)

# Without a title it makes a second model call to find one.
_RUN = ("run", "--format", "json", "--pure", "--title", "review", "--agent", "pidexd")
_LOG_ERRORS = ("--print-logs", "--log-level", "ERROR")
_SWITCHED_OFF = ("PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS", "AUTOUPDATE", "MODELS_FETCH")
_SETTINGS = {"snapshot": False, "lsp": False, "formatter": False, "share": "disabled"}
# Whatever the flags say, it runs the plugins of its working folder, and of those above it as far as
# a repository's root. Its log is the only sign that it is waiting to try a provider again.
_IN_AN_EMPTY_REPOSITORY = """\
cd "$(mktemp -d)" && git init --quiet --template= || exit
exec "$@" 2>&1"""
_TOOLS = {
    "read": "read",
    "grep": "grep",
    "find": "glob",
    "ls": "read",
    "bash": "bash",
    "edit": "edit",
    "write": "edit",
}
_LOGGED_ERROR = re.compile(
    r' (?:error\.error|error|cause)="(?:AI_APICallError: )?((?:[^"\\]|\\.)*)'
)


class OpenCodeRunner(AgentProgram):
    name = home.NAME
    title = "OpenCode"
    program = "opencode"
    folder_variable = home.FOLDER_VARIABLE
    how_to_install = "Install Node, then: npm install -g opencode-ai"
    how_to_log_in = "Run `opencode auth login`, and choose a model in OpenCode"
    is_slow_to_start = True
    configuring_files = (".opencode", "opencode.json", "opencode.jsonc", "AGENTS.md", "CONTEXT.md")

    make_home = staticmethod(home.make)
    login_digest = staticmethod(home.login_digest)
    listing_files = staticmethod(home.deciding_files)
    list_models = staticmethod(home.list_models)

    def prepare(self, job: LaneJob) -> LaneJob:
        return answering_in_response(job, starts_elsewhere=True)

    def argv(self, job: LaneJob) -> list[str]:
        allowed = dict.fromkeys([*own_tools(job, _TOOLS), "external_directory"], "allow")
        # An agent of our own, since the user's settings for a built-in one win over all else.
        agent = {"mode": "primary", "permission": {"*": "deny", **allowed}}
        variables = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _SWITCHED_OFF}
        variables[home.INLINE_CONFIG] = json.dumps({**_SETTINGS, "agent": {"pidexd": agent}})
        effort = job.effort.lower()
        words = [*_RUN, *_LOG_ERRORS, f"--variant={'none' if effort == 'off' else effort}"]
        if job.model:
            words.append(f"--model={job.model}")
        argv = self.command_line(job, words)
        return through_shell(variables, _IN_AN_EMPTY_REPOSITORY, argv)

    def throwaway_variables(self, folder: str) -> dict[str, str]:
        return dict.fromkeys([*home.FOLDERS, self.folder_variable], folder)

    def reader(self, job: LaneJob) -> OutputReader:
        return _Reader()


class _Reader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._texts: list[str] = []
        self._reason: str | None = None
        self._failure: Answer | None = None
        self._complaint = ""

    def take(self, event: dict[str, Any]) -> list[str]:
        match event:
            case {"type": "step_start"}:
                self._texts = []
            case {"type": "text", "part": {"text": str(text)}}:
                self._texts.append(text)
                return [text]
            case {"type": "tool_use", "part": {"tool": name, "state": dict(state)}}:
                output = str(state.get("output") or state.get("error") or "")
                return [tool_call(name, state.get("input")), tool_text(output)]
            case {"type": "step_finish", "part": {"reason": str(reason)}}:
                self._reason = reason
                # It would ask again at once and without end, for a stream that always breaks off.
                if reason == "unknown":
                    self.fatal = BROKEN_OFF
            case {"type": "error", "error": dict(error)}:
                self._failure = self._failed(error)
                return [f"error: {self._failure.failure}"]
        return []

    def take_text(self, line: str) -> list[str]:
        logged = _LOGGED_ERROR.search(line)
        self._complaint = tool_text(logged[1].partition("\\n")[0] if logged else line)
        # It sleeps for as long as Retry-After says, even hours, and prints no status meanwhile.
        if 'message="stream error"' in line and self.fatal is not BROKEN_OFF:
            self.fatal = Answer(
                failure=self._complaint, retried_call="later" if self._reason else "first"
            )
        return [f"error: {self._complaint}"]

    def _failed(self, error: dict[str, Any]) -> Answer:
        data = as_table(error.get("data"))
        message, status = str(data.get("message") or error.get("name")), data.get("statusCode")
        if message.startswith("Unexpected server error") and self._complaint:
            message = self._complaint
        return Answer(
            failure=message,
            warning_type="auth-failed" if error.get("name") == "ProviderAuthError" else None,
            status=status if isinstance(status, int) else None,
            retry_at=retry_time(as_table(data.get("responseHeaders")).get("retry-after")),
        )

    def finish(self, exit_code: int, stderr: str) -> Answer:
        if self._failure:
            return self._failure
        said = "\n".join(self._texts) if self._reason in ("stop", "length") else ""
        if exit_code or not self._reason:
            failure = no_answer("opencode", exit_code, self._complaint or stderr)
            return replace(failure, response=said)
        # It exits 0 whatever stopped the model.
        if self._reason == "length":
            return replace(CUT_AT_LIMIT, response=said)
        if self._reason != "stop":
            return stopped_early(self._reason)
        return Answer(response=said)
