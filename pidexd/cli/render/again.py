"""The command that repeats a review once its findings are mended."""

import os
import shlex
from collections.abc import Sequence

from pidexd.records.run import Run
from pidexd.records.subject import EMPTY_TREES
from pidexd.source.work_tree import work_tree


def review_again(run: Run, flags: Sequence[str] = ()) -> str:
    """`flags` are the user's own. Without them, the review could pass with nothing mended."""
    words, subject = ["pidexd", "review"], run.subject
    if not run.project_id and run.project != _repository_here():
        words.append(run.project)
    if run.trigger == "after-plan":
        words += ["--trigger", run.trigger]
    if subject and subject.source == "staged":
        words.append("--staged")
    # A commit cannot be mended, so the work since its base takes its place.
    has_own_base = subject and subject.base_source in ("request", "commit", "range")
    # `--base` takes only a commit.
    if subject and subject.base and has_own_base and subject.base not in EMPTY_TREES.values():
        words += ["--base", subject.base[:10]]
    words += flags
    for path in subject.inputs if subject else ():
        words += ["--input", path]
    staged = " and staged" if "--staged" in words else ""
    return f"{shlex.join(words)}  # once it is mended{staged}"


def _repository_here() -> str | None:
    try:
        return work_tree(os.getcwd())
    except OSError:
        return None
