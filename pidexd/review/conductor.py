"""Take a review from its request to its gate. Each step can be repeated after a restart."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync

from pidexd.config.lanes import AGENT_FOR_TRIGGER
from pidexd.config.places import Places
from pidexd.config.routes import Route, load_route
from pidexd.config.settings import Settings
from pidexd.core.errors import ConfigError
from pidexd.engine.active import ActiveRun, RunOutcome
from pidexd.engine.dispatcher import Dispatcher
from pidexd.engine.jobs import make_job
from pidexd.engine.journal import Journal
from pidexd.engine.store.dismissals import Dismissals
from pidexd.execution.place import Place
from pidexd.findings.judge.blocking import mark_blocking
from pidexd.records.job import LaneJob
from pidexd.records.run import Lane, LaneOutcome, Run, SkipReason
from pidexd.review import gate
from pidexd.review.accepted import AcceptedReview
from pidexd.review.lanes.fallbacks import add_fallback
from pidexd.review.lanes.linters import changed_lines, skip_linters
from pidexd.review.lanes.planning import BUILT_IN, plan_adjudicator, why_all_skipped
from pidexd.review.material import Material, load_material
from pidexd.review.merging.adjudication import complete_merge, merge_by_policy
from pidexd.review.merging.evidence import check_findings
from pidexd.review.merging.given import take_given_review
from pidexd.review.merging.reviews import Reviews, read_lanes, warn_of_overruled, with_primary
from pidexd.review.old_artifacts import prune_artifacts
from pidexd.review.primary import authority
from pidexd.review.primary.watcher import PrimaryWatcher
from pidexd.review.prompting import Prompts, instruction_lines
from pidexd.review.proofs.step import ProofStep, may_need_proofs, proven_in
from pidexd.review.rounds import previous_round, reminder
from pidexd.review.subject.parts import PartedLane
from pidexd.review.subject.pinning import Pins
from pidexd.review.subject.view import View
from pidexd.runners.registry import LINTER
from pidexd.source.pin.pin import Pin


@dataclass(frozen=True)
class ReviewConductor:
    request_type = AcceptedReview

    places: Places
    settings: Callable[[], Settings]
    journal: Journal
    dispatcher: Dispatcher
    dismissals: Dismissals
    open_place: Callable[[Run], Awaitable[Place]]
    pins: Pins

    async def conduct(self, active: ActiveRun[AcceptedReview]) -> RunOutcome:
        return await _Review(self, active, await self.open_place(active.run)).conduct()


class _Review:
    _pin: Pin | None = None
    _view: View
    _proofs: ProofStep | None = None
    _reminder: list[str] | None = None

    def __init__(
        self, parts: ReviewConductor, active: ActiveRun[AcceptedReview], place: Place
    ) -> None:
        self._parts = parts
        self._active = active
        self._run = active.run
        self._place = place
        self._settings = parts.settings()
        self._request = active.request.request
        self._primary = PrimaryWatcher(
            active, place.workspace, parts.places, parts.journal, self._settings
        )
        self._reading_reminder = anyio.Lock()

    async def conduct(self) -> RunOutcome:
        outcome = await self._review()
        if self._proofs:
            outcome = self._proofs.hold(outcome)
        # The primary may have been rewritten while a model adjudicated.
        if outcome.gate == "continue" and self._run.adjudicator and self._run.adjudicator.attempts:
            await self._primary.read()
        outcome = authority.held_to_primary(outcome, self._run, self._request)
        if self._pin is None:
            return outcome
        # A skipped run has added no artifact, and has no fence under whose lock to prune.
        if not self._run.skipped:
            await self._prune_artifacts()
        return await self._parts.pins.conclude(self._run, self._active.request, self._pin, outcome)

    async def _prune_artifacts(self) -> None:
        pinned = self._active.request.pinned
        if pinned and pinned.prune_artifacts and self._run.project_mode != "project-pipeline":
            # Under the lock, or a fence could blame another run's lane for the deletions.
            async with self._place.lock():
                unfinished = await self._parts.journal.store.unfinished_ids()
                await prune_artifacts(self._place.workspace, pinned.prune_artifacts, unfinished)

    async def _skip(self, reason: SkipReason, why: str) -> RunOutcome:
        """A skip spares the lanes alone, so the run still waits for its primary."""
        self._run.skipped, self._run.message = reason, why
        return await self._primary.wait() or gate.unreviewed(self._run, self._request, reason, why)

    async def _review(self) -> RunOutcome:
        run = self._run
        if run.skipped:
            return await self._skip(run.skipped, run.message or "")
        untouched = not any(lane.attempts for lane in run.lanes)
        if untouched and await self._primary.has_rejected():
            return gate.unreviewed(run, self._request, "primary-failed", gate.PRIMARY_REJECTED)
        self._pin = pin = await self._open_pin()
        pinned = self._active.request.pinned
        if self._request.review_text is not None:
            return await self._judge_given_review(self._request.review_text, pin)
        if untouched and pinned and pinned.skip:
            outcome = await self._skip(*pinned.skip)
            await self._run_stored_proofs(pin)
            return outcome
        # The route is read before any lane is paid for, in case nobody can merge the reviews.
        route = await run_sync(self._adjudicator_route)
        if unavailable := await self._open_view(pin):
            return unavailable

        if self._place.waits_for_primary:
            if missing := await self._primary.wait():
                return missing
            if untouched and await self._primary.has_rejected():
                return gate.unreviewed(run, self._request, "primary-failed", gate.PRIMARY_REJECTED)
        await self._run_lanes()
        return await self._conclude(route)

    async def _open_view(self, pin: Pin) -> RunOutcome | None:
        run, parts = self._run, self._parts
        await self._place.prepare(run)
        self._view = await parts.pins.views.open(run, pin, self._place)
        self._proofs = ProofStep(
            run, self._request, self._settings, parts.dispatcher, pin, self._view
        )
        return await self._proofs.prepare()

    async def _run_stored_proofs(self, pin: Pin) -> None:
        """A change that needs no lanes must not pass while a proven defect is still there."""
        previous = await previous_round(self._run, self._parts.journal.store)
        if proven_in(previous) and not await self._open_view(pin):
            await self._prove()

    async def _judge_given_review(self, text: str, pin: Pin) -> RunOutcome:
        """It has no skip and no adjudicator but the built-in, and a fence only for proofs."""
        previous = await previous_round(self._run, self._parts.journal.store)
        needs_a_fence = await run_sync(may_need_proofs, self._request, previous)
        if not needs_a_fence:
            # Artifacts are written under the workspace's lock, which depends on its fence.
            await self._place.prepare(self._run)
        elif unavailable := await self._open_view(pin):
            return unavailable
        await take_given_review(self._run.lanes[0], text, self._place, self._settings)
        return await self._conclude(None)

    async def _conclude(self, route: Route | None) -> RunOutcome:
        run = self._run
        workspace, parts = self._place.workspace, self._parts
        limit = self._settings.limits.artifact_kb * 1024
        blocked = gate.blocked_by_lanes(run.lanes)
        try:
            instructions = await run_sync(instruction_lines, run.trigger, parts.places.prompts)
            reviews = await read_lanes(run, workspace, limit, instructions)
            blocked = blocked or gate.too_few_lanes(run, self._request)
            blocked = blocked or await self._primary.wait()
            if not reviews.opinions:
                return self._unreviewed(blocked or await self._prove())
            reviews = await with_primary(reviews, run, workspace, limit)
        except gate.UnmergeableError:
            if blocked:
                return blocked
            raise

        run.reviewed = any(lane.reviewed for lane in run.lanes)
        run.state = run.state if blocked else "adjudicating"
        previous = await previous_round(run, parts.journal.store)
        await check_findings(run, reviews, await self._material(), previous, parts.dismissals)
        return blocked or await self._prove() or await self._adjudicate(route, reviews)

    async def _prove(self) -> RunOutcome | None:
        if self._proofs is None:
            return None
        return await self._proofs.prove(self._material, self._parts.dismissals)

    @property
    def _proof_seconds(self) -> float | None:
        return self._proofs.seconds if self._proofs else None

    def _unreviewed(self, blocked: RunOutcome | None) -> RunOutcome:
        run = self._run
        if all(lane.status == "skipped" for lane in run.lanes):
            if blocked and blocked.error == "primary-missing":
                return blocked
            why = why_all_skipped(run)
            return gate.unreviewed(run, self._request, "no-eligible-lanes", why)
        answered = any(lane.no_review for lane in run.lanes)
        why = "no lane gave a review" if answered else "every lane failed"
        return blocked or gate.unreviewed(run, self._request, None, why)

    def _adjudicator_route(self) -> Route | None:
        if self._request.proven_only:
            # The proofs decide, so a model's opinion would be paid for and not used.
            return None
        try:
            return load_route(self._parts.places, AGENT_FOR_TRIGGER[self._run.trigger])
        except ConfigError as error:
            self._run.config_errors.append(error.message)
            raise gate.UnmergeableError(error.message) from None

    async def _open_pin(self) -> Pin:
        """It was made at acceptance, unless that failed or an earlier version stored the run."""
        pins, accepted = self._parts.pins, self._active.request
        if accepted.pinned:
            return await pins.reopen(self._run, self._place.workspace)
        pin = await pins.pin(self._run, accepted)
        await self._parts.journal.commit("run.changed", self._run, request=accepted)
        return pin

    async def _material(self) -> Material:
        assert self._run.subject and self._pin
        return await load_material(self._run.subject, self._pin)

    async def _prompts(self) -> Prompts:
        room, overrides = self._settings.limits.inline_kb * 1024, self._parts.places.prompts
        return Prompts(
            self._run, self._request, await self._material(), overrides, room, self._proof_seconds
        )

    async def _open_findings(self) -> list[str]:
        """The last round is read once, so that every lane is told the same."""
        async with self._reading_reminder:
            if self._reminder is None:
                previous = await previous_round(self._run, self._parts.journal.store)
                self._reminder = reminder(previous)
            return self._reminder

    def _job(self, lane: Lane, prompt: str, inputs: Sequence[str]) -> LaneJob:
        root, places = self._place.workspace.root, self._parts.places
        job = make_job(
            self._run, lane, places, self._settings, workspace=root, prompt=prompt, inputs=inputs
        )
        return self._view.job(job)

    async def _run_lanes(self) -> None:
        skip_linters(self._run, self._settings)
        async with anyio.create_task_group() as lanes:
            for lane in self._run.lanes:
                lanes.start_soon(self._run_lane, lane, name=lane.lane_id)

    async def _run_lane(self, lane: Lane) -> None:
        dispatcher, request, view = self._parts.dispatcher, self._request, self._view

        async def prompt_for(lane: Lane, part: int) -> str:
            """The prompt is built only now, so that a queued lane takes no memory for it."""
            open_findings = await self._open_findings()
            return await run_sync((await self._prompts()).for_lane, lane, part, open_findings)

        async def execute(job: LaneJob) -> LaneOutcome:
            if job.runner == LINTER:
                lines = await run_sync(changed_lines, await self._material())
                return await view.run(job.model_copy(update={"changed_lines": lines}))
            assert self._pin and self._run.subject
            parts = self._run.subject.parts
            return await PartedLane(view, lane, self._pin.folder, parts, prompt_for).run(job)

        job = self._job(lane, "", request.inputs)
        job = job.model_copy(update={"scratch_copy": bool(self._proof_seconds)})
        heed_cooldown = not request.lanes or lane.fallback_for is not None
        await dispatcher.run(
            self._active,
            view.place,
            lane,
            job,
            heed_cooldown=heed_cooldown,
            execute=execute,
            project=self._place,
        )
        await dispatcher.record(self._active, self._place, lane)
        if fallback := add_fallback(self._run, lane, self._settings):
            await self._parts.journal.commit("run.changed", self._run)
            await self._run_lane(fallback)

    async def _adjudicate(self, route: Route | None, reviews: Reviews) -> RunOutcome:
        run, dispatcher = self._run, self._parts.dispatcher
        adjudicator = run.adjudicator = run.adjudicator or plan_adjudicator(run, route)
        if (adjudicator.provider, adjudicator.model) == (BUILT_IN.provider, BUILT_IN.model):
            await merge_by_policy(run, self._request, reviews, adjudicator, self._place)
        else:
            prompts = await self._prompts()
            prompt = await run_sync(prompts.for_adjudicator, adjudicator, reviews.artifacts)
            job = self._job(adjudicator, prompt, list(reviews.artifacts))
            await dispatcher.run(
                self._active,
                self._view.place,
                adjudicator,
                job,
                heed_cooldown=False,
                execute=self._view.run,
                project=self._place,
            )
            if adjudicator.status == "success":
                assert self._proofs
                self._proofs.hold_merge(adjudicator)
                authority.hold_merge_to_primary(adjudicator, run, self._request)
                await complete_merge(run, adjudicator, self._place, job.max_artifact_bytes)
        if adjudicator.status == "success":
            run.merge_artifact = adjudicator.artifact
        await dispatcher.record(self._active, self._place, adjudicator)
        outcome = gate.from_merge(adjudicator, self._request)
        if outcome.gate == "continue":
            warn_of_overruled(run, reviews)
        elif adjudicator.attempts:
            mark_blocking(run.findings, run.fail_on)
        return outcome
