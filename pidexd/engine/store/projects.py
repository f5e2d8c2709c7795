"""Tell which stored projects belong together: a repository's worktrees and subfolders do."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from anyio.to_thread import run_sync

from pidexd.engine.store.database import Database
from pidexd.source.git_folder import git_folders
from pidexd.source.work_tree import work_tree


class ProjectFolder(NamedTuple):
    # The git folder that all of its worktrees share.
    repository: str
    # The project's path in its worktree: "" or "services/billing/".
    prefix: str


def locate_projects(projects: Iterable[str]) -> dict[str, ProjectFolder]:
    """A Project Sandbox's id, or a folder outside git, is a repository of its own."""
    locations = {}
    for project in set(projects):
        locations[project] = ProjectFolder(project, "")
        if os.path.isabs(project) and (folders := git_folders(project)):
            prefix = f"{os.path.relpath(project, work_tree(project))}/".removeprefix("./")
            locations[project] = ProjectFolder(folders[1], prefix)
    return locations


async def stored_projects(
    database: Database, near: str | None, *, overlapping: bool = False
) -> dict[str, ProjectFolder]:
    """The projects that have runs or findings, in the repository of `near`, or else anywhere.

    With `overlapping`, a folder of that repository counts only if it holds `near` or lies in it.
    """
    rows = await database.query("SELECT project FROM runs UNION SELECT project FROM findings")
    names = [row[0] for row in rows]
    locations = await run_sync(locate_projects, [*names, near or ""])
    # A worktree that was removed no longer says whose it was.
    stored = await database.query(
        "SELECT DISTINCT project, repository, prefix FROM findings WHERE repository IS NOT NULL"
    )
    locations |= await run_sync(
        lambda: {row[0]: ProjectFolder(*row[1:]) for row in stored if not os.path.exists(row[0])}
    )
    wanted = locations[near or ""]

    def belongs(location: ProjectFolder) -> bool:
        shorter, longer = sorted((location.prefix, wanted.prefix), key=len)
        overlaps = longer.startswith(shorter)
        return location.repository == wanted.repository and (overlaps or not overlapping)

    return {name: locations[name] for name in names if not near or belongs(locations[name])}
