"""Work out the commits that a change lies between."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pidexd.core.clock import parse_timestamp
from pidexd.core.errors import UsageError
from pidexd.records.subject import SubjectSource
from pidexd.source.git import Git
from pidexd.source.git_folder import NO_COMMIT
from pidexd.source.pin.objects import run_script
from pidexd.source.repository import Repository

DEEPEN = "fetch the whole history of this branch and its base (git fetch --unshallow)"
CUT_OFF = f"this shallow clone does not show where the change starts; {DEEPEN}"
_NO_START = "so earlier commits may be left out; say where the change starts with --base"
_DEFAULT_BRANCHES = ("main", "master", "trunk")
_USUAL_REMOTES = ("origin", "upstream")
# A newer record is that of a later `git stash pop`, and holds the user's own edits.
_READ_AUTOMATIC_MERGE = 'cd "$1" && { [ AUTO_MERGE -nt MERGE_HEAD ] || cat AUTO_MERGE; } || true'


@dataclass(frozen=True)
class Selection:
    """Which change is meant, as far as the request and its pipeline say."""

    base: str | None = None
    staged: bool = False
    index_file: str | None = None
    commit: str | None = None
    range: str | None = None
    pipeline_head: str | None = None
    pipeline_started_at: str | None = None
    # A base that was chosen earlier, and where it came from.
    known_base: tuple[str, str] | None = None
    # The folder of `source.fetch` that holds those of the commits which the repository lacks.
    fetched: str | None = None
    # The commit whose rules apply, if that is not the base.
    target: str | None = None

    @property
    def source(self) -> SubjectSource:
        if self.commit:
            return "commit"
        if self.range:
            return "range"
        return "staged" if self.staged else "working-tree"


@dataclass
class Revisions:
    # A commit, the empty tree, or the tree of an unfinished merge.
    base: str
    base_source: str
    # None on a branch with no commit.
    head: str | None
    branch: str | None = None
    warnings: list[str] = field(default_factory=list)
    # False for a commit or a range that is not the checked-out branch's work.
    is_checked_out: bool = True


class _Ref(NamedTuple):
    is_current: bool
    commit: str
    # What a symbolic ref, such as origin/HEAD, points to.
    target: str
    upstream: str
    upstream_remote: str


async def resolve(git: Git, repository: Repository, selection: Selection) -> Revisions:
    listing = await git.answer(
        "for-each-ref",
        "--format=%(refname)%00%(HEAD)%00%(objectname)%00%(symref)%00%(upstream)"
        "%00%(upstream:remotename)%00",
        *("refs/heads", "refs/remotes"),
    )
    rows = (line.split("\0") for line in (listing or "").split("\n") if line)
    refs = {row[0]: _Ref(row[1] == "*", *row[2:6]) for row in rows}
    return await _Resolver(git, repository, refs).resolve(selection)


async def previous_commit(git: Git, repository: Repository, revisions: Revisions) -> None:
    """Make the last commit the change, for a branch that has nothing else to review."""
    if parent := await git.commit(f"{revisions.head}~1"):
        revisions.base, revisions.base_source = parent, "previous-commit"
    elif repository.is_shallow and CUT_OFF not in revisions.warnings:
        revisions.warnings.append(CUT_OFF)


class _Resolver:
    def __init__(self, git: Git, repository: Repository, refs: dict[str, _Ref]) -> None:
        self._git = git
        self._repository = repository
        self._refs = refs
        self._current = next((name for name, ref in refs.items() if ref.is_current), None)
        self._warnings: list[str] = []

    async def resolve(self, selection: Selection) -> Revisions:
        branch, is_checked_out = self._current, True
        head: str | None
        if selection.commit:
            head = await self._require("commit", selection.commit)
            base, source = await self._first_parent(head), "commit"
            branch, is_checked_out = await self._branch_of(selection.commit, head)
        elif selection.range:
            start, dots, end = selection.range.replace("...", "..").partition("..")
            if not dots:
                end = start
            head = await self._require("range", end or "HEAD")
            base = await self._range_start((start or "HEAD") if dots else None, head)
            source = "range"
            branch, is_checked_out = await self._branch_of(end, head)
        else:
            head = self._refs[branch].commit if branch else await self._git.commit("HEAD")
            base, source = await self._live_base(selection, head)
        name = branch.removeprefix("refs/heads/").removeprefix("refs/") if branch else None
        return Revisions(base, source, head, name, self._warnings, is_checked_out)

    async def _branch_of(self, revision: str, commit: str) -> tuple[str | None, bool]:
        """The branch whose work the commit is, if any, and whether that one is checked out."""
        if named := self._local_branch(revision):
            return named, named == self._current
        if await self._merge_base(commit, "HEAD") == commit:
            return self._current, True
        at_it = (
            name for name, ref in self._refs.items() if ref.commit == commit and not ref.target
        )
        return next(at_it, None), False

    async def _live_base(self, selection: Selection, head: str | None) -> tuple[str, str]:
        if selection.known_base:
            return selection.known_base
        if selection.base:
            return await self._requested_base(selection.base, head), "request"
        if head is None:
            return self._repository.empty_tree, "no-commit"
        if selection.staged:
            if merged := await self._automatic_merge():
                return merged, "merge"
            return head, "head"
        if selection.pipeline_head == NO_COMMIT:
            return self._repository.empty_tree, "pipeline-start"
        if began := await self._head_at_pipeline_start(selection):
            return await self._fork_point(head, began), "pipeline-start"
        # On the default branch itself only its remotes count, so unpushed commits are reviewed.
        branches = [name for name in self._default_branches() if name != self._current]
        if self._current and not self._default_branches():
            branches = [name for name in [self._refs[self._current].upstream] if name in self._refs]
            self._warn_of_no_default(branches)
        commits = [self._refs[name].commit for name in branches]
        fork = await self._merge_base(head, *commits)
        if commits and not fork and not self._repository.is_shallow:
            self._warnings.append(f"this branch does not descend from the default one, {_NO_START}")
        fork = fork or self._without_fork_point(head)
        return await self._after_the_merge(fork, *commits), "merge-base"

    async def _automatic_merge(self) -> str | None:
        """The tree that git made of an unfinished merge, conflict markers and all.

        What is staged differs from it by the user's own part. None if git has not recorded one.
        """
        if not self._repository.merging:
            return None
        script = _READ_AUTOMATIC_MERGE, self._repository.git_dir
        tree = (await run_script(self._git.workspace, *script)).decode().strip()
        if not tree:
            return None
        # The base's project file sets the review's rules, and with markers in it there are none.
        markers = "grep", "--quiet", "--no-textconv", "-e", "^<<<<<<<", tree, "--", ".pidexd.toml"
        has_rules = (await self._git.run(*markers, accept=(0, 1, 128))).exit_code == 1
        return tree if has_rules else None

    def _warn_of_no_default(self, upstream: list[str]) -> None:
        """With no other branch, this one is the default, whatever it is called."""
        others = {name for name in self._refs if name not in (self._current, *upstream)}
        if others:
            self._warnings.append(f"no default branch was found, {_NO_START}")

    async def _after_the_merge(self, fork: str, *others: str) -> str:
        """What an unfinished merge brings from the others is no part of the change."""
        merging = self._repository.merging
        later = await self._merge_base(merging, *others) if merging else None
        return later if later and await self._merge_base(later, fork) == fork else fork

    async def _requested_base(self, revision: str, head: str | None) -> str:
        if revision == self._repository.empty_tree:
            return revision
        commit = await self._require("base", revision)
        if head is None:
            return commit
        fork = await self._after_the_merge(await self._fork_point(head, commit), commit)
        if newer := await self._fork_on_remote(revision, head, fork):
            remote, remote_fork = newer
            if remote_fork != head:
                self._warnings.append(f"{revision} is behind {remote}, so the change starts there")
                return remote_fork
            self._warn_of_lag(revision, remote)
        return fork

    async def _range_start(self, start: str | None, head: str) -> str:
        if start == self._repository.empty_tree:
            return self._repository.empty_tree
        if start is None:
            names = self._default_branches()
            commits = [self._refs[n].commit for n in names if n.startswith("refs/remotes/")]
            commits = commits or [c for n in names if (c := self._refs[n].commit) != head]
            fork = await self._merge_base(head, *commits)
            return fork or self._without_fork_point(self._repository.empty_tree)
        fork = await self._fork_point(head, await self._require("range", start))
        if newer := await self._fork_on_remote(start, head, fork):
            self._warn_of_lag(start, newer[0])
        return fork

    def _warn_of_lag(self, revision: str, remote: str) -> None:
        self._warnings.append(
            f"{revision} is behind {remote}, so the change may hold other people's commits"
        )

    async def _fork_on_remote(self, revision: str, head: str, fork: str) -> tuple[str, str] | None:
        """The remote twin of a local branch and the fork point from it, if that is a later one."""
        local = self._local_branch(revision)
        if local is None:
            return None
        remote = self._refs[local].upstream or local.replace("heads", "remotes/origin", 1)
        if remote not in self._refs or not remote.startswith("refs/remotes/"):
            return None
        later = await self._merge_base(head, fork, self._refs[remote].commit)
        later = later and await self._after_the_merge(later, self._refs[remote].commit)
        if not later or later == fork:
            return None
        # In an unfinished merge, the fork point may lie beyond all that HEAD holds.
        if self._repository.merging and await self._merge_base(later, fork) == later:
            return None
        return remote.removeprefix("refs/remotes/"), later

    def _local_branch(self, revision: str) -> str | None:
        name = f"refs/heads/{revision.removeprefix('refs/heads/')}"
        return name if name in self._refs else None

    async def _first_parent(self, commit: str) -> str:
        if parent := await self._git.commit(f"{commit}~1"):
            return parent
        header = (await self._git.run("cat-file", "commit", commit)).stdout.partition(b"\n\n")[0]
        if b"\nparent " in header:
            self._warnings.append(CUT_OFF)
        return self._repository.empty_tree

    async def _head_at_pipeline_start(self, selection: Selection) -> str | None:
        if selection.pipeline_head:
            return await self._git.commit(selection.pipeline_head)
        # The row was read late, when HEAD had perhaps moved on. Commit times are whole seconds,
        # so go one back: reviewing a commit too many is the safer mistake.
        began = parse_timestamp(selection.pipeline_started_at)
        if began is None:
            return None
        before = f"--min-age={int(began) - 1}"
        return await self._git.answer("rev-list", "-1", "--first-parent", before, "HEAD", "--")

    async def _fork_point(self, head: str, commit: str) -> str:
        """What the base branch gained since this one left it is no part of the change."""
        return await self._merge_base(head, commit) or self._without_fork_point(commit)

    async def _merge_base(self, head: str, *others: str) -> str | None:
        """The latest commit that `head` shares with any of the others."""
        if not others:
            return None
        if head in others:
            return head
        done = await self._git.run("merge-base", head, *others, accept=(0, 1, 128))
        return done.stdout.decode().strip() or None

    def _without_fork_point(self, stand_in: str) -> str:
        if self._repository.is_shallow:
            self._warnings.append(CUT_OFF)
        return stand_in

    def _default_branches(self) -> list[str]:
        """The default branch here and on the remotes that others' work comes from."""
        tracking = (self._current, *(f"refs/heads/{name}" for name in _DEFAULT_BRANCHES))
        tracked = [self._refs[name].upstream_remote for name in tracking if name in self._refs]
        remote = self._remote_defaults([*_USUAL_REMOTES, *tracked])
        names = [name.split("/", 3)[3] for name in remote] or list(_DEFAULT_BRANCHES)
        local = [ref for name in names if (ref := f"refs/heads/{name}") in self._refs]
        return [*remote, *local[:1]]

    def _remote_defaults(self, remotes: list[str]) -> list[str]:
        found = []
        for remote in dict.fromkeys(remotes):
            folder = f"refs/remotes/{remote}"
            named = self._refs.get(f"{folder}/HEAD")
            names = [named.target] if named else []
            names += [f"{folder}/{name}" for name in _DEFAULT_BRANCHES]
            found += [name for name in names if name in self._refs][:1]
        return found

    async def _require(self, field: str, revision: str) -> str:
        commit = await self._git.commit(revision)
        if commit is None:
            hint = f"; it is a shallow clone, so {DEEPEN}" if self._repository.is_shallow else ""
            message = f"{field}: {revision} names no commit in this repository{hint}"
            raise UsageError(message, code="bad-base")
        return commit
