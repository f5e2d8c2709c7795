"""Follow a run to its gate, and turn the gate into an exit code."""

import json
import signal
import sys
import time
from typing import Any

from pidexd.cli.client import Client, ConnectionLostError, NoDaemonError, escape
from pidexd.core.errors import PidexdError

RunObject = dict[str, Any]

EXIT_CODES = {"continue": 0, "needs-correction": 3, "blocked": 4, "cancelled": 4}
_RESTART_PATIENCE_SECONDS = 30


def run_route(run_id: str) -> str:
    return f"/v1/runs/{escape(run_id)}"


def wait_for(client: Client, run_id: str) -> RunObject:
    """The run outlives a restart of the daemon, so the wait does too."""
    gone_since = None
    while True:
        try:
            run: RunObject = client.get(run_route(run_id), wait="true")
            return run
        except NoDaemonError:
            gone_since = gone_since or time.monotonic()
            if time.monotonic() - gone_since > _RESTART_PATIENCE_SECONDS:
                raise
        except PidexdError as error:
            passing = isinstance(error, ConnectionLostError) or error.code == "daemon-stopping"
            if not (passing and client.is_daemon):
                raise
            gone_since = None
        time.sleep(0.2)


def follow(client: Client, run: RunObject) -> RunObject:
    """Shows each lane's progress while stderr is a terminal."""
    if run["state"] == "finished":
        return run
    if not sys.stderr.isatty():
        return wait_for(client, run["run_id"])
    from rich.console import Console, RenderableType
    from rich.live import Live

    from pidexd.cli.render import progress

    def latest() -> RenderableType:
        try:
            return progress(client.get(run_route(run["run_id"])))
        except PidexdError:
            return "waiting for the daemon…"

    with Live(
        get_renderable=latest, console=Console(stderr=True), transient=True, refresh_per_second=8
    ):
        return wait_for(client, run["run_id"])


def follow_own(client: Client, run: RunObject) -> RunObject:
    """For a run that this command started: stopping the command stops the spending."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return follow(client, run)
    except KeyboardInterrupt:
        cancelled: RunObject = client.post(f"{run_route(run['run_id'])}/cancel")
        return cancelled


def show(run: RunObject, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(run))
        return
    from pidexd.cli.render import print_run

    print_run(run)
