"""`pidexd hook install`, `uninstall` and `run`."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from pidexd.cli.hooks import claude_install, git_install, git_run
from pidexd.cli.output import notify
from pidexd.cli.parser import add_command, examples
from pidexd.cli.project.repository import LocalRepository
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.redact import safe_message

_HOOKS = {
    "pre-commit": "reviews what is staged, and refuses the commit unless the gate is `continue`",
    "post-commit": "reviews each new commit in the background; see `pidexd findings`",
    "pre-push": "reviews what is pushed, and refuses the push unless the gate is `continue`",
    "claude-code": "reviews the agent's work when it stops, and hands the findings back to it",
}
_WHEN_A_PROVIDER_FAILS = (
    "If every provider fails, a commit or a push is refused. To let the work through as\n"
    '"NOT reviewed" then, commit `require_lanes = 0` in .pidexd.toml beforehand.'
)
_GIT_HOOKS = {
    "pre-commit": git_run.pre_commit,
    "post-commit": git_run.post_commit,
    "pre-push": git_run.pre_push,
}


def add_hook(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    install = add_command(actions, "install", "Install a hook; one that is there keeps running")
    uninstall = add_command(actions, "uninstall", "Remove a hook, and leave the rest as it was")
    run = add_command(actions, "run", "Do a hook's work, for a hook manager to call")
    for action in (install, uninstall, run):
        action.add_argument("hook", choices=_HOOKS, help="when to review")
    for action in (install, uninstall):
        action.add_argument(
            "project", nargs="?", metavar="PROJECT", help="default: the repository that you are in"
        )
    install.add_argument(
        "--local", action="store_true", help="claude-code: use .claude/settings.local.json"
    )
    run.add_argument("arguments", nargs="*", metavar="ARGUMENT", help="git's own; they are ignored")
    run.add_argument("--only-in", action="append", help=SUPPRESS)
    listed = "\n".join(f"  {name:12} {effect}" for name, effect in _HOOKS.items())
    shown = examples("hook install pre-push", "hook uninstall claude-code ~/shop")
    parser.epilog = install.epilog = f"hooks:\n{listed}\n\n{_WHEN_A_PROVIDER_FAILS}\n\n{shown}"


def run_hook(args: Namespace, places: Places) -> int:
    if args.action == "run":
        return _run(args, places)
    repository, is_claude = LocalRepository(args.project), args.hook == "claude-code"
    if args.action == "uninstall" and is_claude:
        report = claude_install.uninstall(repository)
    elif args.action == "uninstall":
        report = git_install.uninstall(args.hook, repository, places)
    elif is_claude:
        report = claude_install.install(repository, places, local=args.local)
    elif args.local:
        raise UsageError("--local is for claude-code; a git hook is always local")
    else:
        report = git_install.install(args.hook, repository, places)
    if args.action == "install":
        report.append(f"It {_HOOKS[args.hook]}.")
        if args.hook.startswith("pre-"):
            report.append(_WHEN_A_PROVIDER_FAILS)
    print("\n".join(report))
    return 0


def _run(args: Namespace, places: Places) -> int:
    if args.hook == "claude-code":
        from pidexd.cli.hooks.claude_run import stop

        return stop(places)
    if args.only_in and not _is_in(args.only_in):
        return 0
    try:
        status = _GIT_HOOKS[args.hook](LocalRepository(), places)
    except PidexdError as error:
        notify(f"NOT reviewed: {safe_message(error.message)}")
        status = 1
    if status and args.hook != "post-commit":
        action = args.hook.removeprefix("pre-")
        notify(f"the {action} was refused. `git {action} --no-verify` skips the review.")
    return status


def _is_in(repositories: list[str]) -> bool:
    try:
        return str(LocalRepository().common_folder()) in repositories
    except UsageError:
        return False
