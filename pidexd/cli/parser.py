"""The table of subcommands. Each module has `add_NAME(parser)` and `run_NAME(args, places)`."""

import argparse
import importlib
from argparse import ArgumentParser
from typing import Any, NamedTuple

from pidexd import __version__
from pidexd.cli.session import refuse_in_a_lane
from pidexd.config.places import Places


class Command(NamedTuple):
    module: str
    summary: str
    # Only these may run inside a lane, which must not start lanes or change pidexd's state.
    read_only: bool = False


COMMANDS = {
    "demo": Command("commands.demo", "Try pidexd on a scratch repository, with no key"),
    "review": Command("commands.review", "Get second opinions on a change or a plan"),
    "runs": Command("commands.runs", "List runs, or show one"),
    "wait": Command("commands.runs", "Wait for a run's gate"),
    "cancel": Command("commands.runs", "Stop a run"),
    "logs": Command("commands.logs", "Read or follow the daemon's log, or a run's lanes"),
    "dismiss": Command("commands.findings", "Silence a finding for a project, or undo that"),
    "lanes": Command("commands.findings", "Show each lane's record over time"),
    "test": Command("commands.review", "Really call one lane, with a tiny prompt"),
    "batch": Command("commands.batch", "Validate or run a parallel batch of tasks"),
    "serve": Command("commands.serve", "Run the daemon in the foreground"),
    "dashboard": Command("commands.dashboard", "Print the dashboard's address"),
    "mcp": Command("commands.mcp", "Serve agents over MCP, on stdin and stdout"),
    "doctor": Command("commands.doctor", "Check the set-up, and say how to mend it"),
    "install-service": Command("install.service", "Install the systemd user units"),
    "install-extension": Command("install.extension", "Install the Pi extension"),
    "models": Command("commands.models", "Print the models for lanes", read_only=True),
    "show": Command(
        "commands.status", "Print the lane config with each lane's status", read_only=True
    ),
    "config": Command(
        "commands.status", "Print the lane config, with defaults filled in", read_only=True
    ),
    "eligible": Command(
        "commands.eligible", "Print the lanes that a trigger would run", read_only=True
    ),
    "save-config": Command("commands.status", "Check a lane config and save it to the local file"),
    "classify": Command(
        "commands.status", "Say what kind of failure a message tells of", read_only=True
    ),
    "warn": Command("commands.status", "Set a warning on a lane"),
    "success": Command("commands.status", "Record a lane's success"),
    "clear": Command("commands.status", "Drop a lane's warnings and end its cooldown"),
    "completion": Command("commands.completion", "Print a shell completion script", read_only=True),
}

_EXAMPLES = """\
examples:
  pidexd demo                                     see it work, with no key
  pidexd review --lane deepseek/deepseek-v4-pro   review this repository's change
  pidexd doctor                                   check the set-up
  pidexd COMMAND --help                           a command's options and examples"""
_ROOT_HELP = "keep config in DIR/config and state in DIR/state (default: the XDG folders)"


def examples(*lines: str) -> str:
    return "examples:\n" + "\n".join(f"  pidexd {line}" for line in lines)


def add_json_flag(parser: ArgumentParser, meaning: str = "print JSON") -> None:
    parser.add_argument("--json", action="store_true", help=meaning)


def add_command(commands: Any, name: str, summary: str) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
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
    parser = ArgumentParser(
        prog="pidexd",
        description="Second opinions on plans and code from other models, behind a write fence.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"pidexd {__version__}")
    parser.add_argument("--root", metavar="DIR", help=_ROOT_HELP)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        inner = add_command(commands, name, command.summary)
        if name in wanted:
            _function("add", name)(inner)
    return parser


def run_command(words: list[str]) -> int:
    args = build_parser(words).parse_args(words)
    if not COMMANDS[args.command].read_only:
        refuse_in_a_lane(f"run `pidexd {args.command}`")
    return int(_function("run", args.command)(args, Places(args.root)))
