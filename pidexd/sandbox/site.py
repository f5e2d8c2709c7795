"""The life of one lane inside a Project Sandbox."""

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.lanes.site import Site
from pidexd.lanes.turns import Turns
from pidexd.records.run import Run


async def open_sandbox(run: Run, places: Places, settings: Settings, turns: Turns) -> Site:
    raise NotImplementedError
