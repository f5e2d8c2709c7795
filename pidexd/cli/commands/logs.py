"""`pidexd logs`."""

import contextlib
import json
import os
import time
from argparse import ArgumentParser, Namespace
from collections import deque
from collections.abc import Iterable

from pidexd.cli.client import Client, escape
from pidexd.cli.following import run_route
from pidexd.cli.output import without_agents
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.project.run_lookup import RUN_HELP, find_run
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.capture import WholeLines
from pidexd.core.errors import PidexdError
from pidexd.core.formats.log_lines import readable

_POLL_SECONDS = 0.2


def add_logs(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help=RUN_HELP)
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing new lines")
    parser.add_argument(
        "-n",
        "--lines",
        type=int,
        default=200,
        metavar="N",
        help="the daemon's last N (default 200)",
    )
    add_json_flag(parser, "print one JSON object a line")
    parser.epilog = examples("logs -f", "logs last -f")


def run_logs(args: Namespace, places: Places) -> int:
    if args.run:
        with connect(places) as client:
            args.run = find_run(client, args.run)["run_id"]
            _print_lanes(client, args, plain_names=not (args.json or places.uses_pidex()))
    else:
        _print_daemon(places.log_file, args)
    return 0


def _print_lanes(client: Client, args: Namespace, *, plain_names: bool) -> None:
    offsets: dict[str, int] = {}
    ended: set[str] = set()
    while True:
        # Read before the logs, so that nothing written by a finished run is missed.
        run = client.get(run_route(args.run))
        for lane in filter(None, [*run["lanes"], *run["follow_ups"], run["adjudicator"]]):
            key, lines = lane["key"], []
            route = f"{run_route(args.run)}/logs/{escape(key)}"
            while (page := client.get(route, offset=offsets.get(key, 0)))["text"]:
                offsets[key] = page["offset"]
                lines += page["text"].splitlines()
            if lane["finished_at"] and key not in ended:
                ended.add(key)
                lines.append(f"[{lane['status']}] {lane['message'] or lane['verdict'] or ''}")
            name = "adjudicator" if lane["role"] == "merge" else lane["lane_id"]
            name = without_agents(name) if plain_names else name
            for line in lines:
                text = (
                    json.dumps({"lane_id": name, "line": line}) if args.json else f"{name} │ {line}"
                )
                print(text, flush=True)
        if run["state"] == "finished" or not args.follow:
            break
        time.sleep(_POLL_SECONDS)
    if run["gate"] and not args.json:
        print(f"{run['run_id']}: {run['gate']}: {run['message']}")


def _print_daemon(path: str, args: Namespace) -> None:
    rotated = f"{path}.1"
    if not (os.path.exists(path) or os.path.exists(rotated) or args.follow):
        raise PidexdError(f"there is no log yet at {path}")
    waiting: deque[bytes] = deque(maxlen=max(0, args.lines))
    with contextlib.suppress(FileNotFoundError), open(rotated, "rb") as file:
        waiting.extend(file)
    while True:
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            waiting.extend(file)
            _print_events(waiting, args.json)
            waiting.clear()
            lines, is_current = WholeLines(1 << 20), True
            while args.follow and is_current:
                time.sleep(_POLL_SECONDS)
                is_current = _is_same_file(path, file.fileno())
                _print_events(lines.feed(file.read()).splitlines(), args.json)
        _print_events(waiting, args.json)
        if not args.follow:
            return
        waiting = deque()
        time.sleep(_POLL_SECONDS)


def _is_same_file(path: str, descriptor: int) -> bool:
    return os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(descriptor))


def _print_events(lines: Iterable[bytes], as_json: bool) -> None:
    for line in lines:
        # A line that a full disk cut short is passed over.
        with contextlib.suppress(ValueError, AttributeError):
            event = json.loads(line)
            print(json.dumps(event) if as_json else readable(event), flush=True)
