"""Work out the change under review: commits since a base, uncommitted edits and new files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pidexd.core.clock import parse_timestamp
from pidexd.core.errors import UsageError
from pidexd.records.run import OUTPUT_FOLDER
from pidexd.source.base import Workspace
from pidexd.source.git import Git, split_names
from pidexd.source.git_folder import NO_COMMIT
from pidexd.source.patches import new_file_patch

MAX_DIFF_BYTES = 8 * 1024 * 1024
DEEPEN = "fetch the whole history of this branch and its base (git fetch --unshallow)"
_MAX_NEW_FILES_SHOWN = 500
_MAX_NEW_FILE_BYTES = 512 * 1024
_DEFAULT_BRANCHES = ("main", "master", "trunk")


@dataclass(frozen=True)
class Start:
    """Where the change begins, as far as the request and its pipeline say."""

    base: str | None = None
    pipeline_head: str | None = None
    pipeline_started_at: str | None = None


@dataclass(frozen=True)
class Diff:
    base: str
    base_source: str
    head: str | None
    text: str
    truncated: bool
    # A shallow clone lacks the commit that the change starts from.
    base_is_cut_off: bool = False


class _Base(NamedTuple):
    commit: str
    source: str
    # The history shows no fork point, so the commit only stands in for one.
    is_guess: bool = False


class DiffReader:
    def __init__(
        self, workspace: Workspace, *, is_noise: Callable[[str], bool], left_out: Sequence[str] = ()
    ) -> None:
        self._workspace = workspace
        self._git = Git(workspace)
        self._is_noise = is_noise
        self._pathspec = ["."] + [f":(exclude,literal){p}" for p in (OUTPUT_FOLDER, *left_out)]

    async def read(self, start: Start) -> Diff:
        head = await self._git.commit("HEAD")
        base, source, is_guess = await self._choose_base(start, head)
        diff = await self.since(base, source, head)
        if not diff.text and source == "merge-base":
            previous = await self._git.commit("HEAD~1")
            diff = await self.since(previous, "previous-commit", head) if previous else diff
            is_guess = is_guess or previous is None
        return replace(diff, base_is_cut_off=is_guess and await _is_shallow(self._git))

    async def since(self, base: str, source: str, head: str | None) -> Diff:
        tracked = await self._git.run(
            *("diff-index", "--patch", "--find-renames", "--relative", "--no-color"),
            *("--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"),
            *(base, "--", *self._pathspec),
            limit=MAX_DIFF_BYTES,
            reads_files=True,
        )
        listing = await self._git.run(
            "ls-files", "-z", "--others", "--exclude-standard", "--", *self._pathspec
        )
        new = [path for path in split_names(listing.stdout) if not self._is_noise(path)]
        shown = await self._workspace.read(new[:_MAX_NEW_FILES_SHOWN], _MAX_NEW_FILE_BYTES)
        text = tracked.stdout.decode("utf-8", "replace").replace("\r\n", "\n")
        text += "\n" * tracked.truncated
        text += "".join(new_file_patch(path, shown.get(path)) for path in new)
        truncated = tracked.truncated or len(text) > MAX_DIFF_BYTES
        return Diff(base, source, head, text[:MAX_DIFF_BYTES], truncated)

    async def _choose_base(self, start: Start, head: str | None) -> _Base:
        if start.base:
            return await self._fork_point(await require_commit(self._git, start.base), "request")
        if head is None or start.pipeline_head == NO_COMMIT:
            empty_tree = await self._git.answer("hash-object", "-t", "tree", "--stdin")
            return _Base(empty_tree or "", "pipeline-start" if head else "no-commit")
        if began := await self._head_at_pipeline_start(start):
            return await self._fork_point(began, "pipeline-start")
        branches = await self._default_branches()
        fork = await self._git.answer("merge-base", head, *branches) if branches else None
        return _Base(fork or head, "merge-base", is_guess=fork is None)

    async def _head_at_pipeline_start(self, start: Start) -> str | None:
        if start.pipeline_head:
            return await self._git.commit(start.pipeline_head)
        # The row was read late, when HEAD had perhaps moved on. Commit times are whole seconds,
        # so go one back: reviewing a commit too many is the safer mistake.
        began = parse_timestamp(start.pipeline_started_at)
        if began is None:
            return None
        before = f"--min-age={int(began) - 1}"
        return await self._git.answer("rev-list", "-1", "--first-parent", before, "HEAD")

    async def _fork_point(self, commit: str, source: str) -> _Base:
        """What the base branch gained since this one left it is no part of the change."""
        done = await self._git.run("merge-base", commit, "HEAD", accept=(0, 1, 128))
        fork = done.stdout.decode().strip()
        return _Base(fork or commit, source, is_guess=not fork)

    async def _default_branches(self) -> list[str]:
        listing = await self._git.answer(
            "for-each-ref",
            "--format=%(HEAD)%(refname) %(symref)",
            "refs/remotes/origin/HEAD",
            *(f"refs/remotes/origin/{name}" for name in _DEFAULT_BRANCHES),
            "refs/heads",
        )
        refs = dict(line.strip().partition(" ")[::2] for line in (listing or "").splitlines())
        remote_default = refs.get("refs/remotes/origin/HEAD", "")
        names = [remote_default.removeprefix("refs/remotes/origin/")] if remote_default else []
        for name in (*names, *_DEFAULT_BRANCHES):
            # The current branch is listed with a star, so on the default branch itself
            # only its remote counts, and commits not yet pushed are under review.
            found = [r for r in (f"refs/remotes/origin/{name}", f"refs/heads/{name}") if r in refs]
            if found or f"*refs/heads/{name}" in refs:
                return found
        return []


async def require_commit(git: Git, revision: str) -> str:
    commit = await git.commit(revision)
    if commit is None:
        hint = f"; it is a shallow clone, so {DEEPEN}" if await _is_shallow(git) else ""
        message = f"base: {revision} names no commit in this repository{hint}"
        raise UsageError(message, code="bad-base")
    return commit


async def _is_shallow(git: Git) -> bool:
    return await git.answer("rev-parse", "--is-shallow-repository") == "true"
