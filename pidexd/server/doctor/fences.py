"""Try each fence, and each feature that rests on the overlay, for real, as a run would."""

from pathlib import Path

from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.execution.fence.base import Fence
from pidexd.execution.fence.choice import BACKENDS, has_private_view, probe
from pidexd.execution.isolation.sandbox import EVERY_RESTRICTION
from pidexd.execution.scratch import scratch_for
from pidexd.execution.trials import try_features
from pidexd.records.check import Check, passed, problem
from pidexd.server.doctor.remedies import overlay_remedy
from pidexd.source.base import WorkspaceError

_LANDLOCK_FIX = "Use Linux 6.2 or later, with `landlock` among its security modules (lsm=)."
# What holds with each feature, and what without it.
_FEATURES = {
    "frozen view": ("lanes see the pinned subject", "lanes read the live working tree"),
    "proofs": ("they run with no network, secrets or lasting writes", "no proof is run"),
    "untrusted": ("lanes can be kept to the subject and their provider", "--untrusted is blocked"),
}


async def check_fences(places: Places, settings: Settings) -> list[Check]:
    try:
        scratch = await run_sync(scratch_for, None, places, settings)
    except WorkspaceError as error:
        return [problem("fence", error.message, "Set scratch_dir to a folder of your own.")]
    return [*await _check_backends(scratch, settings), *await _check_features(places, settings)]


async def _check_backends(scratch: Path, settings: Settings) -> list[Check]:
    checks = []
    for name in BACKENDS:
        try:
            fence = await probe(name, scratch)
        except WorkspaceError as error:
            checks.append(await run_sync(_not_working, name, error.message, settings.fence == name))
            continue
        if settings.fence in ("auto", name):
            in_use = passed("fence", f"{name} is in use: {fence.meaning}")
            return [*checks, in_use, await _check_restrictions(fence, settings)]
        if any(check.status == "failed" for check in checks):
            return [*checks, passed("fence", f"{name} works here: {fence.meaning}")]
        message = f"{name} works here, and is stronger than the configured {settings.fence}"
        checks.append(problem("fence", message, 'Set fence = "auto".', fatal=False))
    return checks


async def _check_restrictions(fence: Fence, settings: Settings) -> Check:
    if not settings.isolation.lanes:
        message = "it is off, so an agent program can read your files and reach any host"
        return problem("isolation", message, "Set isolation.lanes = true.", fatal=False)
    held = await fence.restrictions()
    message = f"{fence.name} restricts the agent programs' {', '.join(sorted(held))}"
    if held == EVERY_RESTRICTION:
        return passed("isolation", message)
    message += f", but not their {' or '.join(sorted(EVERY_RESTRICTION - held))}"
    if fence.limits_ports:
        message += "; they can connect only to their proxy's port, but on any host"
    return problem("isolation", message, "The overlay fence restricts all three.", fatal=False)


def _not_working(name: str, reason: str, is_demanded: bool) -> Check:
    message = f"{name} does not work here: {reason}"
    fix = overlay_remedy(reason) if has_private_view(name) else _LANDLOCK_FIX
    if is_demanded:
        message, fix = f"{message}; every run is blocked", f'{fix} Or set fence = "auto".'
    program = "bwrap" if "not on PATH" in reason else None
    return problem("fence", message, fix, fatal=is_demanded, program=program)


async def _check_features(places: Places, settings: Settings) -> list[Check]:
    checks = []
    for name, reason in (await try_features(places, settings)).items():
        with_it, without_it = _FEATURES[name]
        if reason is None:
            checks.append(passed(name, f"works here: {with_it}"))
            continue
        fix = 'Set fence = "auto".'
        if settings.fence == "auto" or has_private_view(settings.fence):
            fix = await run_sync(overlay_remedy, reason)
        is_needed = name == "untrusted" and settings.untrusted
        checks.append(problem(name, f"{without_it}: {reason}", fix, fatal=is_needed))
    return checks
