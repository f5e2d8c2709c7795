"""Start the built-in reviewer as a lane. This module never imports it, nor pydantic-ai."""

import contextlib
import fnmatch
import functools
import importlib.util
import json
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

import pidexd
from pidexd.core.environment import child_environment
from pidexd.core.errors import ConfigError
from pidexd.core.formats.setting_types import SettingsTable, Whole
from pidexd.records.job import LaneJob
from pidexd.runners.agent import AgentProgram
from pidexd.runners.api.endpoints import Endpoint, Route, endpoints
from pidexd.runners.base import Answer, Home, OutputReader
from pidexd.runners.launching import answering_in_response
from pidexd.runners.listing import Listing, Provider
from pidexd.runners.logins.stores import digest_of_login, remember_secrets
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
from pidexd.runners.providers import hosts_of
from pidexd.runners.tools import read_tools

_REVIEWER = "pidexd.runners.api"
_OWN_FOLDER = Path(pidexd.__file__).parent
_READING_TOOLS = ("read", "grep", "find", "ls")
_REVIEWERS_NOTE = (
    "Whatever is said above, you write no file and run no command in this session. Check your "
    "draft with the tool `check_review`, which also runs its proofs. Then give your review by "
    "calling `give_review`, whose fields are those of the form above, without fences or a ROUTING "
    "block."
)
# The first of each is what `pidexd init` proposes. Any other name works too.
_SUGGESTED_MODELS = {
    "anthropic": ["claude-opus-5-5", "claude-sonnet-5-5"],
    "openai": ["gpt-5.6-sol", "gpt-5.6-terra"],
    "google": ["gemini-3.1-pro-preview", "gemini-3.8-flash"],
    "deepseek": ["deepseek-v4-pro", "deepseek-flash"],
    "openrouter": ["deepseek/deepseek-v4-pro"],
}
# All else is withheld. The providers' libraries would send some variables to any address.
_INHERITED = (
    *("PATH", "HOME", "TZ", "LANG", "LC_*", "LD_LIBRARY_PATH", "*_PROXY", "*_proxy"),
    *("SSL_CERT_*", "REQUESTS_CA_BUNDLE", "GIT_CONFIG_*"),
)

_compiling = threading.Lock()


class ProviderSettings(SettingsTable):
    base_url: str = Field(
        pattern=r"^https?://[^\s/]+\S*$", description="A server with OpenAI's chat route."
    )
    # The pattern also refuses most keys that are pasted here by mistake.
    key_env: str | None = Field(
        None,
        pattern=r"^[A-Za-z_][A-Za-z0-9_]*$",
        description="The variable that holds its key. Unset, no key is sent.",
    )


class ApiSettings(SettingsTable):
    max_turns: Whole = Field(
        40,
        ge=2,
        le=1000,
        description="The most model calls that the built-in reviewer makes in one review.",
    )
    providers: dict[Annotated[str, Field(pattern=r"^[^\s:/]+$")], ProviderSettings] = {}


class ApiRunner(AgentProgram):
    name = "api"
    title = "The built-in reviewer"
    program = ""
    table = ApiSettings
    how_to_install = ""
    how_to_log_in = "Get a key from the provider"
    # Only the provider knows its models.
    full_model_prefix = ""

    def command(self, table: ApiSettings) -> list[str]:
        """The interpreter, and the settings that `argv` turns into the reviewer's arguments."""
        return [sys.executable, str(table.max_turns), json.dumps(table.model_dump()["providers"])]

    def prepare(self, job: LaneJob) -> LaneJob:
        return answering_in_response(job, reviewers_note=_REVIEWERS_NOTE)

    def argv(self, job: LaneJob) -> list[str]:
        if job.in_container:
            raise ConfigError("the built-in reviewer cannot run in a Project Sandbox")
        python, max_turns, _ = job.command
        order = {
            "endpoint": _endpoint(job),
            "model": job.model.partition("/")[2],
            "effort": job.effort.lower(),
            "max_turns": int(max_turns),
            "timeout": job.timeout_seconds,
            "tools": _tools(job),
            "inputs": job.inputs,
        }
        # -P keeps the workspace's own modules from being imported in place of ours.
        return [python, "-P", "-m", _REVIEWER, json.dumps(order)]

    def unenforced_tools_reason(self, tools: Sequence[str]) -> str | None:
        known, others = read_tools(tools)
        if missing := [*(tool for tool in known if tool == "bash"), *others]:
            return f"the built-in reviewer has no tool for {', '.join(missing)}"
        return None

    def make_home(self, folder: Path, job: LaneJob) -> Home:
        endpoint = _endpoint(job)
        variables = child_environment()
        key = {name: variables.get(name, "").strip() for name in [endpoint.key_variable] if name}
        remember_secrets(key.values())
        with _compiling:
            _compile_once(endpoint.route)
        return Home(
            key | _search_path(),
            withheld=tuple(
                name
                for name in os.environ
                if not any(fnmatch.fnmatchcase(name, pattern) for pattern in _INHERITED)
            ),
            hosts=hosts_of(endpoint.address),
            readable=(str(_OWN_FOLDER), *_package_folders(), *_standard_library()),
            secrets=tuple(key.values()),
        )

    def login_digest(self, model: str, command: list[str]) -> str:
        endpoint = endpoints(command[2]).get(model.partition("/")[0])
        return digest_of_login(endpoint, os.environ.get((endpoint and endpoint.key_variable) or ""))

    def reader(self, job: LaneJob) -> OutputReader:
        return _Reader()

    def list_models(self, command: list[str]) -> Listing:
        providers = {}
        for name, endpoint in endpoints(command[2]).items():
            variable, models = endpoint.key_variable, _SUGGESTED_MODELS.get(name, [])
            if not variable:
                provider = Provider(authenticated=True, reason="it needs no key")
            elif os.environ.get(variable, "").strip():
                provider = Provider(authenticated=True, reason=f"{variable} is set")
                provider.models = models if endpoint.dialect == name else []
            else:
                reason = f"{variable} is not set"
                provider = Provider(authenticated=False, reason=reason, variables=[variable])
            providers[f"api/{name}"] = provider
        proposals = [f"{name}/{p.models[0]}" for name, p in providers.items() if p.models]
        return Listing(providers=providers, proposals=proposals)


def _tools(job: LaneJob) -> Sequence[str]:
    """Only a job whose edits are wanted gets the tools that make them."""
    if job.tools is None:
        return _READING_TOOLS
    known = read_tools(job.tools).known
    return [tool for tool in known if job.target_paths or tool in _READING_TOOLS]


@functools.cache
def _compile_once(route: Route) -> None:
    """uv installs no bytecode and a fenced process can save none, which costs seconds a lane."""
    library = {"anthropic": "anthropic", "google": "google.genai"}.get(route, "openai")
    spec = importlib.util.find_spec(library)
    if spec and spec.cached and spec.origin and not os.path.exists(spec.cached):
        if not os.access(os.path.dirname(spec.origin), os.W_OK):
            return
        argv = [sys.executable, "-P", "-m", _REVIEWER, "--load", route]
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(argv, cwd="/", env=_search_path(), capture_output=True, timeout=120)


def _search_path() -> dict[str, str]:
    """The lane's HOME is another, in which Python would not find a user's own installation."""
    return {"PYTHONPATH": os.pathsep.join([*_package_folders(), str(_OWN_FOLDER.parent)])}


def _package_folders() -> list[str]:
    return [path for path in sys.path if path.endswith("-packages")]


def _standard_library() -> list[str]:
    return [f"{sys.base_prefix}/{name}" for name in ("lib", "lib64")]


def _endpoint(job: LaneJob) -> Endpoint:
    known = endpoints(job.command[2])
    name, _, model = job.model.partition("/")
    if not model:
        raise ConfigError("name the built-in reviewer's lane like api/openai/gpt-5.6-sol")
    if name not in known:
        raise ConfigError(
            f"the built-in reviewer knows no provider {name}; "
            f"use one of {', '.join(known)}, or add [api.providers.{name}] to pidexd.toml"
        )
    return known[name]


class _Reader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._answer: Answer | None = None

    def take(self, event: dict[str, Any]) -> list[str]:
        match event:
            case {"type": "tool", "output": str(output)}:
                return [tool_call(event.get("name"), event.get("arguments")), tool_text(output)]
            case {"type": "answer", "text": str(text), "reason": reason}:
                cut = replace(CUT_AT_LIMIT, response=text)
                endings = {"stop": Answer(response=text), "length": cut, None: BROKEN_OFF}
                self._answer = endings.get(reason) or stopped_early(reason)
                return [text]
            case {"type": "error", "message": str(message)}:
                self._answer = Answer(
                    failure=message,
                    warning_type=event.get("class"),
                    status=event.get("status"),
                    retry_at=retry_time(event.get("retry_after")),
                )
                return [f"error: {message}"]
        return []

    def finish(self, exit_code: int, stderr: str) -> Answer:
        return self._answer or no_answer("the built-in reviewer", exit_code, stderr)
