"""Every model that a lane could name, and whether its provider is authenticated here."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from pidexd.config.lanes import AGENT_FOR_TRIGGER, lane_id, load_lane_config
from pidexd.config.places import Places
from pidexd.config.routes import load_route
from pidexd.config.settings import Settings
from pidexd.core.errors import ConfigError
from pidexd.runners.codex.models import list_codex_models
from pidexd.runners.listing import Listing, Provider
from pidexd.runners.pi.models import list_pi_models
from pidexd.runners.programs import ProgramError, locate

_LISTERS = {"pi": list_pi_models, "codex": list_codex_models}
# A lane must name a model, though a command runner need not look at it.
_ANY_MODEL = "default"


class Choice(NamedTuple):
    """A model that the config names."""

    user: str
    provider: str
    model: str
    enabled: bool

    def runner(self, settings: Settings) -> str:
        if self.provider in settings.runners:
            return "command"
        return "codex" if self.provider == "codex" else "pi"

    def listed_as(self, settings: Settings) -> tuple[str, str]:
        """The provider `pi` carries the real provider in its model."""
        if self.provider == "pi" and self.runner(settings) == "pi" and "/" in self.model:
            provider, _, model = self.model.partition("/")
            return provider, model
        return self.provider, self.model


@dataclass
class Catalogue:
    # By runner: pi, codex or command.
    listings: dict[str, Listing] = field(default_factory=dict)
    failures: dict[str, ProgramError] = field(default_factory=dict)


def configured_models(places: Places) -> list[Choice]:
    """Each lane's, and each adjudicator's. An adjudicator is enabled if one of its lanes is."""
    config = load_lane_config(places).config
    choices = []
    for name in sorted(AGENT_FOR_TRIGGER.values()):
        agent = config["agents"][name]
        lanes = [
            Choice(
                lane_id(name, entry["provider"], entry["model"]),
                entry["provider"],
                entry["model"],
                config["enabled"] and agent["enabled"] and entry["enabled"],
            )
            for entry in agent["provider_models"]
        ]
        choices += lanes
        with contextlib.suppress(ConfigError):
            if route := load_route(places, name):
                enabled = any(lane.enabled for lane in lanes)
                choices.append(
                    Choice(f"{name}'s adjudicator", route.provider, route.model, enabled)
                )
    return choices


def program_command(name: str, settings: Settings) -> list[str]:
    program = getattr(settings, name)
    return [program.program or name, *program.args]


async def load_catalogue(places: Places, settings: Settings, *, refresh: bool) -> Catalogue:
    runners = {name: _command_runner(entry.command[0]) for name, entry in settings.runners.items()}
    catalogue = Catalogue({"command": Listing(providers=runners)})

    async def ask(name: str) -> None:
        cache = Path(places.private, f"models-{name}.json")
        command = program_command(name, settings)
        try:
            catalogue.listings[name] = await _LISTERS[name](command, cache, refresh=refresh)
        except ProgramError as error:
            catalogue.failures[name] = error

    async with anyio.create_task_group() as group:
        for name in _LISTERS:
            group.start_soon(ask, name)
    return catalogue


def _command_runner(program: str) -> Provider:
    try:
        # A relative path is looked up in each workspace, so nothing can be said of it here.
        if program.startswith("/") or "/" not in program:
            locate(program)
    except ProgramError as error:
        return Provider(authenticated=False, reason=error.message)
    return Provider(authenticated=True, reason="a command runner needs no login")


async def models_answer(places: Places, settings: Settings, *, refresh: bool) -> dict[str, Any]:
    catalogue = await load_catalogue(places, settings, refresh=refresh)
    providers: dict[str, Provider] = {}
    warnings = []
    # In this order, as a command runner takes the place of a provider with its name.
    for runner in ("pi", "codex", "command"):
        listing = catalogue.listings.get(runner, Listing())
        providers |= listing.providers
        warnings += listing.warnings
    for choice in configured_models(places):
        runner = choice.runner(settings)
        name, model = choice.listed_as(settings)
        if failure := catalogue.failures.get(runner):
            providers.setdefault(name, Provider(authenticated=False, reason=failure.message))
        # Pi's list is complete. The other runners take any name.
        if model and (failure or runner != "pi"):
            providers[name].models.append(model)
    for name in settings.runners:
        providers[name].models = providers[name].models or [_ANY_MODEL]
    for runner, failure in sorted(catalogue.failures.items()):
        if runner == "pi" or failure.code != "program-missing":
            warnings.append(failure.message)
    return {
        "ok": True,
        "source": "configured" if "pi" in catalogue.failures else "pi",
        "warnings": warnings,
        "models": [
            {
                "provider": name,
                "model": model,
                "id": f"{name}/{model}",
                "label": f"{name}/{model}",
                "authenticated": provider.authenticated,
                "auth_reason": provider.reason,
            }
            for name, provider in sorted(providers.items())
            for model in sorted(set(provider.models))
        ],
    }
