"""The daemon from start to stop."""

import contextlib
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator

import anyio
import structlog
from anyio.to_thread import run_sync

from pidexd import __version__
from pidexd.config.lanes import load_lane_config
from pidexd.config.places import Places
from pidexd.config.settings import SettingsFile
from pidexd.core.errors import PidexdError
from pidexd.engine.engine import first_cause
from pidexd.execution.scratch import scratch_for
from pidexd.server import systemd
from pidexd.server.api.app import serving_socket
from pidexd.server.dashboard.serving import serving_dashboard
from pidexd.server.lifetime import running_services
from pidexd.server.listener import activated_or_own_socket, sole_daemon
from pidexd.server.logs import configure_logging
from pidexd.server.retention import prune_forever
from pidexd.server.services import Services
from pidexd.server.upkeep import keep_up_forever
from pidexd.server.wiring import wire_watcher

_OPEN_FILES = 8192
# For what follows the drain: storing the runs, and closing the sockets.
_CLOSING_SECONDS = 15
# While a thread computes, each system call on the event loop waits this long to get the GIL back.
# One request makes about a hundred, so Python's own 5 ms would hold it up for half a second.
_THREAD_SWITCH_SECONDS = 0.0005

log = structlog.get_logger()


def serve(places: Places) -> None:
    settings = SettingsFile(places)
    _allow_enough_open_files()
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    # Both come first: a daemon that is refused must have read no event and touched no run.
    with sole_daemon(places), activated_or_own_socket(places) as listener:
        try:
            anyio.run(_serve, places, settings, listener)
        except BaseExceptionGroup as group:
            raise first_cause(group) from None


async def _serve(places: Places, settings: SettingsFile, listener: socket.socket) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with contextlib.AsyncExitStack() as stack:
            services = await stack.enter_async_context(running_services(places, settings, None))
            # Built now, so that the metrics count from the first event.
            _ = services.workers
            side = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(side.cancel_scope.cancel)
            side.start_soon(systemd.feed_watchdog, name="watchdog")

            # Rows come before runs resume, so that a pipeline that has ended is not reviewed.
            await services.engine.load_unfinished()
            services.watcher = wire_watcher(services)
            await side.start(services.watcher.run, name="event files")
            await stack.enter_async_context(serving_dashboard(services))
            await stack.enter_async_context(serving_socket(services, listener))
            services.engine.start()
            side.start_soon(services.alerts.deliver_forever, name="alerts")
            side.start_soon(prune_forever, services, name="retention")
            side.start_soon(keep_up_forever, services, name="upkeep")
            await _report_set_up(services)
            log.info("daemon.ready", version=__version__, socket=places.socket, state=places.state)
            systemd.notify("READY=1")

            await _until_told_to_stop(signals, services)
            await _drain(signals, services)
    log.info("daemon.stopped")


async def _until_told_to_stop(signals: AsyncIterator[signal.Signals], services: Services) -> None:
    async for number in signals:
        if number != signal.SIGHUP:
            return
        systemd.notify_reloading()
        settings = await services.settings.refresh()
        services.scheduler.resize(settings.max_concurrency)
        configure_logging(services.places.log_file, settings.log_level, to_stderr=True)
        services.workers.fences.forget()
        await _report_set_up(services)
        log.info("daemon.reloaded")
        systemd.notify("READY=1")


async def _drain(signals: AsyncIterator[signal.Signals], services: Services) -> None:
    """Running lanes get a bounded time to finish. A second stop ends the wait."""
    settings = await services.settings.refresh()
    seconds = settings.drain_seconds
    systemd.notify_stopping(seconds + settings.kill_grace_seconds + _CLOSING_SECONDS)
    log.info("daemon.stopping", running_lanes=services.scheduler.running, drain_seconds=seconds)
    services.engine.stopping = True
    with anyio.move_on_after(seconds):
        async with anyio.create_task_group() as waits:

            async def until_told_again() -> None:
                # A reload, or a terminal that closes, is no reason to give up paid work.
                while await anext(signals) == signal.SIGHUP:
                    continue
                waits.cancel_scope.cancel()

            waits.start_soon(until_told_again)
            await services.scheduler.drain()
            await services.engine.settle()
            waits.cancel_scope.cancel()
    await services.engine.abandon()
    services.engine.journal.published.fire()


async def _report_set_up(services: Services) -> None:
    settings = await services.settings.refresh()
    lane_config = await run_sync(load_lane_config, services.places)
    for error in filter(None, [services.settings.error, *lane_config.errors]):
        log.error("config.invalid", message=error)
    if settings.fence != "auto":
        try:
            scratch = await run_sync(scratch_for, None, services.places, settings)
            await services.workers.fences.choose(settings.fence, scratch)
        except PidexdError as error:
            log.error("fence.unavailable", message=f"{error.message}; every run will be blocked")


def _allow_enough_open_files() -> None:
    """A lane takes four, and systemd's usual limit of 1,024 would not cover 256 lanes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard), hard))
