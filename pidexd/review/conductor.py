"""Take a review from its request to its gate. Each step can be repeated after a restart."""

from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.config.lanes import AGENT_FOR_TRIGGER
from pidexd.config.routes import Route, load_route
from pidexd.core.errors import ConfigError, PidexdError
from pidexd.engine.active import ActiveRun, RunOutcome
from pidexd.review import gate
from pidexd.review.accepted import AcceptedReview
from pidexd.review.active import ActiveReview, ReviewParts
from pidexd.review.lanes.follow_ups import ask_again, show_last_answers
from pidexd.review.lanes.linters import is_linter
from pidexd.review.lanes.planning import skip_for_primary, why_all_skipped
from pidexd.review.lanes.running import run_lanes, take_given_review
from pidexd.review.merging.adjudication import adjudicate, publish_merge
from pidexd.review.merging.examination import Examination
from pidexd.review.old_artifacts import prune_artifacts
from pidexd.review.rounds import series_of


@dataclass(frozen=True)
class ReviewConductor:
    request_type = AcceptedReview

    parts: ReviewParts

    async def conduct(self, active: ActiveRun[AcceptedReview]) -> RunOutcome:
        place = await self.parts.open_place(active.run)
        return await _Life(ActiveReview(self.parts, active, place)).conduct()


class _Life:
    def __init__(self, review: ActiveReview) -> None:
        self._review = review
        self._run = review.run
        self._accepted = review.active.request
        self._pipeline = review.parts.pipeline
        self._examination = Examination(review)
        self._is_pinned = False
        self._obstacle: PidexdError | None = None
        self._moved: str | None = None

    async def conduct(self) -> RunOutcome:
        """Gather the facts, step by step, and let the gate decide."""
        review, run = self._review, self._run
        await self._pipeline.read_primary(run, review.place.workspace)
        skip_for_primary(run)
        await self._open_subject()
        route = None
        if not run.skipped:
            route = await self._hear_the_lanes()
            await self._settle_doubts()
        # A run that cannot pass keeps nobody waiting for its primary.
        if run.skipped or (await self._decide()).outcome.gate != "blocked":
            await self._wait_for_primary()
            await self._open_subject()
        if not self._is_pinned:
            return self._apply(await self._decide())

        if run.primary or run.skipped:
            await self._examination.examine()
        self._examination.warn()
        decision = await self._decide()
        is_merged = gate.needs_a_merge(run, decision.findings) and not _is_cut_short(decision)
        if is_merged and route and any(lane.is_heard for lane in run.lanes):
            run.findings = decision.findings
            await adjudicate(review, route)
            await self._examination.admit_additions()
            # The primary may have been rewritten meanwhile.
            await self._pipeline.read_primary(run, review.place.workspace)
        if not run.skipped or review.request.require_fresh:
            self._moved = await review.parts.pins.note_staleness(run, review.pin)

        outcome = self._apply(await self._decide())
        show_last_answers(run)
        await self._examination.join_patches()
        if is_merged:
            await publish_merge(review, outcome)
            await self._prune_artifacts()
        if outcome.gate != "blocked":
            await review.parts.pins.offer_for_reuse(run, self._accepted, review.pin)
        return outcome

    async def _open_subject(self) -> None:
        """Open the pin and recall the earlier rounds, if the gate can depend on them."""
        review, run, accepted = self._review, self._run, self._accepted
        pins, rounds = review.parts.pins, review.parts.rounds
        if self._is_pinned:
            return
        if accepted.pinned:
            review.pin = await pins.reopen(run, review.place.workspace)
        elif await rounds.needs_subject(run):
            # It was not made at acceptance: that failed, or the run had no need of one then.
            review.pin = await pins.pin(run, accepted)
            await review.pin.sync()
            await review.parts.dispatcher.journal.commit("run.changed", run, request=accepted)
        else:
            return
        self._is_pinned = True
        assert accepted.pinned
        accepted.pinned.apply_skip(run, accepted.request)
        review.earlier = await rounds.earlier(run, accepted, review.pin)
        if accepted.memory is None:
            run.series = series_of(run)
            run.previous_run_id = await rounds.previous_run_id(run)

    async def _hear_the_lanes(self) -> Route | None:
        """Run the lanes. Returns the route of the model that is to adjudicate, if there is one."""
        review, run, request = self._review, self._run, self._review.request
        # What would keep the gate from using the lanes' work is found before they are paid.
        route = await run_sync(self._adjudicators_route)
        if request.review_text is None or request.proven_only:
            await review.open_view()
        if request.proven_only and review.why_no_proofs:
            message = f"--proven-only needs proofs: {review.why_no_proofs}"
            raise PidexdError(message, code=gate.PROOFS_UNAVAILABLE)
        if request.review_text is not None:
            await take_given_review(review, request.review_text)
            return None
        if review.place.waits_for_primary:
            await self._wait_for_primary()
            skip_for_primary(run)
        if not (run.skipped or self._obstacle):
            await run_lanes(review)
        if all(lane.status == "skipped" for lane in run.lanes):
            run.skipped, run.message = "no-eligible-lanes", why_all_skipped(run)
        return route

    async def _settle_doubts(self) -> None:
        """Examine what the lanes said, and ask those again whose answers leave a doubt."""
        await self._examination.examine()
        if self._obstacle or gate.blocked_by_lanes(self._run.lanes):
            return
        if await ask_again(self._review, (await self._decide()).findings):
            await self._examination.examine()

    def _adjudicators_route(self) -> Route | None:
        request = self._review.request
        if request.proven_only or request.review_text is not None or self._run.replay_of:
            # The proofs or the one review decide, so a model's opinion would not be used.
            return None
        try:
            return load_route(self._review.parts.places, AGENT_FOR_TRIGGER[request.trigger])
        except ConfigError as error:
            self._run.config_errors.append(error.message)
            raise PidexdError(error.message, code=gate.ADJUDICATION_FAILED) from None

    async def _wait_for_primary(self) -> None:
        review = self._review
        if self._obstacle:
            return
        try:
            await self._pipeline.wait_for_primary(review.active, review.place.workspace)
        except PidexdError as error:
            self._obstacle = error

    async def _decide(self) -> gate.Decision:
        review, run, pinned = self._review, self._run, self._accepted.pinned
        facts = gate.Facts(
            run,
            review.request,
            self._pipeline.terms(run, review.request),
            obstacle=self._obstacle,
            gap=pinned.gap if pinned else None,
            path_rules=pinned.path_rules if pinned else (),
            moved=self._moved,
            linters=[la.lane_id for la in run.lanes if is_linter(la.provider, review.settings)],
        )
        return await run_sync(gate.decide, facts)

    def _apply(self, decision: gate.Decision) -> RunOutcome:
        self._run.findings = decision.findings
        for warning in decision.warnings:
            self._run.warn(warning)
        return decision.outcome

    async def _prune_artifacts(self) -> None:
        review, pinned = self._review, self._accepted.pinned
        is_elsewhere = self._run.artifact_root or self._run.project_mode == "project-pipeline"
        if pinned and pinned.prune_artifacts and not is_elsewhere:
            # Under the lock, or a fence could blame another run's lane for the deletions.
            async with review.place.lock():
                unfinished = await review.parts.dispatcher.journal.store.unfinished_ids()
                await prune_artifacts(review.place.workspace, pinned.prune_artifacts, unfinished)


def _is_cut_short(decision: gate.Decision) -> bool:
    """Whether the run is blocked for a cause that no merge could change."""
    outcome = decision.outcome
    return outcome.gate == "blocked" and outcome.error != gate.INCOMPLETE_REVIEW
