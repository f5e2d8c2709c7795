"""`pidexd fix`."""

import json
import sys
from argparse import ArgumentParser, Namespace

from pidexd.cli.output import notify
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.run_lookup import find_run
from pidexd.cli.session import connect, refuse_in_a_lane
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.text import count, one_line, printable
from pidexd.review.proofs.applying import apply_fix


def add_fix(parser: ArgumentParser) -> None:
    parser.add_argument("run_id", metavar="RUN", help="its id, `last`, or a commit")
    parser.add_argument(
        "--apply", action="store_true", help="change the files, unless they have moved on"
    )
    add_json_flag(parser)
    parser.epilog = examples("fix last > fix.patch", "fix last --apply")


def run_fix(args: Namespace, places: Places) -> int:
    with connect(places) as client:
        run = find_run(client, args.run_id)
        dismissals = client.get("/v1/dismissals", project=run["project"])["dismissals"]
    if run["state"] != "finished":
        raise PidexdError(f"the run is not finished; wait with `pidexd wait {run['run_id']}`")
    fix = run.get("fix") or {"patch": "", "findings": [], "left_out": [], "files": {}}
    for item in fix["left_out"]:
        notify(one_line(f"left out {item['fingerprint']} ({item['title']}): {item['reason']}"))
    if dismissed := [d["fingerprint"] for d in dismissals if d["fingerprint"] in fix["findings"]]:
        raise PidexdError(
            f"the patch also mends {', '.join(dismissed)}, which you have dismissed since; "
            "review again for a patch without it"
        )

    applied = []
    if not fix["patch"]:
        is_proven = any(finding.get("proof_status") == "proven" for finding in run["findings"])
        notify(f"this run has no {'patch to give' if is_proven else 'proven finding to fix'}")
    elif args.apply:
        refuse_in_a_lane("apply a fix")
        applied = apply_fix(run["project"], fix["patch"], fix["files"])

    if args.json:
        print(json.dumps({**fix, "applied": applied}))
    elif applied:
        print(f"Fixed {count(len(fix['findings']), 'proven finding')} in {', '.join(applied)}")
    elif sys.stdout.isatty():
        print(printable(fix["patch"]), end="")
    else:
        sys.stdout.buffer.write(fix["patch"].encode())
    return 0
