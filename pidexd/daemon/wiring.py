"""Build every part, and join them."""

from anyio.abc import TaskGroup

from pidexd.alerts.outbox import Alerts
from pidexd.batch.conductor import BatchConductor
from pidexd.batch.service import BatchService
from pidexd.config.places import Places
from pidexd.config.settings import SettingsFile
from pidexd.fence.choice import FenceChooser
from pidexd.health.status import LaneHealth
from pidexd.lanes.host import HostSite
from pidexd.lanes.scheduler import Scheduler
from pidexd.lanes.site import Site
from pidexd.lanes.turns import Turns
from pidexd.metrics import Metrics
from pidexd.records.run import Run
from pidexd.review.conductor import ReviewConductor
from pidexd.review.service import ReviewService
from pidexd.review.trial import LaneTrials
from pidexd.runs.dispatcher import Dispatcher
from pidexd.runs.engine import Engine
from pidexd.runs.journal import Journal
from pidexd.runs.recorders import HealthRecorder, log_broken_state
from pidexd.sandbox.site import open_sandbox
from pidexd.services import Services
from pidexd.store.database import Database
from pidexd.store.dismissals import Dismissals
from pidexd.store.event_files import EventFiles
from pidexd.store.pipelines import Pipelines
from pidexd.store.runs import RunStore
from pidexd.telemetry import Telemetry
from pidexd.triggers.follower import Follower
from pidexd.triggers.interpreter import Interpreter
from pidexd.triggers.watcher import Watcher
from pidexd.workspace.base import Workspace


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
    dispatcher = Dispatcher(journal, scheduler, recorder, Telemetry(places), current)
    engine = Engine(journal, tasks, current, [recorder])
    fences, turns, dismissals = FenceChooser(), Turns(), Dismissals(database)

    async def open_site(run: Run) -> Site:
        scheduler.resize(current().max_concurrency)
        if run.project_mode == "project-pipeline":
            return await open_sandbox(run, places, current(), turns)
        return HostSite(run.project, places, current(), fences, turns)

    async def open_workspace(run: Run) -> Workspace:
        return (await open_site(run)).workspace

    trials = LaneTrials(places, current, engine, dispatcher, open_site)
    engine.conductors = {
        "review": ReviewConductor(places, current, journal, dispatcher, dismissals, open_site),
        "batch": BatchConductor(places, current, journal, dispatcher, open_site),
        "test": trials,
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
            engine, places, settings, recorder, Pipelines(database), open_workspace
        ),
        batches=BatchService(engine, places, current),
        trials=trials,
        health=health,
        alerts=alerts,
        dismissals=dismissals,
        metrics=metrics,
    )


def wire_watcher(services: Services) -> Watcher:
    places, current = services.places, services.settings.current
    interpreter = Interpreter(
        services.reviews,
        Pipelines(services.database),
        lambda: current().follows_stage_events(places),
    )
    follower = Follower(EventFiles(services.database), interpreter, current)
    return Watcher(follower, lambda: current().watched_folders(places))
