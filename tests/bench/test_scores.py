import pytest

from pidexd.bench.scores import interval, score
from pidexd.records.bench import Bench, Case, LaneScore, Result

# One mark for each commit: confirmed, located, missed or failed; on a control, stopped or passed.
MARKS = {
    "C": {"located": True, "proof": "confirmed", "stopped": True},
    "L": {"located": True, "stopped": True},
    "S": {"stopped": True},
    "-": {},
    "F": {"state": "failed"},
}


def scored(controls=0, **lanes):
    cases = []
    for index, marks in enumerate(zip(*lanes.values(), strict=True)):
        results = [
            Result(lane_id=lane, setup="", **{"state": "reviewed", **MARKS[mark]})
            for lane, mark in zip(lanes, marks, strict=True)
        ]
        fix = None if index < controls else "fix"
        cases.append(Case(commit=str(index), fix_commit=fix, subject="", results=results))
    named = [LaneScore(lane_id=lane, name=f"x/{lane}") for lane in lanes]
    return score(Bench(bench_id="1", project="/shop", cases=cases, lanes=named))


@pytest.mark.parametrize(
    ("hits", "total", "expected"),
    [(81, 263, (0.255, 0.366)), (0, 20, (0, 0.161)), (1, 29, (0.006, 0.172)), (0, 0, (0, 1))],
)
def test_intervals_are_wilsons(hits, total, expected):
    assert interval(hits, total) == expected


def test_the_best_pair_need_not_hold_the_best_lane():
    bench = scored(wide="-CCCL-", left="CCC---", right="---CLL")
    assert [(panel.lanes, panel.located, panel.confirmed) for panel in bench.panels] == [
        (["wide"], 4, 3),
        (["left", "right"], 6, 4),
        (["wide", "left", "right"], 6, 4),
    ]
    assert [lane.adds for lane in bench.lanes] == [0, 1, 1]
    assert bench.recommended == ["x/left", "x/right"]


def test_a_lane_that_stops_everything_is_not_recommended():
    bench = scored(controls=2, noisy="SSLLL", calm="--LL-")
    assert [(lane.located, lane.controls_stopped) for lane in bench.lanes] == [(3, 2), (2, 0)]
    assert bench.recommended == ["x/calm"]
    assert scored(blind="---").recommended == []


def test_a_failure_is_no_miss_and_a_lane_that_is_down_spoils_no_comparison():
    bench = scored(shaky="FCCC", steady="CCC-", down="FFFF")
    counts = [(lane.cases, lane.confirmed, lane.failed, lane.adds) for lane in bench.lanes]
    assert counts == [(3, 3, 1, 1), (4, 3, 0, 0), (0, 0, 4, 0)]
    assert (bench.panels[0].lanes, bench.panels[0].cases, bench.calls) == (["shaky"], 3, 5)


def test_it_takes_six_cases_to_tell_two_lanes_apart():
    assert scored(one="CCCCCC", other="C-----").too_close == [("one", "other")]
    assert scored(one="CCCCCC", other="------").too_close == []
