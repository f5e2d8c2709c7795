"""The lanes that the user chose, from the `lanes` setting or else from PIDEX's lane file."""

from typing import Any, NamedTuple

from pidexd.config.lane_file import AGENTS, DEFAULT_EFFORT, LaneFile, load_lane_file
from pidexd.config.lane_names import DEFAULT_MODEL, LaneName, parse_lane_names
from pidexd.config.places import Places
from pidexd.config.reader import read_settings
from pidexd.core.errors import ConfigError, UsageError
from pidexd.core.redact import redact
from pidexd.core.text import first_invisible, one_line

AGENT_FOR_TRIGGER = {trigger: agent for agent, trigger in AGENTS.items()}


class ChosenLane(NamedTuple):
    """A lane as the user's config or a request describes it, before it is part of a run."""

    agent: str
    provider: str
    model: str
    effort: str
    timeout_seconds: float
    enabled: bool = True

    @property
    def name(self) -> LaneName:
        return LaneName(self.provider, self.model)

    @property
    def lane_id(self) -> str:
        return lane_id(self.agent, self.provider, self.model)


class Panel(NamedTuple):
    """The lanes of one kind of review, and what they share."""

    agent: str
    trigger: str
    enabled: bool
    timeout_seconds: float
    notify_on_unavailable: bool
    lanes: list[ChosenLane]

    def lane(self, name: LaneName) -> ChosenLane:
        """Describe any lane by this panel's time limit, and by its own effort if it is listed."""
        effort = next((lane.effort for lane in self.lanes if lane.name == name), DEFAULT_EFFORT)
        return ChosenLane(self.agent, *name, effort, self.timeout_seconds)


class LaneConfig(NamedTuple):
    enabled: bool
    # By agent.
    panels: dict[str, Panel]
    dedupe_hours: float
    errors: list[str]
    # Where the lanes were chosen.
    path: str
    source: str
    file: LaneFile

    def active_lanes(self, trigger: str | None = None) -> list[ChosenLane]:
        """The lanes that run at this trigger, or at any. A config with errors has none."""
        if self.errors or not self.enabled:
            return []
        panels = [panel for panel in self.panels.values() if trigger in (None, panel.trigger)]
        return [lane for panel in panels for lane in panel.lanes if panel.enabled and lane.enabled]


def lane_id(agent: str, provider: str, model: str) -> str:
    return f"{agent}:{provider}:{model or DEFAULT_MODEL}"


def split_lane_id(lane_id: str, *, model_optional: bool = False) -> tuple[str, str, str]:
    agent, _, rest = lane_id.partition(":")
    provider, colon, model = rest.partition(":")
    named = agent.strip() and provider.strip() and (model.strip() or (colon and model_optional))
    if named and lane_id.isprintable():
        return agent, provider, model
    advice = "write AGENT:PROVIDER:MODEL, such as pidex-critic:deepseek:deepseek-v4-pro"
    if invisible := first_invisible(lane_id):
        advice = f"it holds the invisible character {invisible}"
    raise UsageError(f"{one_line(redact(lane_id), 120)!r} is not a lane id: {advice}")


def load_lane_config(places: Places, listed: list[LaneName] | None = None) -> LaneConfig:
    """The lanes in force. `listed` is the `lanes` setting, from a caller that has it at hand."""
    config = _from_file(load_lane_file(places))
    from_settings = config._replace(path=places.settings_file, source="settings")
    try:
        listed = _listed_lanes(places) if listed is None else listed
    except ValueError as error:
        return from_settings._replace(errors=[f"{places.settings_file}: lanes: {error}"])
    if not listed:
        return config
    # The file still gives the time limit, and the effort of a model that it lists too.
    panels = {
        agent: panel._replace(trigger=AGENTS[agent], enabled=True, lanes=[*map(panel.lane, listed)])
        for agent, panel in config.panels.items()
    }
    return from_settings._replace(enabled=True, panels=panels, errors=[])


def _from_file(file: LaneFile) -> LaneConfig:
    document = file.document
    panels = {agent: _panel(agent, entry) for agent, entry in document["agents"].items()}
    enabled, hours = document["enabled"], document["dedupe_hours"]
    return LaneConfig(enabled, panels, hours, file.errors, file.path, file.source, file)


def _panel(agent: str, entry: dict[str, Any]) -> Panel:
    timeout, notify = entry["timeout_seconds"], entry["notify_on_unavailable"]
    lanes = [
        ChosenLane(agent, lane["provider"], lane["model"], lane["effort"], timeout, lane["enabled"])
        for lane in entry["provider_models"]
    ]
    return Panel(agent, entry["trigger"], entry["enabled"], timeout, notify, lanes)


def _listed_lanes(places: Places) -> list[LaneName]:
    try:
        values = read_settings(places, {("lanes",): list, ("runners",): dict})
    except ConfigError:
        # Whoever loads the settings as a whole reports this.
        return []
    lanes, runners = values.get("lanes", []), values.get("runners")
    lanes = [lanes] if isinstance(lanes, str) else lanes
    if not isinstance(lanes, list) or not all(isinstance(lane, str) for lane in lanes):
        raise ValueError('must be a list, such as ["one", "two"]')
    return parse_lane_names(lanes, runners if isinstance(runners, dict) else ())
