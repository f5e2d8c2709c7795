"""Prometheus counters and histograms, fed by run events."""

from collections.abc import Callable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)

from pidexd.records.events import RunEvent
from pidexd.records.run import Lane, Run

_LANE_SECONDS = (0.1, 1, 5, 15, 30, 60, 120, 300, 600, 1200)


class Metrics:
    """Labels take few values: no project, run or task id."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self._registry = CollectorRegistry()
        self._runs = Counter(
            "pidexd_runs", "Finished runs.", ["kind", "trigger", "gate"], registry=registry
        )
        self._lanes = Counter(
            "pidexd_lanes",
            "Finished lanes.",
            ["role", "provider", "model", "status", "warning_type"],
            registry=registry,
        )
        self._lane_time = Histogram(
            "pidexd_lane_duration_seconds",
            "From a lane's start to its end.",
            ["role", "provider", "model"],
            buckets=_LANE_SECONDS,
            registry=registry,
        )
        self._violations = Counter(
            "pidexd_fence_violations", "Paths that lanes changed unduly.", registry=registry
        )
        self._alerts = Counter("pidexd_alerts", "Alerts.", ["outcome"], registry=registry)
        for outcome in ("queued", "deduplicated", "sent", "retried", "dropped"):
            self._alerts.labels(outcome)

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, registry=self._registry).set_function(read)

    def observe(self, event: RunEvent, run: Run, lane: Lane | None) -> None:
        if event.type == "run.finished":
            self._runs.labels(run.kind, run.trigger, run.gate).inc()
        elif event.type == "lane.finished" and lane:
            who = (lane.role, lane.provider, lane.model)
            self._lanes.labels(*who, lane.status, lane.warning_type or "").inc()
            self._violations.inc(lane.fence.violation_count)
            if lane.duration_ms is not None:
                self._lane_time.labels(*who).observe(lane.duration_ms / 1000)

    def count_alert(self, outcome: str) -> None:
        self._alerts.labels(outcome).inc()

    def render(self) -> bytes:
        return generate_latest(self._registry)
