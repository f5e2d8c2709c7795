"""Follow a run to its gate, and turn the gate into an exit code."""

import contextlib
import signal
import sys
import threading
import time
from typing import Any

from pidexd.cli.client import Client, ConnectionLostError, NoDaemonError, escape
from pidexd.cli.output import notify
from pidexd.core.errors import PidexdError
from pidexd.core.text import printable

RunObject = dict[str, Any]

EXIT_CODES = {"continue": 0, "needs-correction": 3, "blocked": 4, "cancelled": 4}
EXIT_STATUS_HELP = "exit status: 0 continue, 3 needs-correction, 4 blocked or cancelled"
_RESTART_WAIT_SECONDS = 30
_SLOW_PIN_SECONDS = 2
_PINNING = "pidexd: pinning the files; the first run in a large repository copies its tree once"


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
            if time.monotonic() - gone_since > _RESTART_WAIT_SECONDS:
                raise
        except PidexdError as error:
            is_transient = isinstance(error, ConnectionLostError) or error.code == "daemon-stopping"
            if not (is_transient and client.is_daemon):
                raise
            gone_since = None
        time.sleep(0.2)


def follow(client: Client, run: RunObject) -> RunObject:
    """Shows each lane's progress while stderr is a terminal."""
    if run["state"] == "finished" and not is_being_posted(run):
        return run
    if not sys.stderr.isatty():
        if run["kind"] == "fix":
            _print_progress(client, run)
        return wait_for(client, run["run_id"])
    from rich.console import Console, RenderableType
    from rich.live import Live

    from pidexd.cli.render.run import progress
    from pidexd.records.run import Run

    def latest() -> RenderableType:
        try:
            return progress(Run.model_validate(client.get(run_route(run["run_id"]))))
        except PidexdError:
            return "waiting for the daemon…"

    with Live(
        get_renderable=latest, console=Console(stderr=True), transient=True, refresh_per_second=8
    ):
        return wait_for(client, run["run_id"])


def _print_progress(client: Client, run: RunObject) -> None:
    """A fix takes many calls, so a log gets a line for each step. It ends if the daemon goes."""
    said = None
    with contextlib.suppress(PidexdError):
        while run["state"] != "finished":
            if run["progress"] not in (None, said):
                said = run["progress"]
                notify(said)
            time.sleep(0.2)
            run = client.get(run_route(run["run_id"]))


def is_being_posted(run: RunObject) -> bool:
    # The list of runs gives each as it was stored, so an earlier release's lacks the field.
    return (run.get("pull_request") or {}).get("post") == "pending"


def tell_of_post(run: RunObject) -> None:
    """Say what became of a finished run that was to be posted to its pull request."""
    facts = run.get("pull_request")
    if not (facts and facts["post"] and run["gate"]):
        return
    said = f"{'posted' if facts['post'] == 'posted' else 'NOT posted'} to {facts['url']}"
    if facts["message"]:
        said += f": {facts['message']}"
    if facts["post"] in ("pending", "failed") and run["gate"] != "cancelled":
        said += f"; to try again: pidexd post {run['run_id']}"
    notify(printable(said))


def start_run(client: Client, route: str, body: object, *, wait: bool = True) -> RunObject:
    if not wait and not client.is_daemon:
        raise PidexdError("--no-wait needs a daemon to leave the run to: start `pidexd serve`")
    notice = threading.Timer(_SLOW_PIN_SECONDS, print, [_PINNING], {"file": sys.stderr})
    if sys.stderr.isatty():
        notice.start()
    try:
        run: RunObject = client.post(route, body)
    finally:
        notice.cancel()
    if not wait:
        return run
    return follow_or_cancel(client, [run])[0]


def follow_or_cancel(client: Client, runs: list[RunObject]) -> list[RunObject]:
    """Wait for the runs. An interruption cancels them, since model calls cost money."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return [follow(client, run) for run in runs]
    except KeyboardInterrupt:
        return [client.post(f"{run_route(run['run_id'])}/cancel") for run in runs]
