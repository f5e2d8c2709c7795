"""Act once on each new row of an event file."""

import contextlib
import functools
import json
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import anyio.lowlevel
import structlog
from anyio.to_thread import run_sync

from pidexd.config.settings import Settings
from pidexd.core.errors import TRY_AGAIN, PidexdError, StorageError, UsageError
from pidexd.core.text import display_path
from pidexd.engine.engine import QUEUE_FULL
from pidexd.engine.store.event_files import EventFiles
from pidexd.pidex.events import rows, tail
from pidexd.pidex.events.interpreter import Interpreter
from pidexd.pidex.events.rows import Row, read_row
from pidexd.pidex.events.tail import Batch, Cursor, Line, LineNumbers

_MOST_BAD_ROWS_LOGGED = 100

log = structlog.get_logger()


@dataclass(frozen=True)
class _Postponed:
    folder: str
    late: bool
    reason: str
    code: str | None


@dataclass
class _Reading:
    """One pass over a batch."""

    path: str
    batch: Batch
    late: bool
    # How often each row has come since the top of the file.
    met: dict[str, int] = field(default_factory=dict)
    faults: list[tuple[Line, str]] = field(default_factory=list)
    # The row that has to wait, and why.
    held_up: tuple[Line, PidexdError] | None = None


def _encode(cursor: Cursor) -> str:
    return json.dumps(cursor)


class Follower:
    def __init__(
        self, store: EventFiles, interpreter: Interpreter, settings: Callable[[], Settings]
    ) -> None:
        self._store = store
        self._interpreter = interpreter
        self._settings = settings
        self._cursors: dict[str, Cursor] = {}
        self._postponed: dict[str, _Postponed] = {}
        self._first_seen: dict[str, float] = {}

    async def load(self) -> None:
        for path, text in (await self._store.cursors()).items():
            self._cursors[path] = Cursor(*json.loads(text))
        self._first_seen = await self._store.watched_since()

    def knows(self, folder: str) -> bool:
        return folder in self._first_seen

    async def skip_history(self, folder: str, paths: Iterable[str]) -> None:
        """The first time that a folder is watched, what is already in it is history."""

        def skip() -> dict[str, str]:
            skipped = {}
            for path in paths:
                if path not in self._cursors:
                    with contextlib.suppress(FileNotFoundError):
                        self._cursors[path] = tail.skip_history(path)
                if path in self._cursors:
                    skipped[path] = _encode(self._cursors[path])
            return skipped

        now = time.time()
        try:
            await self._store.begin_watching(folder, now, await run_sync(skip))
        except StorageError as error:
            log.error("events.postponed", file=display_path(folder), message=error.message)
        else:
            self._first_seen[folder] = now

    def has_news(self, path: str, info: os.stat_result) -> bool:
        cursor = self._cursors.get(path)
        return cursor is None or cursor.seen != tail.stamp(info)

    def has_postponed(self) -> bool:
        return bool(self._postponed)

    async def retry(self) -> None:
        """Stops at a full queue, since every other file would do its work only to be refused."""
        for path, postponed in list(self._postponed.items()):
            await self.follow(path, postponed.folder, late=postponed.late)
            if path in self._postponed and self._postponed[path].code == QUEUE_FULL:
                return

    async def follow(self, path: str, folder: str, *, late: bool) -> None:
        """`late` says that the rows were written while the daemon was down."""
        before = self._postponed.get(path)
        late = before.late if before else late
        try:
            while await self._follow_one_batch(path, folder, late):
                await anyio.lowlevel.checkpoint()
        except FileNotFoundError:
            pass
        except (OSError, PidexdError) as error:
            code = error.code if isinstance(error, PidexdError) else None
            self._postponed[path] = _Postponed(folder, late, str(error), code)
            if not before or before.reason != str(error):
                log.error("events.postponed", file=display_path(path), message=str(error))
            return
        self._postponed.pop(path, None)

    async def _follow_one_batch(self, path: str, folder: str, late: bool) -> bool:
        cursor = self._cursors.get(path) or await run_sync(self._cursor_before_a_rename, path)
        row_kb = self._settings().limits.row_kb
        batch = await run_sync(tail.read_batch, path, cursor, row_kb * 1024)
        if batch.lines and not batch.rewound and 0 < cursor.history == cursor.offset:
            await self._learn_from_history(path, cursor.history)
        reading = _Reading(path, batch, late)
        found = await run_sync(_parse, reading, row_kb)
        if batch.cursor.history == tail.SOMEWHERE:
            since = self._first_seen[folder]
            found = [(line, row) for line, row in found if (row.time or since) >= since]
        await self._act(reading, found)
        cursor = batch.cursor
        if reading.held_up:
            cursor = await run_sync(tail.back_to, path, cursor, reading.held_up[0])
        await self._store.advance(path, _encode(cursor), reading.met, rewound=batch.rewound)
        self._cursors[path] = cursor
        await _log_faults(path, [f for f in reading.faults if f[0].start < cursor.offset])
        if reading.held_up:
            raise reading.held_up[1]
        return batch.more

    def _cursor_before_a_rename(self, path: str) -> Cursor:
        """A renamed file keeps its cursor, so that the rows that it skipped stay skipped."""
        inode = os.stat(path).st_ino
        for cursor in self._cursors.values():
            if cursor.inode == inode and cursor.history and tail.still_fits(path, cursor):
                return cursor
        return Cursor()

    async def _act(self, reading: _Reading, found: list[tuple[Line, Row]]) -> None:
        path, batch = reading.path, reading.batch
        ends = {row.pipeline: line.start for line, row in found if row.type in rows.ENDINGS}
        stale_before = time.time() - self._settings().stale_after_hours * 3600
        # A row that is seen being written is new, whatever its writer's clock says.
        alive = {
            row.pipeline
            for _, row in found
            if batch.modified >= stale_before
            and (not reading.late or (row.time or stale_before) >= stale_before)
        }
        for line, row in found:
            before = 0 if batch.rewound else await self._store.times_met(path, row.digest)
            occurrence = reading.met.get(row.digest, before) + 1
            has_ended = line.start < ends.get(row.pipeline, 0)
            if not has_ended and occurrence > await self._store.times_acted(row.digest):
                try:
                    await self._act_once(reading, line, row, occurrence, row.pipeline in alive)
                except PidexdError as error:
                    reading.held_up = line, error
                    return
            reading.met[row.digest] = occurrence

    async def _act_once(
        self, reading: _Reading, line: Line, row: Row, occurrence: int, alive: bool
    ) -> None:
        """Raises only temporary errors. The key prevents a second run after a crash."""
        pipeline, key = None, f"row:{row.digest}:{occurrence}"
        late = reading.late or not alive
        try:
            pipeline = await self._interpreter.act(row, key=key, late=late, alive=alive)
        except Exception as error:
            if isinstance(error, PidexdError) and error.status == TRY_AGAIN:
                raise
            reading.faults.append((line, str(error)))
        await self._store.mark_acted(reading.path, row.digest, occurrence, pipeline)
        await anyio.lowlevel.checkpoint()

    async def _learn_from_history(self, path: str, length: int) -> None:
        """A pipeline that began before the first start still has its words and its plan."""
        for row in await run_sync(_open_pipelines_rows, path, length):
            if pipeline := await self._interpreter.act(row, key="", late=True, alive=False):
                await self._store.remember(pipeline)


def _parse(reading: _Reading, row_kb: int) -> list[tuple[Line, Row]]:
    found = []
    start = functools.cache(lambda: _start_row(reading.path, reading.batch.cursor.offset))
    for line in reading.batch.lines:
        try:
            if line.text is None:
                raise UsageError(f"the row is longer than {row_kb:,} KiB (limits.row_kb)")
            if row := read_row(line.text, reading.path, start):
                found.append((line, row))
        except UsageError as error:
            reading.faults.append((line, error.message))
    return found


def _start_row(path: str, length: int) -> Row | None:
    for text in tail.read_history(path, length):
        with contextlib.suppress(UsageError):
            if (row := read_row(text, path)) and row.type == rows.STARTED:
                return row
    return None


def _open_pipelines_rows(path: str, length: int) -> list[Row]:
    """The skipped rows that give the task and the inputs of pipelines that have not ended."""
    by_pipeline: dict[tuple[str, str], list[Row]] = {}
    for text in tail.read_history(path, length):
        with contextlib.suppress(UsageError):
            row = read_row(text, path)
            if row and row.type in rows.ENDINGS:
                by_pipeline.pop(row.pipeline, None)
            elif row and (row.type == rows.STARTED or row.actor in rows.AUTHORS):
                by_pipeline.setdefault(row.pipeline, []).append(row)
    return [row for kept in by_pipeline.values() for row in kept]


async def _log_faults(path: str, faults: list[tuple[Line, str]]) -> None:
    numbers, file = LineNumbers(path), display_path(path)
    faults.sort(key=lambda fault: fault[0].start)
    for line, message in faults[:_MOST_BAD_ROWS_LOGGED]:
        number = await run_sync(numbers.at, line.start)
        log.warning("events.bad-row", file=file, line=number, message=message)
    if unlogged := len(faults[_MOST_BAD_ROWS_LOGGED:]):
        log.warning("events.bad-rows", file=file, message=f"and {unlogged:,} more bad rows")
