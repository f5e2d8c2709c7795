"""What a daemon and a one-off command share: services that come up, and a socket in front."""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import AsyncIterator
from typing import Any

import anyio
from aiohttp import web
from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import SettingsFile
from pidexd.core.redact import remember_environment
from pidexd.core.tasks import shielded
from pidexd.engine.store.database import Database
from pidexd.execution.fence import kernel
from pidexd.health.alerts.credentials import load_credentials
from pidexd.server.logs import configure_logging
from pidexd.server.services import Services
from pidexd.server.wiring import wire


@contextlib.asynccontextmanager
async def running_services(
    places: Places, settings: SettingsFile, owner: str | None
) -> AsyncIterator[Services]:
    # Both make secrets known to the redactor before the first log line is written.
    remember_environment(os.environ)
    await run_sync(load_credentials)
    # Keeps the user's other processes, lanes above all, out of this one's environment and memory.
    kernel.prctl(kernel.DUMPABLE, 0)
    # A command may run other event loops, and each of them would take this watcher over.
    if owner is None:
        _watch_children_without_threads()
    asyncio.get_running_loop().set_exception_handler(_report_unless_unread_input)
    database = await run_sync(lambda: Database(places.database, restores=owner is None))
    with contextlib.closing(database):
        configure_logging(places.log_file, settings.current().log_level, to_stderr=owner is None)
        async with anyio.create_task_group() as runs:
            services = wire(places, settings, database, runs, owner)
            try:
                yield services
            finally:
                await shielded(services.engine.abandon())


@contextlib.asynccontextmanager
async def serving(app: web.Application, listener: socket.socket) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2, handler_cancellation=True)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        yield
    finally:
        await shielded(runner.cleanup())


def _watch_children_without_threads() -> None:
    """Python 3.11 would start a thread for each lane; later versions do this by themselves."""
    if sys.version_info < (3, 12):
        with contextlib.suppress(OSError, AttributeError):
            os.close(os.pidfd_open(os.getpid()))
            watcher = asyncio.PidfdChildWatcher()
            watcher.attach_loop(asyncio.get_running_loop())
            asyncio.set_child_watcher(watcher)


def _report_unless_unread_input(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A program need not read its input, but Python 3.11 reports that as a lost exception."""
    if not ("future" in context and isinstance(context.get("exception"), BrokenPipeError)):
        loop.default_exception_handler(context)
