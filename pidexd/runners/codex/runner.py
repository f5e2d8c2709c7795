"""OpenAI's Codex, through `codex exec --json`."""

import dataclasses
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pidexd.records.job import LaneJob
from pidexd.runners.agent import AgentProgram
from pidexd.runners.base import Answer, Home
from pidexd.runners.codex import home, login, models
from pidexd.runners.codex.home import NO_EXTRAS, toml_value
from pidexd.runners.logins.stores import digest_of_login
from pidexd.runners.output import (
    BROKEN_OFF,
    CUT_AT_LIMIT,
    EventReader,
    leading_status,
    no_answer,
    tool_text,
)
from pidexd.runners.tools import read_tools

_EXEC = ("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--ignore-rules")
_FEATURES_OFF = (
    *("hooks", "goals", "memories", "multi_agent", "multi_agent_v2"),
    # Else an unreachable server would use up the lane's whole time.
    "unbounded_connection_retries",
)
_SETTINGS = {
    # Codex's own sandbox needs a new user namespace. Two fences deny that, and the third serves
    # hosts that have none. A user's `--sandbox` overrides this.
    "sandbox_mode": "danger-full-access",
    "approval_policy": "never",
    # Current models get their sub-agent tools whatever the features say.
    "agents.enabled": False,
    "notify": [],
    "project_doc_max_bytes": 0,
    "skills.include_instructions": False,
    # A login shell would reset the PATH that the lane was given.
    "allow_login_shell": False,
}
# No flag turns all MCP servers off, and in a container pidexd does not write the config.
# The settings may name the program by a path that only the host has.
_WITHOUT_MCP_SERVERS = r"""
command -v "$1" >/dev/null || { shift; set -- codex "$@"; }
off=$(cd / && "$1" mcp list --json </dev/null 2>/dev/null |
  sed -n 's/^    "name": \(".*"\),$/\1={enabled=false},/p' | tr -d '\n')
exec "$@" -c "mcp_servers={${off%,}}" -
"""
_WEB_TOOL = re.compile(r"web[ _-]?(search|fetch)", re.IGNORECASE)
_REFUSED_ARGUMENT = re.compile(
    r"^error: (?:unexpected argument|invalid value|unrecognized subcommand|unknown feature flag"
    r"|unknown configuration field).*",
    re.IGNORECASE | re.MULTILINE,
)


class CodexRunner(AgentProgram):
    name = program = "codex"
    title = "Codex"
    maker = "openai"
    folder_variable = "CODEX_HOME"
    how_to_install = "Install Node, then: npm install -g @openai/codex"
    how_to_log_in = "Run `codex login`"
    configuring_files = (".codex", ".agents", "AGENTS.md", "AGENTS.override.md")

    listing_files = staticmethod(models.listing_files)
    list_models = staticmethod(models.list_models)

    def argv(self, job: LaneJob) -> list[str]:
        program, *extra = job.command
        words = [program, *_EXEC, *NO_EXTRAS, *(["--model", job.model] if job.model else [])]
        for feature in (*_FEATURES_OFF, *_tool_features_off(job.tools)):
            words += ["--disable", feature]
        for key, value in _settings(job).items():
            words += ["-c", f"{key}={toml_value(value)}"]
        if job.in_container:
            return ["sh", "-c", _WITHOUT_MCP_SERVERS, "sh", *words, *extra]
        return [*words, *extra, "-"]

    def unenforced_tools_reason(self, tools: Sequence[str]) -> str | None:
        known, others = read_tools(tools)
        if "bash" not in known:
            return "codex cannot be limited to these tools; only its fence holds it"
        if missing := [name for name in others if not _WEB_TOOL.fullmatch(name)]:
            return f"codex has no tool for {', '.join(missing)}; it gets only the others"
        return None

    def make_home(self, folder: Path, job: LaneJob) -> Home:
        login.remember_credentials()
        environment = {**home.fill(folder, job), **login.NO_REFRESH}
        needs = home.provider_needs(job) if job.isolated else Home()
        return dataclasses.replace(
            needs,
            environment=environment,
            program_files=home.deciding_files(),
            renewal=login.CodexRenewal(),
        )

    def login_digest(self, model: str, command: list[str]) -> str:
        return digest_of_login(login.stored(), home.provider_secrets())

    def reader(self, job: LaneJob) -> EventReader:
        return _Reader()


def _settings(job: LaneJob) -> dict[str, object]:
    settings: dict[str, object] = {
        **_SETTINGS,
        # Keeps the workspace's .codex folder from being read.
        "projects": {job.workspace: {"trust_level": "untrusted"}},
    }
    if job.effort:
        effort = job.effort.lower()
        settings["model_reasoning_effort"] = "none" if effort == "off" else effort
    if job.tools is not None and not any(_WEB_TOOL.fullmatch(tool.strip()) for tool in job.tools):
        settings["web_search"] = "disabled"
    return settings


def _tool_features_off(tools: Sequence[str] | None) -> tuple[str, ...]:
    """Codex reads files through its shell, so any file tool needs that."""
    return () if tools is None or read_tools(tools).known else ("shell_tool", "view_image")


def _failed(message: str) -> Answer:
    if "reason: max_output_tokens" in message:
        return CUT_AT_LIMIT
    if "stream closed before response.completed" in message:
        return BROKEN_OFF
    # Codex means the variable that holds the provider's key, whatever its name.
    if message.startswith("Missing environment variable"):
        return Answer(failure=message, warning_type="auth-failed")
    status = leading_status(message.removeprefix("exceeded retry limit, last status: "))
    return Answer(failure=message, status=status)


class _Reader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._response = ""
        self._failure: str | None = None
        self._completed = False
        self._has_worked = False

    def finish(self, exit_code: int, stderr: str) -> Answer:
        if self._failure and login.NOWHERE in self._failure:
            return Answer(
                failure=login.REFUSED,
                warning_type="auth-failed",
                worth_retrying=not self._has_worked,
            )
        if self._failure:
            return _failed(self._failure)
        if exit_code and (refusal := _REFUSED_ARGUMENT.search(stderr)):
            failure = f"this version of codex refuses an argument: {refusal[0].partition(' ')[2]}"
            return Answer(failure=failure, warning_type="tooling-error")
        if not self._completed:
            return no_answer("codex", exit_code, stderr)
        ending = no_answer("codex", exit_code, stderr) if exit_code else Answer()
        return replace(ending, response=self._response)

    def take(self, event: dict[str, Any]) -> list[str]:
        match event:
            case {"type": "turn.completed"}:
                self._completed = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                # Codex calls every status unexpected, which would read as a fault of the tool.
                self._failure = message.removeprefix("unexpected ") or "the provider failed"
            # Not fatal: Codex may be about to try again.
            case {"type": "error", "message": str(message)} if login.NOWHERE not in message:
                return [f"error: {message}"]
            case {"type": "item.completed", "item": {"type": "error", "message": str(message)}}:
                return [f"warning: {message}"]
            case {"type": "item.started", "item": {"command": str(command)}}:
                self._has_worked = True
                return [f"→ {tool_text(command)}"]
            case {"type": "item.completed", "item": dict(item)}:
                self._has_worked = True
                return self._take_item(item)
        return []

    def _take_item(self, item: dict[str, Any]) -> list[str]:
        match item:
            case {"type": "agent_message", "text": str(text)}:
                self._response = text
                return [text]
            case {"type": "command_execution", "aggregated_output": str(output)}:
                code = item.get("exit_code")
                return [tool_text(output), f"exit status {code}" if code else ""]
            case {"type": "file_change", "changes": changes}:
                paths = tool_text(json.dumps(changes, ensure_ascii=False))
                return [f"→ apply_patch {paths}: {item.get('status')}"]
            case {"type": "web_search", "query": str(query)}:
                return [f"→ web_search {tool_text(query)}"]
        return []
