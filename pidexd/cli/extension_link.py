"""The Pi extension's entry point: `python -m pidexd.cli.extension_link [PROJECT SINCE]`.

It prints one line that says where the socket is, and ends when its stdin does. With no daemon, it
serves that socket itself meanwhile. Installed extensions outlive upgrades, so this module keeps its
name, and the line keeps its fields.
"""

import contextlib
import json
import sys

from pidexd.cli.session import connect, refuse_in_a_lane
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.redact import redact


def _pipeline_under_way(places: Places, project: str, since: str) -> str | None:
    import anyio

    from pidexd.engine.store.database import Database
    from pidexd.engine.store.pipelines import Pipelines

    with contextlib.closing(Database(places.database)) as database:
        return anyio.run(Pipelines(database).under_way, project, float(since))


def _hold_open(about: list[str]) -> None:
    refuse_in_a_lane("command pidexd")
    places = Places()
    with connect(places) as client:
        greeting = {
            "socket": client.path,
            "daemon": client.is_daemon,
            "pipeline_id": _pipeline_under_way(places, *about) if about else None,
        }
        print(json.dumps(greeting), flush=True)
        sys.stdin.buffer.read()


if __name__ == "__main__":
    try:
        _hold_open(sys.argv[1:])
    except PidexdError as error:
        print(json.dumps({"error": {"code": error.code, "message": redact(error.message)}}))
        sys.exit(1)
