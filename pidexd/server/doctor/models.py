"""Does each configured model exist under exactly that name, and is its provider authenticated?"""

from collections.abc import Iterator

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.records.check import Check, passed, problem
from pidexd.runners.listing import ModelChoice, Provider
from pidexd.runners.registry import agent_programs
from pidexd.server.models import Catalogue, listed_as, runner_of


def check_models(
    catalogue: Catalogue, choices: list[ModelChoice], places: Places, settings: Settings
) -> Iterator[Check]:
    needed = {runner_of(choice, settings) for choice in choices if choice.enabled}
    yield from _check_listings(catalogue, needed)
    # Enabled ones first, so that a model with several users is judged by the strictest.
    unique: dict[tuple[str, str], ModelChoice] = {}
    for choice in sorted(choices, key=lambda choice: not choice.enabled):
        unique.setdefault(listed_as(choice, settings), choice)
    logins: dict[str, Check] = {}
    for choice in unique.values():
        runner = runner_of(choice, settings)
        if not (listing := catalogue.listings.get(runner)):
            continue
        if agent := agent_programs().get(runner):
            name, checks = agent.check_model(choice, listing)
            yield from checks
            if name:
                provider, fix = listing.providers[name], agent.how_to_log_in
                logins.setdefault(name, _check_login(name, provider, fix, choice.enabled, places))
        else:
            provider = listing.providers[choice.provider]
            logins.setdefault(choice.provider, _check_command(choice, provider, settings))
    yield from logins.values()


def _check_listings(catalogue: Catalogue, needed: set[str]) -> Iterator[Check]:
    for runner, agent in agent_programs().items():
        fatal = runner in needed
        if listing := catalogue.listings.get(runner):
            for warning in listing.warnings:
                yield problem("models", warning, f"Correct that file of {runner}'s.", fatal=fatal)
            yield from agent.check_listing(listing)
        elif (failure := catalogue.failures[runner]).code != "program-missing":
            message = f"{runner}'s models and logins are unchecked: {failure.message}"
            fix = f"Upgrade {runner}, and check {runner}.args in pidexd.toml."
            yield problem("models", message, fix, fatal=fatal)


def _check_command(choice: ModelChoice, provider: Provider, settings: Settings) -> Check:
    name, program = choice.provider, settings.runners[choice.provider].command[0]
    if provider.authenticated:
        return passed("runners", f"{name} runs {program}")
    fix = f"Install it, or correct runners.{name}.command in pidexd.toml."
    message = f"{name}: {provider.reason}"
    return problem("runners", message, fix, fatal=choice.enabled, program=program)


def _check_login(name: str, provider: Provider, fix: str, enabled: bool, places: Places) -> Check:
    message = f"{name}: {provider.reason}"
    if provider.authenticated:
        return passed("auth", message)
    if provider.variables:
        wanted = provider.variables[0] if len(provider.variables) == 1 else "the provider's key"
        fix += f"; or set {wanted} (for the service, in {places.environment_file})"
    return problem("auth", message, f"{fix}.", fatal=enabled, variables=provider.variables)
