"""One SQLite connection: its schema version, its transactions and its errors."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import structlog

from pidexd.core.errors import StorageError
from pidexd.core.files import LockedError
from pidexd.core.tasks import retry_while_locked, shielded
from pidexd.engine.store.recovery import inodes_of, restore

T = TypeVar("T")

MIGRATIONS = Path(__file__).with_name("migrations")
LOCK_TIMEOUT_SECONDS = 5.0
_LOCK_RETRY_SECONDS = 0.01
_SYNCHRONOUS = {True: "FULL", False: "NORMAL"}

log = structlog.get_logger()


class StateLostError(StorageError):
    pass


class Database:
    """Statements run in the database's own thread, in the order in which they were asked for.

    Opening and closing block, so an event loop has to do both in a worker thread.
    """

    def __init__(self, path: str, *, migrations: Path = MIGRATIONS, restores: bool = False) -> None:
        """Only the daemon `restores` a lost file, since two processes would undo each other."""
        self.path, self._migrations, self._restores = path, migrations, restores
        self._thread = ThreadPoolExecutor(1, "database")
        self._open()

    def _open(self) -> None:
        try:
            os.makedirs(os.path.dirname(self.path), mode=0o700, exist_ok=True)
            self._connection = sqlite3.connect(
                self.path, isolation_level=None, timeout=0, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"cannot open the database {self.path}: {error}") from None
        self._connection.row_factory = sqlite3.Row
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while True:
            try:
                self._prepare(sorted(self._migrations.glob("*.sql")))
                self._inodes = inodes_of(self.path)
                return
            except sqlite3.Error as error:
                failure = self._explain(error)
                if not isinstance(failure, LockedError) or time.monotonic() > deadline:
                    self._connection.close()
                    raise failure from None
                time.sleep(_LOCK_RETRY_SECONDS)

    def close(self) -> None:
        self._thread.shutdown()
        self._connection.close()

    async def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        return await self._call(lambda: self._connection.execute(sql, parameters).fetchall())

    async def write(
        self,
        change: Callable[[sqlite3.Connection], T],
        *,
        timeout: float = LOCK_TIMEOUT_SECONDS,
        durable: bool = False,
    ) -> T:
        """Run `change` in one transaction. It runs in a thread, so it must read no live record.

        Every commit survives a crash. A `durable` one is synced to the disk, together with all
        that came before it, so it also survives a power cut.
        """

        def attempt() -> T:
            self._verify()
            self._connection.execute(f"PRAGMA synchronous = {_SYNCHRONOUS[durable]}")
            return self._transact(change)

        return await retry_while_locked(lambda: self._call(attempt), timeout)

    async def verify(self) -> None:
        await self._call(self._verify)

    def _verify(self) -> None:
        """SQLite goes on writing to a deleted file, where all would be lost at the next start."""
        folder = os.path.dirname(self.path)
        try:
            inodes = inodes_of(self.path)
            if inodes == self._inodes:
                return
            if not self._restores or inodes[folder] != self._inodes[folder]:
                raise StateLostError(f"{self.path} was deleted or replaced while it was in use")
            log.error(
                "database.restored", message=restore(self._connection, self.path, self._inodes)
            )
        except OSError as error:
            raise StorageError(f"cannot restore the database {self.path}: {error}") from None
        self._open()

    async def execute(
        self, sql: str, parameters: Sequence[Any] = (), *, durable: bool = False
    ) -> int:
        """Write with one statement, and return how many rows it changed."""
        return await self.write(
            lambda connection: connection.execute(sql, parameters).rowcount, durable=durable
        )

    async def fact(self, key: str) -> str | None:
        rows = await self.query("SELECT value FROM facts WHERE key = ?", (key,))
        return str(rows[0]["value"]) if rows else None

    async def set_fact(self, key: str, value: str) -> None:
        await self.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (key, value))

    async def _call(self, statements: Callable[[], T]) -> T:
        # A cancelled caller still waits, since it has to know whether its write took place.
        try:
            return await shielded(asyncio.wrap_future(self._thread.submit(statements)))
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _transact(self, change: Callable[[sqlite3.Connection], T]) -> T:
        self._connection.execute("BEGIN IMMEDIATE")
        try:
            result = change(self._connection)
            self._connection.execute("COMMIT")
            return result
        finally:
            if self._connection.in_transaction:
                self._connection.execute("ROLLBACK")

    def _prepare(self, migrations: list[Path]) -> None:
        version = self._checked_version(len(migrations))
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
            self._connection.execute(f"PRAGMA {pragma}")
        if version < len(migrations):
            self._transact(lambda _: self._migrate(migrations))
        # The first read makes the write-ahead log's files.
        self._checked_version(len(migrations))

    def _checked_version(self, newest: int) -> int:
        version = int(self._connection.execute("PRAGMA user_version").fetchone()[0])
        if version > newest:
            raise StorageError(
                f"{self.path} has schema version {version}, from a newer pidexd; "
                f"this one reads up to version {newest}. Upgrade pidexd.",
                code="database-too-new",
            )
        return version

    def _migrate(self, migrations: list[Path]) -> None:
        # The version is read again under the lock, since another process may have migrated.
        for migration in migrations[self._checked_version(len(migrations)) :]:
            # executescript would commit, and a crash could then leave half a migration.
            statement = ""
            for line in migration.read_text().splitlines(keepends=True):
                statement += line
                if sqlite3.complete_statement(statement):
                    self._connection.execute(statement)
                    statement = ""
        self._connection.execute(f"PRAGMA user_version = {len(migrations)}")

    def _explain(self, error: sqlite3.Error) -> StorageError:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            message = f"the database {self.path} is locked by another process"
            return LockedError(message, code=StorageError.code)
        return StorageError(f"the database {self.path} failed: {error}")
