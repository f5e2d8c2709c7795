"""Which runner serves a provider."""

from dataclasses import dataclass

from pidexd.config.lanes import runner_route
from pidexd.config.settings import AgentProgramSettings, Settings
from pidexd.runners.base import Runner
from pidexd.runners.codex.runner import CodexRunner
from pidexd.runners.command import CommandRunner
from pidexd.runners.pi.runner import PiRunner

RUNNERS: dict[str, Runner] = {"codex": CodexRunner(), "command": CommandRunner(), "pi": PiRunner()}


@dataclass(frozen=True)
class RunnerChoice:
    name: str
    command: list[str]
    model: str

    def login_digest(self) -> str:
        return RUNNERS[self.name].login_digest(self.model)


def choose_runner(provider: str, model: str, settings: Settings) -> RunnerChoice:
    if provider in settings.runners:
        return RunnerChoice("command", settings.runners[provider].command, model)
    name, runner_model = runner_route(provider, model, ())
    program: AgentProgramSettings = getattr(settings, name)
    return RunnerChoice(name, [program.program or name, *program.args], runner_model)
