"""Count what each lane caught, choose the best panels, and say how sure that is."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Any

from pidexd.records.bench import Bench, Case, LaneScore, PanelScore, Result

_Z = 1.96
_SIGNIFICANCE = 0.05


def score(bench: Bench) -> Bench:
    """A copy of the bench, with all that follows from its cases' results."""
    lanes = [_score_lane(bench.cases, index, lane) for index, lane in enumerate(bench.lanes)]
    # A lane that mostly failed would leave the others too few commits to be compared on.
    most = max((lane.cases for lane in lanes), default=0)
    compared = [index for index, lane in enumerate(lanes) if 2 * lane.cases > most]
    shared = [case for case in bench.cases if all(_is_reviewed(case, i) for i in compared)]
    for index in compared:
        others = [other for other in compared if other != index]
        lanes[index].adds = _caught_only_by(shared, index, others)
    panels = [_best_panel(shared, lanes, compared, size) for size in (1, 2, 3)[: len(compared)]]
    # Of equal panels the first is taken, which is the smallest.
    best = max(panels, key=_merit, default=None)
    chosen = best.lanes if best and best.caught else []
    scores = {
        "calls": sum(result.state != "reviewed" for case in bench.cases for result in case.results),
        "lanes": lanes,
        "panels": panels,
        "recommended": [lane.name for lane in lanes if lane.lane_id in chosen],
        "too_close": [
            (lanes[one].lane_id, lanes[other].lane_id)
            for one, other in itertools.combinations(compared, 2)
            if not _differ(shared, one, other)
        ],
    }
    return bench.model_copy(update=scores)


def interval(hits: int, total: int) -> tuple[float, float]:
    """Wilson's interval for a share, which holds for small totals too."""
    if not total:
        return 0, 1
    spread = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4)
    low, high = ((hits + _Z**2 / 2 + step) / (total + _Z**2) for step in (-spread, spread))
    return round(max(0, low), 3), round(high, 3)


def is_caught(result: Result) -> bool:
    return result.located or result.proof == "confirmed"


def _is_reviewed(case: Case, lane: int) -> bool:
    return case.results[lane].state == "reviewed"


def _score_lane(cases: Sequence[Case], index: int, lane: LaneScore) -> LaneScore:
    reviewed = [case for case in cases if _is_reviewed(case, index)]
    seconds = [case.results[index].seconds or 0 for case in reviewed]
    return LaneScore(
        **_counts(reviewed, [index]),
        lane_id=lane.lane_id,
        name=lane.name,
        failed=sum(case.results[index].state == "failed" for case in cases),
        median_seconds=round(statistics.median(seconds), 1) if seconds else None,
    )


def _counts(cases: Sequence[Case], lanes: Sequence[int]) -> dict[str, Any]:
    """The fields of a `Score`, for these lanes together."""
    defects = [[case.results[i] for i in lanes] for case in cases if case.fix_commit]
    controls = [[case.results[i] for i in lanes] for case in cases if not case.fix_commit]
    caught = sum(any(map(is_caught, results)) for results in defects)
    located = sum(any(result.located for result in results) for results in defects)
    confirmed = sum(any(result.proof == "confirmed" for result in results) for results in defects)
    not_confirmable = sum(not case.confirmable for case in cases)
    return {
        "cases": len(defects),
        "caught": caught,
        "located": located,
        "confirmed": confirmed,
        "not_confirmable": not_confirmable,
        "caught_interval": interval(caught, len(defects)),
        "located_interval": interval(located, len(defects)),
        "confirmed_interval": interval(confirmed, len(defects) - not_confirmable),
        "controls": len(controls),
        "controls_stopped": sum(any(result.stopped for result in results) for results in controls),
    }


def _best_panel(
    cases: Sequence[Case], lanes: Sequence[LaneScore], compared: Sequence[int], size: int
) -> PanelScore:
    # The quickest lanes come first, so that they win a tie.
    by_speed = sorted(compared, key=lambda index: lanes[index].median_seconds or 0)
    panels = (
        PanelScore(**_counts(cases, members), lanes=[lanes[i].lane_id for i in sorted(members)])
        for members in itertools.combinations(by_speed, size)
    )
    return max(panels, key=lambda panel: (_merit(panel), panel.confirmed, panel.located))


def _merit(panel: PanelScore) -> int:
    return panel.caught - panel.controls_stopped


def _caught_only_by(cases: Sequence[Case], lane: int, others: Sequence[int]) -> int:
    caught = (case for case in cases if is_caught(case.results[lane]))
    return sum(not any(is_caught(case.results[other]) for other in others) for case in caught)


def _differ(cases: Sequence[Case], one: int, other: int) -> bool:
    """McNemar's exact test, which counts only the cases that just one of the two caught."""
    wins, losses = _caught_only_by(cases, one, [other]), _caught_only_by(cases, other, [one])
    tail = sum(math.comb(wins + losses, number) for number in range(min(wins, losses) + 1))
    return 2 * tail / (1 << (wins + losses)) < _SIGNIFICANCE
