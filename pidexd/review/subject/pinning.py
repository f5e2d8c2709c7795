"""The life of a review's pin: made at acceptance, compared at the gate, then left to be pruned."""

import contextlib
import functools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

import anyio
from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.tasks import shielded
from pidexd.engine.keys import digest
from pidexd.engine.store.runs import RunStore
from pidexd.execution.fence.policy import is_cache
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Run
from pidexd.review.accepted import AcceptedReview, Pinned
from pidexd.review.project_rules import ProjectRules, Reader, load_rules, rules_for_paths
from pidexd.review.subject.identity import subject_identity
from pidexd.review.subject.live import rewritten_under_lanes
from pidexd.review.subject.paths import cache_paths, exclusion_rule, left_out_rule
from pidexd.review.subject.reader import SubjectReader
from pidexd.review.subject.reuse import Reuse
from pidexd.review.subject.texts import SubjectTexts
from pidexd.review.subject.view import Views
from pidexd.source.base import Workspace, list_names
from pidexd.source.host import HostWorkspace
from pidexd.source.pin.mending import copy_with_tree
from pidexd.source.pin.pin import Pin
from pidexd.source.pin.scanning.scan import LeftOut
from pidexd.source.pin.storage import REQUEST_FILE, PinStorage
from pidexd.source.revisions import Selection


async def open_pin(places: Places, run: Run) -> Pin | None:
    """For reading a run's files later. None if they were pruned, or were in a container."""
    if run.project_mode == "project-pipeline":
        return None
    return await Pin.open(
        PinStorage(places.private),
        run.run_id,
        HostWorkspace(run.project),
        trusted=not run.untrusted,
    )


@dataclass(frozen=True)
class Pins:
    places: Places
    settings: Callable[[], Settings]
    store: RunStore
    views: Views
    reuse: Reuse
    open_workspace: Callable[[Run], Awaitable[Workspace]]
    # A burst of requests must not become a burst of git processes.
    _slots: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(4, fast_acquire=True))

    @property
    def storage(self) -> PinStorage:
        return PinStorage(self.places.private)

    async def pin(self, run: Run, accepted: AcceptedReview, *, lasting: bool = True) -> Pin:
        """Sets `run.subject` and `accepted.pinned`."""
        pin = Pin(
            self.storage, run.run_id, await self.open_workspace(run), trusted=not run.untrusted
        )
        try:
            if mended := accepted.mended:
                source = await self.reopen(run, pin.workspace, mended.run_id)
                await copy_with_tree(source, pin, mended.tree)
            else:
                await pin.pin_inputs(accepted.request.inputs)
            await self._read_subject(run, accepted, pin, lasting)
        except BaseException:
            await pin.discard()
            raise
        return pin

    async def of_workspace(self, run: Run, root: str) -> Pin:
        """The pin of one of a batch's workspaces, which is made unless it exists."""
        name, workspace = _pin_names(run)[root], HostWorkspace(root)
        if pin := await Pin.open(self.storage, name, workspace):
            return pin
        pin = Pin(self.storage, name, workspace)
        try:
            await pin.pin_inputs(())
            async with self._slots:
                await pin.pin_code(Selection(), functools.partial(self.left_out, root))
            await pin.on_disk(pin.save)
            await pin.sync()
        except BaseException:
            await pin.discard()
            raise
        return pin

    async def discard(self, run: Run) -> None:
        for name in _pin_names(run).values():
            await shielded(run_sync(self.storage.remove, name))

    async def reopen(self, run: Run, workspace: Workspace, name: str | None = None) -> Pin:
        """Open the run's own pin, or the one of that name."""
        name = name or run.run_id
        pin = await Pin.open(self.storage, name, workspace, trusted=not run.untrusted)
        if pin is None:
            folder = self.storage.folder(name)
            raise StorageError(f"the pinned subject has been removed from {folder}")
        return pin

    async def note_staleness(self, run: Run, pin: Pin) -> str | None:
        """Say how the subject has changed since it was pinned, and mark the run if it has."""
        assert run.subject
        # A mended subject was never in the user's files, so they cannot have moved on from it.
        if run.subject.source == "mended":
            return None
        if moved := await self._what_moved(run, pin):
            run.subject.stale = True
            run.warn(moved)
        return moved

    async def offer_for_reuse(self, run: Run, accepted: AcceptedReview, pin: Pin) -> None:
        """Let a later request be answered with this run, if its lanes saw just what was pinned."""
        if run.skipped or (run.subject and run.subject.stale):
            return
        if rewritten := await run_sync(rewritten_under_lanes, run):
            names = list_names(rewritten)
            run.warn(f"lanes read the live files, and these were rewritten meanwhile: {names}")
        else:
            await self.reuse.offer(run, accepted, pin)

    async def release(self, run: Run) -> None:
        """Called once the run's gate is stored."""
        await run_sync(self.views.remove, run)
        if run.project_mode == "project-pipeline" and run.subject:
            with contextlib.suppress(PidexdError):
                pin = await self.reopen(run, await self.open_workspace(run))
                await pin.remove_from_container()
        if run.batch:
            await self.discard(run)
        else:
            stops = any(finding.blocking for finding in run.findings)
            await run_sync(lambda: self.storage.finish(run.run_id, may_be_mended=stops))
        if await run_sync(self.storage.is_due_for_pruning):
            await self.prune()

    async def prune(self) -> None:
        settings = self.settings()
        before = time.time() - settings.retention_days * 86400
        with contextlib.suppress(StorageError, OSError):
            unfinished = {item.run.run_id for item in await self.store.unfinished()}
            await run_sync(self.storage.prune, settings.limits.pins_mb << 20, before, unfinished)

    async def left_out(self, root: str, prefix: str) -> LeftOut:
        return await run_sync(left_out_rule, root, prefix, self.places, self.settings())

    async def _read_subject(
        self, run: Run, accepted: AcceptedReview, pin: Pin, lasting: bool
    ) -> None:
        request, root = accepted.request, pin.workspace.root
        reader = SubjectReader(run, request, pin, self.settings().limits.inline_kb * 1024)
        patches = await reader.read_inputs()
        if request.trigger == "after-plan":
            rules = reader.texts.rules = await _rules(run, request, pin)
            subject = reader.of_plan()
        else:
            async with self._slots:
                left_out = functools.partial(self.left_out, root)
                if not accepted.mended:
                    selection, trusted = _selection(run, accepted), not run.untrusted
                    await pin.pin_code(selection, left_out, lasting=lasting, trusted=trusted)
                rules = reader.texts.rules = await _rules(run, request, pin)
                is_excluded = exclusion_rule(
                    pin.workspace.root,
                    pin.prefix,
                    request.path,
                    request.exclude,
                    rules.file.exclude,
                )
                if patches:
                    subject = await run_sync(reader.of_patch, "\n".join(patches), is_excluded)
                elif pin.snapshot and pin.snapshot.repository.git_dir:
                    subject = await reader.of_diff(await left_out(pin.prefix), is_excluded)
                    subject.outside_part = await run_sync(_outside_part, reader.texts, pin)
                else:
                    subject = reader.of_workspace()
                paths = [file.path for file in reader.texts.files if file.omitted != "excluded"]
                if subject.kind == "workspace":
                    paths = await pin.paths()
                reader.texts.rules = await rules_for_paths(
                    run, rules, [pin.prefix + path for path in paths], *_readers(run, pin)
                )
        if mended := accepted.mended:
            subject.source, subject.fix_run_id = "mended", mended.run_id
            reader.texts.remarks = mended.remarks
            run.warnings += mended.warnings

        def keep() -> Pinned:
            (pin.folder / REQUEST_FILE).write_text(accepted.model_dump_json())
            reader.texts.save(pin.folder)
            pin.save()
            identity = subject_identity(subject, request, pin)
            return Pinned(
                identity=identity,
                rules=digest(reader.texts.rules),
                root_rules=digest(rules),
                path_rules=reader.texts.rules.file.rules,
                # A fix that takes the whole change back must be reviewed as much as any other.
                skip=None if accepted.mended else reader.skip(subject),
                gap=reader.gap,
                prune_artifacts=reader.texts.rules.file.prune_artifacts,
            )

        accepted.pinned = await pin.on_disk(keep)
        run.subject = subject
        if reader.gap and not accepted.pinned.skip:
            run.warn(reader.gap)

    async def _what_moved(self, run: Run, pin: Pin) -> str | None:
        # Imported here, so that a request that starts no lane does not pay for the fences.
        from pidexd.execution.fence.choice import has_private_view

        left_out = functools.partial(self.left_out, pin.workspace.root)
        is_output = None
        if not has_private_view(run.fence):
            # Under these fences a lane's build leaves its output in the real tree.
            is_output = functools.partial(is_cache, cache_paths=cache_paths(self.settings()))
        try:
            async with self._slots if pin.snapshot else contextlib.nullcontext():
                moved = await pin.moved_paths(left_out, is_output)
        except PidexdError as error:
            return f"the subject may have changed since it was pinned: {error.message}"
        if not moved:
            return None
        return f"the subject has changed since it was pinned for review: {list_names(moved)}"


def _outside_part(texts: SubjectTexts, pin: Pin) -> list[int]:
    """The positions of the excluded files that the project itself wants reviewed."""
    by_project = exclusion_rule(pin.workspace.root, pin.prefix, (), (), texts.rules.file.exclude)
    return [
        position
        for position, file in enumerate(texts.files)
        if file.omitted == "excluded"
        if not all(by_project(pin.prefix + path) for path in (file.path, file.old_path))
    ]


def _pin_names(run: Run) -> dict[str, str]:
    """The name of a batch's pin of each workspace."""
    roots = dict.fromkeys(map(run.root_of, run.lanes))
    return {root: f"{run.run_id}-{number}" for number, root in enumerate(roots)}


def _readers(run: Run, pin: Pin) -> tuple[Reader, Reader]:
    """Those of the base and of the subject. With no base, a trusted project is read as it is."""
    read_subject = functools.partial(pin.read, from_top=True)
    if run.untrusted or (pin.snapshot and pin.snapshot.repository.git_dir):
        return pin.read_rules, read_subject
    return read_subject, read_subject


async def _rules(run: Run, request: ReviewRequest, pin: Pin) -> ProjectRules:
    """Load the project's rules, and fill in what the request leaves to them."""
    by_agent = request.by_agent or bool(run.pipeline_id) or run.project_mode != "host-direct"
    read_fork = None
    if pin.snapshot and pin.snapshot.target_tree:
        read_fork = functools.partial(pin.read_base, from_top=True)
    rules = await load_rules(
        run, *_readers(run, pin), untrusted=run.untrusted, by_agent=by_agent, read_fork=read_fork
    )
    if request.require_lanes is None:
        request.require_lanes = rules.file.require_lanes
    request.allow_partial |= rules.file.allow_partial
    run.fail_on = request.fail_on or rules.file.fail_on
    if request.fail_on:
        plain = [rule.model_copy(update={"fail_on": None}) for rule in rules.file.rules]
        return replace(rules, file=rules.file.model_copy(update={"rules": plain}))
    return rules


def _selection(run: Run, accepted: AcceptedReview) -> Selection:
    request = accepted.request
    selection = Selection(
        base=request.base,
        staged=request.staged,
        index_file=request.index_file,
        commit=request.commit,
        range=request.range,
        fetched=accepted.fetched,
        target=accepted.target,
        pipeline_head=accepted.pipeline_head,
        pipeline_started_at=accepted.pipeline_started_at,
    )
    # A run that an earlier version stored has no pin, but may have chosen its base.
    if run.subject and run.subject.base and run.subject.base_source != "no-commit":
        return replace(selection, known_base=(run.subject.base, run.subject.base_source or ""))
    return selection
