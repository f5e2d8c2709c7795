"""`pidexd eligible`. An orchestrator calls it before every gate, so it imports very little."""

from argparse import ArgumentParser, Namespace

from pidexd.cli.output import notify, print_json
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.session import ask_daemon
from pidexd.config.places import Places
from pidexd.core.errors import ConfigError

_KNOWN_NAMES = {
    "agent": "pidex-critic or pidex-code-reviewer",
    "trigger": "after-plan or after-implementation",
}


def command_runners(places: Places) -> set[str]:
    from pidexd.config.reader import command_runner_names

    try:
        return command_runner_names(places)
    except ConfigError as error:
        notify(error.message)
        return set()


def add_eligible(parser: ArgumentParser) -> None:
    for field, names in _KNOWN_NAMES.items():
        parser.add_argument(f"--{field}", help=names)
    add_json_flag(parser, "print the JSON on one line")
    parser.epilog = examples("eligible --agent pidex-critic --trigger after-plan --json")


def run_eligible(args: Namespace, places: Places) -> int:
    answer = ask_daemon(places, "GET", "/v1/eligible", agent=args.agent, trigger=args.trigger)
    if answer is None:
        from pidexd.health.answers import eligible_answer

        answer = eligible_answer(places, command_runners(places), args.agent, args.trigger)
    print_json(answer, one_line=args.json)
    # PIDEX's callers expect no error for an unknown name, but it is most often a typo.
    for field, names in _KNOWN_NAMES.items():
        if answer[field] and answer[field] not in names.split(" or ") and not answer["lanes"]:
            notify(f"--{field} is usually {names}")
    return 0 if answer["ok"] else 1
