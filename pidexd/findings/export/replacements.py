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


def as_one_replacement(finding: Finding) -> Replacement | None:
    """The whole patch as one range of existing lines in the finding's file, if it is that."""
    by_path = replacements(finding)
    if not (finding.proof and finding.file and set(by_path) == {finding.file}):
        return None
    old = parse_diff(finding.proof.patch or "")[finding.file].old.lines
    parts = by_path[finding.file]
    if not parts:
        return None
    first, stop = parts[0].first, parts[-1].stop
    if first == stop:
        # An insertion has no line of its own, so it takes in a neighbour.
        first, stop = (first - 1, stop) if first - 1 in old else (first, stop + 1)
    if any(number not in old for number in range(first, stop)):
        return None
    text, kept = "", first
    for part in [*parts, Replacement(stop, stop, "")]:
        text += "".join(f"{old[number]}\n" for number in range(kept, part.first)) + part.text
        kept = part.stop
    return Replacement(first, stop, text)
