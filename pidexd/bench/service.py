"""Plan a bench, and accept it as a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.bench.finder import find_cases, given_case
from pidexd.bench.history import History
from pidexd.bench.scores import score
from pidexd.bench.store import BenchStore
from pidexd.config.lane_names import LaneName
from pidexd.config.lanes import load_lane_config
from pidexd.core.errors import UsageError
from pidexd.engine.keys import digest
from pidexd.records.bench import Bench, BenchRequest, LaneScore, Result
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Run, new_run_id
from pidexd.review.lanes.planning import plan_lanes
from pidexd.review.service import ReviewService
from pidexd.source.host import existing_project


@dataclass(frozen=True)
class BenchService:
    reviews: ReviewService
    store: BenchStore

    async def plan(self, request: BenchRequest) -> Bench:
        """The bench as it would start. Nothing is stored and no lane runs."""
        project = await run_sync(existing_project, request.project)
        lanes = await run_sync(self._lanes, project, request.lanes)
        history = await History.of(project)
        if request.given:
            # A commit that is named twice would be paid for, and counted, twice.
            described = [await given_case(history, given) for given in request.given]
            cases = list({case.commit: case for case in described}.values())
        else:
            cases = await find_cases(history, request.cases, request.since)
        for case in cases:
            case.results = [Result(lane_id=lane.lane_id, setup=setup) for lane, setup in lanes]
        scores = [lane for lane, _ in lanes]
        bench = Bench(bench_id=new_run_id(), project=project, cases=cases, lanes=scores)
        if not request.fresh:
            take_over(bench, await self.store.listed(project))
        return await run_sync(score, bench)

    async def submit(self, request: BenchRequest) -> Run:
        bench, engine = await self.plan(request), self.reviews.engine
        if not bench.lanes:
            raise UsageError("no lane is chosen: name each with --lane, or run `pidexd init`")
        await self.store.save(bench)
        run = Run(run_id=bench.bench_id, kind="bench", project=bench.project, trigger="bench")
        async with engine.admission:
            return await engine.accept(run, request)

    def _lanes(self, project: str, names: list[str]) -> list[tuple[LaneScore, str]]:
        """Each lane, with a digest of what decides its answers besides its name."""
        settings = self.reviews.settings.reload()
        config = load_lane_config(self.reviews.places, settings.lane_names())
        request = ReviewRequest(project=project, trigger="after-implementation", lanes=names)
        run = Run(project=project, trigger=request.trigger)
        return [
            (
                LaneScore(lane_id=lane.lane_id, name=str(LaneName(lane.provider, lane.model))),
                digest(settings.choose_runner(lane.provider, lane.model).command, lane.effort),
            )
            for lane in plan_lanes(run, request, config, settings)
        ]


def take_over(bench: Bench, earlier: Sequence[Bench]) -> None:
    """Give each pending result the newest review of its commit that its lane has begun."""
    cases = {case.commit: case for case in bench.cases}
    for old_case in (case for old in earlier for case in old.cases if case.commit in cases):
        case = cases[old_case.commit]
        known = {(old.lane_id, old.setup): old for old in old_case.results if old.run_id}
        for index, result in enumerate(case.results):
            old = known.get((result.lane_id, result.setup))
            if old is None or result.run_id:
                continue
            if old.state == "reviewed" and old_case.fix_commit == case.fix_commit:
                case.results[index], case.confirmable = old, old_case.confirmable
            else:
                # Its review is graded anew if the lane gave one, and else asked for again.
                result.run_id, result.seconds = old.run_id, old.seconds
