"""Try each fence for real, as a run would."""

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.execution.fence.choice import BACKENDS, probe
from pidexd.execution.scratch import scratch_for
from pidexd.records.check import Check, passed, problem
from pidexd.source.base import WorkspaceError

_MEANING = {
    "overlay": "a lane writes to a private view, and your files never change",
    "landlock": "the kernel denies a lane's stray writes",
    "manifest": "a lane's stray writes are noticed afterwards, but not prevented",
}
_FIXES = {
    "overlay": "Install bubblewrap 0.11 or later, and let it make user namespaces.",
    "landlock": "Use Linux 6.2 or later, with `landlock` among its security modules (lsm=).",
}


async def check_fences(places: Places, settings: Settings) -> list[Check]:
    try:
        scratch = scratch_for(None, places, settings)
    except WorkspaceError as error:
        return [problem("fence", error.message, "Set scratch_dir to a folder of your own.")]
    checks = []
    for name in BACKENDS:
        is_wanted = settings.fence in ("auto", name)
        try:
            await probe(name, scratch)
        except WorkspaceError as error:
            checks.append(_not_working(name, error.message, is_demanded=settings.fence == name))
            continue
        if is_wanted:
            return [*checks, passed("fence", f"{name} is in use: {_MEANING[name]}")]
        if any(check.status == "failed" for check in checks):
            return [*checks, passed("fence", f"{name} works here: {_MEANING[name]}")]
        message = f"{name} works here, and is stronger than the configured {settings.fence}"
        checks.append(problem("fence", message, 'Set fence = "auto".', fatal=False))
    return checks


def _not_working(name: str, reason: str, *, is_demanded: bool) -> Check:
    message, fix = f"{name} does not work here: {reason}", _FIXES[name]
    if is_demanded:
        message, fix = f"{message}; every run is blocked", f'{fix} Or set fence = "auto".'
    program = "bwrap" if "not on PATH" in reason else None
    return problem("fence", message, fix, fatal=is_demanded, program=program)
