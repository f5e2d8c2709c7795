"""What a runner knows of an agent program beyond starting it: its settings, models and checks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from pydantic import Field

from pidexd.core.formats.setting_types import Name, SettingsTable, Word
from pidexd.records.check import Check, passed, problem
from pidexd.records.job import LaneJob
from pidexd.runners.base import Runner
from pidexd.runners.listing import Listing, ModelChoice, suggest_model
from pidexd.runners.tools import read_tools


class ProgramSettings(SettingsTable):
    program: Name | None = Field(
        None, description="The program's path. Unset, it is looked for on `PATH`."
    )
    args: list[Word] = Field([], description="Further arguments for the program.")


class AgentProgram(Runner, Protocol):
    # As in the registry.
    name: str
    title: str
    # Empty for one that comes with pidexd.
    program: str
    table: type[SettingsTable] = ProgramSettings
    # The variable that moves the program's own folder.
    folder_variable: str = ""
    how_to_install: str
    how_to_log_in: str
    # If so, the doctor starts it only when a lane needs it.
    is_slow_to_start: bool = False
    # Who makes its models. If nobody is named, its models are written PROVIDER/MODEL.
    maker: str | None = None
    # False if it also takes names that it does not list.
    lists_every_model: bool = False
    # For one that lists only aliases: the start of any model's full name.
    full_model_prefix: str | None = None

    def command(self, table: Any) -> list[str]:
        return [table.program or self.program, *table.args]

    def command_line(self, job: LaneJob, words: list[str]) -> list[str]:
        """The settings may name the program by a path that a container does not have."""
        program, *extra = job.command
        return [self.program if job.in_container else program, *words, *extra]

    def unenforced_tools_reason(self, tools: Sequence[str]) -> str | None:
        if others := read_tools(tools).others:
            missing = ", ".join(others)
            return f"{self.name} has no built-in tool for {missing}; it gets only the others"
        return None

    def throwaway_variables(self, folder: str) -> dict[str, str]:
        """With these, a question to the program changes nothing outside `folder`."""
        return {self.folder_variable: folder}

    def listing_files(self) -> list[Path]:
        """The files whose change makes a cached list of models out of date."""
        return []

    def list_models(self, command: list[str]) -> Listing:
        """Runs in a thread, and raises ProgramError. It calls no model and changes no login."""

    def listed_as(self, choice: ModelChoice) -> tuple[str, str]:
        provider, slash, model = choice.model.partition("/")
        if slash and not self.maker:
            return f"{self.name}/{provider}", model
        return choice.provider, choice.model

    def check_listing(self, listing: Listing) -> list[Check]:
        return []

    def check_model(self, choice: ModelChoice, listing: Listing) -> tuple[str | None, list[Check]]:
        """The listed provider that would serve it, if any, and the verdict on the model's name."""
        name, model = self.listed_as(choice._replace(model=choice.model or listing.default_model))
        if name not in listing.providers:
            message = f"{self.title} knows no provider for {choice.user}"
            fix = f"Write the lane as {self.name}/PROVIDER/MODEL, with a provider that is set up."
            # An outside program may know providers that its files do not name.
            return None, [
                problem("models", message, fix, fatal=choice.enabled and not self.program)
            ]
        known, prefix = listing.providers[name].models, self.full_model_prefix
        if model in known:
            return name, [passed("models", f"{name}/{model} exists")]
        if not model or not known or (prefix is not None and model.startswith(prefix)):
            return name, []
        # The program sends any name to its server, which may know more models than it does.
        message = f"{self.title} does not list {model} ({choice.user})"
        fix = f"{suggest_model(model, known)} `pidexd test` shows whether it works anyway."
        return name, [problem("models", message, fix, fatal=False)]
