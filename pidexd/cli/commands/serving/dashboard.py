"""`pidexd dashboard`. It starts no browser, whose arguments would show lanes the token."""

import json
from argparse import ArgumentParser, Namespace

from pidexd.cli.client import Client
from pidexd.cli.parser import add_json_flag, examples
from pidexd.config.places import Places


def add_dashboard(parser: ArgumentParser) -> None:
    add_json_flag(parser, 'print {"url": ADDRESS}')
    parser.epilog = examples("dashboard", "dashboard --json")


def run_dashboard(args: Namespace, places: Places) -> int:
    answer = Client(places.socket).get("/v1/dashboard")
    print(json.dumps(answer) if args.json else answer["url"])
    return 0
