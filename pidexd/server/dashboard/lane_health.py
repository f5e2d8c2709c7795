"""Every known lane's health as the next run would find it, and lanes that can never run."""

import time
from typing import Any

from pidexd.config.lanes import AGENT_FOR_TRIGGER, load_lane_config, split_lane_id
from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import PidexdError
from pidexd.health.status import LaneHealth, cooldown_end, lane_entry
from pidexd.runners.registry import choose_runner

_SHOWN = (
    "warning_active",
    "warning_type",
    "last_attempt_at",
    "last_failure_at",
    "last_status",
    "last_message",
)


def current_health(places: Places, settings: Settings) -> dict[str, dict[str, Any]]:
    status, _ = LaneHealth(places).read()
    return {name: _health(name, lane_entry(status, name), settings) for name in status["lanes"]}


def _health(name: str, entry: dict[str, Any], settings: Settings) -> dict[str, Any]:
    health = {field: entry[field] for field in _SHOWN if field in entry}
    end = cooldown_end(entry)
    if end is None:
        return health
    if _has_a_new_login(name, entry, settings):
        health["new_login"] = True
    elif end > time.time():
        health["cooldown_until"] = entry["cooldown_until"]
    return health


def _has_a_new_login(name: str, entry: dict[str, Any], settings: Settings) -> bool:
    try:
        _, provider, model = split_lane_id(name, model_optional=True)
        login = choose_runner(provider, model, settings).login_digest()
    except PidexdError:
        return False
    return bool(entry.get("cooldown_login", login) != login)


def idle_agents(places: Places) -> list[str]:
    """PIDEX accepts any trigger, so a mistyped one is no error, and its lanes just never run."""
    return [
        f"The trigger of {name} is “{agent['trigger']}”, which never fires. "
        f"Write {' or '.join(AGENT_FOR_TRIGGER)}."
        for name, agent in load_lane_config(places).config["agents"].items()
        if agent["trigger"] not in AGENT_FOR_TRIGGER
    ]
