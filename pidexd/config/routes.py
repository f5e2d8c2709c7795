"""Each agent's primary route, from PIDEX's agents.json."""

from typing import NamedTuple

from pidexd.config.lane_file import Fields
from pidexd.config.lane_names import needs_a_model
from pidexd.config.places import Places
from pidexd.config.reader import command_runner_names
from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import read_json
from pidexd.runners.registry import DEFAULT_PROGRAM

# To PIDEX, a route's timeout of 0 means no limit.
_A_WEEK = 7 * 24 * 3600


class Route(NamedTuple):
    provider: str
    # Empty for a command runner, or for the default model of an agent program.
    model: str = ""
    effort: str = "medium"
    timeout_seconds: float = 600.0


def load_route(places: Places, agent: str) -> Route | None:
    """The agent's entry over `defaults`. A fault in another agent's entry does not matter."""
    top = _read(places)
    route = Route("")
    for entry in (top.child("defaults"), top.child("agents").child(agent)):
        route = Route(
            entry.text("provider", route.provider),
            entry.text("model", route.model),
            entry.text("effort", route.effort),
            float(entry.number("timeout_seconds", route.timeout_seconds, zero=True) or _A_WEEK),
        )
    _raise_faults(places, top)
    if not route.provider and not route.model:
        return None
    if not route.model and _needs_a_model(places, route.provider):
        raise ConfigError(
            f"{places.routes_file}: the route of {agent} names the provider {route.provider} but "
            f"no model; add a model, or [runners.{route.provider}] to pidexd.toml"
        )
    return route._replace(provider=route.provider or DEFAULT_PROGRAM)


def known_agents(places: Places) -> list[str]:
    """The agents that have an entry of their own."""
    agents = _read(places).child("agents")
    _raise_faults(places, agents)
    return sorted(agents.raw)


def _needs_a_model(places: Places, provider: str) -> bool:
    try:
        return needs_a_model(provider, command_runner_names(places))
    except ConfigError:
        # A daemon goes on with its last good settings, which may well name this runner.
        return False


def _read(places: Places) -> Fields:
    try:
        return Fields(read_json(places.routes_file), "", [])
    except FileNotFoundError:
        return Fields({}, "", [])


def _raise_faults(places: Places, fields: Fields) -> None:
    if fields.errors:
        raise ConfigError(f"{places.routes_file}: {'; '.join(fields.errors)}")
