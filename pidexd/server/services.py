"""The parts that an entry point may call. The daemon wires them."""

from dataclasses import dataclass

from pidexd.batch.service import BatchService
from pidexd.config.places import Places
from pidexd.config.settings import SettingsFile
from pidexd.engine.engine import Engine
from pidexd.engine.recorders import HealthRecorder
from pidexd.engine.scheduler import Scheduler
from pidexd.engine.store.database import Database
from pidexd.engine.store.dismissals import Dismissals
from pidexd.execution.fence.choice import FenceChooser
from pidexd.health.alerts.outbox import Alerts
from pidexd.review.lanes.tester import LaneTester
from pidexd.review.service import ReviewService
from pidexd.server.metrics import Metrics


@dataclass
class Services:
    places: Places
    settings: SettingsFile
    database: Database
    engine: Engine
    scheduler: Scheduler
    fences: FenceChooser
    reviews: ReviewService
    batches: BatchService
    lane_tester: LaneTester
    health: HealthRecorder
    alerts: Alerts
    dismissals: Dismissals
    metrics: Metrics
    # With its access token. It is kept in memory alone, where no lane can read it.
    dashboard_url: str | None = None
    # Why there is no dashboard, though it is switched on.
    dashboard_error: str | None = None

    @property
    def is_daemon(self) -> bool:
        """False inside a one-off command that found no daemon."""
        return self.engine.journal.owner is None
