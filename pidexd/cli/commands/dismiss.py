"""`pidexd dismiss`."""

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from pidexd.cli.agents import agents_variable
from pidexd.cli.client import Client, escape
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.repository import LocalRepository, named_project
from pidexd.cli.project.shared_dismissals import SharedDismissals
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.config.project_file import is_whole_fingerprint
from pidexd.core.errors import NotFoundError, PidexdError, UsageError
from pidexd.core.redact import remember_environment
from pidexd.core.text import one_line
from pidexd.source.work_tree import work_tree

# The JSON answer, and the same for a person.
Answer = tuple[dict[str, Any], list[str]]


def add_dismiss(parser: ArgumentParser) -> None:
    parser.add_argument("fingerprint", nargs="?", metavar="FINGERPRINT", help="or its start")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--reason", metavar="TEXT", help="why it should no longer stop a run")
    action.add_argument("--undo", action="store_true", help="let it count again")
    action.add_argument("--list", action="store_true", help="list what has been dismissed")
    parser.add_argument(
        "--shared", action="store_true", help="for everyone, in .pidexd.toml, not only for you"
    )
    parser.add_argument("--project", metavar="DIR", help="default: the one where it was found")
    add_json_flag(parser)
    parser.epilog = examples(
        "dismiss 3f9a1c2e --reason 'the name is checked by the caller'",
        "dismiss 3f9a1c2e --shared --reason 'only tests call this'",
        "dismiss 3f9a1c2e --undo",
    )


def run_dismiss(args: Namespace, places: Places) -> int:
    if not args.list and not args.fingerprint:
        raise UsageError("name the finding's FINGERPRINT, which `pidexd runs RUN` shows")
    if args.reason is not None and not args.reason.strip():
        raise UsageError("--reason: say why it should no longer stop a run")
    if args.reason is not None and (variable := agents_variable()):
        raise PidexdError(
            f"only a person may dismiss a finding, and {variable} says that an agent runs this "
            "command. Tell the user why it is wrong: they can dismiss it in their own terminal",
            code="by-agent",
        )
    remember_environment(os.environ)
    args.fingerprint = args.fingerprint and args.fingerprint.strip("[] ").lower()
    args.project = named_project(args.project)
    with connect(places) as client:
        if args.list:
            answer, lines = _list(client, args)
        elif args.undo:
            answer, lines = _undo(client, args)
        else:
            answer, lines = _add(client, args)
    print(json.dumps(answer) if args.json else "\n".join(one_line(line, 1000) for line in lines))
    return 0


def _add(client: Client, args: Namespace) -> Answer:
    if not args.shared:
        body = {"fingerprint": args.fingerprint, "reason": args.reason}
        added = _here_first(args, lambda at: client.post("/v1/dismissals", body | {"project": at}))
        if added.get("pull_request"):
            return added, [
                f"Dismissed for your local reviews only: {_describe(added)}",
                *_how_to_dismiss_there(added, args.reason),
            ]
        return added, [f"Dismissed: {_describe(added)}"]
    found, project = _to_share(client, args)
    shared = SharedDismissals(LocalRepository(project or found["project"]))
    finding = found["finding"]
    fingerprints = shared.add(finding, found["prefix"], args.reason)
    answer = found | {"fingerprint": finding["fingerprint"], "reason": args.reason}
    return answer | {"file": str(shared.path), "fingerprints": fingerprints}, [
        f"Dismissed in {shared.path}: {finding['fingerprint']} {finding['title']}",
        "Stage that file with your change, and the dismissal holds for everyone.",
        *_how_to_dismiss_there(found, args.reason, " until the file is in its target branch"),
    ]


def _how_to_dismiss_there(found: dict[str, Any], reason: str, until: str = "") -> list[str]:
    """What to do on the pull request that has the finding, if there is one."""
    if not found.get("pull_request"):
        return []
    return [
        f"This does not affect {found['pull_request']}{until}. To dismiss it there, comment:",
        f"/pidexd dismiss {found['finding']['fingerprint']} {reason}",
    ]


def _to_share(client: Client, args: Namespace) -> tuple[dict[str, Any], str | None]:
    """The finding, and the project that was asked for it. A whole fingerprint may come from CI."""
    name, here = args.fingerprint, args.project or work_tree(os.getcwd())
    route = f"/v1/findings/{escape(name)}"
    try:
        found: tuple[dict[str, Any], str | None] = _here_first(
            args, lambda at: (client.get(route, project=at), at)
        )
        return found
    except PidexdError as error:
        if error.code != NotFoundError.code or not here:
            raise
        if not is_whole_fingerprint(name):
            error.message += "; for one that was found elsewhere, give all 12 characters"
            raise
    title = "(from a review that ran elsewhere)"
    unseen: dict[str, Any] = {"fingerprint": name, "title": title, "file": None, "reports": []}
    prefix = f"{os.path.relpath(here, LocalRepository(here).root)}/".removeprefix("./")
    return {"project": here, "prefix": prefix, "finding": unseen}, here


def _undo(client: Client, args: Namespace) -> Answer:
    """Look for a private dismissal here, then a shared one, then a private one elsewhere."""
    shared, route = _shared(args), f"/v1/dismissals/{escape(args.fingerprint)}"

    def private(project: str | None) -> Answer:
        removed = client.call("DELETE", route, None, project=project)
        return removed, [f"Counts again: {_describe(removed)}"]

    if shared is None:
        return private(args.project)
    if not args.shared:
        try:
            return private(args.project or os.getcwd())
        except PidexdError as error:
            if error.code != NotFoundError.code:
                raise
    name = _name_in(shared, client, args)
    if not (name or args.shared):
        return private(args.project)
    fingerprint = shared.remove(name or args.fingerprint)
    answer = {"fingerprint": fingerprint, "file": str(shared.path)}
    return answer, [f"Counts again: {fingerprint}, which was removed from {shared.path}"]


def _name_in(shared: SharedDismissals, client: Client, args: Namespace) -> str | None:
    """The fingerprint as it was given, or else the alias under which the file has its finding."""
    known = [entry.fingerprint for entry in shared.listed()]
    if any(whole.startswith(args.fingerprint) for whole in known):
        return str(args.fingerprint)
    route, here = f"/v1/findings/{escape(args.fingerprint)}", args.project or os.getcwd()
    try:
        aliases = client.get(route, project=here)["finding"]["aliases"]
    except PidexdError:
        return None
    return next((whole for whole in known if whole in aliases.values()), None)


def _list(client: Client, args: Namespace) -> Answer:
    private = (
        [] if args.shared else client.get("/v1/dismissals", project=args.project)["dismissals"]
    )
    lines = [_describe(item) for item in private]
    entries = []
    if shared := _shared(args):
        entries = [entry.model_dump() for entry in shared.listed()]
        lines += [f"{item['fingerprint']} in {shared.path} ({item['reason']})" for item in entries]
    return {"dismissals": private, "shared": entries}, lines or ["Nothing is dismissed."]


def _shared(args: Namespace) -> SharedDismissals | None:
    try:
        return SharedDismissals(LocalRepository(args.project))
    except UsageError:
        if args.shared:
            raise
        return None


def _here_first(args: Namespace, ask: Callable[[str | None], Any]) -> Any:
    """Two clones have the same fingerprints, so the repository that the user is in goes first."""
    if not args.project and work_tree(os.getcwd()):
        try:
            return ask(os.getcwd())
        except PidexdError as error:
            if error.code != NotFoundError.code:
                raise
    return ask(args.project)


def _describe(item: dict[str, Any]) -> str:
    title = item["finding"]["title"]
    return f"{item['fingerprint']} {title} in {item['project']} ({item['reason']})"
