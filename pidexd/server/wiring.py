"""Build the parts that carry runs out or watch for them, and join them to the services."""

from pidexd.batch.conductor import BatchConductor
from pidexd.batch.service import BatchService
from pidexd.bench.conductor import BenchConductor
from pidexd.bench.replay import ReplayPlace
from pidexd.bench.service import BenchService
from pidexd.bench.store import BenchStore
from pidexd.engine.active import Conductor
from pidexd.engine.dispatcher import Dispatcher
from pidexd.engine.store.event_files import EventFiles
from pidexd.engine.store.pipelines import Pipelines
from pidexd.execution.fence.choice import FenceChooser
from pidexd.execution.host.place import HostPlace
from pidexd.execution.locks import WorkspaceLocks
from pidexd.execution.place import Place
from pidexd.pidex.events.follower import Follower
from pidexd.pidex.events.interpreter import Interpreter
from pidexd.pidex.events.watcher import Watcher
from pidexd.pidex.sandbox import open_sandbox
from pidexd.pidex.telemetry import Telemetry
from pidexd.records.run import Run
from pidexd.review.active import ReviewParts
from pidexd.review.conductor import ReviewConductor
from pidexd.review.fixing.conductor import FixConductor
from pidexd.review.fixing.service import FixService
from pidexd.review.lanes.tester import LaneTester
from pidexd.server.metrics import Metrics
from pidexd.server.services import Services


class Workers:
    """All that starts, fences and counts lanes."""

    def __init__(self, services: Services) -> None:
        self._services, self._locks = services, WorkspaceLocks()
        places, current = services.places, services.settings.current
        engine, scheduler, reviews = services.engine, services.scheduler, services.reviews
        journal, pins, open_place = engine.journal, reviews.pins, self.open_place
        dispatcher = Dispatcher(
            journal, scheduler, services.health, Telemetry(places, current), current, places
        )
        self.fences = FenceChooser()
        self.batches = BatchService(engine, places, current, pins)
        self.fixes = FixService(reviews)
        self.benches = BenchService(reviews, BenchStore(services.database))
        self.lane_tester = LaneTester(places, current, engine, dispatcher, open_place)
        review_parts = ReviewParts(
            places, current, dispatcher, reviews.rounds, pins, open_place, reviews.pipeline
        )
        self.conductors: dict[str, Conductor] = {
            "review": ReviewConductor(review_parts),
            "batch": BatchConductor(places, current, journal, dispatcher, open_place, pins),
            "fix": FixConductor(review_parts, reviews),
            "test": self.lane_tester,
            "bench": BenchConductor(self.benches, review_parts),
        }
        self.metrics = Metrics()
        journal.observers.append(self.metrics.observe)
        gauge = self.metrics.gauge
        gauge("pidexd_queue_depth", "Lanes waiting for a slot.", lambda: scheduler.waiting)
        gauge("pidexd_lanes_running", "Lanes holding a slot.", lambda: scheduler.running)
        gauge("pidexd_runs_unfinished", "Runs not yet finished.", lambda: len(engine.active))

    async def open_place(self, run: Run) -> Place:
        places, settings = self._services.places, await self._services.settings.refresh()
        self._services.scheduler.resize(settings.max_concurrency)
        if run.project_mode == "project-pipeline":
            return await open_sandbox(run, places, settings, self._locks)
        if run.replay_of:
            return ReplayPlace(run.project, places, settings, self.fences, self._locks)
        return HostPlace(run.project, places, settings, self.fences, self._locks, run.artifact_root)


def wire_watcher(services: Services) -> Watcher:
    places, settings = services.places, services.settings
    interpreter = Interpreter(
        services.reviews,
        Pipelines(services.database),
        lambda: settings.reload().follows_stage_events(places),
    )
    follower = Follower(EventFiles(services.database), interpreter, settings.current)
    return Watcher(follower, lambda: settings.reload().watched_folders(places))
