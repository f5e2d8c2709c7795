"""Have each lane review each case, and grade the reviews. It goes on from what is stored."""

import contextlib
import math
import os
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from pidexd.bench.grading import is_located, open_grader
from pidexd.bench.history import History
from pidexd.bench.replay import Replay
from pidexd.bench.service import BenchService, take_over
from pidexd.config.project_file import PROJECT_FILE, parse_project_file
from pidexd.core.errors import NotFoundError, PidexdError
from pidexd.core.files import remove_tree
from pidexd.core.formats.documents import MAX_FILE_BYTES
from pidexd.core.redact import safe_message
from pidexd.core.text import decode
from pidexd.engine.active import ActiveRun, RunOutcome
from pidexd.engine.engine import first_cause
from pidexd.records.bench import Bench, BenchRequest, Case, Result
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Run
from pidexd.review.accepted import Memory
from pidexd.review.active import ReviewParts
from pidexd.source.base import WorkspaceError
from pidexd.source.host import HostWorkspace


@dataclass(frozen=True)
class BenchConductor:
    request_type = BenchRequest

    benches: BenchService
    parts: ReviewParts

    async def conduct(self, active: ActiveRun[BenchRequest]) -> RunOutcome:
        run = active.run
        place = await self.parts.open_place(run)
        await place.prepare(run)
        if reason := await place.why_no_isolation():
            raise PidexdError(f"a bench needs the overlay fence to hide later code: {reason}")
        bench = await self.benches.store.get(run.run_id)
        life = _Life(self, active, bench, await History.of(run.project))
        async with self.benches.reviews.engine.as_parent(active, life.remove_replays):
            await life.conduct()
        results = [result for case in bench.cases for result in case.results]
        given = sum(result.state == "reviewed" for result in results)
        if not given:
            return RunOutcome("blocked", f"no lane gave a review: {results[0].message}")
        return RunOutcome("continue", f"{given} of {len(results)} reviews were given and graded")


class _Life:
    def __init__(
        self,
        conductor: BenchConductor,
        active: ActiveRun[BenchRequest],
        bench: Bench,
        past: History,
    ) -> None:
        self._parts, self._store = conductor.parts, conductor.benches.store
        self._reviews, self._engine = conductor.benches.reviews, conductor.benches.reviews.engine
        self._active, self._bench, self._history = active, bench, past
        self._folder = Path(self._parts.places.replays, bench.bench_id)
        self._ended = 0

    async def conduct(self) -> None:
        bench = self._bench
        await self._follow_earlier_benches()
        self._ended = sum(r.state != "pending" for case in bench.cases for r in case.results)
        await self._show_progress()
        # Only as many cases are laid out at once as can keep the slots busy.
        room = anyio.Semaphore(math.ceil(self._parts.settings().max_concurrency / len(bench.lanes)))
        try:
            async with anyio.create_task_group() as cases:
                for case in bench.cases:
                    if any(result.state == "pending" for result in case.results):
                        cases.start_soon(self._run_case, case, room)
        finally:
            await self._store.save(bench)

    async def remove_replays(self) -> None:
        for repository in await run_sync(lambda: list(self._folder.glob("*/*/.git"))):
            await run_sync(remove_tree, repository)

    async def _follow_earlier_benches(self) -> None:
        """Wait for the project's unfinished benches, whose reviews this one may need too."""
        unfinished = await self._engine.journal.store.unfinished_ids()
        for other in await self._earlier_benches():
            if other.bench_id in unfinished:
                await self._show_progress(f"waiting for the bench {other.bench_id}")
                await self._engine.wait(other.bench_id)
        if not self._active.request.fresh:
            take_over(self._bench, await self._earlier_benches())

    async def _earlier_benches(self) -> list[Bench]:
        listed = await self._store.listed(self._bench.project)
        return listed[[bench.bench_id for bench in listed].index(self._bench.bench_id) + 1 :]

    async def _run_case(self, case: Case, room: anyio.Semaphore) -> None:
        origin = self._history.repository
        replay = Replay(origin, self._folder / case.commit[:12] / os.path.basename(origin.top))
        runs: dict[str, Run] = {}

        async def hear(result: Result, lane: str) -> None:
            run = await self._review(case, result, lane, replay)
            if _is_judged(run):
                runs[result.lane_id] = run
            else:
                result.state, result.message = "failed", _why_not_judged(run)
            self._ended += 1
            await self._show_progress()

        async with room:
            try:
                await replay.make(case.commit)
                async with anyio.create_task_group() as lanes:
                    for result, lane in zip(case.results, self._bench.lanes, strict=True):
                        if result.state == "pending":
                            lanes.start_soon(hear, result, lane.name)
                await self._grade(case, runs, replay)
            except* WorkspaceError as errors:
                # One commit that git cannot lay out must not cost the other cases.
                for result in (result for result in case.results if result.state == "pending"):
                    result.state, result.message = "failed", safe_message(str(first_cause(errors)))
            await self._store.save(self._bench)
            await run_sync(replay.remove)

    async def _review(self, case: Case, result: Result, lane: str, replay: Replay) -> Run:
        """The lane's finished run. An answer that was paid for is not asked for again."""
        answer = None
        with contextlib.suppress(NotFoundError):
            run = await self._wait(result)
            if _is_judged(run):
                return run
            answer = await _answer_of(run)
        if answer is None:
            result.seconds = None
        request = ReviewRequest(
            project=replay.project,
            trigger="after-implementation",
            commit=case.commit,
            lanes=[lane],
            review_text=answer,
            allow_partial=True,
        )

        def annotate(run: Run) -> None:
            run.replay_of = self._bench.project

        with anyio.CancelScope(shield=True):
            run = await self._reviews.submit(
                request, memory=Memory(), parent=self._active.run, annotate=annotate
            )
            result.run_id = run.run_id
            await self._store.save(self._bench)
        return await self._wait(result)

    async def _wait(self, result: Result) -> Run:
        run = await self._engine.wait(result.run_id or "")
        if result.seconds is None:
            calls = (*run.lanes, *run.follow_ups)
            result.seconds = sum(call.duration_ms or 0 for call in calls) / 1000
        return run

    async def _grade(self, case: Case, runs: dict[str, Run], replay: Replay) -> None:
        graded = [(r, runs[r.lane_id]) for r in case.results if r.lane_id in runs]
        if case.fix_commit and graded:
            tests = await self._test_command()
            async with open_grader(self._parts, self._active.run, replay, case) as grader:
                for result, run in graded:
                    result.proof = await grader.try_proofs(run.findings)
                case.confirmable = await grader.is_confirmable(case, tests, self._history.head)
        for result, run in graded:
            result.located = any(is_located(finding, case) for finding in run.findings)
            result.state, result.stopped = "reviewed", run.gate == "needs-correction"

    async def _test_command(self) -> str | None:
        """Today's, since an old commit may have no project file."""
        top = HostWorkspace(self._history.repository.top)
        data = (await top.read([PROJECT_FILE], MAX_FILE_BYTES)).get(PROJECT_FILE, b"")
        return (await run_sync(parse_project_file, data)).file.test_command

    async def _show_progress(self, text: str = "") -> None:
        run, total = self._active.run, len(self._bench.cases) * len(self._bench.lanes)
        run.state, run.progress = "running", text or f"{self._ended} of {total} reviews"
        await self._engine.journal.commit("run.changed", run)


def _is_judged(run: Run) -> bool:
    return run.has_a_review and run.gate in ("continue", "needs-correction")


def _why_not_judged(run: Run) -> str | None:
    causes = (lane.no_review or lane.message for lane in run.lanes if not lane.reviewed)
    return next(causes, None) or run.message


async def _answer_of(run: Run) -> str | None:
    """The review that the lane had given before its run was cut short, if any."""
    paths = [lane.artifact for lane in run.lanes if lane.reviewed and lane.artifact]
    found = await HostWorkspace(run.project).read(paths, MAX_FILE_BYTES)
    return next(map(decode, found.values()), None)
