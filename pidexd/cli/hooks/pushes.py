"""Work out which commits a push adds, from what git tells a pre-push hook."""

from collections.abc import Iterable
from typing import NamedTuple

from pidexd.cli.project.repository import LocalRepository

_DEFAULT_BRANCHES = ("HEAD", "main", "master", "trunk")


class PushedRef(NamedTuple):
    """One line of the hook's input. An object id of zeros stands for no object."""

    local_ref: str
    local_id: str
    remote_ref: str
    remote_id: str


class PushedRange(NamedTuple):
    name: str
    # The empty tree, if the remote has none of the history.
    base: str
    # The branch if it is one, so that its rounds are continued, and else the commit.
    tip: str


def parse_refs(text: str) -> list[PushedRef]:
    # The first field is the refspec's source as it was typed, so it may hold spaces.
    return [PushedRef(*line.rsplit(" ", 3)) for line in text.splitlines() if line.count(" ") >= 3]


def current_branch(repository: LocalRepository) -> list[PushedRef]:
    """What a plain `git push` would send, for a hook that was told nothing."""
    name = repository.ask("symbolic-ref", "--quiet", "HEAD") or "HEAD"
    tracking = repository.ask("for-each-ref", "--format=%(push)", name)
    pushed = repository.resolve(tracking) if tracking else None
    return [PushedRef(name, "HEAD", name, pushed or "0")]


def ranges_to_review(repository: LocalRepository, refs: Iterable[PushedRef]) -> list[PushedRange]:
    """Deletions, notes and refs that add no commit need no review."""
    tips = {
        ref: commit
        for ref in refs
        if ref.local_id.strip("0") and not ref.remote_ref.startswith("refs/notes/")
        if (commit := repository.resolve(ref.local_id))
    }
    ranges: dict[tuple[str, str], PushedRange] = {}
    for ref, commit in _without_covered_tags(repository, tips).items():
        base = _base(repository, commit, ref.remote_id)
        if base is None:
            continue
        is_branch = ref.local_ref.startswith("refs/heads/")
        tip = ref.local_ref if is_branch and repository.resolve(ref.local_ref) == commit else commit
        name = ref.remote_ref.removeprefix("refs/heads/")
        ranges.setdefault((base, commit), PushedRange(name, base, tip))
    return list(ranges.values())


def _without_covered_tags(
    repository: LocalRepository, tips: dict[PushedRef, str]
) -> dict[PushedRef, str]:
    """`git push --tags` must not start a run for each release in a branch that is pushed too."""
    newest = repository.lines("merge-base", "--independent", *set(tips.values())) if tips else []
    return {
        ref: commit
        for ref, commit in tips.items()
        if commit in newest or not ref.remote_ref.startswith("refs/tags/")
    }


def _base(repository: LocalRepository, commit: str, remote_id: str) -> str | None:
    """Where the pushed work starts, or None if there is none."""
    old = repository.resolve(remote_id) if remote_id.strip("0") else None
    if old:
        # Another branch of the remote may hold the commits unreviewed, so it does not count. A
        # default branch does, or a rebase would bring everyone else's commits under review.
        patterns = [f"refs/remotes/*/{name}" for name in _DEFAULT_BRANCHES]
        known = [old, *repository.lines("for-each-ref", "--format=%(objectname)", *patterns)]
    else:
        known = ["--remotes"]
    listed = repository.lines("rev-list", "--boundary", commit, "--not", *known)
    if not listed:
        return None
    return start_among(repository, [line[1:] for line in listed if line.startswith("-")], old)


def start_among(repository: LocalRepository, boundary: list[str], old: str | None) -> str | None:
    """Which of the commits below some work is its base. `old` is where its branch stood before."""
    if not boundary:
        return repository.ask("hash-object", "-t", "tree", "--stdin")
    starts = repository.lines("merge-base", "--independent", *boundary)
    # After a merge of the default branch, starting at the old tip would include its commits.
    merged_in = [start for start in starts if not old or not repository.is_ancestor(start, old)]
    return repository.ask("rev-list", "-1", *(merged_in or starts))
