"""The manifest fence: it compares the workspace before and after. It prevents and reverts nothing.

The tree is never hashed. Metadata shows which files were touched; git's index already knows the
content of tracked ones, and a bounded number of the others is hashed beforehand.
"""

import hashlib
import itertools
import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import anyio
import anyio.to_thread

from pidexd.execution.fence import index, reaper, snapshot
from pidexd.execution.fence.base import FenceSpec
from pidexd.execution.fence.policy import Change, GitFacts, Judgement, is_cache, judge
from pidexd.records.run import OUTPUT_FOLDER, FenceReport, Restriction
from pidexd.source import files
from pidexd.source.base import is_within
from pidexd.source.command import together
from pidexd.source.git import Git, NotARepositoryError, split_names
from pidexd.source.host import HostWorkspace

_GIT_SETTINGS = (".git/", ".git/hooks/", ".git/info/")


class Baseline(NamedTuple):
    manifest: snapshot.Manifest
    # What `git ls-files` printed, or None outside a repository. Parsed only if something changed.
    index_listing: bytes | None
    # Nobody asked whether their files match the index.
    submodules: list[str]
    # For files whose content the index does not know; empty where there was no time to hash.
    digests: dict[str, str]
    program_files: dict[str, tuple[int, int]]


class ManifestFence:
    name = "manifest"
    meaning = "a lane's stray writes are noticed afterwards, but not prevented"
    prevents = False
    private_view = False
    limits_ports = False
    wrapper_generations = 0

    async def check(self, workspace: str) -> None:
        """Any folder will do."""

    async def restrictions(self) -> frozenset[Restriction]:
        return frozenset({"variables"})

    async def before(self, spec: FenceSpec) -> None:
        manifest, (listing, submodules, dirty, untracked) = await together(
            anyio.to_thread.run_sync(lambda: dict(snapshot.scan(spec))), _ask_index(spec)
        )

        def keep() -> None:
            unknown = _files_among(manifest, {*untracked, *(f"{path}/" for path in submodules)})
            digests = dict.fromkeys(dirty, "") | _hash_some(spec, itertools.chain(dirty, unknown))
            baseline = Baseline(manifest, listing, submodules, digests, _program_files(spec))
            snapshot.keep(spec, tuple(baseline))
            folder = os.path.dirname(spec.rules.artifact)
            with files.open_folder(spec.workspace, folder, create=True):
                pass

        await anyio.to_thread.run_sync(keep)

    def wrap(self, spec: FenceSpec, argv: Sequence[str]) -> list[str]:
        return reaper.command({}, list(argv))

    async def after(self, spec: FenceSpec, *, interrupted: bool = False) -> FenceReport:
        baseline, judgement, indexes = await anyio.to_thread.run_sync(_judge, spec, interrupted)
        git = Git(HostWorkspace(spec.workspace))
        if indexes and await index.staging_changed(git, baseline.index_listing):
            judgement.violations += indexes
        old, new = baseline.program_files, await anyio.to_thread.run_sync(_program_files, spec)
        judgement.violations += [
            Change(path, "modified" if path in old else "created")
            for path in sorted(new)
            if new[path] != old.get(path)
        ]
        judgement.violations += [
            Change(path, "deleted") for path in sorted(old.keys() - new.keys())
        ]
        return judgement.report(self.name)


async def _ask_index(spec: FenceSpec) -> tuple[bytes | None, list[str], list[str], list[str]]:
    """The index, its submodules, the files that may differ from it, and what is not in it."""
    git = Git(HostWorkspace(spec.workspace))
    try:
        listing, submodules = await index.read_listing(git)
    except NotARepositoryError:
        return None, [], [], [""]
    # Half the work of `diff-files`, and in one thread, which leaves a core to the scan.
    asked = await git.run(
        "ls-files", "-z", "-t", "--modified", "--others", "--directory", reads_files=True
    )
    rows = split_names(asked.stdout)
    dirty = [row[2:] for row in rows if row[0] != "?"] + index.unwatched_files(listing)
    others = [row[2:] for row in rows if row[0] == "?"]
    # Where git tracks nothing in the project, it names the project itself.
    return listing, submodules, dirty, ["" if path == "./" else path for path in others]


def _files_among(manifest: snapshot.Manifest, paths: set[str]) -> Iterator[str]:
    """Those files, the files in those folders (which end in a slash), and git's own settings.

    Nearest the root first: those are the files that a tool is likely to rewrite.
    """
    parents = {path[: path.rfind("/") + 1] for path in paths}
    whole: set[str] = set()
    for prefix in sorted(manifest, key=lambda prefix: prefix.count("/")):
        if prefix in paths or prefix[: prefix.rfind("/", 0, -1) + 1] in whole:
            whole.add(prefix)
        wanted = prefix in whole or prefix in _GIT_SETTINGS
        if wanted or prefix in parents:
            for name, entry in snapshot.entries_of(manifest[prefix]).items():
                if not entry.is_folder and (wanted or prefix + name in paths):
                    yield prefix + name


def _hash_some(spec: FenceSpec, paths: Iterator[str]) -> dict[str, str]:
    digests: dict[str, str] = {}
    room = index.MOST_HASHED_BYTES
    for path in itertools.islice(paths, index.MOST_HASHED_FILES):
        full = f"{spec.workspace}/{path}"
        # Closing pidexd's own database would drop this process's locks on it.
        if path == ".git/index" or any(is_within(full, own) for own in spec.unwatched):
            continue
        try:
            size = os.lstat(full).st_size
        except (OSError, ValueError):
            continue
        if size <= room and (digest := _blob_id(full, "sha1")):
            digests[path] = digest
            room -= size
    return digests


def _blob_id(path: str, algorithm: str) -> str | None:
    """The id that git would give the content."""
    try:
        info = os.lstat(path)
        digest = hashlib.new(algorithm, b"blob %d\0" % info.st_size)
        if stat.S_ISLNK(info.st_mode):
            digest.update(os.fsencode(os.readlink(path)))
        elif stat.S_ISREG(info.st_mode):
            with open(path, "rb", buffering=0) as file:
                while chunk := file.read(1 << 16):
                    digest.update(chunk)
        else:
            return None
    except OSError:
        return None
    return digest.hexdigest()


def _has_content(workspace: str, path: str, blob_id: str) -> bool:
    algorithm = "sha256" if len(blob_id) == 64 else "sha1"
    if _blob_id(f"{workspace}/{path}", algorithm) == blob_id:
        return True
    data = files.read_inside(workspace, path, index.MOST_HASHED_BYTES)
    return data is not None and index.has_digest(data, blob_id)


def _judge(spec: FenceSpec, interrupted: bool) -> tuple[Baseline, Judgement, list[Change]]:
    """Also gives the index files that were rewritten."""
    baseline = Baseline._make(cast(tuple[object, ...], snapshot.kept(spec)))
    found = [
        item
        for item in snapshot.differences(baseline.manifest, spec)
        if item.path != spec.rules.artifact
        and not (interrupted and is_within(item.path, OUTPUT_FOLDER))
    ]
    if not found:
        return baseline, Judgement(), []
    indexed = index.blob_ids(baseline.index_listing)
    changes = []
    for item in found:
        if item.path not in indexed and is_cache(item.path, spec.rules.cache_paths):
            continue
        in_a_submodule = any(is_within(item.path, path) for path in baseline.submodules)
        known = baseline.digests.get(item.path, "" if in_a_submodule else indexed.get(item.path))
        may_be_same = item.old and item.new and item.old.size == item.new.size
        same = bool(known and may_be_same and _has_content(spec.workspace, item.path, known))
        if change := item.as_change(same_content=same):
            changes.append(change)
    judgement = judge(changes, spec.rules, GitFacts(tracked=indexed))
    return baseline, judgement, [] if judgement.violations else index.rewritten(changes)


def _program_files(spec: FenceSpec) -> dict[str, tuple[int, int]]:
    """The agent program's extensions and settings, and inputs that lie outside the workspace."""
    found = {}
    for top in spec.program_files:
        below = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)
        for path in itertools.islice(
            [top] if os.path.isfile(top) else below, index.MOST_HASHED_FILES
        ):
            try:
                info = os.lstat(path)
            except OSError:
                continue
            found[path] = info.st_size, info.st_ctime_ns
    return found
