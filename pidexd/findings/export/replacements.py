"""A proven finding's patch as replacements of whole lines, which SARIF and reviewdog take."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from pidexd.records.finding import Finding
from pidexd.source.patches import FileChange, parse_diff


@dataclass(frozen=True)
class Replacement:
    first: int
    # The first line that stays. It equals `first` for an insertion.
    stop: int
    text: str


def replacements(finding: Finding) -> dict[str, list[Replacement]]:
    """By path. An unproven patch was never shown to help, so it is offered to nobody."""
    if finding.proof_status != "proven" or not (finding.proof and finding.proof.patch):
        return {}
    changes = parse_diff(finding.proof.patch)
    return {change.path: list(_of_file(change)) for change in changes.values() if change.hunks}


def _of_file(change: FileChange) -> Iterator[Replacement]:
    old_numbers = iter(change.old.lines)
    following = 1
    lines = (line for line in change.hunks if not line.startswith("\\"))
    for is_change, group in itertools.groupby(lines, lambda line: line.startswith(("+", "-"))):
        block = [line for line in group if not line.startswith("@@")]
        numbers = [next(old_numbers) for line in block if not line.startswith("+")]
        first = numbers[0] if numbers else following
        following = numbers[-1] + 1 if numbers else following
        if is_change:
            added = "".join(f"{line[1:]}\n" for line in block if line.startswith("+"))
            yield Replacement(first, following, added)
