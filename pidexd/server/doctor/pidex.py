"""Is this a PIDEX that pidexd knows, and would the two pay for the same lanes twice?"""

import os
from collections.abc import Iterator
from typing import Any

from pidexd.config.lane_file import CONFIG_VARIABLE
from pidexd.config.lanes import load_lane_config
from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import read_json
from pidexd.core.text import one_line
from pidexd.records.check import Check, passed, problem

TRIED_VERSIONS = ("0.4.1",)
_CONFIG_NAMES = ("parallel-agents.local.json", "parallel-agents.json")
_FIX = (
    "Set stage_events = false in pidexd.toml. Or disable the lanes in that file, and give pidexd "
    f"a lane config of its own: in another root, or with {CONFIG_VARIABLE} set for it alone."
)


def check_pidex(places: Places, settings: Settings) -> Iterator[Check]:
    checkouts = _checkouts(places, settings)
    if not checkouts and places.uses_pidex():
        yield passed("pidex", "no PIDEX checkout writes to the watched folders")
    ours = {lane.agent for lane in load_lane_config(places).active_lanes()}
    for checkout in checkouts:
        yield _check_version(checkout)
        path, theirs = _pidex_config(checkout)
        if not settings.follows_stage_events(places):
            message = f"stage_events is off, so PIDEX at {checkout} starts no lane here by its rows"
            yield passed("pidex", message)
        elif both := sorted(ours & _agents_with_lanes(theirs)):
            message = (
                f"{path} makes PIDEX launch lanes for {' and '.join(both)}, and stage_events "
                "makes pidexd launch them too: each review is paid for twice"
            )
            yield problem("pidex", message, _FIX)
        elif ours and os.environ.get(CONFIG_VARIABLE):
            message = f"PIDEX at {checkout} launches the same lanes if it has {CONFIG_VARIABLE} too"
            yield problem("pidex", message, "Set that variable for pidexd alone.", fatal=False)
        else:
            yield passed("pidex", f"PIDEX at {checkout} and pidexd never launch the same lanes")


def _check_version(checkout: str) -> Check:
    try:
        version = one_line(str(read_json(f"{checkout}/package.json")["version"]), 40)
    except (OSError, ConfigError, KeyError, TypeError):
        version = "of an unknown version"
    message = f"PIDEX at {checkout} is {version}; pidexd was tried with {', '.join(TRIED_VERSIONS)}"
    if version in TRIED_VERSIONS:
        return passed("pidex-version", message)
    fix = "Its review rules may differ. Watch the gates of a first pipeline, or use that version."
    return problem("pidex-version", message, fix, fatal=False)


def _checkouts(places: Places, settings: Settings) -> list[str]:
    """The root, and whatever lies above a watched folder."""
    candidates = [os.path.realpath(places.root)] if places.root else []
    for folder in map(os.path.realpath, settings.watched_folders(places)):
        while (folder := os.path.dirname(folder)) != "/":
            candidates.append(folder)
    return [path for path in dict.fromkeys(candidates) if Places(path).is_pidex_checkout()]


def _pidex_config(checkout: str) -> tuple[str, Any]:
    for name in _CONFIG_NAMES:
        try:
            return f"{checkout}/config/{name}", read_json(f"{checkout}/config/{name}")
        except FileNotFoundError:
            continue
        except ConfigError:
            break
    return "", None


def _agents_with_lanes(config: Any) -> set[str]:
    """As PIDEX reads a config: to it the text "false" is true."""
    try:
        return {
            name
            for name, agent in config["agents"].items()
            if config.get("enabled") and agent.get("enabled")
            if any(model.get("enabled", True) for model in agent.get("provider_models") or ())
        }
    except (AttributeError, KeyError, TypeError):
        return set()
