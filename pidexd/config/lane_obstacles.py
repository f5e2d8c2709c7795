"""Why a lane that a person has just named cannot run, as far as shows without starting it."""

import difflib
import shutil

from pidexd.config.lane_names import LaneName
from pidexd.config.settings import Settings
from pidexd.runners.api.endpoints import endpoints
from pidexd.runners.registry import PROGRAMS


def obstacle_to(lane: LaneName, settings: Settings) -> str | None:
    if lane.provider in settings.runners:
        return None
    served = list(endpoints(settings.choose_runner("api", "").command[2]))
    if lane.provider == "api":
        provider, _, model = lane.model.partition("/")
        if provider in served and model:
            return None
        return f"write it as api/PROVIDER/MODEL, with one of {', '.join(served)}"
    program = settings.choose_runner(lane.provider, lane.model).command[0]
    if shutil.which(program):
        return None
    if lane.provider in PROGRAMS:
        return f"{program} is not on PATH"
    meant = difflib.get_close_matches(lane.provider.lower(), [*PROGRAMS, *settings.runners], 1)
    hint = f"; did you mean {meant[0]}/{lane.model}?" if meant else ""
    if lane.provider in served:
        hint = f"; api/{lane} needs no program"
    return f"that name goes to Pi, and {program} is not on PATH{hint}"
