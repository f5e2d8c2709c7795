"""Check the config files, the state folder and Telegram's settings."""

import difflib
import os
import shlex
from collections.abc import Iterator
from typing import Any

from pidexd.config.lane_file import known_keys
from pidexd.config.lane_names import LaneName
from pidexd.config.lanes import AGENT_FOR_TRIGGER, load_lane_config
from pidexd.config.places import Places
from pidexd.config.reader import fields_of, unknown_variables
from pidexd.config.routes import load_route
from pidexd.config.settings import Settings
from pidexd.core.errors import ConfigError
from pidexd.health.alerts.credentials import (
    CHAT_VARIABLE,
    SWITCH_VARIABLE,
    TOKEN_VARIABLE,
    load_credentials,
    switched_off,
    telegram_problems,
)
from pidexd.health.answers import eligible_answer
from pidexd.health.status import LaneHealth
from pidexd.records.check import Check, passed, problem
from pidexd.server.doctor import environment_file


def check_settings(places: Places, settings: Settings, error: str | None) -> Iterator[Check]:
    path = places.settings_file
    if error:
        yield problem("settings", error, "Correct it, or remove it to get the default.")
    else:
        yield passed("settings", path if os.path.exists(path) else f"the defaults; no {path}")
    if places.root and not os.path.isdir(places.root):
        fix = "Correct --root or PIDEXD_ROOT, unless this is a new root."
        yield problem("settings", f"the root {places.root} does not exist", fix, fatal=False)
    for name in unknown_variables(fields_of(Settings)):
        fix = "Correct its name, or unset it."
        yield problem("settings", f"{name} names no setting, and is ignored", fix, fatal=False)
    for folder in settings.watched_folders(places) if settings.watch else ():
        if not os.path.isdir(folder):
            fix = "Correct `watch`, unless PIDEX has yet to make that folder."
            yield problem("settings", f"the watched {folder} is no folder", fix, fatal=False)


def check_lanes(places: Places, settings: Settings) -> Iterator[Check]:
    loaded = load_lane_config(places)
    for error in loaded.errors:
        yield problem("lanes", error, "Correct it: until then, no lane runs.")
    for key, meant in _misspelt_keys(loaded.file.document):
        message = f"{loaded.file.path}: {key} is unknown, and is ignored"
        yield problem("lanes", message, f"Did you mean {meant}?", fatal=False)
    lanes = eligible_answer(places, settings.runners, None, None)["lanes"]
    if lanes:
        names = dict.fromkeys(str(LaneName(la["provider"], la["model"])) for la in lanes)
        yield passed("lanes", f"{', '.join(names)}, enabled in {loaded.path}")
    elif not loaded.errors:
        fix = "Choose lanes with `pidexd init`, or in `pidexd dashboard`."
        yield problem("lanes", "none is enabled, so only `review --lane` runs", fix, fatal=False)
    for agent, trigger in sorted({(lane["agent"], lane["trigger"]) for lane in lanes}):
        if trigger not in AGENT_FOR_TRIGGER:
            fix = f"Use {' or '.join(AGENT_FOR_TRIGGER)} in {loaded.path}."
            yield problem("lanes", f"{agent} has the trigger {trigger}, which never fires", fix)
    for lane in lanes:
        if lane["warning_active"]:
            name = lane["lane_id"]
            if not places.uses_pidex():
                name = LaneName(lane["provider"], lane["model"])
            cooling = f", cooling down until {end}" if (end := lane.get("cooldown_until")) else ""
            message = f"{name} has the warning {lane['warning_type']}{cooling}"
            fix = f"Read it in `pidexd show`. Once it is mended: pidexd test {name}"
            yield problem("lanes", message, fix, fatal=False)


def _misspelt_keys(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Unknown keys are kept for PIDEX's sake, so only those close to a known one are named."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _misspelt_keys(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        known = known_keys()
        for key, item in value.items():
            field = f"{path}.{key}".removeprefix(".")
            meant = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8)
            if meant and key not in known:
                yield field, meant[0]
            else:
                yield from _misspelt_keys(item, field)


def check_adjudicators(places: Places) -> Iterator[Check]:
    try:
        routes = {agent: load_route(places, agent) for agent in AGENT_FOR_TRIGGER.values()}
    except ConfigError as error:
        yield problem("adjudicator", error.message, "Correct it, or remove the file.")
        return
    if not any(routes.values()):
        yield passed("adjudicator", "built in")
        return
    named = (
        f"{agent}: {f'{route.provider}/{route.model}'.rstrip('/') if route else 'built in'}"
        for agent, route in routes.items()
    )
    yield passed("adjudicator", "; ".join(named))


def check_state(places: Places) -> Iterator[Check]:
    nearest = places.private
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        fix = "Make it one, or choose another place with --root or PIDEX_STATE_DIR."
        yield problem("state", f"{nearest} is not a folder that pidexd can write to", fix)
    elif fault := LaneHealth(places).read()[1]:
        fix = "Correct or remove it. Else the next write keeps it aside, and starts afresh."
        yield problem("state", fault, fix, fatal=False)
    else:
        yield passed("state", places.state)


def check_secret_files(places: Places) -> Iterator[Check]:
    for path in filter(os.path.exists, (places.environment_file, places.telegram_token_file)):
        if os.stat(path).st_mode & 0o077:
            fix = f"chmod 600 {shlex.quote(path)}"
            yield problem("secrets", f"other users may read or change {path}", fix)
        else:
            yield passed("secrets", f"{path} is private")
    for fault in environment_file.faults(places.environment_file):
        fix = "Write plain NAME=value lines in UTF-8, then restart the service."
        yield problem("secrets", f"{places.environment_file}: {fault}", fix)


def unset_telegram_variables() -> list[str]:
    if switched_off() or load_credentials():
        return []
    return [name for name in (TOKEN_VARIABLE, CHAT_VARIABLE) if not os.environ.get(name)]


def check_telegram(places: Places, settings: Settings) -> Iterator[Check]:
    problems, unset = telegram_problems(settings), unset_telegram_variables()
    is_not_loaded = os.path.exists(places.telegram_token_file) and not os.environ.get(
        "CREDENTIALS_DIRECTORY"
    )
    if is_not_loaded and TOKEN_VARIABLE in unset:
        message = f"only the service reads {places.telegram_token_file}, and has not passed it here"
        fix = "Run `pidexd install-service`, and restart the service as it says."
        yield problem("telegram", message, fix, fatal=False)
        problems = [item for item in problems if not item[0].startswith(TOKEN_VARIABLE)]
    elif switched_off():
        yield passed("telegram", f"switched off by {SWITCH_VARIABLE}")
    elif not problems:
        credentials = load_credentials()
        chat = f"alerts go to chat {credentials.chat_id}" if credentials else None
        yield passed("telegram", chat or "not set up, so no alerts are sent")
    for message, fix in problems:
        yield problem("telegram", message, fix, variables=[n for n in unset if n in message])
