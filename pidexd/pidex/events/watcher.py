"""Notice which event files have news. A notification is a hint; a periodic scan is the truth."""

import contextlib
import logging
import os
import stat
import time
from collections.abc import Callable, Iterable

import anyio
import anyio.to_thread
import structlog
from anyio.abc import TaskStatus
from watchfiles import awatch

from pidexd.pidex.events.follower import Follower
from pidexd.source.base import is_within

# watchfiles looks for notifications on this timer. A row waits one or two steps, and every step
# wakes an idle daemon, so the value trades delay against idle processor time.
_NOTIFY_STEP_MS = 24
_RETRY_SECONDS = 1.0
_TICK_SECONDS_UNWATCHED = 0.25
_SCAN_SECONDS = 2.0
# However many old files there are, scanning takes at most this share of a core.
_SCAN_SHARE = 0.001
_SCAN_SHARE_UNWATCHED = 0.003

Layout = list[tuple[str, int]]

log = structlog.get_logger()
logging.getLogger("watchfiles").setLevel(logging.WARNING)


class Watcher:
    def __init__(self, follower: Follower, folders: Callable[[], list[str]]) -> None:
        self._follower = follower
        self._folders = folders
        self._reading = anyio.Lock(fast_acquire=True)
        self._notified = False
        self._catching_up = True

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Has started once the rows written while the daemon was down have been acted on."""
        await self._follower.load()
        while True:
            await self._watch(await anyio.to_thread.run_sync(self._layout), task_status)

    async def read_news_of(self, pipeline_id: str) -> None:
        """Act on the rows in that pipeline's own file now, without waiting to be told of them."""
        for folder in await anyio.to_thread.run_sync(self._folders):
            news = await anyio.to_thread.run_sync(self._news_under, folder, f"{pipeline_id}.jsonl")
            await self._follow(news, folder)

    async def _watch(self, layout: Layout, task_status: TaskStatus[None]) -> None:
        """Watch until a folder is added, removed or made anew."""
        present = [folder for folder, inode in layout if inode]
        # awatch waits in a thread, which a cancellation does not reach.
        stop = anyio.Event()
        async with anyio.create_task_group() as watching:
            try:
                await watching.start(self._listen, present, stop)
                pause = await self._scan()
                if self._catching_up:
                    self._catching_up = False
                    task_status.started()
                await self._scan_while_unchanged(layout, pause)
                # The lock keeps the cancellation from falling in the middle of a row.
                async with self._reading:
                    watching.cancel_scope.cancel()
            finally:
                stop.set()

    async def _scan_while_unchanged(self, layout: Layout, pause: float) -> None:
        due = anyio.current_time() + pause
        complete = all(inode for _, inode in layout)
        while await anyio.to_thread.run_sync(self._layout) == layout:
            if anyio.current_time() >= due:
                pause = await self._scan()
                due = anyio.current_time() + pause
            if self._follower.has_postponed():
                async with self._reading:
                    await self._follower.retry()
            if not (complete and self._notified):
                await anyio.sleep(_TICK_SECONDS_UNWATCHED)
            elif self._follower.has_postponed():
                await anyio.sleep(_RETRY_SECONDS)
            else:
                await anyio.sleep(_SCAN_SECONDS)

    def _layout(self) -> Layout:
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
                debounce=1,
                rust_timeout=60_000,
                ignore_permission_denied=True,
            ):
                paths = {path for _, path in changes}
                for folder in folders:
                    news = await anyio.to_thread.run_sync(self._news_among, paths, folder)
                    await self._follow(news, folder)
        except (OSError, RuntimeError) as error:
            self._notified = False
            log.warning("events.polling", message=f"no notifications, so scanning often: {error}")

    def _news_among(self, paths: Iterable[str], folder: str) -> list[str]:
        news = []
        for path in sorted(path for path in paths if is_within(path, folder)):
            # A file that is written into a new folder at once may come before the folder's watch.
            if os.path.isdir(path) and not os.path.islink(path):
                news += self._news_under(path)
            elif self._has_news(path):
                news.append(path)
        return news

    async def _scan(self) -> float:
        """Returns how long to pause before the next one."""
        spent = 0.0

        def timed_news(folder: str) -> list[str]:
            nonlocal spent
            began = time.thread_time()
            news = self._news_under(folder)
            spent += time.thread_time() - began
            return news

        for folder in await anyio.to_thread.run_sync(self._folders):
            news = await anyio.to_thread.run_sync(timed_news, folder)
            if not self._follower.knows(folder):
                async with self._reading:
                    await self._follower.skip_history(folder, news)
                # What was written meanwhile may have been announced before the folder was known.
                news = await anyio.to_thread.run_sync(self._news_under, folder)
            await self._follow(news, folder)
        if self._notified:
            return max(_SCAN_SECONDS, spent / _SCAN_SHARE)
        return spent / _SCAN_SHARE_UNWATCHED

    def _news_under(self, top: str, name: str | None = None) -> list[str]:
        news, folders = [], [top]
        for folder in folders:
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif name in (None, entry.name) and self._has_news(entry.path):
                        news.append(entry.path)
        return sorted(news)

    def _has_news(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        # A hidden file is a writer's temporary copy, which is read once it has been renamed.
        if not name.lower().endswith(".jsonl") or name.startswith("."):
            return False
        try:
            info = os.stat(path)
        except OSError:
            return False
        return stat.S_ISREG(info.st_mode) and self._follower.has_news(path, info)

    async def _follow(self, paths: list[str], folder: str) -> None:
        late = self._catching_up
        for path in paths:
            async with self._reading:
                if self._follower.knows(folder):
                    await self._follower.follow(path, folder, late=late)
