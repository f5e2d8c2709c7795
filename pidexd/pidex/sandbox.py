"""Open one of PIDEX's Project Sandboxes as a place for lanes."""

from pathlib import Path

from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.execution.container.container import find_container
from pidexd.execution.container.place import ContainerPlace
from pidexd.execution.container.records import ContainerRecords
from pidexd.execution.container.workspace import ContainerWorkspace
from pidexd.execution.locks import WorkspaceLocks
from pidexd.pidex.archive.project import ProjectArchive
from pidexd.pidex.registry import container_name
from pidexd.records.run import Run


async def open_sandbox(
    run: Run, places: Places, settings: Settings, locks: WorkspaceLocks
) -> ContainerPlace:
    project_id = run.project_id or ""
    name = await run_sync(container_name, places, project_id)
    workspace = ContainerWorkspace(await find_container(name, settings))
    records = ContainerRecords(places, name)
    folder = Path(await run_sync(places.archive, project_id))
    archive = ProjectArchive(run, workspace, folder, records.folder, settings.limits.manifest_files)
    return ContainerPlace(run, workspace, records, archive, locks)
