"""What a daemon and a one-off command share: bringing the services up, and down again."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from typing import Any

import anyio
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


@contextlib.asynccontextmanager
async def running_services(
    places: Places, settings: SettingsFile, owner: str | None
) -> AsyncIterator[Services]:
    # Both make secrets known to the redactor before the first log line is written.
    remember_environment(os.environ)
    await run_sync(load_credentials)
    # Keeps the user's other processes, lanes above all, out of this one's environment and memory.
    kernel.prctl(kernel.DUMPABLE, 0)
    asyncio.get_running_loop().set_exception_handler(_report_unless_unread_input)
    database = await run_sync(lambda: Database(places.database, restores=owner is None))
    with contextlib.closing(database):
        configure_logging(places.log_file, settings.current().log_level, to_stderr=owner is None)
        async with anyio.create_task_group() as runs:
            services = Services(places, settings, database, runs, owner)
            try:
                yield services
            finally:
                await shielded(services.engine.abandon())


def _report_unless_unread_input(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A program need not read its input, but Python 3.11 reports that as a lost exception."""
    if not ("future" in context and isinstance(context.get("exception"), BrokenPipeError)):
        loop.default_exception_handler(context)
