"""The Pi extension's entry point: `python -m pidexd.cli.extension_link FOLDER [PROJECT SINCE]`.

It prints one line that says where the socket is, and ends when its stdin does. With no daemon, it
serves that socket itself meanwhile. With `--describe`, it prints the lanes and ends at once.
FOLDER holds the extension that calls. One from another version is told to install itself again.
"""

import contextlib
import json
import os
import sys
from typing import Any

from pidexd.cli.client import Client, ConnectionLostError, EmbeddedClient, NoDaemonError
from pidexd.cli.install.extension import refuse_if_outdated
from pidexd.cli.session import connect, refuse_in_a_lane
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.redact import redact

# PIDEX waits for these answers, so a daemon that hangs must not get long.
_DESCRIBE_SECONDS = 2
_GREETING_SECONDS = 20


def _pipeline(places: Places, about: list[str]) -> dict[str, str | None]:
    """PIDEX's own record comes first. Other programs' pipelines are known only from their rows."""
    if not about:
        return {"pipeline_id": None, "plan_key": None}
    from pidexd.pidex.primary.rulings import open_pipeline

    project, since = os.path.realpath(about[0]), float(about[1])
    for state in places.states():
        if found := open_pipeline(state, project, since):
            return {"pipeline_id": found.pipeline_id, "plan_key": found.plan_key}
    if not os.path.exists(places.database):
        return _pipeline(places, [])

    import anyio

    from pidexd.engine.store.database import Database
    from pidexd.engine.store.pipelines import Pipelines

    with contextlib.closing(Database(places.database)) as database:
        pipeline_id = anyio.run(Pipelines(database).under_way, project, since)
    return {"pipeline_id": pipeline_id, "plan_key": None}


def _eligible(places: Places) -> Any:
    with contextlib.suppress(NoDaemonError, ConnectionLostError):
        return Client(places.socket, timeout=_DESCRIBE_SECONDS).get("/v1/eligible")
    from pidexd.cli.commands.eligible import command_runners
    from pidexd.health.answers import eligible_answer

    return eligible_answer(places, command_runners(places), None, None)


def _describe(places: Places, about: list[str]) -> None:
    eligible = _eligible(places)
    facts = {"lanes": eligible["lanes"], "config_errors": eligible["errors"]}
    print(json.dumps(facts | _pipeline(places, about)))


def _hold_open(places: Places, about: list[str]) -> None:
    with contextlib.suppress(NoDaemonError):
        Client(places.socket, timeout=_GREETING_SECONDS).get("/v1/health")
    with connect(places) as client, contextlib.ExitStack() as stack:
        socket = places.socket
        if isinstance(client, EmbeddedClient):
            socket = stack.enter_context(client.embedded.socket())
        greeting = {"socket": socket, "daemon": client.is_daemon}
        print(json.dumps(greeting | _pipeline(places, about)), flush=True)
        sys.stdin.buffer.read()


if __name__ == "__main__":
    try:
        refuse_in_a_lane("command pidexd")
        refuse_if_outdated("".join(sys.argv[1:2]))
        if sys.argv[2:3] == ["--describe"]:
            _describe(Places(), sys.argv[3:])
        else:
            _hold_open(Places(), sys.argv[2:])
    except PidexdError as error:
        print(json.dumps({"error": {"code": error.code, "message": redact(error.message)}}))
        sys.exit(1)
