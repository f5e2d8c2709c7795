"""`pidexd models`."""

import os
from argparse import ArgumentParser, Namespace
from typing import Any

from pidexd.cli.client import Client, NoDaemonError
from pidexd.cli.output import print_json
from pidexd.cli.parser import add_json_flag, examples
from pidexd.config.places import Places


def add_models(parser: ArgumentParser) -> None:
    parser.add_argument("--refresh", action="store_true", help="ask again, whatever is cached")
    add_json_flag(parser, "print the JSON on one line")
    parser.epilog = examples("models | jq -r '.models[] | select(.authenticated).id'")


def run_models(args: Namespace, places: Places) -> int:
    try:
        answer = Client(places.socket).get("/v1/models", refresh="true" if args.refresh else None)
    except NoDaemonError:
        answer = _answer_here(places, refresh=args.refresh)
    print_json(answer, one_line=args.json)
    return 0


def _answer_here(places: Places, *, refresh: bool) -> dict[str, Any]:
    import anyio

    from pidexd.config.settings import load_settings
    from pidexd.core.redact import remember_environment
    from pidexd.server.models import models_answer

    remember_environment(os.environ)
    settings = load_settings(places)
    return anyio.run(lambda: models_answer(places, settings, refresh=refresh))
