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
    is_empty: bool
    # The commit at which it starts, or None to let the review choose.
    base: str | None
    # Uncommitted files that were as they are now before it began.
    older_edits: list[str]
    # The branch that holds it, if that is no longer checked out.
    branch: str | None = None


def work_since(repository: LocalRepository, started: float) -> Work:
    uncommitted = _uncommitted(repository)
    older = [path for path in uncommitted if _last_change(f"{repository.root}/{path}") < started]
    head = repository.resolve("HEAD")
    base = head and _before_own_commits(repository, int(started))
    if base:
        # One of the agent's commits may have changed such a file too.
        committed = (repository.ask("diff", "--name-only", "-z", base, "HEAD") or "").split("\0")
        return Work(False, base, sorted(set(older).difference(committed)))
    is_empty = len(older) == len(uncommitted)
    if is_empty and head and (left := _branch_left(repository, int(started))):
        return Work(False, _before_own_commits(repository, int(started), left), [], left)
    if repository.resolve("MERGE_HEAD"):
        head = None
    return Work(is_empty, head, older)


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


def _branch_left(repository: LocalRepository, started: int) -> str | None:
    """The latest branch that was committed to in this work tree since then, and is not merged."""
    made = _made_since(repository, started, "HEAD") or set()
    options = "--no-merged=HEAD", "--sort=-committerdate", "--format=%(objectname) %(refname)"
    tips = map(str.split, repository.lines("for-each-ref", *options, "refs/heads")) if made else ()
    return next((name for commit, name in tips if commit in made), None)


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
