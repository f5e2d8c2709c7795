"""Write a batch's synthesis. No model is asked, so it holds only the tasks' results."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pidexd.batch.reports import TaskResult
from pidexd.core.redact import redact
from pidexd.core.text import printable
from pidexd.engine.active import RunOutcome
from pidexd.findings.export.table import inline, render_details
from pidexd.records.routing import render_routing
from pidexd.records.run import ARTIFACT_FOLDER, Lane, Run

_LONGEST_QUOTE = 4000
_LISTED_VIOLATIONS = 20
_VERDICTS = {"continue": "COMPLETE", "needs-correction": "REJECTED"}


def synthesis_path(run: Run) -> str:
    return f"{ARTIFACT_FOLDER}/{run.run_id}-batch-synthesis.md"


def render_synthesis(run: Run, results: Sequence[TaskResult], outcome: RunOutcome) -> str:
    assert run.batch
    # Actions are not shortened, because one may hold a command to copy.
    actions = (f"{n}. {_action_text(action)}" for n, action in enumerate(run.batch.next_actions, 1))
    sections = {
        "Tasks": _tasks(results),
        "Evidence": "\n\n".join(_evidence(run, results)) or "No task left a report.",
        "Conflicts": _bullets(run.batch.conflicts) or "No task reported one, and none was found.",
        "Failures and timeouts": _bullets(_failures(run.lanes)) or "None.",
        "Residual risk": "\n\n".join(_risks(run, results)),
        "Next action": "\n".join(actions),
    }
    verdict = _VERDICTS.get(outcome.gate, "BLOCKED")
    parts = [
        f"# Batch {run.run_id}",
        f"**{outcome.gate}**: {inline(outcome.message)}",
        *(f"## {title}\n\n{text}" for title, text in sections.items()),
        render_routing(verdict, "orchestrator", outcome.message, synthesis_path(run)),
    ]
    return "\n\n".join(parts)


def _tasks(results: Sequence[TaskResult]) -> str:
    rows = [["Task", "Agent", "Category", "Status", "Verdict", "Seconds"], ["---"] * 6]
    for result in results:
        lane = result.lane
        took = "" if lane.duration_ms is None else f"{lane.duration_ms / 1000:.1f}"
        rows.append(
            [lane.lane_id, lane.agent, result.task.category, lane.status, lane.verdict or "", took]
        )
    return "\n".join(f"| {' | '.join(map(inline, row))} |" for row in rows)


def _evidence(run: Run, results: Sequence[TaskResult]) -> Iterator[str]:
    for result in results:
        lane, report = result.lane, result.report
        if report is None:
            continue
        root = "" if result.task.workspace == run.project else f"{result.task.workspace}/"
        files = {"Report": lane.artifact, "Patch": lane.patch}
        listed = [f"{name}: {root}{path}" for name, path in files.items() if path]
        yield f"### {inline(lane.lane_id)}"
        yield _bullets([f"Scope: {result.task.scope}", *listed])
        for name, text in (("Result", report.result), ("Evidence", report.evidence)):
            if text:
                yield f"{name}:\n\n{_quote(text)}"
    if run.findings:
        yield render_details(run.findings).rstrip()


def _failures(lanes: Sequence[Lane]) -> Iterator[str]:
    for lane in lanes:
        if lane.status == "success":
            if lane.verdict == "BLOCKED":
                yield f"{lane.lane_id} could not finish: {lane.routing_reason or 'see its report'}"
            continue
        what = {"skipped": "did not start", "cancelled": "was cancelled"}.get(lane.status, "failed")
        what = "timed out" if lane.warning_type == "timeout" else what
        codes = ", ".join(filter(None, (lane.error, lane.warning_type)))
        yield f"{lane.lane_id} {what}{f' ({codes})' if codes else ''}: {lane.message}"
        for violation in lane.fence.violations[1:_LISTED_VIOLATIONS]:
            yield f"{lane.lane_id} also broke its fence with {violation.path} ({violation.change})"


def _risks(run: Run, results: Sequence[TaskResult]) -> Iterator[str]:
    known = [*(risk for result in results for risk in _risks_of(result)), *run.warnings]
    yield _bullets(known) or "pidexd itself saw none."
    for result in results:
        if result.report and result.report.risk:
            yield f"{inline(result.lane.lane_id)} says:\n\n{_quote(result.report.risk)}"


def _risks_of(result: TaskResult) -> Iterator[str]:
    lane, name = result.lane, result.lane.lane_id
    if lane.status != "success" or lane.verdict == "BLOCKED":
        yield f"{name} left its scope uncovered: {result.task.scope}"
    elif result.report is None:
        yield f"{name}: its report was removed before it could be read"
    elif not result.report.evidence:
        yield f"{name} gave no evidence under that heading"
    if lane.patch:
        yield f"{name}: its patch is not applied, and has not been tried with any other task's"
    elif result.task.changing and lane.status == "success":
        yield f"{name} was to change files, and changed none"


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {inline(line)}" for line in lines)


def _action_text(action: str) -> str:
    words, colon, command = action.partition(": git -C ")
    if not colon:
        return inline(action)
    text = _no_comments(printable(f"git -C {command}"))
    ticks = _fence(text, least=1)
    return f"{inline(words)}: {ticks} {text} {ticks}"


def _quote(text: str) -> str:
    """A task's words cannot pose as a heading, a table row, HTML or a ROUTING block."""
    text = _no_comments(printable(redact(text)))
    if len(text) > _LONGEST_QUOTE:
        text = f"{text[:_LONGEST_QUOTE]}\n… (the rest is in the report)"
    fence = _fence(text, least=3)
    return "\n".join(f"> {line}".rstrip() for line in (fence, *text.splitlines(), fence))


def _no_comments(text: str) -> str:
    return text.replace("<!--", "<! --")


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
