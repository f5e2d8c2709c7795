"""Find what an isolated lane would lack, before it fails for that."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import ConfigError
from pidexd.engine.jobs import make_job
from pidexd.execution.isolation.refusals import unmet_needs
from pidexd.records.check import Check, problem
from pidexd.records.run import Lane, Run
from pidexd.runners.listing import ModelChoice
from pidexd.runners.registry import agent_programs


def check_isolation(
    choices: list[ModelChoice], places: Places, settings: Settings
) -> Iterator[Check]:
    for provider, model in dict.fromkeys((c.provider, c.model) for c in choices if c.enabled):
        name = f"{provider}/{model}".rstrip("/")
        names = {"lane_id": name, "key": name, "agent": "", "assigned_artifact": ""}
        lane = Lane.model_validate({**names, "provider": provider, "model": model})
        run = Run(project="/", trigger="after-implementation", lanes=[lane])
        job = make_job(run, lane, places, settings, workspace="/", prompt="")
        agent = agent_programs().get(job.runner)
        # The built-in reviewer's address and key come from pidexd's own settings.
        if not (job.isolated and agent and agent.program):
            continue
        try:
            with tempfile.TemporaryDirectory(prefix="pidexd-doctor-") as folder:
                home = agent.make_home(Path(folder, "home"), job)
        except (ConfigError, OSError):
            # The checks of its program and its login say what is wrong.
            continue
        unmet = unmet_needs(home, settings)
        if not (home.hosts or home.needs or settings.network.allow):
            unmet.append(("uses a host that pidexd does not know", "list it under network.allow"))
        for cause, remedy in unmet:
            message = f"{name} {cause}, and an isolated lane may lack what that needs"
            yield problem("isolation", message, f"To grant it, {remedy}.", fatal=False)
