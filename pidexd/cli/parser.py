"""The table of subcommands. Each module has `add_NAME(parser)` and `run_NAME(args, places)`."""

from __future__ import annotations

import argparse
import functools
import importlib
from argparse import ArgumentParser
from collections.abc import Sequence

from pidexd import __version__
from pidexd.cli.session import refuse_in_a_lane
from pidexd.config.places import Places

# Importing typing would slow `eligible` down.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Command:
    def __init__(self, module: str, summary: str, *, read_only: bool = False) -> None:
        self.module = module
        self.summary = summary
        # Only these may run inside a lane, which must not start lanes or change pidexd's state.
        self.read_only = read_only


_EVERY_DAY = {
    "init": Command("commands.init", "Find the reviewers that work here, and set a project up"),
    "review": Command("commands.review", "Get second opinions on a change or a plan"),
    "runs": Command("commands.runs", "List past reviews, or show one"),
    "findings": Command("commands.findings", "List the findings that are still open"),
    "fix": Command("commands.fix", "Mend a run's findings, by their proven patches or by a lane"),
    "dismiss": Command("commands.dismiss", "Silence a finding, for you or for everyone"),
    "hook": Command("commands.hook", "Review on each commit or push, or when an agent stops"),
    "post": Command("commands.post", "Publish a review to its pull request"),
    "check": Command("commands.check", "Judge a review that something else wrote"),
}
_WHILE_IT_RUNS = {
    "wait": Command("commands.runs", "Wait for a review's gate"),
    "logs": Command("commands.logs", "Read or follow a run's lanes, or the daemon's log"),
    "cancel": Command("commands.runs", "Stop a run"),
}
_SETTING_UP = {
    "demo": Command("commands.setup.demo", "Try pidexd on a scratch repository, with no key"),
    "doctor": Command("commands.setup.doctor", "Check the set-up, and say how to mend it"),
    "models": Command("commands.setup.models", "Print the models that can review", read_only=True),
    "test": Command("commands.review", "Really call one lane, with a tiny prompt"),
    "lanes": Command("commands.setup.lanes", "Show each lane's record over time"),
    "bench": Command("commands.setup.bench", "Find out which lanes catch this project's bugs"),
    "completion": Command(
        "commands.setup.completion", "Print a shell completion script", read_only=True
    ),
}
_SERVING = {
    "serve": Command("commands.serving.serve", "Run the daemon in the foreground"),
    "install-service": Command("install.service", "Install the daemon as a systemd user service"),
    "dashboard": Command("commands.serving.dashboard", "Print the dashboard's address"),
    "mcp": Command("commands.serving.mcp", "Serve agents over MCP, on stdin and stdout"),
    "batch": Command("commands.serving.batch", "Validate or run a parallel batch of tasks"),
}
_ORCHESTRATING = {
    "install-extension": Command("install.extension", "Install the Pi extension for PIDEX"),
    "show": Command("commands.status", "Print the lanes, each with its status", read_only=True),
    "config": Command("commands.status", "Print the lane config with its defaults", read_only=True),
    "eligible": Command("commands.eligible", "Print the lanes of a trigger", read_only=True),
    "save-config": Command("commands.status", "Check a lane config and save it to the local file"),
    "classify": Command("commands.status", "Name the kind of a failure's message", read_only=True),
    "warn": Command("commands.status", "Set a warning on a lane"),
    "success": Command("commands.status", "Record a lane's success"),
    "clear": Command("commands.status", "Drop a lane's warnings and end its cooldown"),
}
GROUPS = {
    "every day": _EVERY_DAY,
    "while a review runs": _WHILE_IT_RUNS,
    "setting up": _SETTING_UP,
    "daemon and agents": _SERVING,
    "for orchestrators": _ORCHESTRATING,
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}

PIPELINE_FLAGS = "in an orchestrator's pipeline"
# Without a width, argparse imports shutil for every command line, just to ask the terminal.
_WIDTH = 78
_FORMATTER = functools.partial(argparse.RawDescriptionHelpFormatter, width=_WIDTH)
_ROOT_HELP = "keep config in DIR/config and state in DIR/state (default: the XDG folders)"
_OVERVIEW = """\
usage: pidexd [--root DIR] COMMAND ...

Second opinions on your change from other models, which cannot touch your code.
Each reviewer is a "lane". Their findings are checked, and merged into one gate.

examples:
  pidexd init                      choose reviewers, once
  pidexd review                    review the current change
  pidexd hook install pre-push     review every push
  pidexd runs last                 show the newest review again
  pidexd COMMAND --help            a command's options and examples
"""


def _uses_pidex(words: Sequence[str]) -> bool:
    root = ArgumentParser(add_help=False, allow_abbrev=False)
    root.add_argument("--root", nargs="?")
    return Places(root.parse_known_args(words)[0].root).uses_pidex()


def _wrap(text: str, indent: int) -> list[str]:
    import textwrap

    return textwrap.wrap(text, _WIDTH - indent, break_on_hyphens=False)


def _shorten_pipeline_flags(parser: ArgumentParser) -> None:
    """They are only named, since their meanings are PIDEX's."""
    for group in parser._action_groups:
        if group.title == PIPELINE_FLAGS:
            flags = ", ".join(action.option_strings[0] for action in group._group_actions)
            text = f"{flags}: see docs/reference/commands.md"
            group.description = "\n".join(_wrap(text, 2))
            for action in group._group_actions:
                action.help = argparse.SUPPRESS


class _Parser(ArgumentParser):
    """Lists the commands in groups, which argparse cannot do."""

    words: Sequence[str] = ()

    def format_help(self) -> str:
        uses_pidex = _uses_pidex(self.words)
        parts = [_OVERVIEW]
        for title, group in GROUPS.items():
            lines = [f"{name:18} {command.summary}" for name, command in group.items()]
            if group is _ORCHESTRATING and not uses_pidex:
                lines = _wrap(", ".join(group), 2)
            parts.append("\n  ".join([f"{title}:", *lines]) + "\n")
        parts.append(f"options:\n  --version    print the version\n  --root DIR   {_ROOT_HELP}\n")
        return "\n".join(parts)


def examples(*lines: str) -> str:
    return "examples:\n" + "\n".join(f"  pidexd {line}" for line in lines)


def add_json_flag(parser: ArgumentParser, meaning: str = "print JSON") -> None:
    parser.add_argument("--json", action="store_true", help=meaning)


def add_command(commands: Any, name: str, summary: str) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary}.",
        formatter_class=_FORMATTER,
        # An abbreviation that works today could become ambiguous when a flag is added.
        allow_abbrev=False,
    )
    parser.add_argument("--root", metavar="DIR", default=argparse.SUPPRESS, help=_ROOT_HELP)
    return parser


def _function(verb: str, name: str) -> Any:
    module = importlib.import_module(f"pidexd.cli.{COMMANDS[name].module}")
    return getattr(module, f"{verb}_{name.replace('-', '_')}")


def build_parser(wanted: list[str]) -> ArgumentParser:
    """Only the wanted commands get their options, so that the others are never imported."""
    parser = _Parser(prog="pidexd", formatter_class=_FORMATTER)
    parser.words = wanted
    parser.add_argument("--version", action="version", version=f"pidexd {__version__}")
    parser.add_argument("--root", metavar="DIR", help=_ROOT_HELP)
    commands = parser.add_subparsers(
        dest="command", metavar="COMMAND", required=True, parser_class=ArgumentParser
    )
    # With no command among the words, all are added, so that the error can list them.
    for name in [name for name in COMMANDS if name in wanted] or COMMANDS:
        inner = add_command(commands, name, COMMANDS[name].summary)
        if name in wanted:
            _function("add", name)(inner)
            if {"-h", "--help"} & set(wanted) and not _uses_pidex(wanted):
                _shorten_pipeline_flags(inner)
    return parser


def run_command(words: list[str]) -> int:
    parser = build_parser(words)
    if not words:
        parser.exit(2, parser.format_help())
    args = parser.parse_args(words)
    if not COMMANDS[args.command].read_only:
        refuse_in_a_lane(f"run `pidexd {args.command}`")
    return int(_function("run", args.command)(args, Places(args.root)))
