"""Which runner serves a provider. The client reads this too, so runners load on first use."""

import pkgutil
from collections.abc import Container
from typing import TYPE_CHECKING, NamedTuple, cast

if TYPE_CHECKING:
    from pidexd.runners.agent import AgentProgram
    from pidexd.runners.base import Runner

# Each name is the provider of the program's lanes, and its table in pidexd.toml.
PROGRAMS = {
    "claude-code": "claude.runner:ClaudeRunner",
    "codex": "codex.runner:CodexRunner",
    "gemini-cli": "gemini.runner:GeminiRunner",
    "opencode-cli": "opencode.runner:OpenCodeRunner",
    "pi": "pi.runner:PiRunner",
    "api": "api.runner:ApiRunner",
}
# It serves every provider that no other runner claims.
DEFAULT_PROGRAM = "pi"
LINTER = "linter"
_CLASSES = {**PROGRAMS, "command": "command:CommandRunner", LINTER: "linter:LinterRunner"}


class _Runners(dict[str, "Runner"]):
    def __missing__(self, name: str) -> "Runner":
        return self.setdefault(name, pkgutil.resolve_name(f"{__package__}.{_CLASSES[name]}")())


RUNNERS = _Runners()


def agent_programs() -> dict[str, "AgentProgram"]:
    return {name: cast("AgentProgram", RUNNERS[name]) for name in PROGRAMS}


def runner_route(provider: str, model: str, command_runners: Container[str]) -> tuple[str, str]:
    if provider in PROGRAMS or provider in command_runners:
        return provider, model
    return DEFAULT_PROGRAM, f"{provider}/{model}"


class RunnerChoice(NamedTuple):
    name: str
    command: list[str]
    model: str

    def login_digest(self) -> str:
        return RUNNERS[self.name].login_digest(self.model, self.command)
