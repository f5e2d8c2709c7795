"""What an alert says: where, what happened, and what to do."""

import shlex
from collections.abc import Sequence

from pidexd.core.clock import timestamp
from pidexd.core.redact import redact, safe_message, status_message
from pidexd.core.text import one_line, printable
from pidexd.health.classify import AUTH, UNAVAILABLE, USAGE
from pidexd.records.run import Run

# Seven facts of this many UTF-16 units stay within Telegram's limit of 4,096.
_FACT_UNITS = 550
_MOST_LANES = 8

LANE_ADVICE = {
    USAGE: ("hit a usage limit or ran out of balance", "Top up, or wait for the limit to reset"),
    AUTH: ("could not authenticate", "Log in again, or replace the provider's API key"),
    UNAVAILABLE: (
        "cannot reach its provider or model",
        "Look at the network, the provider's status and the model's name",
    ),
}
_RUN_ADVICE = {
    "write-fence-violation": "See which files the lane changed or tried to, before you go on",
    "write-fence-manifest-failed": "Run pidexd doctor to see why the fence failed",
    "parallel-adjudication-failed": "Check the adjudicator's route in agents.json and its login",
    "primary-missing": "Find out why the primary review never finished",
    "sandbox-unavailable": "Check the project id, and start the project's container",
    "too-few-lanes": "Run pidexd show to see which lanes are failing",
    "interrupted": "Run pidexd logs to see why the daemon kept stopping",
}


def lane_text(
    *, lane_id: str, warning_type: str, message: str, project: str | None, now: float
) -> str:
    happened, advice = LANE_ADVICE[warning_type]
    return _compose(
        f"pidexd: a review lane {happened}",
        {
            "Project": project,
            "Lane": lane_id,
            "Status": warning_type,
            "Message": status_message(printable(message)),
            "Time": timestamp(now),
            "What to do": f"{advice}. Then check it with: pidexd test {shlex.quote(lane_id)}",
        },
    )


def blocked_text(run: Run, failed_lanes: Sequence[str], now: float) -> str:
    advice = _RUN_ADVICE.get(run.error or "", "Mend the cause, and review again")
    return _compose(
        "pidexd: a run is blocked",
        {
            "Project": run.project_key,
            "Run": f"{run.run_id} ({run.trigger})",
            "Lanes": ", ".join(failed_lanes[:_MOST_LANES]),
            "Error": run.error,
            "Message": safe_message(run.message or ""),
            "Time": timestamp(now),
            "What to do": f"{advice}. For the details: pidexd runs {run.run_id}",
        },
    )


def _compose(title: str, facts: dict[str, str | None]) -> str:
    # One line a fact, so that a lane's words cannot pose as another line of the alert.
    lines = [f"{name}: {_fitted(fact)}" for name, fact in facts.items() if fact]
    return "\n".join([title, *lines])


def _fitted(fact: str) -> str:
    units = one_line(redact(fact), _FACT_UNITS).encode("utf-16-le")
    return units[: 2 * _FACT_UNITS].decode("utf-16-le", "ignore")
