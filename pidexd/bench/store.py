"""Stored benches. They outlive their runs, so that a later bench pays for no review again."""

import anyio
from anyio.to_thread import run_sync

from pidexd.bench.scores import score
from pidexd.core.errors import NotFoundError
from pidexd.engine.store.database import Database
from pidexd.records.bench import Bench


class BenchStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        # It keeps an older state of a bench from being written after a newer one.
        self._saving = anyio.Lock()

    async def save(self, bench: Bench) -> None:
        """Store the bench, with its scores as they are now."""
        with anyio.CancelScope(shield=True):
            async with self._saving:
                text = await run_sync(lambda: score(bench).model_dump_json())
                await self._database.execute(
                    "INSERT INTO benches (bench_id, project, bench) VALUES (?1, ?2, ?3)"
                    " ON CONFLICT (bench_id) DO UPDATE SET bench = ?3",
                    (bench.bench_id, bench.project, text),
                    durable=True,
                )

    async def get(self, bench_id: str) -> Bench:
        found = await self._select("bench_id = ?", bench_id)
        if not found:
            raise NotFoundError(f"there is no bench {bench_id}", code="bench-not-found")
        return found[0]

    async def listed(self, project: str | None) -> list[Bench]:
        """Newest first."""
        return await self._select("project = coalesce(?, project) ORDER BY seq DESC", project)

    async def _select(self, condition: str, value: str | None) -> list[Bench]:
        rows = await self._database.query(f"SELECT bench FROM benches WHERE {condition}", [value])
        return await run_sync(lambda: [Bench.model_validate_json(row[0]) for row in rows])
