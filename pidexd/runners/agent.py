"""What a runner knows of an agent program beyond starting it: its settings, models and checks."""

from pathlib import Path
from typing import Protocol

from pidexd.core.setting_types import Name, Section, Word
from pidexd.records.check import Check
from pidexd.runners.base import Runner
from pidexd.runners.listing import Listing, ModelChoice


class ProgramSettings(Section):
    program: Name | None = None
    args: list[Word] = []


class AgentProgram(Runner, Protocol):
    program: str
    table: type[ProgramSettings] = ProgramSettings
    # The variable that moves the program's own folder.
    folder_variable: str
    how_to_install: str
    how_to_log_in: str
    # False if it also takes names that it does not list.
    lists_every_model: bool = False

    def command(self, table: ProgramSettings) -> list[str]:
        return [table.program or self.program, *table.args]

    def throwaway_variables(self, folder: str) -> dict[str, str]:
        """With these, a question to the program changes nothing outside `folder`."""
        return {self.folder_variable: folder}

    def listing_files(self) -> list[Path]:
        """The files whose change makes a cached list of models out of date."""

    async def list_models(self, command: list[str]) -> Listing:
        """Raises ProgramError. It must neither call a model nor change the user's login."""

    def listed_as(self, choice: ModelChoice) -> tuple[str, str]:
        return choice.provider, choice.model

    def check_listing(self, listing: Listing) -> list[Check]:
        return []

    def check_model(self, choice: ModelChoice, listing: Listing) -> tuple[str | None, list[Check]]:
        """The listed provider that would serve it, if any, and the verdict on the model's name."""
