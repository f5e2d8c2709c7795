"""Which lanes are linters, and when they have nothing to check."""

from pidexd.config.settings import Settings
from pidexd.records.run import Run
from pidexd.runners.registry import LINTER


def is_linter(provider: str, settings: Settings) -> bool:
    return provider in settings.runners and settings.runners[provider].kind == LINTER


def has_code_to_lint(run: Run) -> bool:
    return run.trigger != "after-plan" and not (run.subject and run.subject.kind == "patch")


def skip_linters(run: Run, settings: Settings) -> None:
    """A linter that cannot see the change would find nothing, which must not count as a review."""
    for lane in () if has_code_to_lint(run) else run.lanes:
        if lane.unfinished and is_linter(lane.provider, settings):
            lane.end("skipped", "a linter cannot check a plan, or a patch that is not applied")
