"""`pidexd post`."""

from argparse import ArgumentParser, Namespace

from pidexd.cli.following import run_route, tell_of_post
from pidexd.cli.output import print_json
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.run_lookup import RUN_HELP, find_run
from pidexd.cli.session import connect
from pidexd.config.places import Places


def add_post(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument(
        "--pr", metavar="N", help="its number or address; default: the one that the run reviewed"
    )
    add_json_flag(parser)
    parser.epilog = examples("post last", "post HEAD --pr 12")


def run_post(args: Namespace, places: Places) -> int:
    with connect(places) as client:
        run = find_run(client, args.run)
        run["pull_request"] = client.post(f"{run_route(run['run_id'])}/post", {"pr": args.pr})
    if args.json:
        print_json(run["pull_request"], one_line=True)
    tell_of_post(run)
    return 0
