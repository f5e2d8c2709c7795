"""How the merger does on real review comments that lie on one line of code.

python -m tests.benchmarks.real_comments FILE

FILE has one JSON object to a line, with `pr`, `tool`, `text`, and `defect`, which is equal for
the comments on one pull request that describe one defect. docs/findings.md names a source.
"""

import argparse
import json
from collections import Counter, defaultdict
from functools import cache
from itertools import combinations
from pathlib import Path

from pidexd.findings.check.texts import Sources, Texts
from pidexd.findings.check.verify import Verifier
from pidexd.findings.merge.dismissals import Dismissed, match_dismissals
from pidexd.findings.merge.groups import group_claims, merged_finding
from pidexd.findings.read.reader import read_findings

LINE = "result = second(first(argument), 17)"
VERIFIER = Verifier(Texts(Sources("/project", {"a.py": f"{LINE}\n"}, "", {})))


@cache
def checked(tool, text):
    text = " ".join(text.split())
    review = f"### [high] {text}\n- file: a.py:1\n- risk: {text}\n- evidence: `{LINE}`\n"
    [claim] = read_findings(review, tool).findings
    return VERIFIER.check(claim)


def pairs(rows):
    """Comments by two tools on one pull request. One that matches several defects is left out."""
    matches = Counter((row["pr"], row["tool"], row["text"]) for row in rows)
    by_request = defaultdict(list)
    for row in rows:
        if matches[row["pr"], row["tool"], row["text"]] == 1:
            by_request[row["pr"]].append(row)
    for comments in by_request.values():
        yield from (
            pair for pair in combinations(comments, 2) if pair[0]["tool"] != pair[1]["tool"]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    lines = parser.parse_args().file.read_text(encoding="utf-8-sig").splitlines()
    total, joined, silenced = Counter(), Counter(), Counter()
    for one, other in pairs([json.loads(line) for line in lines if line.strip()]):
        kind = "one defect" if one["defect"] == other["defect"] else "two defects"
        first, second = checked(one["tool"], one["text"]), checked(other["tool"], other["text"])
        total[kind] += 1
        joined[kind] += len(group_claims([first, second])) == 1
        silenced[kind] += bool(match_dismissals([[second]], [Dismissed(merged_finding([first]))]))
    for kind, count in sorted(total.items()):
        print(
            f"{kind}: {count:,} pairs, {joined[kind] / count:.1%} joined, "
            f"{silenced[kind] / count:.1%} silenced by dismissing the other"
        )


if __name__ == "__main__":
    main()
