"""Build every part, and join them."""

from anyio.abc import TaskGroup

from pidexd.batch.conductor import BatchConductor
from pidexd.batch.service import BatchService
from pidexd.config.places import Places
from pidexd.config.settings import SettingsFile
from pidexd.engine.dispatcher import Dispatcher
from pidexd.engine.engine import Engine
from pidexd.engine.journal import Journal
from pidexd.engine.recorders import HealthRecorder
from pidexd.engine.scheduler import Scheduler
from pidexd.engine.store.database import Database
from pidexd.engine.store.dismissals import Dismissals
from pidexd.engine.store.event_files import EventFiles
from pidexd.engine.store.pipelines import Pipelines
from pidexd.engine.store.runs import RunStore
from pidexd.execution.fence.choice import FenceChooser
from pidexd.execution.host.place import HostPlace
from pidexd.execution.locks import WorkspaceLocks
from pidexd.execution.place import Place
from pidexd.health.alerts.outbox import Alerts, log_broken_state
from pidexd.health.status import LaneHealth
from pidexd.pidex.events.follower import Follower
from pidexd.pidex.events.interpreter import Interpreter
from pidexd.pidex.events.watcher import Watcher
from pidexd.pidex.sandbox import open_sandbox
from pidexd.pidex.telemetry import Telemetry
from pidexd.records.run import Run
from pidexd.review.conductor import ReviewConductor
from pidexd.review.lanes.tester import LaneTester
from pidexd.review.service import ReviewService
from pidexd.review.subject.pinning import Pins
from pidexd.review.subject.reuse import Reuse
from pidexd.review.subject.view import Views
from pidexd.server.metrics import Metrics
from pidexd.server.services import Services
from pidexd.source.base import Workspace


def wire(
    places: Places, settings: SettingsFile, database: Database, tasks: TaskGroup, owner: str | None
) -> Services:
    """`owner` names a one-off process; a daemon has none."""
    current = settings.current
    metrics = Metrics()
    journal = Journal(RunStore(database), owner)
    journal.observers.append(metrics.observe)
    health = LaneHealth(places, on_broken=log_broken_state)
    alerts = Alerts(database, places, current, health, metrics.count_alert)
    recorder = HealthRecorder(health, alerts, current)
    scheduler = Scheduler(current().max_concurrency)
    dispatcher = Dispatcher(
        journal, scheduler, recorder, Telemetry(places, current), current, places
    )
    engine = Engine(journal, tasks, current, recorder)
    fences, locks, dismissals = FenceChooser(), WorkspaceLocks(), Dismissals(database)

    async def open_place(run: Run) -> Place:
        scheduler.resize((await settings.refresh()).max_concurrency)
        if run.project_mode == "project-pipeline":
            return await open_sandbox(run, places, current(), locks)
        return HostPlace(run.project, places, current(), fences, locks)

    async def open_workspace(run: Run) -> Workspace:
        return (await open_place(run)).workspace

    views = Views(places, current, journal, open_place)
    reuse = Reuse(places, current, journal.store, dismissals)
    pins = Pins(places, current, journal.store, views, reuse, open_workspace)
    engine.release = pins.release
    lane_tester = LaneTester(places, current, engine, dispatcher, open_place)
    engine.conductors = {
        "review": ReviewConductor(
            places, current, journal, dispatcher, dismissals, open_place, pins
        ),
        "batch": BatchConductor(places, current, journal, dispatcher, open_place, pins),
        "test": lane_tester,
    }
    metrics.gauge("pidexd_queue_depth", "Lanes waiting for a slot.", lambda: scheduler.waiting)
    metrics.gauge("pidexd_lanes_running", "Lanes holding a slot.", lambda: scheduler.running)
    metrics.gauge("pidexd_runs_unfinished", "Runs not yet finished.", lambda: len(engine.active))
    return Services(
        places=places,
        settings=settings,
        database=database,
        engine=engine,
        scheduler=scheduler,
        fences=fences,
        reviews=ReviewService(
            engine, places, settings, recorder, Pipelines(database), pins, open_workspace
        ),
        batches=BatchService(engine, places, current, pins),
        lane_tester=lane_tester,
        health=recorder,
        alerts=alerts,
        dismissals=dismissals,
        metrics=metrics,
    )


def wire_watcher(services: Services) -> Watcher:
    places, settings = services.places, services.settings
    interpreter = Interpreter(
        services.reviews,
        Pipelines(services.database),
        lambda: settings.reload().follows_stage_events(places),
    )
    follower = Follower(EventFiles(services.database), interpreter, settings.current)
    return Watcher(follower, lambda: settings.reload().watched_folders(places))
