"""How far each event file has been read, and which rows have been acted on."""

import os
import sqlite3
import time
from collections.abc import Mapping

import anyio.to_thread

from pidexd.engine.store.database import Database
from pidexd.engine.store.pipelines import PipelineRecord, Pipelines


class EventFiles:
    """Two equal rows in one file are two events; the same row met again after a rewrite is one."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def cursors(self) -> dict[str, str]:
        rows = await self._database.query("SELECT path, cursor FROM event_files")
        return {os.fsdecode(path): cursor for path, cursor in rows}

    async def watched_since(self) -> dict[str, float]:
        rows = await self._database.query(
            "SELECT key, value FROM facts WHERE key GLOB 'watching:*'"
        )
        return {key.partition(":")[2]: float(since) for key, since in rows}

    async def begin_watching(self, folder: str, now: float, cursors: Mapping[str, str]) -> None:
        def change(connection: sqlite3.Connection) -> None:
            connection.executemany(
                "INSERT OR IGNORE INTO event_files VALUES (?, ?)",
                [(os.fsencode(path), cursor) for path, cursor in cursors.items()],
            )
            connection.execute("INSERT INTO facts VALUES (?, ?)", (f"watching:{folder}", str(now)))

        await self._database.write(change)

    async def times_acted(self, digest: str) -> int:
        rows = await self._database.query(
            "SELECT coalesce(max(acted), 0) FROM event_rows WHERE digest = ?", (digest,)
        )
        return int(rows[0][0])

    async def times_met(self, path: str, digest: str) -> int:
        """How often the row occurs before the file's stored cursor."""
        rows = await self._database.query(
            "SELECT met FROM event_rows WHERE path = ? AND digest = ?", (os.fsencode(path), digest)
        )
        return int(rows[0][0]) if rows else 0

    async def mark_acted(
        self, path: str, digest: str, occurrence: int, pipeline: PipelineRecord | None
    ) -> None:
        def change(connection: sqlite3.Connection) -> None:
            connection.execute(
                "INSERT INTO event_rows VALUES (?, ?, ?, 0, ?) ON CONFLICT (path, digest)"
                " DO UPDATE SET acted = excluded.acted, updated_at = excluded.updated_at",
                (os.fsencode(path), digest, occurrence, time.time()),
            )
            if pipeline:
                Pipelines.put(connection, pipeline)

        await self._database.write(change)

    async def remember(self, pipeline: PipelineRecord) -> None:
        await self._database.write(lambda connection: Pipelines.put(connection, pipeline))

    async def advance(
        self, path: str, cursor: str, met: Mapping[str, int], *, rewound: bool
    ) -> None:
        name = os.fsencode(path)

        def change(connection: sqlite3.Connection) -> None:
            if rewound:
                connection.execute("UPDATE event_rows SET met = 0 WHERE path = ?", (name,))
            connection.executemany(
                "INSERT INTO event_rows VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (path, digest) DO UPDATE SET met = excluded.met",
                [(name, digest, times, times, time.time()) for digest, times in met.items()],
            )
            connection.execute("INSERT OR REPLACE INTO event_files VALUES (?, ?)", (name, cursor))

        await self._database.write(change)

    async def prune(self, before: float) -> None:
        """A row is remembered while its file exists, since a rewrite would bring it back."""
        paths = [row[0] for row in await self._database.query("SELECT path FROM event_files")]
        gone = await anyio.to_thread.run_sync(_gone, paths)

        def change(connection: sqlite3.Connection) -> None:
            connection.executemany("DELETE FROM event_files WHERE path = ?", gone)
            connection.execute(
                "DELETE FROM event_rows WHERE updated_at < ?"
                " AND path NOT IN (SELECT path FROM event_files)",
                (before,),
            )

        await self._database.write(change)


def _gone(paths: list[bytes]) -> list[tuple[bytes]]:
    return [(path,) for path in paths if not os.path.exists(path)]
