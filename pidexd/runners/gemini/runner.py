"""Gemini CLI, with its stream of JSON events."""

import json
import re
import time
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
# prompt, but not in a system prompt. Only its telemetry says why the model stopped.
_IN_AN_EMPTY_FOLDER = r"""
cd "$(mktemp -d)" && mkdir .gemini || exit
export GEMINI_SYSTEM_MD="$PWD/.gemini/prompt" GEMINI_TELEMETRY_OUTFILE="$PWD/.gemini/telemetry"
cat >"$GEMINI_SYSTEM_MD"
: >.gemini/telemetry
printf %s "$LANE_SETTINGS" >.gemini/settings.json
cat "${GEMINI_CLI_HOME:-$HOME}/.gemini/.env" >.gemini/.env 2>/dev/null
"$@" </dev/null
status=$?
sed -n '/"finish_reasons": \[$/,/\]/s/^ *\("[A-Za-z_]*"\),*$/{"type":"finish","reason":\1}/p' \
  .gemini/telemetry | sort -u
exit $status"""
_VARIABLES = {
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "GEMINI_CLI_NO_RELAUNCH": "true",
    "GEMINI_SANDBOX": "false",
    "NO_BROWSER": "true",
}
_SETTINGS = {
    # By default it tries ten times, for almost four minutes.
    "general": {"maxAttempts": 2, "enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "telemetry": {"enabled": True, "target": "local", "logPrompts": False},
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

    def argv(self, job: LaneJob, fence: str) -> list[str]:
        words = [*_HEADLESS, *([f"--model={job.model}"] if job.model else [])]
        variables = {**_VARIABLES, "LANE_SETTINGS": json.dumps(_settings(job))}
        return through_shell(variables, _IN_AN_EMPTY_FOLDER, self.command_line(job, fence, words))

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
        self._reasons: set[str] = set()

    def take(self, event: dict[str, Any]) -> list[str]:
        match event:
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self._text += text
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
            case {"type": "finish", "reason": str(reason)}:
                self._reasons.add(reason.lower())
        return []

    def finish(self, exit_code: int, stderr: str) -> Answer:
        if exit_code == _NO_LOGIN:
            return Answer(failure=stderr.rpartition("\n\n")[2], warning_type="auth-failed")
        if self._result is None:
            return no_answer("gemini", exit_code, stderr)
        if message := as_table(self._result.get("error")).get("message"):
            return _failed(str(message), stderr)
        # It exits 0 on a stream that broke off, and calls a stop at the token limit a success.
        if self._reasons & {"length", "max_tokens"}:
            return CUT_AT_LIMIT
        if "content_filter" in self._reasons:
            return stopped_early("content_filter")
        if self._result.get("status") != "success":
            return BROKEN_OFF
        if exit_code:
            return no_answer("gemini", exit_code, stderr)
        # Where the telemetry is missing, only the answer's own end shows that it is whole.
        if not self._reasons and not read_routing(self._text):
            return stopped_early(self._stream_error or "it has no ROUTING block")
        return Answer(response=self._text)


def _failed(message: str, stderr: str) -> Answer:
    statuses, delays = _STATUS.findall(f"{stderr}\n{message}"), _RETRY_DELAY.findall(stderr)
    return Answer(
        failure=message.partition("\nPlease wait and try again")[0],
        status=int(statuses[-1]) if statuses else None,
        retry_at=time.time() + int(delays[-1]) / 1000 if delays else None,
    )
