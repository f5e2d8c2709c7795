"""Work out a batch's conflicts, next actions and gate from its tasks' results."""

import itertools
from collections.abc import Iterator, Sequence

from pidexd.batch.reports import TaskResult
from pidexd.batch.service import NOT_APPROVED
from pidexd.core.redact import safe_message
from pidexd.core.text import count
from pidexd.engine.active import RunOutcome
from pidexd.findings.export.table import place_of
from pidexd.records.finding import Finding
from pidexd.records.routing import APPROVING, REJECTING
from pidexd.records.run import FENCE_VIOLATION, Lane, Run, TaskFacts
from pidexd.review.gate import blocked_by_lanes
from pidexd.source.base import is_within

NO_PRIVATE_VIEW = "private-view-unavailable"
INCOMPLETE = "batch-incomplete"
NEEDS_CORRECTION = "batch-needs-correction"


def outcome(run: Run) -> RunOutcome:
    if blocked := blocked_by_lanes(run.lanes):
        return blocked
    undone = [lane for lane in run.lanes if lane.status != "success" or lane.verdict == "BLOCKED"]
    done = f"{len(run.lanes) - len(undone)} of {count(len(run.lanes), 'task')} done"
    if undone:
        return RunOutcome("needs-correction", f"{done}; not done: {_ids(undone)}", INCOMPLETE)
    if rejecting := [lane for lane in run.lanes if lane.verdict in REJECTING]:
        return RunOutcome(
            "needs-correction", f"{done}; rejected by {_ids(rejecting)}", NEEDS_CORRECTION
        )
    return RunOutcome("continue", done)


def _ids(lanes: Sequence[Lane]) -> str:
    return ", ".join(lane.lane_id for lane in lanes)


def conflicts(results: Sequence[TaskResult], findings: Sequence[Finding]) -> list[str]:
    found = [
        f"{result.lane.lane_id} reports: {safe_message(result.report.conflicts)}"
        for result in results
        if result.report and result.report.conflicts
    ]
    done = (result for result in results if result.lane.status == "success")
    for one, other in itertools.permutations(done, 2):
        found += _between(one, other, findings)
    return found


def _between(one: TaskResult, other: TaskResult, findings: Sequence[Finding]) -> Iterator[str]:
    first, second = one.lane.lane_id, other.lane.lane_id
    theirs = _places(other.task)
    shared = any(is_within(a, b) or is_within(b, a) for a in _places(one.task) for b in theirs)
    approves = other.lane.verdict in APPROVING - {"COMPLETE"}
    if shared and one.lane.verdict == "REJECTED" and approves:
        yield f"{first} rejects and {second} approves, and their scopes overlap"
    if not other.lane.patch:
        return
    if shared and one.task.target_paths:
        yield f"{first} looked at paths that {second} may change, and did not see its patch"
        return
    for finding in findings:
        path = f"{one.task.workspace}/{finding.file}"
        if finding.file and first in finding.sources and any(is_within(path, p) for p in theirs):
            yield f"{first} has a finding at {place_of(finding)}, and did not see {second}'s patch"
            return


def _places(task: TaskFacts) -> list[str]:
    return [f"{task.workspace}/{path}".removesuffix("/.") for path in task.target_paths or ["."]]


def next_actions(run: Run, results: Sequence[TaskResult]) -> list[str]:
    """Failures come first, then conflicts, patches and the tasks' own advice."""
    actions = [action for result in results if (action := _remedy(run, result.lane))]
    if stopped := [lane for lane in run.lanes if lane.status == "cancelled"]:
        actions.append(f"Run the cancelled tasks in a new batch, if still wanted: {_ids(stopped)}")
    if run.batch and run.batch.conflicts:
        actions.append(f"Settle the {count(len(run.batch.conflicts), 'conflict')}")
    for result in results:
        lane, command = result.lane, result.task.apply_command
        if command and lane.verdict in APPROVING:
            actions.append(f"Read the patch of {lane.lane_id}, then apply it: {command}")
        elif command:
            actions.append(f"The patch of {lane.lane_id} may be unfinished; to apply it: {command}")
    actions += [
        f"{result.lane.lane_id} advises: {safe_message(result.report.next_action)}"
        for result in results
        if result.report and result.report.next_action
    ]
    return actions or ["Read the evidence; no task asks for anything more"]


def _remedy(run: Run, lane: Lane) -> str | None:
    name = lane.lane_id
    if lane.error == NOT_APPROVED:
        return f"Have a person approve {name}: `pidexd batch run` asks, or takes --approve"
    if lane.error == NO_PRIVATE_VIEW:
        return f"Set up the overlay fence (`pidexd doctor` says how), then run {name} again"
    if lane.error == FENCE_VIOLATION:
        return f"See what {name} changed or tried to, before you trust its agent with more"
    if lane.warning_type == "timeout":
        return f"Narrow {name}, or raise timeout_seconds for {lane.agent}, and run it again"
    if lane.status == "failed":
        return f"Mend what stopped {name}, and run it again; see `pidexd logs {run.run_id}`"
    if lane.verdict in REJECTING:
        what = "blocked" if lane.verdict == "BLOCKED" else "was rejected by"
        return f"Deal with what {what} {name}: {lane.routing_reason or 'see its report'}"
    return None
