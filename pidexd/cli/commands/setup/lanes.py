"""`pidexd lanes`."""

import json
from argparse import ArgumentParser, Namespace

from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.repository import named_project
from pidexd.cli.session import connect
from pidexd.config.places import Places


def add_lanes(parser: ArgumentParser) -> None:
    parser.add_argument("--days", type=float, metavar="N", help="default: the last year")
    parser.add_argument("--project", metavar="DIR", help="default: all projects")
    add_json_flag(parser)
    parser.epilog = examples("lanes --days 30")


def run_lanes(args: Namespace, places: Places) -> int:
    with connect(places) as client:
        answer = client.get("/v1/lanes", days=args.days, project=named_project(args.project))
    if args.json:
        print(json.dumps(answer))
    else:
        from pidexd.cli.render.tables import print_lane_records

        print_lane_records(answer["lanes"], uses_pidex=places.uses_pidex())
    return 0
