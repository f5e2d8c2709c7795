"""Open one of PIDEX's Project Sandboxes as a place for lanes."""

import re
from pathlib import Path

from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.documents import read_json
from pidexd.core.errors import ConfigError
from pidexd.execution.container.container import SandboxUnavailableError, find_container
from pidexd.execution.container.place import ContainerPlace
from pidexd.execution.container.records import ContainerRecords
from pidexd.execution.container.workspace import ContainerWorkspace
from pidexd.execution.locks import WorkspaceLocks
from pidexd.pidex.archive.project import ProjectArchive
from pidexd.records.run import Run

_CONTAINER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,200}")


async def open_sandbox(
    run: Run, places: Places, settings: Settings, locks: WorkspaceLocks
) -> ContainerPlace:
    project_id = run.project_id or ""
    name = await run_sync(_recorded_name, project_id, places)
    workspace = ContainerWorkspace(await find_container(name, settings))
    records = ContainerRecords(places, name)
    folder = Path(places.state, "project-archives", project_id)
    archive = ProjectArchive(run, workspace, folder, records.folder, settings.limits.manifest_files)
    return ContainerPlace(run, workspace, records, archive, locks)


def _recorded_name(project_id: str, places: Places) -> str:
    path = f"{places.state}/sandbox-projects/{project_id}.json"
    try:
        record = read_json(path)
    except FileNotFoundError:
        raise SandboxUnavailableError(
            f"there is no Project Sandbox {project_id}: {path} does not exist"
        ) from None
    except ConfigError as error:
        raise SandboxUnavailableError(f"the sandbox's record is broken: {error.message}") from None
    docker = record.get("docker") if isinstance(record, dict) else None
    name = docker.get("container_name") if isinstance(docker, dict) else None
    if not isinstance(name, str) or not _CONTAINER_NAME.fullmatch(name):
        raise SandboxUnavailableError(
            f"the sandbox's record is broken: {path}: docker.container_name names no container"
        )
    return name
