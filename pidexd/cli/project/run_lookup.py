"""Find the run that a person means: by its id, as `last`, or by the commit that it reviewed."""

import contextlib
import os
import re
from collections.abc import Container, Iterator

from pidexd.cli.client import Client
from pidexd.cli.following import RunObject, run_route
from pidexd.cli.project.repository import LocalRepository, repository_around
from pidexd.core.errors import NotFoundError, PidexdError

RUN_HELP = "a run's id; `last` for this repository's newest review; or a commit, such as HEAD"
_RUN_ID = re.compile(r"\d{8}-\d{6}-\w+")
_PAGE = 50


def find_run(client: Client, name: str, kinds: Container[str] = ("review",)) -> RunObject:
    """`kinds` are those of the runs that `last` may mean."""
    if name == "last":
        return _newest(client, "there is no review here yet; `pidexd review` starts one", kinds)
    tree = None
    if not _RUN_ID.fullmatch(name):
        with contextlib.suppress(PidexdError):
            tree = LocalRepository().resolve(name, "tree")
    if tree:
        # By content, so a review of what was staged, or of an amended commit, is found too.
        otherwise = f"no run has reviewed {name}; try `pidexd review --commit {name}`"
        return _newest(client, otherwise, ("review",), tree)
    run: RunObject = client.get(run_route(name))
    return run


def _newest(
    client: Client, otherwise: str, kinds: Container[str], tree: str | None = None
) -> RunObject:
    root = repository_around(os.getcwd())
    in_repository = os.path.exists(f"{root}/.git")
    for run in _all_runs(client):
        subject = run["subject"] or {}
        if run["kind"] not in kinds or run.get("replay_of"):
            continue
        if tree is not None:
            if run["skipped"] != "no-diff" and subject.get("tree") == tree:
                return run
        elif subject.get("source") == "mended":
            # The review of a try is about code that the user may never have had.
            continue
        elif not in_repository or repository_around(run["project"]) == root:
            return run
    raise NotFoundError(otherwise)


def _all_runs(client: Client) -> Iterator[RunObject]:
    page = client.get("/v1/runs", limit=_PAGE)
    yield from page["runs"]
    while page["next_cursor"]:
        page = client.get("/v1/runs", limit=_PAGE, cursor=page["next_cursor"])
        yield from page["runs"]
