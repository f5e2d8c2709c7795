"""Act once on each new row of an event file."""

import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Callable, Iterable

import anyio
import anyio.lowlevel
import structlog

from pidexd.config.settings import Settings
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.text import display_path
from pidexd.store.event_files import EventFiles
from pidexd.triggers import rows, tail
from pidexd.triggers.interpreter import Interpreter
from pidexd.triggers.rows import Row, read_row
from pidexd.triggers.tail import Batch, Cursor, Line, LineNumbers

# A full queue, a failing disk and a stopping daemon pass; the row is then tried again.
_PASSING_STATUSES = (429, 503)

log = structlog.get_logger()


def _encode(cursor: Cursor) -> str:
    return json.dumps(dataclasses.astuple(cursor))


class Follower:
    def __init__(
        self, store: EventFiles, interpreter: Interpreter, settings: Callable[[], Settings]
    ) -> None:
        self._store = store
        self._interpreter = interpreter
        self._settings = settings
        self._cursors = {path: Cursor(*json.loads(text)) for path, text in store.cursors().items()}
        self._troubles: dict[str, str] = {}

    def knows(self, folder: str) -> bool:
        return self._store.first_seen(folder) is not None

    async def skip_history(self, folder: str, paths: Iterable[str]) -> None:
        """The first time that a folder is watched, what is already in it is history."""
        if self.knows(folder):
            return
        skipped = {}
        for path in paths:
            with contextlib.suppress(OSError):
                skipped[path] = self._cursors.setdefault(path, tail.skip_history(path))
        await self._store.begin_watching(folder, {p: _encode(c) for p, c in skipped.items()})

    def has_news(self, path: str, info: os.stat_result) -> bool:
        cursor = self._cursors.get(path)
        return cursor is None or cursor.seen != tail.stamp(info)

    async def follow(self, path: str, folder: str, *, late: bool) -> None:
        """`late` says that the rows were written while the daemon was down."""
        try:
            while await self._follow_one_batch(path, folder, late):
                await anyio.lowlevel.checkpoint()
            self._troubles.pop(path, None)
        except FileNotFoundError:
            return
        except (OSError, PidexdError) as error:
            if self._troubles.get(path) != str(error):
                self._troubles[path] = str(error)
                log.error("events.postponed", file=display_path(path), message=str(error))

    async def _follow_one_batch(self, path: str, folder: str, late: bool) -> bool:
        cursor = self._cursors.get(path) or self._cursor_before_a_rename(path)
        batch = tail.read_batch(path, cursor, self._settings().limits.row_kb * 1024)
        if batch.lines and not batch.rewound and 0 < cursor.history == cursor.offset:
            await self._learn_from_history(path, cursor.history)
        found = await self._parse(path, batch)
        if batch.rewound and cursor.history:
            since = self._store.first_seen(folder) or 0
            found = [(line, row) for line, row in found if (row.time or since) >= since]
        met = await self._act(path, batch, found, late)
        await self._store.advance(path, _encode(batch.cursor), met, rewound=batch.rewound)
        self._cursors[path] = batch.cursor
        return batch.more

    def _cursor_before_a_rename(self, path: str) -> Cursor:
        inode = os.stat(path).st_ino
        return next((c for c in self._cursors.values() if c.inode == inode and c.history), Cursor())

    async def _parse(self, path: str, batch: Batch) -> list[tuple[Line, Row]]:
        found, numbers = [], LineNumbers(path)
        for index, line in enumerate(batch.lines, 1):
            try:
                if line.text is None:
                    limit = self._settings().limits.row_kb
                    raise UsageError(f"the row is longer than {limit:,} KiB (limits.row_kb)")
                if row := read_row(line.text, path):
                    found.append((line, row))
            except UsageError as error:
                _log_bad_row(path, numbers.at(line.start), error)
            if index % 200 == 0:
                await anyio.lowlevel.checkpoint()
        return found

    async def _act(
        self, path: str, batch: Batch, found: list[tuple[Line, Row]], late: bool
    ) -> dict[str, int]:
        ends = {row.pipeline: line.start for line, row in found if row.type in rows.ENDINGS}
        newest = {row.pipeline: min(row.time or batch.modified, batch.modified) for _, row in found}
        stale_before = time.time() - self._settings().stale_after_hours * 3600 if late else 0
        numbers = LineNumbers(path)
        met: dict[str, int] = {}
        for line, row in found:
            before = 0 if batch.rewound else self._store.times_met(path, row.digest)
            occurrence = met[row.digest] = met.get(row.digest, before) + 1
            has_ended = line.start < ends.get(row.pipeline, 0)
            if has_ended or occurrence <= self._store.times_acted(row.digest):
                continue
            pipeline = None
            try:
                pipeline = await self._interpreter.act(
                    row,
                    key=f"row:{row.digest}:{occurrence}",
                    late=late,
                    may_start=newest[row.pipeline] >= stale_before,
                )
            except Exception as error:
                if isinstance(error, PidexdError) and error.status in _PASSING_STATUSES:
                    raise
                _log_bad_row(path, numbers.at(line.start), error)
            await self._store.mark_acted(path, row.digest, occurrence, pipeline)
            await anyio.lowlevel.checkpoint()
        return met

    async def _learn_from_history(self, path: str, length: int) -> None:
        """A pipeline that began before the first start still has its words and its plan."""
        for text in tail.read_history(path, length):
            with contextlib.suppress(UsageError):
                row = read_row(text, path)
                if row and (row.type == rows.STARTED or row.actor in rows.AUTHORS):
                    pipeline = await self._interpreter.act(row, key="", late=True, may_start=False)
                    if pipeline:
                        await self._store.remember(pipeline)


def _log_bad_row(path: str, number: int, error: Exception) -> None:
    log.warning("events.bad-row", file=display_path(path), line=number, message=str(error))
