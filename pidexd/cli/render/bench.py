"""A bench for a person: the cases that it would take, and then its scores."""

import json

from rich.table import Table

from pidexd.cli.render import duration, plain, print_all
from pidexd.cli.render.tables import make_table
from pidexd.core.text import count, one_line
from pidexd.records.bench import Bench, Case, Result, Score

_COUNTS = ("Caught", "Located", "Confirmed", "Controls stopped")
_LIMITS = (
    "The ranges are 95% intervals. A control is only a commit with no known fix, so a lane that "
    "stops one may be right. A model may have seen a public project's history; --since keeps to "
    "newer commits. `pidexd runs RUN` shows a review."
)


def describe_cost(bench: Bench) -> str:
    defects = sum(case.fix_commit is not None for case in bench.cases)
    commits = f"{count(defects, 'case')} and {count(len(bench.cases) - defects, 'control')}"
    if not bench.lanes:
        return f"{commits}: each lane that you name with --lane reviews them all."
    text = f"{commits} take {count(bench.calls, 'model call')}, and perhaps follow-ups."
    if known := len(bench.cases) * len(bench.lanes) - bench.calls:
        text += f" Earlier benches supply {count(known, 'review')}."
    return text


def print_plan(bench: Bench) -> None:
    table = make_table("Commit", "Found by", "Subject", "Fix")
    for case in bench.cases:
        fix = one_line(f"{case.fix_commit[:10]} {case.fix_subject}", 60) if case.fix_commit else ""
        table.add_row(
            case.commit[:10], case.found_by, plain(one_line(case.subject, 50)), plain(fix)
        )
    print_all(table, "", describe_cost(bench))


def print_scores(bench: Bench) -> None:
    names = {lane.lane_id: lane.name for lane in bench.lanes}
    lanes = make_table("Lane", *_COUNTS, "Adds", "Failed", "Median")
    for lane in bench.lanes:
        median = "–" if lane.median_seconds is None else duration(lane.median_seconds * 1000)
        lanes.add_row(plain(lane.name), *_counts(lane), str(lane.adds), str(lane.failed), median)
    panels = make_table("Best panel", *_COUNTS)
    for panel in bench.panels:
        panels.add_row(plain(" + ".join(names[lane] for lane in panel.lanes)), *_counts(panel))
    notes = [
        f"There are too few cases to tell {names[one]} from {names[other]}."
        for one, other in bench.too_close
    ]
    if number := sum(not case.confirmable for case in bench.cases):
        notes.append(f"Not confirmable, since no script ran there: {count(number, 'case')}.")
    print_all(_cases(bench, names), "", lanes, "")
    if len(bench.panels) > 1:
        print_all(panels, "")
    print_all(*map(plain, notes), plain(_LIMITS, "dim"))
    if bench.recommended:
        print(f"\nFor pidexd.toml:\nlanes = {json.dumps(bench.recommended, ensure_ascii=False)}")


def _cases(bench: Bench, names: dict[str, str]) -> Table:
    table = make_table("Run", "Commit", "Fix", "Lane", "Result")
    for case in bench.cases:
        for result in case.results:
            commits = case.commit[:10], (case.fix_commit or "control")[:10]
            outcome = plain(names[result.lane_id]), plain(_outcome(case, result))
            table.add_row(result.run_id or "", *commits, *outcome)
    return table


def _outcome(case: Case, result: Result) -> str:
    if result.state != "reviewed":
        return one_line(": ".join(filter(None, [result.state, result.message])), 120)
    if not case.fix_commit:
        return "stopped" if result.stopped else "passed"
    words = {
        "located": result.located,
        "confirmed": result.proof == "confirmed",
        "not confirmable": not case.confirmable,
    }
    return ", ".join(word for word, holds in words.items() if holds) or "missed"


def _counts(score: Score) -> list[str]:
    shares = (
        (score.caught, score.cases, score.caught_interval),
        (score.located, score.cases, score.located_interval),
        (score.confirmed, score.cases - score.not_confirmable, score.confirmed_interval),
    )
    cells = [f"{hits}/{total} ({low * 100:.0f}–{high:.0%})" for hits, total, (low, high) in shares]
    return [*cells, f"{score.controls_stopped}/{score.controls}"]
