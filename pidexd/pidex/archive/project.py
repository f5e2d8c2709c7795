"""One run's use of a project's archive."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from pidexd.core.errors import PidexdError
from pidexd.core.files import write_atomically
from pidexd.core.redact import safe_message
from pidexd.execution.container.records import read_record
from pidexd.execution.container.workspace import ContainerWorkspace
from pidexd.execution.fence.differences import Difference
from pidexd.pidex.archive.exclusions import MAX_FILE_BYTES, MAX_FILES, is_archived_path
from pidexd.pidex.archive.strays import StrayWrite, StrayWrites
from pidexd.pidex.archive.sync import sync_archive
from pidexd.records.run import Lane, Run


class ProjectArchive:
    def __init__(
        self, run: Run, workspace: ContainerWorkspace, folder: Path, records: Path, most_listed: int
    ) -> None:
        self._run = run
        self._workspace = workspace
        self._folder = folder
        self._strays_file = records / "strays.json"
        self._most_listed = most_listed
        self.has_synced = False
        # What the last sync archived, or None if it failed, and what it warned of.
        self._archived: set[str] | None = None
        self._warning: str | None = None

    async def note_stray_writes(self, found: Sequence[Difference]) -> None:
        found = [item for item in found if is_archived_path(item.path)]
        if not found:
            return
        paths = [item.path for item in found if item.new and item.new.is_file][:MAX_FILES]
        contents = await self._workspace.read(paths, MAX_FILE_BYTES + 1, "without_links")

        def note() -> None:
            strays = self._read_strays()
            for item in found:
                if item.new and item.new.is_file:
                    size_before = item.old.size if item.old else 0
                    strays.add(item.path, StrayWrite.of(contents.get(item.path), size_before))
                elif item.old:
                    strays.add(item.path, None)
            self._write_strays(strays)

        await run_sync(note)

    async def sync(self, first: Callable[[], Awaitable[None]]) -> None:
        run, self.has_synced = self._run, True
        artifacts = {lane.assigned_artifact for lane in run.all_lanes}
        try:
            await first()
            strays = await run_sync(self._read_strays)
            selection = await sync_archive(
                self._workspace,
                self._folder,
                strays,
                first=artifacts,
                most_listed=self._most_listed,
            )
            await run_sync(self._write_strays, strays)
            self._archived, warning = set(selection.files), selection.summary()
        except PidexdError as error:
            self._archived = None
            warning = safe_message(f"the archive was not updated: {error.message}")
        # An earlier sync's warning no longer describes the archive.
        run.warnings = [text for text in run.warnings if text != self._warning]
        self._warning = warning
        if warning:
            run.warn(warning)

    def note_on(self, lane: Lane) -> None:
        is_there = lane.artifact in (self._archived or ())
        is_complete = self._archived is not None and (is_there or not lane.artifact)
        lane.archive_sync_status = "complete" if is_complete else "failed"
        lane.archive_context_file = f"{self._folder}/{lane.artifact}" if is_there else None

    def _read_strays(self) -> StrayWrites:
        return read_record(self._strays_file, StrayWrites) or StrayWrites()

    def _write_strays(self, strays: StrayWrites) -> None:
        if strays.written or strays.deleted or self._strays_file.exists():
            write_atomically(self._strays_file, strays.model_dump_json().encode(), durable=True)
