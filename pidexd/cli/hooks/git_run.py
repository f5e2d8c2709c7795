"""What pidexd does when git calls one of its hooks."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

from pidexd.cli.agents import agents_variable
from pidexd.cli.client import Client
from pidexd.cli.following import EXIT_CODES, run_route, start_run, wait_for
from pidexd.cli.formats import show
from pidexd.cli.hooks.pushes import PushedRef, current_branch, parse_refs, ranges_to_review
from pidexd.cli.output import notify
from pidexd.cli.project.repository import LocalRepository
from pidexd.cli.session import connect
from pidexd.config.places import Places

_REPLAY_STATES = ("rebase-merge", "rebase-apply", "sequencer")
_RECENT_RUNS = 20
_NO_REFS = (
    "no list of pushed refs reached this hook, so it takes the current branch's unpushed commits. "
    "If you are pushing any other ref, it is NOT reviewed, and lefthook needs `use_stdin: true`"
)


def hook_request(repository: LocalRepository, hook: str, **fields: object) -> dict[str, Any]:
    """A hook fires often, so it never pays twice for one subject, or blocks on an empty one."""
    return {
        "project": str(repository.root),
        "trigger": "after-implementation",
        "hook": hook,
        "by_agent": agents_variable() is not None,
        "reuse": True,
        "allow_empty": True,
        "allow_docs_only": True,
        **fields,
    }


def pre_commit(repository: LocalRepository, places: Places) -> int:
    # Under `git commit -a` or `git commit PATH`, the commit is made from a temporary index.
    index = os.environ.get("GIT_INDEX_FILE")
    request = hook_request(
        repository, "pre-commit", staged=True, index_file=index and os.path.abspath(index)
    )
    with connect(places) as client:
        again = "git commit  # as before, once it is mended and staged"
        return _review(client, request, again, places)


def pre_push(repository: LocalRepository, places: Places) -> int:
    ranges = ranges_to_review(repository, _pushed_refs(repository))
    if not ranges:
        return 0
    with connect(places) as client:
        for pushed in ranges:
            notify(f"reviewing what is pushed to {pushed.name}")
            request = hook_request(repository, "pre-push", range=f"{pushed.base}..{pushed.tip}")
            again = "git push  # as before, once it is mended and committed"
            if status := _review(client, request, again, places):
                return status
    return 0


def _pushed_refs(repository: LocalRepository) -> list[PushedRef]:
    environ = os.environ
    if "PRE_COMMIT_REMOTE_BRANCH" not in environ:
        # lefthook gives a command a terminal that never ends, where git's list would be.
        listed = b"" if not sys.stdin or sys.stdin.isatty() else sys.stdin.buffer.read()
        if refs := parse_refs(os.fsdecode(listed)):
            return refs
        notify(_NO_REFS)
        return current_branch(repository)
    # The pre-commit framework reads git's input itself, and passes on the first ref alone.
    local = environ["PRE_COMMIT_LOCAL_BRANCH"]
    tip, old = environ.get("PRE_COMMIT_TO_REF", local), environ.get("PRE_COMMIT_FROM_REF", "0")
    return [PushedRef(local, tip, environ["PRE_COMMIT_REMOTE_BRANCH"], old)]


def _review(client: Client, request: dict[str, Any], again: str, places: Places) -> int:
    run = start_run(client, "/v1/runs", request)
    status = EXIT_CODES[run["gate"]]
    if status or run["skipped"] != "no-diff":
        root = None if places.root == Places().root else places.root
        show(run, as_json=False, again=again, root=root)
    if run["skipped"] in ("disabled", "no-eligible-lanes") and not run["lanes"]:
        notify("no reviewer is chosen; `pidexd init` finds those that work here")
    return status


def post_commit(repository: LocalRepository, places: Places) -> int:
    action = repository.ask("log", "--walk-reflogs", "-1", "--format=%gs", "HEAD") or ""
    if not _is_new_work(repository, action):
        return 0
    commit = repository.resolve("HEAD") or "HEAD"
    # Trees are compared, since a new message changes the commit's id and nothing that is reviewed.
    is_amended = action.startswith("commit (amend)")
    replaced = repository.resolve("HEAD@{1}", "tree") if is_amended else None
    if replaced == repository.resolve(commit, "tree"):
        return 0
    release_git = _fork()
    if release_git is None:
        return 0
    with connect(places) as client:
        recent = client.get("/v1/runs", project=repository.root, limit=_RECENT_RUNS)["runs"]
        earlier = [run for run in recent if (run["subject"] or {}).get("source") == "commit"]
        _remind_of_last_result(client, earlier)
        run = client.post("/v1/runs", hook_request(repository, "post-commit", commit=commit))
        if run["state"] != "finished":
            notify(f"reviewing {commit[:7]} in the background: pidexd wait {commit[:7]}")
        elif run["reviewed"]:
            notify(f"{commit[:7]} was already reviewed: {run['gate']}. pidexd runs {commit[:7]}")
        elif run["skipped"] not in ("no-diff", "docs-only"):
            show(run, as_json=False)
        release_git()
        for other in earlier:
            if other["state"] != "finished" and other["subject"]["tree"] == replaced:
                client.post(f"{run_route(other['run_id'])}/cancel")
        if not client.is_daemon:
            wait_for(client, run["run_id"])
    return 0


def _is_new_work(repository: LocalRepository, action: str) -> bool:
    """A merge brings in others' commits, and a rebase replays ones that were already reviewed."""
    if repository.resolve("HEAD^2"):
        return False
    is_replaying = any(repository.git_path(name).exists() for name in _REPLAY_STATES)
    return not is_replaying or action.startswith(("commit:", "commit (amend):"))


def _remind_of_last_result(client: Client, runs: list[dict[str, Any]]) -> None:
    last = next((run for run in runs if run["gate"] not in (None, "cancelled")), None)
    if last is None or last["skipped"]:
        return
    if stopping := {found["fingerprint"] for found in last["findings"] if found["blocking"]}:
        still_open = client.get("/v1/findings", project=last["project"])["findings"]
        # One that a subfolder's review listed last has the root's name as an alias.
        names = (found["aliases"].get("", found["fingerprint"]) for found in still_open)
        if stopping.isdisjoint(names):
            return
    if last["gate"] != "continue" or not last["reviewed"]:
        outcome = "NOT reviewed" if last["gate"] == "continue" else last["gate"]
        commit = last["subject"]["head"][:7]
        notify(f"the last background review, of {commit}: {outcome}. pidexd runs {last['run_id']}")


def _fork() -> Callable[[], None] | None:
    """Returns None in the parent, once the child has ended or has called the function it gets.

    Git waits only until the run is accepted, so an error in the request is still seen.
    """
    reader, writer = os.pipe()
    sys.stdout.flush()
    if os.fork():
        os.close(writer)
        os.read(reader, 1)
        return None
    os.setsid()

    def release() -> None:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        # Whoever collects git's output would otherwise wait for this process too.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(nowhere, descriptor)
        os.close(writer)

    return release
