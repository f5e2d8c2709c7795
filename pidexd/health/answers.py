"""What `config`, `show` and `eligible` answer. Nothing here writes."""

import time
from collections.abc import Container
from typing import Any

from pidexd.config.lanes import lane_id, load_lane_config, load_lane_file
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
    loaded = load_lane_file(places)
    return {"ok": loaded.ok, "errors": loaded.errors, "config": loaded.config}


def show_answer(places: Places, command_runners: Container[str] = ()) -> dict[str, Any]:
    """A broken status.json is listed under `errors`, but `ok` speaks of the config alone."""
    loaded = load_lane_config(places)
    status, fault = LaneHealth(places).read()
    agents = []
    for name, agent in loaded.config["agents"].items():
        models = [_with_health(name, model, status) for model in agent["provider_models"]]
        agents.append(agent | {"agent": name, "provider_models": models})
    return {
        "ok": loaded.ok,
        "errors": loaded.errors + ([fault] if fault else []),
        "config_path": loaded.path,
        "config_source": loaded.source,
        "config_writable": loaded.writable,
        "state_path": places.status_file,
        "enabled": loaded.config["enabled"],
        "updated_at": status.get("updated_at"),
        "agents": agents,
        "warnings": [warning for warning in status["warnings"] if isinstance(warning, dict)],
    }


def eligible_answer(
    places: Places, command_runners: Container[str], agent: str | None, trigger: str | None
) -> dict[str, Any]:
    shown = show_answer(places, command_runners)
    lanes = [
        _eligible_lane(entry, model, command_runners)
        for entry in shown["agents"]
        if shown["ok"] and shown["enabled"] and entry["enabled"]
        if agent in (None, "", entry["agent"]) and trigger in (None, "", entry["trigger"])
        for model in entry["provider_models"]
        if model["enabled"]
    ]
    return {
        "ok": shown["ok"],
        "enabled": shown["enabled"],
        "agent": agent,
        "trigger": trigger,
        "lanes": lanes,
        "errors": shown["errors"],
    }


def _with_health(agent: str, model: dict[str, Any], status: dict[str, Any]) -> dict[str, Any]:
    identity = lane_id(agent, model["provider"], model["model"])
    lane = lane_entry(status, identity)
    # A config saved from an earlier answer may carry these fields, long out of date.
    shown = {key: model[key] for key in model if key not in (*_ONCE_KNOWN, "cooldown_until")}
    shown.update(lane_id=identity, warning_active=bool(lane.get("warning_active")))
    shown.update({key: lane[key] for key in _ONCE_KNOWN if key in lane})
    now = time.time()
    if (cooldown_end(lane, now) or 0) > now:
        shown["cooldown_until"] = lane["cooldown_until"]
    return shown


def _eligible_lane(
    agent: dict[str, Any], model: dict[str, Any], command_runners: Container[str]
) -> dict[str, Any]:
    runner, runner_model = runner_route(model["provider"], model["model"], command_runners)
    lane = {
        "lane_id": model["lane_id"],
        "agent": agent["agent"],
        "trigger": agent["trigger"],
        "provider": model["provider"],
        "model": model["model"],
        "runner_provider": runner,
        "runner_model": runner_model,
        "effort": model["effort"],
        "timeout_seconds": agent["timeout_seconds"],
        "warning_active": model["warning_active"],
        "warning_type": model.get("warning_type"),
        "last_status": model.get("last_status"),
    }
    if "cooldown_until" in model:
        lane["cooldown_until"] = model["cooldown_until"]
    return lane
