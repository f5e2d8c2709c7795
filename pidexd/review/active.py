"""One review in progress, with what its steps share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.engine.active import ActiveRun
from pidexd.engine.dispatcher import Dispatcher
from pidexd.engine.jobs import make_job
from pidexd.execution.place import Place
from pidexd.findings.merge.dismissals import Dismissed, mark_dismissed
from pidexd.records.finding import Finding
from pidexd.records.job import LaneJob
from pidexd.records.run import Lane, Run
from pidexd.review.accepted import AcceptedReview
from pidexd.review.material import Material, load_material
from pidexd.review.pipeline import Pipeline
from pidexd.review.prompting import Prompts, instruction_lines
from pidexd.review.proofs.obstacles import why_no_proofs
from pidexd.review.proofs.prover import Prover
from pidexd.review.proofs.sandbox import PinnedSandbox
from pidexd.review.rounds import Rounds
from pidexd.review.subject.pinning import Pins
from pidexd.review.subject.view import View
from pidexd.source.pin.pin import Pin


@dataclass(frozen=True)
class ReviewParts:
    """What the daemon lends to every review."""

    places: Places
    settings: Callable[[], Settings]
    dispatcher: Dispatcher
    rounds: Rounds
    pins: Pins
    open_place: Callable[[Run], Awaitable[Place]]
    pipeline: Pipeline


class ActiveReview:
    """The fence and the view are set up when a step first needs them, since a skip needs none."""

    pin: Pin
    view: View

    def __init__(self, parts: ReviewParts, active: ActiveRun[AcceptedReview], place: Place) -> None:
        self.parts = parts
        self.active = active
        self.run = active.run
        self.request = active.request.request
        self.place = place
        self.settings = parts.settings()
        # What earlier rounds left for this one to answer for.
        self.earlier: list[Finding] = []
        # Why no proof can run. It is known once the view is open.
        self.why_no_proofs: str | None = None
        self.instructions: list[str] = []
        self._is_prepared = False
        self._prover: Prover | None = None

    @cached_property
    def artifact_limit(self) -> int:
        return self.settings.limits.artifact_kb * 1024

    async def commit(self) -> None:
        await self.parts.dispatcher.journal.commit("run.changed", self.run)

    async def material(self) -> Material:
        assert self.run.subject
        return await load_material(self.run.subject, self.pin)

    async def heed_dismissals(self, findings: Sequence[Finding]) -> list[Dismissed]:
        """Mark those of the findings that are dismissed now, and return every dismissal."""
        material = await self.material()
        dismissed = await self.parts.rounds.dismissed(self.run, self.active.request, material.rules)
        await run_sync(mark_dismissed, findings, dismissed, material.subject.prefix)
        return dismissed

    async def prepare(self) -> None:
        """Choose the fence. Artifacts are written under a lock that depends on it."""
        if not self._is_prepared:
            await self.place.prepare(self.run)
            self._is_prepared = True

    async def open_view(self) -> None:
        if hasattr(self, "view"):
            return
        run, parts = self.run, self.parts
        await self.prepare()
        self.view = await parts.pins.views.open(run, self.pin, self.place)
        self.why_no_proofs = await why_no_proofs(run, self.request, self.settings, self.view)
        self.instructions = await run_sync(instruction_lines, run.trigger, parts.places.prompts)

    async def prover(self) -> Prover:
        await self.open_view()
        if self._prover is None:
            test_command = (await self.material()).rules.file.test_command
            sandbox = PinnedSandbox(
                self.run.run_id, self.pin, self.view, self.settings, test_command
            )
            self._prover = Prover(
                self.run, sandbox, self.settings.proofs, self.parts.dispatcher, self.why_no_proofs
            )
        return self._prover

    async def prompts(self) -> Prompts:
        """They are built only when a lane starts, so that a queued one takes no memory."""
        seconds = None if self.why_no_proofs else self.settings.proofs.timeout_seconds
        room, overrides = self.settings.limits.inline_kb * 1024, self.parts.places.prompts
        return Prompts(self.run, self.request, await self.material(), overrides, room, seconds)

    def job(self, lane: Lane, prompt: str = "", inputs: Sequence[str] = ()) -> LaneJob:
        root, places = self.place.workspace.root, self.parts.places
        job = make_job(
            self.run, lane, places, self.settings, workspace=root, prompt=prompt, inputs=inputs
        )
        return self.view.job(job)

    def reviewers_job(self, lane: Lane) -> LaneJob:
        """The job of a lane or its follow-up. Its prompt is added when it starts."""
        update = {
            "scratch_copy": not self.why_no_proofs,
            "instructions": self.instructions,
            "asked": lane.asked,
            "in_pipeline": self.run.in_pipeline,
        }
        return self.job(lane, inputs=self.request.inputs).model_copy(update=update)

    async def publish(self, path: str, text: str) -> None:
        await self.prepare()
        async with self.place.lock():
            await self.place.workspace.publish(path, text.encode("utf-8", "replace"), replace=True)
