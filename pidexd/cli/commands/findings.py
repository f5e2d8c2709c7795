"""`pidexd findings`."""

import json
import os
from argparse import ArgumentParser, Namespace

from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.repository import named_project
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.text import json_for_logs
from pidexd.source.work_tree import work_tree


def add_findings(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--all", action="store_true", help="also list those that were fixed or cleared")
    add("--branch", metavar="NAME", help="only this branch's")
    add("--project", metavar="DIR", help="default: the repository that you are in, or else all")
    add_json_flag(parser)
    parser.epilog = examples("findings", "findings --all --branch main")


def run_findings(args: Namespace, places: Places) -> int:
    project = named_project(args.project) or work_tree(os.getcwd())
    with connect(places) as client:
        answer = client.get("/v1/findings", project=project, branch=args.branch, all=args.all)
    if args.json:
        print(json_for_logs(json.dumps(answer)))
        return 0
    from pidexd.cli.render.tables import print_findings
    from pidexd.records.finding import ListedFinding

    print_findings([ListedFinding.model_validate(found) for found in answer["findings"]], project)
    return 0
