"""Gemini CLI, with its stream of JSON events."""

import contextlib
import json
import re
import time
from dataclasses import replace
from typing import Any

from pidexd.records.job import LaneJob
from pidexd.records.routing import read_routing
from pidexd.runners.agent import AgentProgram
from pidexd.runners.base import Answer, OutputReader
from pidexd.runners.gemini import home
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

_HEADLESS = (
    *("--output-format", "stream-json", "--approval-mode", "yolo"),
    *("--extensions", "none", "--allowed-mcp-server-names", "none"),
    *("--prompt", "Do the assignment in your instructions now."),
)
# It obeys the settings of its working folder over the user's, so that folder is one of our own. The
# .env file there ends its search of the folders above. It attaches a file for each `@path` in a
# prompt, but not in a system prompt. Only its telemetry shows the provider's last answer as it
# came: why the model stopped, and where a stream that was tried again begins.
_IN_AN_EMPTY_FOLDER = r"""
cd "$(mktemp -d)" && mkdir .gemini || exit
export GEMINI_SYSTEM_MD="$PWD/.gemini/prompt" GEMINI_TELEMETRY_OUTFILE="$PWD/.gemini/telemetry"
cat >"$GEMINI_SYSTEM_MD"
: >.gemini/telemetry
printf %s "$LANE_SETTINGS" >.gemini/settings.json
cat "${GEMINI_CLI_HOME:-$HOME}/.gemini/.env" >.gemini/.env 2>/dev/null
"$@" </dev/null
status=$?
sed -n 's/^ *"response_text": \("\[.*"\),*$/{"type":"last_call","chunks":\1}/p' \
  .gemini/telemetry | tail -n 1
exit $status"""
_VARIABLES = {
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "GEMINI_CLI_NO_RELAUNCH": "true",
    "GEMINI_SANDBOX": "false",
    "NO_BROWSER": "true",
    # These win over all settings, so the conversation goes to our file and nowhere else.
    "GEMINI_TELEMETRY_ENABLED": "true",
    "GEMINI_TELEMETRY_TARGET": "local",
    "GEMINI_TELEMETRY_LOG_PROMPTS": "true",
}
_SETTINGS = {
    # By default it tries ten times, for almost four minutes.
    "general": {"maxAttempts": 2, "enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "hooksConfig": {"enabled": False},
    "skills": {"enabled": False},
}
_TOOLS = {
    "read": "read_file",
    "grep": "grep_search",
    "find": "glob",
    "ls": "list_directory",
    "bash": "run_shell_command",
    "edit": "replace",
    "write": "write_file",
}
# `medium` is left to the model's default, as not every model has that level.
_THINKING = {
    **dict.fromkeys(("off", "none", "minimal", "low"), "LOW"),
    **dict.fromkeys(("high", "xhigh", "max"), "HIGH"),
}
_NO_LOGIN = 41
_STATUS = re.compile(r'(?:\bstatus|"code"): ?([45]\d\d)\b')
_RETRY_DELAY = re.compile(r"retryDelayMs: (\d{1,12})")


class GeminiRunner(AgentProgram):
    name = home.NAME
    title = "Gemini CLI"
    program = "gemini"
    maker = "google"
    folder_variable = home.FOLDER_VARIABLE
    how_to_install = "Install Node, then: npm install -g @google/gemini-cli"
    how_to_log_in = "Run `gemini` and log in"
    full_model_prefix = "gemini-"
    is_slow_to_start = True
    configuring_files = (".gemini", ".geminiignore", ".agents", "GEMINI.md")

    make_home = staticmethod(home.make)
    login_digest = staticmethod(home.login_digest)
    listing_files = staticmethod(home.deciding_files)
    list_models = staticmethod(home.list_models)

    def prepare(self, job: LaneJob) -> LaneJob:
        return answering_in_response(job, starts_elsewhere=True)

    def argv(self, job: LaneJob) -> list[str]:
        words = [*_HEADLESS, *([f"--model={job.model}"] if job.model else [])]
        variables = {**_VARIABLES, "LANE_SETTINGS": json.dumps(_settings(job))}
        return through_shell(variables, _IN_AN_EMPTY_FOLDER, self.command_line(job, words))

    def reader(self, job: LaneJob) -> OutputReader:
        return _Reader()


def _settings(job: LaneJob) -> dict[str, Any]:
    # Inputs may be ignored files, and a change must not be able to hide a file from its reviewer.
    filtering = {"respectGitIgnore": False, "respectGeminiIgnore": False}
    settings: dict[str, Any] = {
        **_SETTINGS,
        "tools": {"core": own_tools(job, _TOOLS)},
        "context": {"includeDirectories": [job.workspace], "fileFiltering": filtering},
    }
    # Models before the third generation refuse a level.
    if (level := _THINKING.get(job.effort.lower())) and not job.model.startswith("gemini-2"):
        config = {"generateContentConfig": {"thinkingConfig": {"thinkingLevel": level}}}
        models = ["chat-base-3", *([job.model] if job.model not in ("", *home.ALIASES) else [])]
        overrides = [{"match": {"model": model}, "modelConfig": config} for model in models]
        settings["modelConfigs"] = {"customOverrides": overrides}
    return settings


class _Reader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._text = ""
        self._result: dict[str, Any] | None = None
        self._stream_error: str | None = None
        self._last_call: list[dict[str, Any]] = []

    def take(self, event: dict[str, Any]) -> list[str]:
        match event:
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self._text += text
                self._stream_error = None
            case {"type": "tool_use"}:
                said, self._text = self._text, ""
                return [said, tool_call(event.get("tool_name"), event.get("parameters"))]
            case {"type": "tool_result"}:
                error = as_table(event.get("error")).get("message")
                return [tool_text(str(error or event.get("output") or ""))]
            case {"type": "error", "message": str(message)}:
                self._stream_error = message
                return [f"error: {message}"]
            case {"type": "result"}:
                self._result = event
                return [self._text]
            case {"type": "last_call", "chunks": str(chunks)}:
                with contextlib.suppress(ValueError):
                    self._last_call = [as_table(chunk) for chunk in json.loads(chunks)]
        return []

    def finish(self, exit_code: int, stderr: str) -> Answer:
        if exit_code == _NO_LOGIN:
            return Answer(failure=stderr.rpartition("\n\n")[2], warning_type="auth-failed")
        if self._result is None:
            return no_answer("gemini", exit_code, stderr)
        if message := as_table(self._result.get("error")).get("message"):
            return _failed(str(message), stderr)
        # It exits 0 and reports a success for almost any answer that holds some text.
        text, reason = _ending(self._last_call)
        if reason == "MAX_TOKENS":
            return replace(CUT_AT_LIMIT, response=text)
        if reason not in (None, "STOP"):
            return stopped_early(f"the provider's reason was {reason}")
        if self._result.get("status") != "success" or (self._last_call and not reason):
            return BROKEN_OFF
        if self._stream_error:
            return stopped_early(self._stream_error)
        if exit_code:
            return replace(no_answer("gemini", exit_code, stderr), response=text or self._text)
        # Its own events also hold the text of a stream that broke off and was tried again.
        if text and self._text.endswith(text):
            return Answer(response=text)
        # Where the telemetry lacks the last call, only the answer's own end shows that it is whole.
        if self._text and not read_routing(self._text):
            return stopped_early("it has no ROUTING block")
        return Answer(response=self._text)


def _ending(chunks: list[dict[str, Any]]) -> tuple[str, str | None]:
    """The text of a call's answer, less the model's thoughts, and the reason that it ended."""
    text, reason = "", None
    for chunk in chunks:
        for candidate in map(as_table, chunk.get("candidates") or ()):
            parts = map(as_table, as_table(candidate.get("content")).get("parts") or ())
            text += "".join(str(part.get("text", "")) for part in parts if not part.get("thought"))
            reason = candidate.get("finishReason") or reason
    return text, reason


def _failed(message: str, stderr: str) -> Answer:
    statuses, delays = _STATUS.findall(f"{stderr}\n{message}"), _RETRY_DELAY.findall(stderr)
    return Answer(
        failure=message.partition("\nPlease wait and try again")[0],
        status=int(statuses[-1]) if statuses else None,
        retry_at=time.time() + int(delays[-1]) / 1000 if delays else None,
    )
