"""Each lane's last outcome, warnings and cooldown, kept in PIDEX's status.json."""

import copy
import time
from collections.abc import Callable
from typing import Any, TypeVar

from pidexd.config.lanes import LaneConfig, load_lane_config, split_lane_id
from pidexd.config.places import Places
from pidexd.core.clock import parse_timestamp, timestamp, uptime
from pidexd.core.errors import UsageError
from pidexd.core.redact import status_message
from pidexd.core.text import one_line
from pidexd.health.shared_file import SharedFile

T = TypeVar("T")
Entry = dict[str, Any]
# Given a lane's entry, every warning and the time.
Update = Callable[[Entry, list[Any], float], T]

_COOLDOWN_FIELDS = (
    "cooldown_until",
    "cooldown_cause",
    "cooldown_login",
    "cooldown_failure_at",
    "cooldown_trial_until",
    "cooldown_trial_from",
    "cooldown_boot",
    "cooldown_uptime",
    # It says why a cooldown ended, and goes with the lane's next start or outcome.
    "new_login",
)
# Clocks of two writers may differ a little without either being wrong.
_CLOCK_SLACK_SECONDS = 5


def lane_entry(status: dict[str, Any], lane_id: str) -> Entry:
    entry = status["lanes"].get(lane_id)
    return entry if isinstance(entry, dict) else {}


def cooldown_end(lane: Entry, now: float | None = None) -> float | None:
    """When the lane's cooldown ends or ended, or None if it has none."""
    now = time.time() if now is None else now
    # PIDEX's `clear` leaves these fields behind, and its next `warn` must not revive them.
    failed_at = lane.get("last_failure_at")
    if not lane.get("warning_active") or lane.get("cooldown_failure_at", failed_at) != failed_at:
        return None
    end = parse_timestamp(lane.get("cooldown_until"))
    if end is None or not (_is_future(failed_at, now) or _has_run_its_length(lane)):
        return end
    # The clock has been set back since the failure.
    return min(end, now)


def _is_future(stamp: object, now: float) -> bool:
    return (parse_timestamp(stamp) or 0) > now + _CLOCK_SLACK_SECONDS


def _has_run_its_length(lane: Entry) -> bool:
    """By the machine's uptime, which no correction of the clock moves."""
    until, (boot, seconds) = lane.get("cooldown_uptime"), uptime()
    return isinstance(until, float) and lane.get("cooldown_boot") == boot and seconds >= until


class LaneHealth:
    def __init__(
        self,
        places: Places,
        *,
        on_broken: Callable[[str], None] = lambda notice: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`on_broken` is told when a broken status.json has been kept aside."""
        self._places, self._clock = places, clock
        shape = {"lanes": dict, "warnings": list}
        self._file = SharedFile(places, places.status_file, shape, on_broken)
        self._waits = True

    def without_waiting(self) -> "LaneHealth":
        """A copy whose changes raise LockedError while another process is writing."""
        impatient = copy.copy(self)
        impatient._waits = False
        return impatient

    def read(self) -> tuple[dict[str, Any], str | None]:
        """The file's content, and its fault if it is broken."""
        return self._file.read()

    def record_failure(
        self,
        lane_id: str,
        message: str,
        warning_type: str,
        *,
        cool: bool,
        login: str = "",
        retry_at: float | None = None,
    ) -> None:
        # Imported here to keep them off the path of `eligible`, which runs before every gate.
        from pidexd.health.classify import WARNING_TYPES
        from pidexd.health.cooldown import cooldown_until

        if warning_type not in WARNING_TYPES:
            raise UsageError(
                f"invalid warning type {one_line(warning_type, 60)!r}: "
                f"use one of {', '.join(WARNING_TYPES)}"
            )
        until = cooldown_until(warning_type, message, self._clock(), retry_at) if cool else None
        stored = status_message(message)

        def change(lane: Entry, warnings: list[Any], now: float) -> None:
            at, end = timestamp(now), cooldown_end(lane, now)
            # A run's failure after the cooldown lapsed is the outcome of its trial.
            if until is not None or end is None or (cool and end <= now):
                _end_cooldown(lane)
            if until is not None:
                lane["cooldown_until"] = timestamp(until)
                lane["cooldown_cause"] = one_line(f"{warning_type}: {stored}", 200)
                boot, seconds = uptime()
                lane.update(cooldown_boot=boot, cooldown_uptime=round(seconds + until - now, 3))
                lane["cooldown_login"] = login
            if "cooldown_until" in lane:
                lane["cooldown_failure_at"] = at
            lane.update(last_attempt_at=at, last_failure_at=at, last_message=stored)
            lane.update(last_status=warning_type, warning_active=True, warning_type=warning_type)
            _drop_warnings(warnings, lane=lane_id, type=warning_type)
            warnings.append(
                {"lane": lane_id, "type": warning_type, "message": stored, "last_seen": at}
            )

        self._update(lane_id, change)

    def record_success(self, lane_id: str, message: str = "success") -> None:
        at, stored = timestamp(self._clock()), status_message(message)
        self._recover(
            lane_id, "success", last_attempt_at=at, last_success_at=at, last_message=stored
        )

    def clear(self, lane_id: str) -> None:
        self._recover(lane_id, "cleared")

    def mark_notified(self, lane_id: str, at: str) -> None:
        self._update(lane_id, lambda lane, *_: lane.update(telegram_notified_at=at))

    def admit(
        self, lane_id: str, login: str, *, trial_seconds: float, claim: bool = True
    ) -> str | None:
        """None if the lane may run, or else the reason why not."""

        def decide(lane: Entry, _: list[Any], now: float) -> str | None:
            end = cooldown_end(lane, now)
            if end is None or lane.get("cooldown_login", login) != login:
                _end_cooldown(lane)
                return None
            cause = lane.get("cooldown_cause") or lane.get("warning_type")
            if now < end:
                return f"cooling down until {timestamp(end)} after {cause}"
            trial_end = parse_timestamp(lane.get("cooldown_trial_until"))
            if (
                trial_end
                and now < trial_end
                and not _is_future(lane.get("cooldown_trial_from"), now)
            ):
                return (
                    f"cooling down until its trial run ends, by {timestamp(trial_end)}, "
                    f"after {cause}"
                )
            lane["cooldown_trial_from"] = timestamp(now)
            lane["cooldown_trial_until"] = timestamp(now + trial_seconds)
            return None

        seen = self._entry(lane_id)
        if cooldown_end(seen) is None:
            return None
        refusal = decide(seen, [], self._clock())
        # It is decided again under the lock, where only one of several callers gets the trial.
        return refusal if refusal or not claim else self._update(lane_id, decide)

    def release_trial(self, lane_id: str) -> None:
        if "cooldown_trial_until" in self._entry(lane_id):
            self._update(lane_id, lambda lane, *_: lane.pop("cooldown_trial_until", None))

    def end_cooldown(self, lane_id: str) -> None:
        """Its warning stays until the lane succeeds."""
        if cooldown_end(self._entry(lane_id)) is not None:
            self._update(lane_id, lambda lane, *_: _end_cooldown(lane))

    def end_cooldowns_of_old_logins(self, login_of: Callable[[str], str]) -> None:
        """End each cooldown that began under another login than its lane has now."""
        status = self._file.read(shared=True)[0]
        for lane_id in status["lanes"]:
            lane = lane_entry(status, lane_id)
            login = lane.get("cooldown_login")
            if login and cooldown_end(lane) and login != login_of(lane_id):
                self._update(lane_id, _note_new_login)

    def _entry(self, lane_id: str) -> Entry:
        return dict(lane_entry(self._file.read(shared=True)[0], lane_id))

    def _recover(self, lane_id: str, last_status: str, **fields: str) -> None:
        def change(lane: Entry, warnings: list[Any], _: float) -> None:
            lane.update(fields, last_status=last_status, warning_active=False, warning_type=None)
            _end_cooldown(lane)
            _drop_warnings(warnings, lane=lane_id)

        self._update(lane_id, change)

    def _update(self, lane_id: str, change: Update[T]) -> T:
        config = load_lane_config(self._places)
        identity = _identity(config, lane_id)

        def change_file(status: dict[str, Any]) -> T:
            now = self._clock()
            status.setdefault("schema_version", 1)
            status.update(enabled=config.enabled, updated_at=timestamp(now))
            lane = status["lanes"][lane_id] = lane_entry(status, lane_id) | identity
            return change(lane, status["warnings"], now)

        return self._file.update(change_file, wait=self._waits)


def _identity(config: LaneConfig, lane_id: str) -> Entry:
    name, provider, model = split_lane_id(lane_id, model_optional=True)
    entry: Entry = {"configured": False, "enabled": False}
    entry.update(agent=name, provider=provider, model=model)
    if panel := config.panels.get(name):
        entry["trigger"] = panel.trigger
        for lane in panel.lanes:
            if lane.lane_id == lane_id:
                entry.update(configured=True, enabled=panel.enabled and lane.enabled)
    return entry


def _end_cooldown(lane: Entry) -> None:
    for field in _COOLDOWN_FIELDS:
        lane.pop(field, None)


def _note_new_login(lane: Entry, *_: object) -> None:
    _end_cooldown(lane)
    lane["new_login"] = True


def _drop_warnings(warnings: list[Any], **matching: str) -> None:
    warnings[:] = [
        warning
        for warning in warnings
        if not (isinstance(warning, dict) and matching.items() <= warning.items())
    ]
