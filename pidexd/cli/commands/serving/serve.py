"""`pidexd serve`."""

from argparse import ArgumentParser, Namespace

from pidexd.cli.parser import examples
from pidexd.config.places import Places
from pidexd.core.startup import imports_without_gc


def add_serve(parser: ArgumentParser) -> None:
    parser.epilog = examples("serve", "serve --root ~/pidex 2>&1 | jq .")


def run_serve(args: Namespace, places: Places) -> int:
    with imports_without_gc():
        from pidexd.server.serve import serve

    serve(places)
    return 0
