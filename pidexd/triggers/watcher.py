"""Notice which event files have news. A notification is a hint; a periodic scan is the truth."""

import contextlib
import logging
import os
import stat
from collections.abc import Callable, Iterator

import anyio
import anyio.to_thread
import structlog
from anyio.abc import TaskStatus
from watchfiles import awatch

from pidexd.core.errors import StorageError
from pidexd.triggers.follower import Follower

# A row waits one or two of these. Each is also a wake-up of an idle daemon.
_NOTIFY_STEP_MS = 10
_SCAN_SECONDS = 2.0
_SCAN_SECONDS_UNWATCHED = 0.25
# However many old files there are, scanning takes at most this share of the time.
_SCAN_SHARE = 0.001

log = structlog.get_logger()
logging.getLogger("watchfiles").setLevel(logging.WARNING)


def event_files(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for parent, _, names in os.walk(folder):
        for name in sorted(names):
            if info := _event_file(f"{parent}/{name}"):
                yield f"{parent}/{name}", info


def _event_file(path: str) -> os.stat_result | None:
    name = os.path.basename(path)
    # A hidden one is somebody's draft, about to be renamed.
    if name.lower().endswith(".jsonl") and not name.startswith("."):
        with contextlib.suppress(OSError):
            info = os.stat(path)
            return info if stat.S_ISREG(info.st_mode) else None
    return None


class Watcher:
    def __init__(self, follower: Follower, folders: Callable[[], list[str]]) -> None:
        self._follower = follower
        self._folders = folders
        self._reading = anyio.Lock(fast_acquire=True)
        self._notified = False
        self._catching_up = True

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Has started once the rows written while the daemon was down have been acted on."""
        while True:
            layout = self._layout()
            # awatch waits in a thread, which a cancellation does not reach.
            stop = anyio.Event()
            async with anyio.create_task_group() as watching:
                try:
                    await watching.start(self._listen, [p for p, inode in layout if inode], stop)
                    pause = await self._scan()
                    if self._catching_up:
                        self._catching_up = False
                        task_status.started()
                    await self._scan_while_unchanged(layout, pause)
                finally:
                    stop.set()

    async def _scan_while_unchanged(self, layout: list[tuple[str, int]], pause: float) -> None:
        due = anyio.current_time() + pause
        complete = all(inode for _, inode in layout)
        while self._layout() == layout:
            if anyio.current_time() >= due:
                due = anyio.current_time() + await self._scan()
            await anyio.sleep(1 if complete and self._notified else _SCAN_SECONDS_UNWATCHED)

    def _layout(self) -> list[tuple[str, int]]:
        """Each folder and its inode, or 0. A folder that is made anew needs a new watch."""
        layout = []
        for folder in self._folders():
            try:
                layout.append((folder, os.stat(folder).st_ino))
            except OSError:
                layout.append((folder, 0))
        return layout

    async def _listen(
        self, folders: list[str], stop: anyio.Event, *, task_status: TaskStatus[None]
    ) -> None:
        # awatch sets up its watch before it first yields, and so before the starter goes on.
        task_status.started()
        self._notified = True
        if not folders:
            return
        try:
            async for changes in awatch(
                *folders,
                watch_filter=None,
                stop_event=stop,
                step=_NOTIFY_STEP_MS,
                debounce=5 * _NOTIFY_STEP_MS,
                rust_timeout=60_000,
                ignore_permission_denied=True,
            ):
                for path in sorted({path for _, path in changes}):
                    await self._look_at(path, folders)
        except (OSError, RuntimeError) as error:
            self._notified = False
            log.warning("events.polling", message=f"no notifications, so scanning often: {error}")

    async def _look_at(self, path: str, folders: list[str]) -> None:
        folder = next((top for top in folders if path.startswith(top)), folders[0])
        # Files written into a new folder at once may come before its watch does.
        found = event_files(path) if os.path.isdir(path) else [(path, _event_file(path))]
        for file, info in found:
            if info and self._follower.has_news(file, info):
                await self._follow(file, folder)

    async def _scan(self) -> float:
        """Returns how long to pause before the next one."""
        spent = 0.0
        for folder in self._folders():
            began = anyio.current_time()
            files = await anyio.to_thread.run_sync(dict, event_files(folder))
            spent += anyio.current_time() - began
            try:
                await self._follower.skip_history(folder, files)
            except StorageError as error:
                log.error("events.postponed", folder=folder, message=error.message)
            for path, info in files.items():
                if self._follower.has_news(path, info):
                    await self._follow(path, folder)
        shortest = _SCAN_SECONDS if self._notified else _SCAN_SECONDS_UNWATCHED
        return min(60, max(shortest, spent / _SCAN_SHARE))

    async def _follow(self, path: str, folder: str) -> None:
        async with self._reading:
            if self._follower.knows(folder):
                await self._follower.follow(path, folder, late=self._catching_up)
