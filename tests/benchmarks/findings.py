"""Precision and recall of the reader, the verifier and the merger, on generated reviews.

python -m tests.benchmarks.findings [--seed N] [--reviews N] [--misses]
"""

import argparse
import platform
import random
from collections import Counter
from itertools import combinations

from pidexd.findings.check.texts import Sources, Texts
from pidexd.findings.check.verify import Verifier, has_evidence
from pidexd.findings.merge.dismissals import Dismissed, match_dismissals
from pidexd.findings.merge.groups import group_claims, merged_finding
from pidexd.findings.merge.repeats import link_repeats
from pidexd.findings.read.reader import read_findings
from tests.benchmarks.findings_data import KNOWN_KINDS, ROOT, plant, source_files, write_artifact

REPORTED_SEED = 2


class Tally:
    def __init__(self):
        self.hits, self.totals, self.misses = Counter(), Counter(), []

    def add(self, name, is_hit, case):
        self.totals[name] += 1
        self.hits[name] += bool(is_hit)
        if not is_hit:
            self.misses.append((name, case))

    def share(self, name):
        return self.hits[name] / self.totals[name]


def _is_read_as(claim, item):
    is_placed = (claim.file or "").endswith(item.file) and claim.line == item.line
    return is_placed and (claim.severity, claim.title) == (item.severity, item.title)


def _score_reader(tally, items, claims):
    for claim in claims:
        tally.add("reader: precision", any(_is_read_as(claim, item) for item in items), claim)
    for item in items:
        claim = next((claim for claim in claims if _is_read_as(claim, item)), None)
        tally.add("reader: recall", claim, item)
        yield item, claim


def _score_verifier(tally, item, checked):
    """A finding that the reader lost counts against the verifier too."""
    is_backed = checked and has_evidence(checked.claim)
    if is_backed:
        tally.add("verifier: precision", item.is_real, item)
    if item.is_real:
        tally.add("verifier: recall", is_backed, item)
        is_placed = is_backed and checked.claim.line == item.true_line
        tally.add(f"verifier: right line, {item.kind}", is_placed, item)
    else:
        tally.add("verifier: invented not verified", not is_backed, item)
        tally.add(f"verifier: invented not verified, {item.kind}", not is_backed, item)


def _score_merger(tally, pairs):
    groups = group_claims([checked for _, checked in pairs])
    group_of = {id(member): index for index, group in enumerate(groups) for member in group}
    for (one, first), (other, second) in combinations(pairs, 2):
        is_merged = group_of[id(first)] == group_of[id(second)]
        case = one.title, other.title, first.span, second.span
        if is_merged:
            tally.add("merger: precision", one.defect == other.defect, case)
        if one.defect == other.defect:
            kinds = "known kinds" if one.defect < KNOWN_KINDS else "other kinds"
            tally.add("merger: recall", is_merged, case)
            tally.add(f"merger: recall, {kinds}", is_merged, case)
            tally.add(f"dismissal: holds in other words, {kinds}", _covers(first, second), case)
            tally.add("rounds: known again in other words", _is_known_again(first, second), case)
        elif one.true_line == other.true_line and one.is_real and other.is_real:
            tally.add("merger: two defects on a line kept apart", not is_merged, case)
            tally.add("dismissal: spares another on the line", not _covers(first, second), case)
            tally.add(
                "rounds: two defects on a line kept apart", not _is_known_again(first, second), case
            )


def _covers(dismissed, later):
    """Both are rated alike, since a dismissal is meant not to cover a graver finding."""
    old = merged_finding([dismissed])
    old.severity = later.claim.severity
    return bool(match_dismissals([[later]], [Dismissed(old)]))


def _is_known_again(earlier, later):
    old, new = merged_finding([earlier]), merged_finding([later])
    link_repeats([new], [old])
    return new.round == "open"


def measure(seed, reviews):
    rng, files, tally = random.Random(seed), source_files(), Tally()
    for _ in range(reviews):
        by_lane = plant(rng, files)
        cited = {item.file for items in by_lane.values() for item in items}
        verifier = Verifier(
            Texts(Sources(ROOT, {path: files[path] for path in cited & set(files)}, "", {}))
        )
        pairs = []
        for lane, items in by_lane.items():
            claims = read_findings(write_artifact(rng, items), lane).findings
            for item, claim in _score_reader(tally, items, claims):
                checked = claim and verifier.check(claim)
                _score_verifier(tally, item, checked)
                if checked:
                    pairs.append((item, checked))
        _score_merger(tally, pairs)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=REPORTED_SEED)
    parser.add_argument("--reviews", type=int, default=500)
    parser.add_argument("--misses", action="store_true", help="also list every miss")
    options = parser.parse_args()
    tally = measure(options.seed, options.reviews)
    print(f"Generated data: seed {options.seed}, Python {platform.python_version()}'s library")
    for name, total in sorted(tally.totals.items()):
        print(f"{name:45} {tally.share(name):7.2%}  {tally.hits[name]}/{total}")
    for name, case in tally.misses if options.misses else ():
        print(f"{name}: {case!r}")


if __name__ == "__main__":
    main()
