"""Work out what has changed in a repository since an agent started."""

import os
from typing import NamedTuple

from pidexd.cli.hooks.pushes import start_among
from pidexd.cli.project.repository import LocalRepository
from pidexd.records.run import OUTPUT_FOLDER

# How the reflog describes a commit that was made here, and not fetched.
_MAKING = ("commit", "cherry-pick", "revert", "am:")
_REPLAYING = ("(pick)", "(continue)", "(fixup)", "(squash)", "(reword)")


class Work(NamedTuple):
    # The commit at which it starts, or None to let the review choose.
    base: str | None
    # Uncommitted files that were as they are now before it began.
    older_edits: list[str]
    # The branch that holds it, if that is no longer checked out.
    branch: str | None = None


def work_since(repository: LocalRepository, started: float) -> list[Work]:
    """What is checked out, if it has changed since then, and each branch that was left."""
    works = [_checked_out_work(repository, started)]
    for branch in _branches_left(repository, int(started)):
        works.append(Work(_before_own_commits(repository, int(started), branch), [], branch))
    return [work for work in works if work]


def _checked_out_work(repository: LocalRepository, started: float) -> Work | None:
    uncommitted = _uncommitted(repository)
    older = [path for path in uncommitted if _last_change(f"{repository.root}/{path}") < started]
    head = repository.resolve("HEAD")
    base = head and _before_own_commits(repository, int(started))
    if base:
        # One of the agent's commits may have changed such a file too.
        committed = (repository.ask("diff", "--name-only", "-z", base, "HEAD") or "").split("\0")
        return Work(base, sorted(set(older).difference(committed)))
    if len(older) == len(uncommitted):
        return None
    return Work(None if repository.resolve("MERGE_HEAD") else head, older)


def _uncommitted(repository: LocalRepository) -> list[str]:
    listing = repository.ask("status", "--porcelain", "-z", "-uall", "--no-renames") or ""
    paths = (entry[3:] for entry in listing.split("\0") if entry)
    return [path for path in paths if not path.startswith(f"{OUTPUT_FOLDER}/")]


def _last_change(path: str) -> float:
    """A deleted file has the time of its folder. No program can set this time back."""
    if os.path.isdir(path) and not os.path.islink(path):
        # The time of a submodule's folder says nothing of the files in it.
        return float("inf")
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime


def _made_since(repository: LocalRepository, started: int, refs: str) -> set[str] | None:
    """The commits that these refs' logs show to have been made here. None if they show nothing."""
    since = f"--max-age={started}"
    reflog = repository.lines(
        "log", "-g", "--no-show-signature", since, "--format=%H %gs", refs, "--"
    )
    made = {
        commit
        for commit, _, action in (line.partition(" ") for line in reflog)
        if action.startswith(_MAKING) or any(word in action for word in _REPLAYING)
    }
    return made if reflog else None


def _branches_left(repository: LocalRepository, started: int) -> list[str]:
    """The branches that hold the commits which were made in this work tree, and that HEAD lacks."""
    head = repository.resolve("HEAD")
    # Git cannot read the log of a HEAD that has no commit yet.
    made = _made_since(repository, started, "HEAD" if head else "--all")
    if not made:
        return []
    holding = [f"--contains={commit}" for commit in made]
    options = "--format=%(refname)", "--sort=committerdate", *holding
    # A remote's branch stands in for one that was pushed and deleted. Otherwise it may be outdated.
    local = repository.lines("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    refs = repository.lines("for-each-ref", *options, "refs/heads")
    for ref in repository.lines("for-each-ref", *options, "refs/remotes"):
        if ref.split("/", 3)[-1] not in ("HEAD", *local):
            refs.append(ref)
    not_here = [f"^{head}"] if head else []
    own = {ref: made.intersection(repository.lines("rev-list", ref, *not_here)) for ref in refs}
    # A branch that another was built on is reviewed as a part of that one.
    branches: list[str] = []
    covered: set[str] = set()
    for ref in sorted(refs, key=lambda ref: -len(own[ref])):
        if own[ref] - covered:
            branches.append(ref)
            covered |= own[ref]
    return branches


def _before_own_commits(repository: LocalRepository, started: int, tip: str = "HEAD") -> str | None:
    """The newest commit that holds none of those made here since then. None if none was made."""
    since = f"--max-age={started}"
    own = set(repository.lines("rev-list", since, "--no-merges", tip, "--not", "--remotes"))
    made = _made_since(repository, started, "--all")
    later: set[str] = set()
    boundary: list[str] = []
    oldest_first = ("rev-list", since, "--parents", "--topo-order", "--reverse", tip)
    for commit, *parents in map(str.split, repository.lines(*oldest_first)):
        # With no reflog, a pushed commit cannot be told from a fetched one.
        if commit in own or made is None or commit in made or later.intersection(parents):
            later.add(commit)
            boundary += [parent for parent in parents if parent not in later]
    if not later:
        return None
    return start_among(repository, boundary, boundary[0] if boundary else None)
