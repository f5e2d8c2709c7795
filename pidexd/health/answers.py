"""What `config`, `show` and `eligible` answer. Nothing here writes."""

import time
from collections.abc import Container
from typing import Any

from pidexd.config.lane_file import load_lane_file
from pidexd.config.lane_names import LaneName
from pidexd.config.lanes import ChosenLane, LaneConfig, Panel, load_lane_config
from pidexd.config.places import Places
from pidexd.health.status import LaneHealth, cooldown_end, lane_entry
from pidexd.runners.registry import runner_route

_ONCE_KNOWN = (
    "warning_type",
    "last_attempt_at",
    "last_success_at",
    "last_failure_at",
    "last_status",
    "last_message",
    "telegram_notified_at",
)


def config_answer(places: Places) -> dict[str, Any]:
    file = load_lane_file(places)
    return {"ok": not file.errors, "errors": file.errors, "config": file.document}


def show_answer(places: Places, listed: list[LaneName] | None = None) -> dict[str, Any]:
    """Describe the lanes in force and their health.

    A daemon passes its `lanes` setting as `listed`, which outlasts a broken edit of pidexd.toml.
    A broken status.json is listed under `errors`, but `ok` speaks of the config alone.
    """
    config = load_lane_config(places, listed)
    status, fault = LaneHealth(places).read()
    return {
        "ok": not config.errors,
        "errors": config.errors + ([fault] if fault else []),
        "config_path": config.path,
        "config_source": config.source,
        "config_writable": config.source == "local",
        "state_path": places.status_file,
        "enabled": config.enabled,
        "updated_at": status.get("updated_at"),
        "agents": [_shown_panel(panel, config, status) for panel in config.panels.values()],
        "warnings": [warning for warning in status["warnings"] if isinstance(warning, dict)],
    }


def eligible_answer(
    places: Places,
    command_runners: Container[str],
    agent: str | None,
    trigger: str | None,
    listed: list[LaneName] | None = None,
) -> dict[str, Any]:
    config = load_lane_config(places, listed)
    status, fault = LaneHealth(places).read()
    lanes = [
        _eligible_lane(lane, config.panels[lane.agent].trigger, status, command_runners)
        for lane in config.active_lanes(trigger or None)
        if agent in (None, "", lane.agent)
    ]
    return {
        "ok": not config.errors,
        "enabled": config.enabled,
        "agent": agent,
        "trigger": trigger,
        "lanes": lanes,
        "errors": config.errors + ([fault] if fault else []),
    }


def _shown_panel(panel: Panel, config: LaneConfig, status: dict[str, Any]) -> dict[str, Any]:
    """Give a panel in the shape of PIDEX's lane file, with the keys that only that file knows."""
    written = config.file.document["agents"][panel.agent]
    models = []
    for index, lane in enumerate(panel.lanes):
        model = {**lane.name._asdict(), "effort": lane.effort, "enabled": lane.enabled}
        if config.source != "settings":
            # A config saved from an earlier answer may carry these fields, long out of date.
            stale = (*_ONCE_KNOWN, "cooldown_until")
            model = {k: v for k, v in written["provider_models"][index].items() if k not in stale}
        models.append(model | _health(lane, status))
    shown = {"enabled": panel.enabled, "trigger": panel.trigger, "provider_models": models}
    return {**written, **shown, "agent": panel.agent}


def _health(lane: ChosenLane, status: dict[str, Any]) -> dict[str, Any]:
    entry = lane_entry(status, lane.lane_id)
    health = {"lane_id": lane.lane_id, "warning_active": bool(entry.get("warning_active"))}
    health.update({key: entry[key] for key in _ONCE_KNOWN if key in entry})
    now = time.time()
    if (cooldown_end(entry, now) or 0) > now:
        health["cooldown_until"] = entry["cooldown_until"]
    return health


def _eligible_lane(
    lane: ChosenLane, trigger: str, status: dict[str, Any], command_runners: Container[str]
) -> dict[str, Any]:
    runner, runner_model = runner_route(lane.provider, lane.model, command_runners)
    health = _health(lane, status)
    shown = {
        "lane_id": lane.lane_id,
        "agent": lane.agent,
        "trigger": trigger,
        "provider": lane.provider,
        "model": lane.model,
        "runner_provider": runner,
        "runner_model": runner_model,
        "effort": lane.effort,
        "timeout_seconds": lane.timeout_seconds,
        "warning_active": health["warning_active"],
        "warning_type": health.get("warning_type"),
        "last_status": health.get("last_status"),
    }
    if "cooldown_until" in health:
        shown["cooldown_until"] = health["cooldown_until"]
    return shown
