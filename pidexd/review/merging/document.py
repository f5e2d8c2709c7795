"""Write the built-in merge artifact, and complete an adjudicator's."""

import re

from pidexd.findings.export.table import inline, render_details, render_table
from pidexd.findings.merge.rulings import has_table
from pidexd.records.routing import inert, read_routing, render_routing
from pidexd.records.run import Lane, Run

_ADDED = " (added by pidexd)"
_STATES_HEADING = f"## What became of each finding{_ADDED}"

_PLAN_NUMBER = re.compile(r"(?:plan-)?([0-9][A-Za-z0-9._-]*)", re.IGNORECASE)
_ROUTING_OPENING = re.compile(r"<!--(?=\s*ROUTING)", re.IGNORECASE)


def list_lanes(run: Run) -> str:
    """A list, because PIDEX's dashboard would read a second table's rows as findings."""
    lines = [f"- `{inert(lane.lane_id)}`: {inert(_outcome(lane))}" for lane in run.lanes]
    if primary := run.primary:
        where = f" ({inert(primary.artifact)})" if primary.artifact else ""
        lines.insert(0, f"- primary: {primary.verdict or 'no readable verdict'}{where}")
    return "\n".join(lines)


def _outcome(lane: Lane) -> str:
    if lane.no_review and not lane.error:
        return f"success, but no review: {lane.no_review} ({lane.artifact})"
    if lane.status == "success":
        return f"success, {lane.verdict} ({lane.artifact})"
    cause = ", ".join(filter(None, (lane.status, lane.error, lane.warning_type)))
    return f"{cause}: {lane.message}"


def _routing(adjudicator: Lane) -> str:
    return render_routing(
        adjudicator.verdict or "",
        adjudicator.route_to or "",
        adjudicator.routing_reason or "",
        adjudicator.assigned_artifact,
    )


def _plan_line(run: Run) -> str:
    """PIDEX's dashboard files a merge under the first such line, if it starts with a digit."""
    number = _PLAN_NUMBER.fullmatch(run.plan_key or "")
    return f"plan: {number[1]}" if number else ""


def built_in_merge(run: Run, adjudicator: Lane) -> str:
    parts = [
        f"# Parallel review, {run.trigger}",
        _plan_line(run),
        f"**{adjudicator.verdict}**: {inert(adjudicator.routing_reason or '')}",
        f"## Lanes\n\n{list_lanes(run)}",
        "\n".join(f"- Warning: {inline(warning)}" for warning in run.warnings),
        f"## Findings\n\n{render_table(run.findings)}",
        render_details(run.findings, run.gone_findings)
        if run.findings or run.gone_findings
        else "",
        "" if run.findings else "NO_FINDINGS",
        _routing(adjudicator),
    ]
    return "\n\n".join(part.strip("\n") for part in parts if part) + "\n"


def _is_accounted_for(lane: Lane, text: str) -> bool:
    """Whether one line gives both the lane and its outcome. A findings row gives only the lane."""
    outcomes = [word for word in (lane.status, lane.verdict) if word]
    lines = (line for line in text.split("\n") if inert(lane.lane_id) in line)
    return any(word in line for line in lines for word in outcomes)


def own_part(text: str) -> str:
    """What the adjudicator wrote itself, of a merge that was completed before a restart."""
    return text.partition(_ADDED)[0]


def completed_merge(text: str, run: Run, adjudicator: Lane) -> str:
    """Add what the adjudicator left out, keeping the ROUTING block last. Safe to repeat."""
    if (plan := _plan_line(run)) and not text.startswith(f"{plan}\n"):
        text = f"{plan}\n\n{text}"
    added = []
    if not all(_is_accounted_for(lane, text) for lane in run.lanes):
        added.append(f"## Lanes{_ADDED}\n\n{list_lanes(run)}")
    if not has_table(text):
        added.append(f"## Findings{_ADDED}\n\n{render_table(run.findings).strip()}")
    if (run.findings or run.gone_findings) and _STATES_HEADING not in text:
        details = render_details(run.findings, run.gone_findings).strip()
        added.append(f"{_STATES_HEADING}\n\n{details}")
    routing = read_routing(text)
    decided = (adjudicator.verdict, adjudicator.route_to)
    if routing is None or (routing.verdict, routing.route_to) != decided:
        body, block = text, _routing(adjudicator)
    elif not added and not _ROUTING_OPENING.search(text, endpos=routing.offset):
        return text
    else:
        body, block = text[: routing.offset], text[routing.offset :]
    # An unclosed code fence, often the one around the block, would swallow what is added.
    if sum(line.lstrip().startswith("```") for line in body.split("\n")) % 2:
        body, block = f"{body.rstrip()}\n```", _routing(adjudicator)
    # PIDEX's dashboard reads the first ROUTING block, so the one that counts must be the only one.
    body = _ROUTING_OPENING.sub("<!-- superseded", body)
    return "\n\n".join([body.rstrip(), *added, block])
