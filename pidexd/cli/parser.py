"""The table of subcommands. Each module has `add_NAME(parser)` and `run_NAME(args, places)`."""

import argparse
import importlib
import os
from types import ModuleType
from typing import NamedTuple

from pidexd import __version__
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.processes import runs_in_a_lane


class Command(NamedTuple):
    module: str
    summary: str
    # Whether it may run inside a lane, which must not start lanes or change pidexd's state.
    harmless: bool = False


COMMANDS = {
    "demo": Command(
        "commands.demo", "Try pidexd on a scratch repository, with no key and no network"
    ),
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
    "models": Command("commands.models", "Print the models that Pi knows", harmless=True),
    "show": Command(
        "commands.status", "Print the lane config with each lane's status", harmless=True
    ),
    "config": Command(
        "commands.status", "Print the lane config, with defaults filled in", harmless=True
    ),
    "eligible": Command(
        "commands.status", "Print the lanes that a trigger would run", harmless=True
    ),
    "save-config": Command("commands.status", "Check a lane config and save it to the local file"),
    "classify": Command(
        "commands.status", "Say what kind of failure a message tells of", harmless=True
    ),
    "warn": Command("commands.status", "Set a warning on a lane"),
    "success": Command("commands.status", "Record a lane's success"),
    "clear": Command("commands.status", "Drop a lane's warnings and end its cooldown"),
    "completion": Command("commands.completion", "Print a shell completion script", harmless=True),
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


def add_json_flag(parser: argparse.ArgumentParser, meaning: str = "print JSON") -> None:
    parser.add_argument("--json", action="store_true", help=meaning)


def add_root_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--root", metavar="DIR", default=argparse.SUPPRESS, help=_ROOT_HELP)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"pidexd.cli.{COMMANDS[name].module}")


def build_parser(wanted: list[str]) -> argparse.ArgumentParser:
    """Only the wanted commands get their options, so that the others are never imported."""
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="pidexd",
        description="Second opinions on plans and code from other models, behind a write fence.",
        epilog=_EXAMPLES,
        formatter_class=formatter,
    )
    parser.add_argument("--version", action="version", version=f"pidexd {__version__}")
    parser.add_argument("--root", metavar="DIR", help=_ROOT_HELP)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        # An abbreviation that works today could turn ambiguous with tomorrow's flag.
        inner = commands.add_parser(
            name,
            help=command.summary,
            description=f"{command.summary}.",
            formatter_class=formatter,
            allow_abbrev=False,
        )
        if name in wanted:
            add_root_flag(inner)
            getattr(_module(name), f"add_{name.replace('-', '_')}")(inner)
    return parser


def run_command(words: list[str]) -> int:
    args = build_parser(words).parse_args(words)
    in_a_lane = "PIDEX_LANE_ROLE" in os.environ or runs_in_a_lane(os.getpid())
    if in_a_lane and not COMMANDS[args.command].harmless:
        raise PidexdError(f"a lane may not run `pidexd {args.command}`", code="caller-is-a-lane")
    run = getattr(_module(args.command), f"run_{args.command.replace('-', '_')}")
    return int(run(args, Places(args.root)))
