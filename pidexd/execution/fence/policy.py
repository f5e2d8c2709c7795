"""Judge what a lane changed. Every backend's list of changes passes through here."""

import functools
import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from pidexd.core.text import count, display_path
from pidexd.records.run import OUTPUT_FOLDER, ChangeKind, FenceReport, Violation
from pidexd.source.base import is_within, list_names

MAX_LISTED_VIOLATIONS = 200

_PROTECTED_FOLDERS = (OUTPUT_FOLDER, "wiki")
_GIT_HOUSEKEEPING = re.compile(
    # A submodule's name may hold slashes, and a branch in it may be called `index`.
    r"(?:^|/)\.git/(?:(?:modules/(?!.+/refs/).+|worktrees/[^/]+)/)?"
    r"(?:index(?:\.lock)?|sharedindex\.\w+|fsmonitor--daemon(?:\.ipc|/.*)|lfs/tmp/.*)\Z"
)
# PIDEX appends to this log whenever its orchestrator records an event, also while lanes run.
_PIDEX_EVIDENCE = re.compile(r"pidex/state/modules/evidence/[0-9-]+\.jsonl")
_GIT_FOLDER = r"(?:^|/)\.git/(?:modules/.+/)?"
_LFS_OBJECT = re.compile(rf"{_GIT_FOLDER}lfs/(?:objects/\w\w/\w\w/[0-9a-f]{{64}}|cache/.*)\Z")
_PACK_FILE = re.compile(rf"{_GIT_FOLDER}objects/pack/pack-[0-9a-f]+\.(?:pack|idx|rev|promisor)\Z")
# Installed packages may be called `target` or `build`, or hold folders of those names.
_DEPENDENCY_FOLDERS = frozenset({"node_modules", "site-packages", "vendor"})
_ALWAYS_A_CACHE = re.compile(r"^(?:\..*(?:cache|vite|vite-temp)|__pycache__)\Z")


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    kind: ChangeKind
    # What a move keeps, such as size and time, so that its two halves can be recognised.
    stamp: Hashable = None
    # Someone else wrote the real file while the lane ran, so it may not have existed before.
    contested: bool = False

    @property
    def may_be_new(self) -> bool:
        return self.kind == "created" or self.contested


@dataclass(frozen=True)
class Rules:
    artifact: str
    cache_paths: tuple[str, ...]
    # Whether the fence threw the lane's writes away.
    discards: bool
    # Folders that the agent program renames by itself, as (old, new).
    housekeeping_moves: tuple[tuple[str, str], ...] = ()
    # Where a changing task may write, relative to the workspace; "." is all of it.
    targets: tuple[str, ...] = ()


@dataclass(frozen=True)
class GitFacts:
    """Which of the paths in question were tracked, and which ignored, before the lane ran."""

    tracked: Collection[str] = ()
    ignored: Collection[str] = ()


@dataclass
class Judgement:
    violations: list[Change] = field(default_factory=list)
    discarded: list[Change] = field(default_factory=list)
    # What a changing task was asked to do.
    wanted: list[Change] = field(default_factory=list)
    # New files among its targets that look like build output, but might be its work.
    left_out: list[Change] = field(default_factory=list)

    def report(self, backend: str, warnings: Iterable[str] = ()) -> FenceReport:
        report = FenceReport(
            backend=backend,
            violations=[
                Violation(path=display_path(change.path), change=change.kind)
                for change in self.violations[:MAX_LISTED_VIOLATIONS]
            ],
            violation_count=len(self.violations),
            warnings=list(warnings),
        )
        if self.discarded:
            what = count(len(self.discarded), "new ignored file")
            report.warnings.append(f"the fence discarded {what}: {list_paths(self.discarded)}")
        if self.left_out:
            report.warnings.append(
                f"left out of the patch, as matching cache_paths: {list_paths(self.left_out)}"
            )
        return report


def list_paths(changes: Sequence[Change]) -> str:
    return list_names([change.path for change in changes])


@functools.lru_cache(maxsize=8)
def _cache_spec(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def is_protected(path: str) -> bool:
    return path.partition("/")[0] in _PROTECTED_FOLDERS or ".git" in path.split("/")


def is_cache(path: str, cache_paths: tuple[str, ...]) -> bool:
    """Whether the path is on the list of caches and build output, were it untracked."""
    spec = _cache_spec(cache_paths)
    # The patterns' wildcards stop at a line break, which git's do not.
    path = path.replace("\n", "_")
    parts = path.split("/")
    if ".git" in parts:
        # Tests make repositories inside `target`; a `dist` that is itself one is the user's.
        above = parts[: max(0, parts.index(".git") - 1)]
        return bool(above) and is_cache("/".join(above) + "/", cache_paths)
    if parts[0] in _PROTECTED_FOLDERS or not spec.match_file(path):
        return False
    inside = next((i for i, part in enumerate(parts) if part in _DEPENDENCY_FOLDERS), None)
    if inside is None or any(_ALWAYS_A_CACHE.match(part) for part in parts[inside:]):
        return True
    # A cache that holds the dependencies, such as .tox, or a pattern that names their folder.
    holds_them = inside > 0 and spec.match_file("/".join(parts[:inside]) + "/")
    naming_them = tuple(pattern for pattern in cache_paths if parts[inside] in pattern)
    return holds_them or _cache_spec(naming_them).match_file(path)


def is_nested_cache(path: str, cache_paths: tuple[str, ...]) -> bool:
    """Whether it would be on that list in a project further down, as `app/build` is for `app`.

    Source folders have such names too, so this counts only for a path that git ignores.
    """
    return is_cache(path, tuple(pattern.removeprefix("/") for pattern in cache_paths))


def in_question(changes: Iterable[Change], rules: Rules) -> list[Change]:
    """The changes left once the artifact and all housekeeping are taken out."""
    left = [
        change
        for change in changes
        # What a lane puts at or under its artifact's path is judged as an artifact.
        if not is_within(change.path, rules.artifact) and not is_git_housekeeping(change)
    ]
    left = _without_git_caches(left)
    # A fence that discards writes sees only the lane's own.
    if not rules.discards:
        left = [change for change in left if not _is_pidex_evidence(change)]
    for old, new in rules.housekeeping_moves:
        gone = {_below(c, old) for c in left if c.kind == "deleted"}
        moved = gone & {_below(c, new) for c in left if c.kind == "created"} - {None}
        left = [c for c in left if _below(c, old) not in moved and _below(c, new) not in moved]
    return left


def is_git_housekeeping(change: Change) -> bool:
    """Whether a rewritten index stages anything new is for a backend to find out."""
    lost_its_index = change.kind == "deleted" and change.path.endswith("/index")
    return not lost_its_index and bool(_GIT_HOUSEKEEPING.search(change.path))


def _without_git_caches(changes: list[Change]) -> list[Change]:
    """Reading commands fill these: LFS stores a file by its hash, and a partial clone fetches."""
    fetched = {c.path.removesuffix(".promisor") for c in changes if c.path.endswith(".promisor")}

    def is_cached(path: str) -> bool:
        is_fetched = _PACK_FILE.search(path) and path.rpartition(".")[0] in fetched
        return bool(is_fetched or _LFS_OBJECT.search(path))

    return [change for change in changes if not (change.may_be_new and is_cached(change.path))]


def _is_pidex_evidence(change: Change) -> bool:
    return change.kind in ("created", "modified") and bool(_PIDEX_EVIDENCE.fullmatch(change.path))


def _below(change: Change, folder: str) -> tuple[str, Hashable] | None:
    return (change.path[len(folder) :], change.stamp) if is_within(change.path, folder) else None


def judge(changes: Iterable[Change], rules: Rules, facts: GitFacts) -> Judgement:
    judgement = Judgement()
    for change in sorted(in_question(changes, rules), key=lambda change: change.path):
        path = change.path
        untracked = path not in facts.tracked
        is_new = untracked and change.may_be_new
        is_litter = untracked and rules.discards and path in facts.ignored
        is_a_target = _is_a_target(path, rules.targets)
        if is_a_target and _is_asked_for(path, rules):
            judgement.wanted.append(change)
        elif untracked and is_cache(path, rules.cache_paths):
            if is_a_target and is_new and path not in facts.ignored and not _in_a_tool_cache(path):
                judgement.left_out.append(change)
        elif is_litter and is_nested_cache(path, rules.cache_paths):
            continue
        elif is_litter and is_new and not is_protected(path):
            judgement.discarded.append(change)
        elif is_a_target:
            judgement.wanted.append(change)
        else:
            judgement.violations.append(change)
    return judgement


def _in_a_tool_cache(path: str) -> bool:
    return any(map(_ALWAYS_A_CACHE.match, path.split("/")))


def _is_asked_for(path: str, rules: Rules) -> bool:
    """A task that is aimed at `build/` or an ignored file does not litter by writing there."""
    return path in rules.targets or any(
        is_within(path, target)
        and is_cache(f"{target}/file", rules.cache_paths)
        and not _in_a_tool_cache(path[len(target) :])
        for target in rules.targets
    )


def _is_a_target(path: str, targets: tuple[str, ...]) -> bool:
    if is_within(path, OUTPUT_FOLDER) or ".git" in path.lower().split("/"):
        return False
    return any(target == "." or is_within(path, target) for target in targets)
