"""Wait for a run's primary review, and keep the run's reading of it current."""

from dataclasses import dataclass

import anyio

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import UsageError
from pidexd.engine.active import ActiveRun, RunOutcome
from pidexd.engine.journal import Journal
from pidexd.review.accepted import AcceptedReview
from pidexd.review.primary.reading import read_primary
from pidexd.source.base import Workspace

_POLL_SECONDS = 1


@dataclass(frozen=True)
class PrimaryWatcher:
    active: ActiveRun[AcceptedReview]
    workspace: Workspace
    places: Places
    journal: Journal
    settings: Settings

    async def has_rejected(self) -> bool:
        run = self.active.run
        if run.primary and run.primary.verdict is None:
            await self.read()
        return run.primary is not None and run.primary.rejected

    async def read(self) -> None:
        run = self.active.run
        known = run.primary
        if known is None or known.state == "awaited":
            return
        try:
            found = await read_primary(self.workspace, self.places, run, known)
        except UsageError:
            if known.verdict is None and known.unreadable is None:
                raise
            found = known.model_copy(update={"unreadable": "it has been removed"})
        # Another may have been handed in meanwhile.
        if run.primary is known:
            run.primary = found

    async def wait(self) -> RunOutcome | None:
        """The outcome that ends the run, if an awaited primary does not arrive."""
        run, patience = self.active.run, self.settings.primary_wait_seconds
        if run.primary and run.primary.state == "awaited":
            run.state = "waiting-for-primary"
            await self.journal.commit("run.changed", run)
            with anyio.move_on_after(patience):
                while not await self._is_ready():
                    # Only an artifact that was named in advance can arrive unannounced.
                    with anyio.move_on_after(_POLL_SECONDS if run.primary.artifact else None):
                        await self.active.updated.next.wait()
            if run.primary.state == "awaited":
                message = f"the primary review did not arrive within {patience:g} s"
                return RunOutcome("blocked", f"{message} (primary_wait_seconds)", "primary-missing")
            run.state = "running"
        await self.read()
        return None

    async def _is_ready(self) -> bool:
        """Whether it was handed in, or was named in advance and now ends in a verdict."""
        run = self.active.run
        awaited = run.primary
        if awaited and awaited.state == "awaited" and awaited.artifact:
            try:
                found = await read_primary(self.workspace, self.places, run, awaited)
            except UsageError:
                found = awaited
            if found.verdict and run.primary is awaited:
                run.primary = found.model_copy(update={"state": "ready"})
        return run.primary is None or run.primary.state == "ready"
