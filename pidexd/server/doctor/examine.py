"""Run every check that depends on the environment in which lanes would start."""

import asyncio

from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.records.check import Diagnosis
from pidexd.runners.listing import ModelChoice
from pidexd.runners.registry import PROGRAMS
from pidexd.server.doctor import config
from pidexd.server.doctor.fences import check_fences
from pidexd.server.doctor.isolation import check_isolation
from pidexd.server.doctor.models import check_models
from pidexd.server.doctor.pidex import check_pidex
from pidexd.server.doctor.programs import check_agent, check_container_engine, check_git
from pidexd.server.models import configured_models, load_catalogue, runner_of


async def examine(places: Places, settings: Settings, settings_error: str | None) -> Diagnosis:
    """With broken settings, `settings` are the last good ones, or the defaults."""
    # First, since trying the fences makes the root.
    checks = await run_sync(lambda: list(config.check_settings(places, settings, settings_error)))
    choices = await run_sync(configured_models, places)
    for hook in settings.hooks:
        names = settings.lane_names(hook)
        choices += [ModelChoice(f"{name} (for {hook})", *name, True) for name in names]
    needed = {runner_of(choice, settings) for choice in choices if choice.enabled}
    programs = asyncio.gather(
        check_fences(places, settings),
        run_sync(check_git),
        *(run_sync(check_agent, name, settings, needed) for name in PROGRAMS),
        run_sync(check_container_engine, places, settings),
    )
    listed = load_catalogue(places, settings, refresh=True)
    catalogue, outside = await asyncio.gather(listed, programs)
    checks += await run_sync(
        lambda: [
            *config.check_lanes(places, settings),
            *config.check_adjudicators(places),
            *config.check_state(places),
            *config.check_secret_files(places),
            *(check for group in outside for check in group),
            *check_models(catalogue, choices, places, settings),
            *check_isolation(choices, places, settings),
            *config.check_telegram(places, settings),
            *check_pidex(places, settings),
        ]
    )
    unset = {
        variable
        for listing in catalogue.listings.values()
        for provider in listing.providers.values()
        for variable in provider.variables
        if variable.endswith(("_KEY", "_TOKEN"))
    }
    unset.update(await run_sync(config.unset_telegram_variables))
    return Diagnosis(checks=checks, unset_keys=sorted(unset))
