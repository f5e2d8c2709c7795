"""Every known lane's health as the next run would find it, and lanes that can never run."""

import time
from typing import Any

from pidexd.config.lanes import AGENT_FOR_TRIGGER, load_lane_config
from pidexd.config.places import Places
from pidexd.health.status import LaneHealth, cooldown_end, lane_entry

_SHOWN = (
    "warning_active",
    "warning_type",
    "last_attempt_at",
    "last_failure_at",
    "last_status",
    "last_message",
    "new_login",
)


def current_health(places: Places) -> dict[str, dict[str, Any]]:
    status, _ = LaneHealth(places).read()
    return {name: _health(lane_entry(status, name)) for name in status["lanes"]}


def _health(entry: dict[str, Any]) -> dict[str, Any]:
    health = {field: entry[field] for field in _SHOWN if field in entry}
    if (cooldown_end(entry) or 0) > time.time():
        health["cooldown_until"] = entry["cooldown_until"]
    return health


def idle_agents(places: Places) -> list[str]:
    """PIDEX accepts any trigger, so a mistyped one is no error, and its lanes just never run."""
    return [
        f"The trigger of {panel.agent} is “{panel.trigger}”, which never fires. "
        f"Write {' or '.join(AGENT_FOR_TRIGGER)}."
        for panel in load_lane_config(places).panels.values()
        if panel.trigger not in AGENT_FOR_TRIGGER
    ]
