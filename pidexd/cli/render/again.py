"""The commands that lead to a review's work, and repeat it once its findings are mended."""

import contextlib
import os
import shlex
from collections.abc import Sequence

from pidexd.cli.project.repository import LocalRepository
from pidexd.core.errors import PidexdError
from pidexd.records.run import Run
from pidexd.records.subject import EMPTY_TREES
from pidexd.source.work_tree import work_tree


def review_again(run: Run, flags: Sequence[str] = ()) -> str:
    """`flags` are the user's own. Without them, the review could pass with nothing mended."""
    words, subject = ["pidexd", "review"], run.subject
    if not run.project_id and run.project != _repository_here():
        words.append(run.project)
    if run.pull_request:
        words += flags if "--pr" in flags else ["--pr", run.pull_request.url]
        return f"{shlex.join(words)}  # once the mend is pushed"
    inputs = list(subject.inputs) if subject else []
    if run.trigger == "after-plan" and inputs:
        words += ["--plan", inputs.pop(0)]
    elif run.trigger == "after-plan":
        words += ["--trigger", run.trigger]
    if subject and subject.source == "staged":
        words.append("--staged")
    # A commit cannot be mended, so the work since its base takes its place.
    has_own_base = subject and subject.base_source in ("request", "commit", "range")
    if subject and subject.base and has_own_base:
        # The empty tree, which is the base of a first commit, is known only by its whole id.
        is_root = subject.base in EMPTY_TREES.values()
        words += ["--base", subject.base if is_root else subject.base[:10]]
    words += flags
    for path in inputs:
        words += ["--input", path]
    staged = " and staged" if "--staged" in words else ""
    return f"{shlex.join(words)}  # once it is mended{staged}"


def switch_to_work(run: Run) -> str | None:
    """How to check out the commits that were reviewed, if the user's files are other work."""
    subject = run.subject
    if not (subject and subject.head and subject.source in ("commit", "range")):
        return None
    if run.pull_request or run.project_id:
        return None
    with contextlib.suppress(PidexdError):
        repository = LocalRepository(run.project)
        if subject.branch and repository.resolve(f"refs/heads/{subject.branch}"):
            if subject.branch != repository.ask("branch", "--show-current"):
                return shlex.join(["git", "switch", subject.branch])
        elif not repository.is_ancestor(subject.head, "HEAD"):
            return f"git switch --detach {subject.head[:10]}"
    return None


def _repository_here() -> str | None:
    try:
        return work_tree(os.getcwd())
    except OSError:
        return None
