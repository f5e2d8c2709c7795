"""Take a snapshot of the code under review, and tell later whether the code has moved on."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from anyio.to_thread import run_sync

from pidexd.core.errors import UsageError
from pidexd.records.subject import OmissionReason, SubjectSource
from pidexd.source.base import Workspace, WorkspaceError, list_names
from pidexd.source.command import together
from pidexd.source.git import Git
from pidexd.source.kinds import is_dependency_folder
from pidexd.source.pin.baselines import tree_of
from pidexd.source.pin.capture import Capture, Capturer
from pidexd.source.pin.objects import ABSENT, SUBMODULE, Objects, run_script
from pidexd.source.pin.scanning.exposed import drop_exposed
from pidexd.source.pin.scanning.scan import (
    LeftOut,
    Scan,
    is_checked_out,
    list_ignored,
    scan_index,
    scan_working_tree,
)
from pidexd.source.repository import Repository
from pidexd.source.revisions import Revisions, Selection, previous_commit, resolve

_MOST_IGNORED = 2000
_MOST_FILES_WITHOUT_GIT = 20_000
_MOST_BYTES_WITHOUT_GIT = 512 * 1024 * 1024
_TRIES_WHILE_HEAD_MOVES = 3

# Whether a new untracked file at this path from the project leaves the subject as it was.
MayAppear = Callable[[str], bool]


class TooLargeToPinError(WorkspaceError):
    """A folder outside git has no history to build on, so all of it would have to be copied."""


class IgnoredProjectError(WorkspaceError):
    """The repository around the project ignores all of it, and so sees no change in it."""


@dataclass
class Snapshot:
    """Paths start at the top of the work tree."""

    repository: Repository
    source: SubjectSource
    revisions: Revisions
    tree: str
    base_tree: str
    # The pin's bare repository, and the baseline's folder on the host.
    git_dir: str
    baseline: str | None = None
    index_file: str | None = None
    trusted: bool = True
    withheld: dict[str, OmissionReason] = field(default_factory=dict)
    newly_filtered: list[str] = field(default_factory=list)
    # Submodules and nested repositories, of which a tree holds only a commit id.
    nested: list[str] = field(default_factory=list)
    nested_edits: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    digest: str | None = None
    # Its tree holds a fix, which the user's files, index and commits do not.
    is_mended: bool = False
    # The tree at the tip of a pull request's target branch.
    target_tree: str | None = None

    @property
    def rules_tree(self) -> str:
        """The tree whose rules judge the change. Its author can choose the base, but not this."""
        return self.target_tree or self.base_tree


@dataclass
class Snapshotter:
    workspace: Workspace
    objects: Objects
    left_out: LeftOut
    on_host: bool
    trusted: bool = True
    # Claims a baseline near a tree. Without it, the pin borrows from the user's repository.
    choose_baseline: Callable[[str], Awaitable[Path]] | None = None
    _baseline: Path | None = None

    async def take(self, selection: Selection) -> Snapshot:
        for _ in range(_TRIES_WHILE_HEAD_MOVES):
            if snapshot := await self._try(selection):
                return snapshot
        raise WorkspaceError(f"HEAD keeps moving in {self.workspace.root}, so it cannot be pinned")

    async def moved_paths(self, snapshot: Snapshot, may_appear: MayAppear | None) -> list[str]:
        """The paths at which the working tree or the index now differs from the snapshot."""
        repository, index_file = snapshot.repository, snapshot.index_file
        # The index that git gives to a hook lasts only as long as the commit.
        if index_file and not await self._exists(index_file):
            index_file = None
        git = self._user_git(index_file)
        if snapshot.source == "staged":
            scan = await scan_index(git, await git.commit("HEAD"), repository.empty_tree)
        else:
            scan = await self._scan_files(git)
        if scan.digest and scan.digest == snapshot.digest:
            return []
        if not self.trusted:
            await drop_exposed(scan, git, self.objects, snapshot.base_tree)
        # Staging a filtered file gives it another entry than its stand-in, so it is read again.
        scan.dirty |= {path: None for path, why in snapshot.withheld.items() if why == "filtered"}
        [head_tree] = await self._trees(git, scan.head)
        capture = await self._capture(git, scan, head_tree, snapshot.base_tree)
        differences = await self.objects.differences(snapshot.tree, capture.tree)
        nested = scan.nested_edits.items() ^ snapshot.nested_edits.items()
        paths = {item.path for item in differences} | {path for path, _ in nested}
        pinned = {item.path for item in differences if item.old.mode != ABSENT}
        pinned.update(snapshot.nested)

        def counts(path: str) -> bool:
            if not path.startswith(repository.prefix) or self.left_out(path, False):
                return False
            is_new = path in scan.dirty and not scan.dirty[path] and path not in pinned
            return not (is_new and may_appear and may_appear(path.removeprefix(repository.prefix)))

        return await run_sync(lambda: sorted(filter(counts, paths)))

    async def _try(self, selection: Selection) -> Snapshot | None:
        """None if a commit was made between choosing the base and reading the files."""
        objects, repository = self.objects, self.objects.repository
        is_live = selection.source in ("working-tree", "staged")
        index_file = selection.index_file or f"{repository.git_dir}/index"
        if selection.index_file and not await self._exists(index_file):
            raise UsageError(f"index_file: {index_file} does not exist")
        await objects.create(index_file if is_live and repository.git_dir else "")
        # Every command reads one copy of the index, so they agree even if the user stages more.
        git = self._user_git(objects.index_copy if is_live else None)
        reads_files = selection.source == "working-tree"
        resolved, scan, ignored = await together(
            self._resolve(git, selection),
            self._scan_files(git) if reads_files else _nothing(),
            list_ignored(git, repository),
        )
        revisions, head_tree, base_tree = resolved
        if selection.source == "staged":
            scan = await scan_index(git, revisions.head, repository.empty_tree)
        scan = scan or Scan(revisions.head)
        if scan.head != revisions.head:
            return None
        if not self.trusted and (exposed := await drop_exposed(scan, git, objects, base_tree)):
            names = list_names(exposed)
            revisions.warnings.append(f"left out, as the base ignores them: {names}")
        await self._keep(*(e.id for e in scan.staged.values() if e and e.mode != SUBMODULE))
        capture = await self._capture(git, scan, head_tree, base_tree)
        is_ignored = any(p.endswith("/") and repository.prefix.startswith(p) for p in ignored)
        if reads_files and is_ignored and not await self._differs(base_tree, capture.tree):
            raise IgnoredProjectError(f"git ignores {self.workspace.root}")
        if capture.undone:
            revisions.warnings.append(
                "an edit is staged, but undone in the working tree, so only --staged reviews it: "
                + list_names(capture.undone)
            )
        secrets = [path for path, reason in capture.withheld.items() if reason == "secret"]
        if secrets:
            revisions.warnings.append(f"left out, as untracked secrets: {list_names(secrets)}")
        is_withheld = len(capture.withheld) > len(secrets)
        is_uncommitted = scan.staged or scan.nested_edits or is_withheld or repository.merging
        shown = sorted(ignored, key=_depth)
        if not self.trusted:
            # Only its proofs see these, and a change that ignores a file gains nothing by it.
            shown = [path for path in shown if path[-1] == "/" and is_dependency_folder(path[:-1])]
        if (
            revisions.base_source == "merge-base"
            and not (is_uncommitted or capture.tree != head_tree)
            and not await self._differs(base_tree, head_tree)
        ):
            await previous_commit(git, repository, revisions)
            [base_tree] = await self._trees(git, revisions.base)
            await self._keep(base_tree)
        if self.trusted and not reads_files:
            scan.submodules = await self._checked_out_submodules(git, base_tree, capture.tree)
        target_tree = None
        if selection.target:
            [target_tree] = await self._trees(git, selection.target)
            await self._keep(target_tree)
        return Snapshot(
            repository=repository,
            source=selection.source,
            revisions=revisions,
            tree=capture.tree,
            base_tree=base_tree,
            git_dir=objects.folder,
            baseline=str(self._baseline) if self._baseline else None,
            index_file=selection.index_file,
            trusted=self.trusted,
            withheld=capture.withheld,
            newly_filtered=capture.newly_filtered,
            nested=scan.submodules,
            nested_edits=scan.nested_edits,
            ignored=shown[:_MOST_IGNORED],
            digest=scan.digest,
            target_tree=target_tree,
        )

    async def _checked_out_submodules(self, git: Git, base_tree: str, tree: str) -> list[str]:
        """The changed submodules for which the files on disk can stand, since a tree has none."""
        return [
            item.path
            for item in await self.objects.differences(base_tree, tree)
            if item.new.mode == SUBMODULE
            if await is_checked_out(
                git, item.path, item.new.id, self.left_out, on_host=self.on_host
            )
        ]

    async def _resolve(self, git: Git, selection: Selection) -> tuple[Revisions, str, str]:
        """The revisions, HEAD's tree and the base's tree, both safe from `git gc`."""
        repository = self.objects.repository
        if not repository.git_dir:
            empty = repository.empty_tree
            return Revisions(empty, "no-commit", None), empty, empty
        revisions = await resolve(git, repository, selection)
        head_tree, base_tree = await self._trees(git, revisions.head, revisions.base)
        if self.choose_baseline and head_tree != repository.empty_tree:
            self._baseline = await self.choose_baseline(head_tree)
            self.objects.baseline = f"{self._baseline}/objects"
        await self._keep(*{head_tree, base_tree})
        return revisions, head_tree, base_tree

    async def _keep(self, *ids: str) -> None:
        if self.choose_baseline:
            known = tree_of(self._baseline) if self._baseline else None
            await self.objects.copy_in(ids, known=known)

    async def _trees(self, git: Git, *commits: str | None) -> list[str]:
        empty = self.objects.repository.empty_tree
        if not any(commits):
            return [empty] * len(commits)
        done = await git.run("rev-parse", *(f"{commit or empty}^{{tree}}" for commit in commits))
        return done.stdout.decode().split()

    async def _differs(self, old: str, new: str) -> bool:
        prefix = self.objects.repository.prefix
        differences = await self.objects.differences(old, new, "--", prefix or ".")
        return any(not self.left_out(item.path, False) for item in differences)

    async def _scan_files(self, git: Git) -> Scan:
        repository = self.objects.repository
        scan = await scan_working_tree(git, repository, self.left_out, on_host=self.on_host)
        size = sum(info.st_size for info in scan.stats.values())
        is_large = len(scan.dirty) > _MOST_FILES_WITHOUT_GIT or size > _MOST_BYTES_WITHOUT_GIT
        if is_large and not repository.git_dir:
            raise TooLargeToPinError(f"{repository.top} is in no repository, and too large to pin")
        return scan

    async def _capture(self, git: Git, scan: Scan, head_tree: str, base_tree: str) -> Capture:
        capturer = Capturer(self.objects, self.workspace, git, trusted=self.trusted)
        return await capturer.capture(scan, head_tree, base_tree)

    def _user_git(self, index_file: str | None) -> Git:
        repository = self.objects.repository
        if repository.git_dir:
            return self.objects.user_git(self.workspace, index_file)
        # Seen from the pin's own empty repository, every file of a plain folder is new.
        return self.objects.git(GIT_WORK_TREE=repository.top)

    async def _exists(self, path: str) -> bool:
        return bool(await run_script(self.workspace, '[ ! -f "$1" ] || echo yes', path))


async def _nothing() -> None:
    """Stands in for a question that need not be asked."""


def _depth(path: str) -> int:
    return path.rstrip("/").count("/")
