"""The parts that an entry point may call, built and joined."""

import functools
from typing import TYPE_CHECKING

from anyio.abc import TaskGroup

from pidexd.config.places import Places
from pidexd.config.settings import SettingsFile
from pidexd.core.startup import imports_without_gc
from pidexd.engine.engine import Engine
from pidexd.engine.journal import Journal
from pidexd.engine.recorders import HealthRecorder
from pidexd.engine.scheduler import Scheduler
from pidexd.engine.store.database import Database
from pidexd.engine.store.dismissals import Dismissals
from pidexd.engine.store.findings import FindingStore
from pidexd.engine.store.pipelines import Pipelines
from pidexd.engine.store.runs import RunStore
from pidexd.health.alerts.outbox import Alerts, log_broken_state
from pidexd.health.status import LaneHealth
from pidexd.pidex.primary.pipeline import Pidex
from pidexd.records.run import Run
from pidexd.review.rounds import Rounds
from pidexd.review.service import ReviewService
from pidexd.review.subject.pinning import Pins
from pidexd.review.subject.reuse import Reuse
from pidexd.review.subject.view import Views
from pidexd.source.base import Workspace
from pidexd.source.host import HostWorkspace

if TYPE_CHECKING:
    from pidexd.forge.service import PullRequests
    from pidexd.pidex.events.watcher import Watcher
    from pidexd.server.wiring import Workers


class Services:
    """What it takes to accept a request and to read what is stored. `workers` does the rest.

    `owner` names a one-off process; a daemon has none.
    """

    def __init__(
        self,
        places: Places,
        settings: SettingsFile,
        database: Database,
        tasks: TaskGroup,
        owner: str | None,
    ) -> None:
        self.places, self.settings, self.database = places, settings, database
        current, journal = settings.current, Journal(RunStore(database), owner)
        health = LaneHealth(places, on_broken=log_broken_state)
        self.alerts = Alerts(
            database, places, current, health, lambda kind: self.workers.metrics.count_alert(kind)
        )
        self.health = HealthRecorder(health, self.alerts, current)
        self.scheduler = Scheduler(current().max_concurrency)
        self.engine = Engine(
            journal, tasks, current, self.health, lambda kind: self.workers.conductors[kind]
        )
        self.dismissals = Dismissals(database)
        rounds = Rounds(FindingStore(database), self.dismissals, journal.store)
        pipeline = Pidex(places, current, journal, Pipelines(database))
        views = Views(places, current, journal, lambda run: self.workers.open_place(run))
        reuse = Reuse(places, current, rounds)
        pins = Pins(places, current, journal.store, views, reuse, self._open_workspace)
        self.engine.release, self.engine.deliver = pins.release, self._deliver
        self.reviews = ReviewService(
            self.engine, places, settings, self.health, pipeline, rounds, pins, self._open_workspace
        )
        # Only a daemon watches event files.
        self.watcher: Watcher | None = None
        # With its access token. It is kept in memory alone, where no lane can read it.
        self.dashboard_url: str | None = None
        # Why there is no dashboard, though it is switched on.
        self.dashboard_error: str | None = None

    @functools.cached_property
    def workers(self) -> "Workers":
        """Built on first use, so that a hook with nothing new to review never imports them."""
        with imports_without_gc():
            from pidexd.server.wiring import Workers

        return Workers(self)

    @functools.cached_property
    def pull_requests(self) -> "PullRequests":
        """Built on first use, since only they need an HTTP client."""
        with imports_without_gc():
            from pidexd.forge.service import PullRequests

        return PullRequests(self.reviews)

    @property
    def is_daemon(self) -> bool:
        """False inside a one-off command that found no daemon."""
        return self.engine.journal.owner is None

    async def _deliver(self, run: Run) -> None:
        if run.pull_request:
            await self.pull_requests.deliver(run)

    async def _open_workspace(self, run: Run) -> Workspace:
        if run.project_mode == "project-pipeline":
            return (await self.workers.open_place(run)).workspace
        return HostWorkspace(run.project)
