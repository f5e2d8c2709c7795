"""What a linter lane needs of the subject: files that hold the change, and its changed lines."""

from pidexd.config.settings import Settings
from pidexd.records.run import Run
from pidexd.review.material import Material
from pidexd.runners.registry import LINTER
from pidexd.source.patches import parse_diff

_LAST_LINE = 10**9


def is_linter(provider: str, settings: Settings) -> bool:
    return provider in settings.runners and settings.runners[provider].kind == LINTER


def has_code_to_lint(run: Run) -> bool:
    return run.trigger != "after-plan" and not (run.subject and run.subject.kind == "patch")


def skip_linters(run: Run, settings: Settings) -> None:
    """A linter that cannot see the change would find nothing, which must not count as a review."""
    for lane in () if has_code_to_lint(run) else run.lanes:
        if lane.unfinished and is_linter(lane.provider, settings):
            lane.end("skipped", "a linter cannot check a plan, or a patch that is not applied")


def changed_lines(material: Material) -> dict[str, list[tuple[int, int]]] | None:
    """The ranges of added lines by path, or None if the whole workspace is under review."""
    if material.subject.kind != "diff":
        return None
    found = {}
    for file in material.texts.files:
        if file.omitted not in (None, "too-large", "unreadable"):
            continue
        sides = [change.new for change in parse_diff(file.patch).values()]
        ranges: list[tuple[int, int]] = []
        for line in sorted({line for side in sides for line in side.changed}):
            first = ranges.pop()[0] if ranges and ranges[-1][1] == line - 1 else line
            ranges.append((first, line))
        if file.omitted:
            # The patch may be only the start of the change, so any later line may have changed.
            shown = max((line for side in sides for line in side.lines), default=0)
            ranges.append((shown + 1, _LAST_LINE))
        found[file.path] = ranges
    return found
