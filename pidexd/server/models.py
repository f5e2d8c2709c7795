"""Every model that a lane could name, and whether its provider is authenticated here."""

import contextlib
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import anyio
from anyio.to_thread import run_sync

from pidexd.config.lanes import load_lane_config
from pidexd.config.places import Places
from pidexd.config.routes import load_route
from pidexd.config.settings import Settings
from pidexd.core.errors import ConfigError
from pidexd.runners.agent import AgentProgram
from pidexd.runners.listing import Listing, ModelChoice, Provider, cached, fingerprint
from pidexd.runners.programs import ProgramError, locate
from pidexd.runners.providers import maker_of
from pidexd.runners.registry import DEFAULT_PROGRAM, agent_programs
from pidexd.source.base import is_within

# A lane must name a model, though a command runner need not look at it.
_ANY_MODEL = "default"


def runner_of(choice: ModelChoice, settings: Settings) -> str:
    name = settings.choose_runner(choice.provider, choice.model).name
    return name if name in agent_programs() else "command"


def listed_as(choice: ModelChoice, settings: Settings) -> tuple[str, str]:
    if agent := agent_programs().get(runner_of(choice, settings)):
        return agent.listed_as(choice)
    return choice.provider, choice.model


@dataclass
class Catalogue:
    # By runner.
    listings: dict[str, Listing] = field(default_factory=dict)
    failures: dict[str, ProgramError] = field(default_factory=dict)


def configured_models(places: Places) -> list[ModelChoice]:
    """Each lane's, and each adjudicator's. An adjudicator is enabled if one of its lanes is."""
    config = load_lane_config(places)
    choices = []
    for name, panel in config.panels.items():
        is_on = config.enabled and panel.enabled
        lanes = [
            ModelChoice(lane.lane_id, *lane.name, is_on and lane.enabled) for lane in panel.lanes
        ]
        choices += lanes
        with contextlib.suppress(ConfigError):
            if route := load_route(places, name):
                enabled = any(lane.enabled for lane in lanes)
                choices.append(
                    ModelChoice(f"{name}'s adjudicator", route.provider, route.model, enabled)
                )
    return choices


async def load_catalogue(places: Places, settings: Settings, *, refresh: bool) -> Catalogue:
    catalogue = Catalogue({"command": await run_sync(_command_runners, settings)})

    async def load(name: str, agent: AgentProgram) -> None:
        cache = Path(places.private, f"models-{name}.json")
        try:
            command = agent.command(getattr(settings, name))
            command[0] = await run_sync(locate, command[0])
            current = await run_sync(lambda: fingerprint(command, agent.listing_files()))
            ask = functools.partial(run_sync, agent.list_models, command)
            catalogue.listings[name] = await cached(cache, current, ask, refresh=refresh)
        except ProgramError as error:
            catalogue.failures[name] = error

    async with anyio.create_task_group() as group:
        for name, agent in agent_programs().items():
            group.start_soon(load, name, agent)
    return catalogue


def _command_runners(settings: Settings) -> Listing:
    programs = {name: entry.command[0] for name, entry in settings.runners.items()}
    return Listing(providers={name: _command_runner(program) for name, program in programs.items()})


def _command_runner(program: str) -> Provider:
    try:
        # A relative path is looked up in each workspace, so nothing can be said of it here.
        if program.startswith("/") or "/" not in program:
            locate(program)
    except ProgramError as error:
        return Provider(authenticated=False, reason=error.message)
    return Provider(authenticated=True, reason="a command runner needs no login")


class FoundLane(NamedTuple):
    lane: str
    works: bool
    # Why it works, or what to do so that it will.
    reason: str
    # Who makes its model; empty if the program chooses that itself.
    vendor: str


async def find_lanes(places: Places, settings: Settings) -> list[FoundLane]:
    """The lanes that should work here, best first, and then each runner that has none."""
    catalogue = await load_catalogue(places, settings, refresh=True)
    found = []
    for name, agent in agent_programs().items():
        if name in settings.runners:
            continue
        listing = catalogue.listings.get(name, Listing())
        for lane in listing.proposals:
            logins = (p.reason for key, p in listing.providers.items() if is_within(lane, key))
            reason = next(logins, f"logged in to {agent.title}")
            vendor = agent.maker or (maker_of(lane) if "/" in lane else "")
            found.append(FoundLane(lane, True, reason, vendor))
        if not listing.proposals:
            reason = f"it has no login. {agent.how_to_log_in}"
            if failure := catalogue.failures.get(name):
                reason = f"{failure.message}. {agent.how_to_install}"
            elif not agent.program:
                keys = (
                    key for provider in listing.providers.values() for key in provider.variables
                )
                reason = f"none of these is set: {', '.join(keys)}"
            found.append(FoundLane(name, False, reason, agent.maker or name))
    return sorted(found, key=lambda lane: not lane.works)


async def models_answer(places: Places, settings: Settings, *, refresh: bool) -> dict[str, Any]:
    catalogue = await load_catalogue(places, settings, refresh=refresh)
    providers: dict[str, Provider] = {}
    warnings = []
    # In this order, as a command runner takes the place of a provider with its name.
    for runner in dict.fromkeys([DEFAULT_PROGRAM, *agent_programs(), "command"]):
        listing = catalogue.listings.get(runner, Listing())
        providers |= listing.providers
        warnings += listing.warnings
    for choice in await run_sync(configured_models, places):
        runner = runner_of(choice, settings)
        name, model = listed_as(choice, settings)
        if failure := catalogue.failures.get(runner):
            providers.setdefault(name, Provider(authenticated=False, reason=failure.message))
        agent = agent_programs().get(runner)
        if model and (failure or not agent or not agent.lists_every_model):
            unknown = Provider(authenticated=False, reason="this provider is not set up")
            providers.setdefault(name, unknown).models.append(model)
    for name in settings.runners:
        providers[name].models = providers[name].models or [_ANY_MODEL]
    for runner, failure in sorted(catalogue.failures.items()):
        if runner == DEFAULT_PROGRAM or failure.code != "program-missing":
            warnings.append(failure.message)
    return {
        "ok": True,
        "source": "configured" if DEFAULT_PROGRAM in catalogue.failures else DEFAULT_PROGRAM,
        "warnings": warnings,
        "models": [
            {
                "provider": name.partition("/")[0],
                "model": f"{name}/{model}".partition("/")[2],
                "id": f"{name}/{model}",
                "label": f"{name}/{model}",
                "authenticated": provider.authenticated,
                "auth_reason": provider.reason,
            }
            for name, provider in sorted(providers.items())
            for model in sorted(set(provider.models))
        ],
    }
