"""PIDEX's record of each Project Sandbox."""

import contextlib
import os
import re
from typing import Any

from pidexd.config.places import Places
from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import read_json
from pidexd.execution.container.container import SandboxUnavailableError

_CONTAINER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,200}")


def container_name(places: Places, project_id: str) -> str:
    path = places.sandbox_record(project_id)
    try:
        name = _field(read_json(path), "docker", "container_name")
    except FileNotFoundError:
        raise SandboxUnavailableError(
            f"there is no Project Sandbox {project_id}: {path} does not exist"
        ) from None
    except ConfigError as error:
        raise SandboxUnavailableError(f"the sandbox's record is broken: {error.message}") from None
    if not _CONTAINER_NAME.fullmatch(name):
        raise SandboxUnavailableError(
            f"the sandbox's record is broken: {path}: docker.container_name names no container"
        )
    return name


def host_folder(places: Places, project_id: str) -> str:
    """What PIDEX calls the project: the folder that it was imported from, else its archive."""
    with contextlib.suppress(OSError, ConfigError):
        record = read_json(places.sandbox_record(project_id))
        imported = _field(record, "source", "ref")
        if _field(record, "source", "kind") == "host-path" and os.path.isabs(imported):
            return imported
    return places.archive(project_id)


def _field(record: Any, table: str, name: str) -> str:
    with contextlib.suppress(KeyError, TypeError):
        if isinstance(value := record[table][name], str):
            return value
    return ""
