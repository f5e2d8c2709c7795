"""Show a run's lanes its pinned subject, in the way that their fence allows."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.files import remove_tree
from pidexd.engine.journal import Journal
from pidexd.execution.place import Place
from pidexd.execution.scratch import scratch_folders, scratch_for
from pidexd.records.job import LaneJob, Mount
from pidexd.records.run import LaneOutcome, Run
from pidexd.source.base import is_within
from pidexd.source.pin.pin import Pin
from pidexd.source.pin.view import (
    link_dependencies,
    make_checkout,
    make_checkout_in_container,
    make_view,
    with_tree,
)

if TYPE_CHECKING:
    from pidexd.execution.checking import Checker

_CHECKING_OUT = "checking out a copy of the tree; later runs reuse it"


@dataclass
class View:
    # Where lanes run: the project itself, or a private checkout.
    place: Place
    project: Place
    mounts: list[Mount] = field(default_factory=list)
    # In a container, the private checkout in which lanes start.
    folder: str | None = None

    def job(self, job: LaneJob) -> LaneJob:
        root = self.folder or self.place.workspace.root
        origin = self.project.workspace.root
        return job.model_copy(update={"workspace": root, "view": self.mounts, "origin": origin})

    async def publish(self, path: str, data: bytes) -> None:
        """Write an artifact into the real project. The caller holds the lock of `project`."""
        await self.project.workspace.publish(path, data, replace=True)

    async def run(self, job: LaneJob, checker: "Checker | None" = None) -> LaneOutcome:
        """In a private checkout, reviews are copied in before and the artifact out after."""
        # Imported here, so that a request that starts no lane does not pay for it.
        from pidexd.execution.lifecycle import run_lane

        if self.place is self.project:
            return await run_lane(self.place, job, checker)
        real, private, limit = self.project.workspace, self.place.workspace, job.max_artifact_bytes
        if job.role == "merge":
            for path, data in (await real.read(job.inputs, limit)).items():
                await private.publish(path, data, replace=True)
        outcome = await run_lane(self.place, job.model_copy(update={"inputs": []}), checker)
        if outcome.artifact:
            for path, data in (await private.read([outcome.artifact], limit)).items():
                await self.publish(path, data)
        return outcome


@dataclass(frozen=True)
class Views:
    places: Places
    settings: Callable[[], Settings]
    journal: Journal
    open_place: Callable[[Run], Awaitable[Place]]

    async def open(self, run: Run, pin: Pin, place: Place) -> View:
        """`place` has been prepared. Without an overlay, a working tree is read live."""
        if place.private_view:
            return View(place, place, await self._mounts(run, pin))
        if not pin.snapshot or pin.snapshot.source == "working-tree":
            return View(place, place)
        if not pin.on_host:
            return View(place, place, folder=await make_checkout_in_container(pin))
        top = await run_sync(_private_folder, run)
        # A lane that a crash cut short is judged against the checkout in which it ran.
        interrupted = [lane for lane in run.all_lanes if lane.status == "running"]
        is_kept = bool(interrupted) and await run_sync(_is_own_folder, top)
        if not is_kept:
            await _check_out(pin, top)
            # Whatever they wrote went with the old checkout, so no fence has anything to compare.
            for lane in interrupted:
                lane.fence.backend = None
        private = await self._place_in(run, pin, top)
        for item in pin.inputs:
            if is_within(item.path, pin.workspace.root):
                path = os.path.relpath(item.path, pin.workspace.root)
                with contextlib.suppress(FileExistsError):
                    await private.workspace.publish(path, await pin.read_input(item))
        return View(private, place)

    async def of_tree(self, run: Run, pin: Pin, view: View, tree: str, name: str) -> View:
        """A view of another tree of the repository, such as the base. It goes with the run's."""
        assert pin.snapshot
        project = view.project
        if project.private_view:
            return replace(view, mounts=await with_tree(pin, view.mounts, tree))
        other = replace(pin, snapshot=replace(pin.snapshot, tree=tree))
        if not pin.on_host:
            top = f"{pin.objects.folder}/checkout-{name}-{secrets.token_hex(4)}"
            await make_checkout(other, top)
            return View(project, project, folder=os.path.normpath(f"{top}/{pin.prefix}"))
        top = f"{await run_sync(_private_folder, run)}-{name}"
        await _check_out(other, top)
        return View(await self._place_in(run, pin, top), project)

    async def _place_in(self, run: Run, pin: Pin, top: str) -> Place:
        root = os.path.normpath(f"{top}/{pin.prefix}")
        private = await self.open_place(run.model_copy(update={"project": root}))
        await private.prepare(run)
        return private

    def remove(self, run: Run) -> None:
        for scratch in scratch_folders(self.places, self.settings(), run.project):
            for folder in (scratch / f"{run.run_id}-view", *scratch.glob(f"{run.run_id}-cache-*")):
                remove_tree(folder)
        if run.fence:
            checkout = Path(_private_folder(run))
            for folder in checkout.parent.glob(f"{checkout.name}*"):
                remove_tree(folder)

    async def _mounts(self, run: Run, pin: Pin) -> list[Mount]:
        async def show_progress() -> None:
            run.progress = _CHECKING_OUT
            await self.journal.commit("run.changed", run)

        if not (pin.snapshot or pin.inputs):
            return []
        scratch = await run_sync(scratch_for, pin.workspace.root, self.places, self.settings())
        try:
            # A batch's task may have been asked to edit an encrypted file.
            folder = scratch / f"{run.run_id}-view" / pin.name
            return await make_view(pin, folder, show_progress, decrypted=run.kind == "batch")
        finally:
            run.progress = None


async def _check_out(pin: Pin, top: str) -> None:
    await run_sync(remove_tree, Path(top))
    await make_checkout(pin, top)
    await run_sync(link_dependencies, pin, top)


def _is_own_folder(path: str) -> bool:
    return os.path.isdir(path) and os.lstat(path).st_uid == os.getuid()


def _private_folder(run: Run) -> str:
    """It cannot lie among pidexd's own folders, which fences hide from lanes or do not watch."""
    return f"{os.path.realpath(tempfile.gettempdir())}/pidexd-checkout-{run.run_id}"
