"""Does each configured model exist under exactly that name, and is its provider authenticated?"""

import difflib
from collections.abc import Iterator

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.text import count
from pidexd.records.check import Check, passed, problem
from pidexd.runners.listing import Provider
from pidexd.server.models import Catalogue, Choice

# Pi reads MODEL:LEVEL as a model and its effort.
_THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")


def check_models(
    catalogue: Catalogue, choices: list[Choice], places: Places, settings: Settings
) -> Iterator[Check]:
    needed = {choice.runner(settings) for choice in choices if choice.enabled}
    yield from _check_listings(catalogue, needed)
    logins: dict[str, tuple[Provider, bool]] = {}
    # Enabled ones first, so that a model with several users is judged by the strictest.
    unique: dict[tuple[str, str], Choice] = {}
    for choice in sorted(choices, key=lambda choice: not choice.enabled):
        unique.setdefault(choice.listed_as(settings), choice)
    for choice in unique.values():
        runner = choice.runner(settings)
        if runner not in catalogue.listings:
            continue
        providers = catalogue.listings[runner].providers
        name: str | None = choice.provider
        if runner == "pi":
            name, check = _check_with_pi(choice, providers, settings)
            yield check
        elif runner == "codex" and choice.model:
            yield _check_with_codex(choice, providers["codex"])
        if name:
            logins.setdefault(name, (providers[name], choice.enabled))
    for name, (provider, enabled) in logins.items():
        yield _check_login(name, provider, enabled, places, settings)


def _check_listings(catalogue: Catalogue, needed: set[str]) -> Iterator[Check]:
    for runner in ("pi", "codex"):
        fatal = runner in needed
        if failure := catalogue.failures.get(runner):
            if failure.code != "program-missing":
                message = f"{runner}'s models and logins are unchecked: {failure.message}"
                fix = f"Upgrade {runner}, and check {runner}.args in pidexd.toml."
                yield problem("models", message, fix, fatal=fatal)
            continue
        listing = catalogue.listings[runner]
        for warning in listing.warnings:
            yield problem("models", warning, f"Correct that file of {runner}'s.", fatal=fatal)
        if runner == "pi":
            known = sum(len(provider.models) for provider in listing.providers.values())
            usable = sorted(name for name, p in listing.providers.items() if p.authenticated)
            logins = ", ".join(usable) or "no provider"
            yield passed("models", f"Pi knows {count(known, 'model')}; authenticated: {logins}")


def _check_with_pi(
    choice: Choice, providers: dict[str, Provider], settings: Settings
) -> tuple[str | None, Check]:
    """The provider that would serve it, if there is one, and the verdict on the model's name."""
    name, model = choice.listed_as(settings)
    if not model and name == "pi":
        if any(provider.authenticated for provider in providers.values()):
            return None, passed("models", f"{choice.user} uses Pi's default model")
        message = f"{choice.user} uses Pi's default model, but Pi is logged in to no provider"
        return None, problem("auth", message, "Run `pi`, then /login.", fatal=choice.enabled)
    asked = choice.model if choice.provider == "pi" else f"{name}/{model}"
    stem, _, level = asked.rpartition(":")
    spellings = {asked, stem} if level in _THINKING_LEVELS else {asked}
    ids = {f"{key}/{each}": key for key, provider in providers.items() for each in provider.models}
    # Pi also takes a model's id without its provider.
    serving = [key for full, key in ids.items() if full in spellings] or [
        key for key, p in providers.items() if choice.provider == "pi" and spellings & {*p.models}
    ]
    if serving:
        best = max(serving, key=lambda key: providers[key].authenticated)
        return best, passed("models", f"{asked} exists")
    nearby = [full for full, key in ids.items() if key == name] or list(ids)
    message = f"Pi knows no model named exactly {asked} ({choice.user})"
    check = problem("models", message, _suggest(asked, nearby), fatal=choice.enabled)
    return (name if name in providers else None), check


def _check_with_codex(choice: Choice, codex: Provider) -> Check:
    if choice.model in codex.models:
        return passed("models", f"codex/{choice.model} exists")
    # Codex sends any name to its server, which may know more models than Codex does.
    message = f"Codex does not list {choice.model} ({choice.user})"
    fix = f"{_suggest(choice.model, codex.models)} `pidexd test` shows whether it works anyway."
    return problem("models", message, fix, fatal=False)


def _suggest(asked: str, known: list[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(asked.lower(), by_lower_case, 3)
    names = " or ".join(by_lower_case[name] for name in close)
    return f"Did you mean {names}?" if close else "Take a name from `pidexd models`."


def _check_login(
    name: str, provider: Provider, enabled: bool, places: Places, settings: Settings
) -> Check:
    if name in settings.runners:
        program = settings.runners[name].command[0]
        if provider.authenticated:
            return passed("runners", f"{name} runs {program}")
        fix = f"Install it, or correct runners.{name}.command in pidexd.toml."
        return problem("runners", f"{name}: {provider.reason}", fix, fatal=enabled, program=program)
    if provider.authenticated:
        return passed("auth", f"{name}: {provider.reason}")
    fix = "Run `codex login`" if name == "codex" else "Run `pi`, then /login"
    if provider.variables:
        wanted = provider.variables[0] if len(provider.variables) == 1 else "the provider's key"
        fix += f"; or set {wanted} (for the service, in {places.environment_file})"
    message = f"{name}: {provider.reason}"
    return problem("auth", message, f"{fix}.", fatal=enabled, variables=provider.variables)
