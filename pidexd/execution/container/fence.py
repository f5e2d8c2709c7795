"""The container fence: manifests from inside, before and after a lane, under the host's policy.

It prevents and reverts nothing. As on the host, metadata shows which files were touched; git's
index knows the content of clean tracked ones, and a bounded number of the others is hashed.
"""

import os
import re
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import anyio
import anyio.to_thread

from pidexd.core.clock import parse_timestamp
from pidexd.execution.container import manifest
from pidexd.execution.container.workspace import ContainerWorkspace
from pidexd.execution.fence import index
from pidexd.execution.fence.differences import Difference
from pidexd.execution.fence.policy import GitFacts, Rules, is_cache, is_protected, judge
from pidexd.records.job import LaneJob
from pidexd.records.run import FenceReport
from pidexd.runners.registry import RUNNERS
from pidexd.source.git import Git, NotARepositoryError, split_names

NAME = "container"

_FRACTION_OF_A_SECOND = re.compile(rb":\d\d\.0*[1-9]\d* [+-]\d{4} ")


class ContainerBaseline(NamedTuple):
    """All that is needed to judge a lane, even for a process that never saw its job."""

    job_name: str
    artifact: str
    runner: str
    cache_paths: tuple[str, ...]
    max_files: int
    # What the lane's processes are known by.
    mark: str
    container_start: bytes
    listing: bytes
    # What `git ls-files` printed, or None outside a repository.
    index_listing: bytes | None
    # For files whose content the index does not know; empty where there was no room to hash.
    digests: dict[str, str]

    @property
    def rules(self) -> Rules:
        moves = RUNNERS[self.runner].housekeeping_moves
        return Rules(self.artifact, self.cache_paths, discards=False, housekeeping_moves=moves)


@dataclass(frozen=True)
class Comparison:
    report: FenceReport
    # Every file whose content the lane changed, whether it was allowed to or not.
    rewritten: list[Difference]


class ContainerFence:
    def __init__(self, workspace: ContainerWorkspace) -> None:
        self._container = workspace.container
        self._workspace = workspace
        self._git = Git(workspace)

    async def before(self, job: LaneJob) -> ContainerBaseline:
        await self._container.ask("enter", os.path.dirname(job.artifact), "create")
        caches = tuple(job.cache_paths)
        listing = await self._workspace.listing("list", ".", most=job.max_manifest_files)
        staged, dirty = await self._ask_index()
        chosen = await anyio.to_thread.run_sync(_worth_hashing, listing, staged, dirty, caches)
        digests = dict.fromkeys(dirty, "") | await self._workspace.digests(chosen)
        if not _FRACTION_OF_A_SECOND.search(listing):
            # With times in whole seconds, a write could hide in the second of the one before.
            await anyio.sleep(1)
        return ContainerBaseline(
            job_name=job.name,
            artifact=job.artifact,
            runner=job.runner,
            cache_paths=caches,
            max_files=job.max_manifest_files,
            mark=str(2**40 + secrets.randbits(40)),
            container_start=await self._container_start(),
            listing=listing,
            index_listing=staged,
            digests=digests,
        )

    async def was_restarted(self, baseline: ContainerBaseline) -> bool:
        return await self._container_start() != baseline.container_start

    async def after(self, baseline: ContainerBaseline, *, interrupted: bool = False) -> Comparison:
        """`interrupted` says that others may have been at work since the lane ended."""
        # The wrapper has done this, unless it was killed itself.
        await self._container.ask("end_lane", baseline.mark)
        listing = await self._workspace.listing("list", ".", most=baseline.max_files)
        found = await anyio.to_thread.run_sync(manifest.differences, baseline.listing, listing)
        if interrupted and (ended_at := await self._end_time(baseline)):
            found = [item for item in found if not item.new or str(item.new.changed) <= ended_at]
        indexed = await anyio.to_thread.run_sync(index.blob_ids, baseline.index_listing)
        intact = await self._intact(found, indexed | baseline.digests)
        changes = [
            change for item in found if (change := item.as_change(same_content=item.path in intact))
        ]
        judgement = await anyio.to_thread.run_sync(
            judge, changes, baseline.rules, GitFacts(tracked=indexed)
        )
        indexes = [] if judgement.violations else index.rewritten(changes)
        if indexes and await index.staging_changed(self._git, baseline.index_listing):
            judgement.violations += indexes
        rewritten = {change.path for change in changes if change.kind != "mode-changed"}
        return Comparison(judgement.report(NAME), [i for i in found if i.path in rewritten])

    async def _ask_index(self) -> tuple[bytes | None, list[str]]:
        """The index, and the files that may differ from it."""
        try:
            listing, submodules = await index.read_listing(self._git)
        except NotARepositoryError:
            return None, []
        dirty = await self._git.run(
            "diff-files", "-z", "--name-only", "--relative", "--ignore-submodules", reads_files=True
        )
        inside = tuple(f"{path}/" for path in submodules)
        tracked = await anyio.to_thread.run_sync(index.blob_ids, listing) if inside else {}
        return listing, split_names(dirty.stdout) + [p for p in tracked if p.startswith(inside)]

    async def _intact(self, found: Sequence[Difference], known: Mapping[str, str]) -> set[str]:
        """The files that were touched, but hold what they held."""
        sizes = {
            item.path: item.new.size
            for item in found
            if item.old and item.new and item.old.size == item.new.size and known.get(item.path)
        }
        paths = sorted(sizes, key=sizes.__getitem__)
        limit = max(sizes.values(), default=0) + 1
        contents = await self._workspace.read(paths, limit, "without_links")
        return await anyio.to_thread.run_sync(
            lambda: {path for path, data in contents.items() if index.has_digest(data, known[path])}
        )

    async def _container_start(self) -> bytes:
        return (await self._container.ask("first_process_start")).stdout

    async def _end_time(self, baseline: ContainerBaseline) -> str | None:
        """A time by which the lane had surely ended, written as a manifest writes it."""
        noted = (await self._container.ask("lane_end_time", baseline.mark)).stdout
        if noted:
            return os.fsdecode(noted).rpartition(" ")[0]
        if not await self.was_restarted(baseline):
            return None
        started = parse_timestamp((await self._container.state()).started_at)
        if started is None:
            return None
        return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(started)) + f"{started % 1:.9f}"[1:]


def _worth_hashing(
    listing: bytes, staged: bytes | None, dirty: Collection[str], caches: tuple[str, ...]
) -> list[str]:
    """Artifacts first, then nearest the root: those are what a tool is likely to rewrite."""
    tracked = index.blob_ids(staged)
    clean = {path for path, blob_id in tracked.items() if blob_id}.difference(dirty)
    files = {
        path: entry.size
        for path, entry in manifest.entries(listing).items()
        if entry.is_file and path not in clean and not path.startswith(".git/objects/")
    }
    chosen, room = [], index.MOST_HASHED_BYTES
    for path in sorted(files, key=lambda path: (not is_protected(path), path.count("/"))):
        if files[path] <= room and (path in tracked or not is_cache(path, caches)):
            chosen.append(path)
            room -= files[path]
        if len(chosen) == index.MOST_HASHED_FILES:
            break
    return chosen
