"""The lists of `pidexd runs`, `pidexd findings` and `pidexd lanes`."""

from typing import Any

from rich.table import Table
from rich.text import Text

from pidexd.cli.output import without_agents
from pidexd.cli.render import duration, gate_style, heading, is_unreviewed_pass, plain, print_all
from pidexd.config.lanes import AGENT_FOR_TRIGGER
from pidexd.findings.export.table import describe_state, place_of
from pidexd.records.finding import ListedFinding
from pidexd.records.run import Run


def make_table(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index, header in enumerate(headers):
        table.add_column(header, overflow="fold", no_wrap=index == 0)
    return table


def print_runs(runs: list[Run], *, uses_pidex: bool) -> None:
    if not runs:
        print("There are no runs yet. `pidexd review` starts one.")
        return
    kind = "Trigger" if uses_pidex else "Subject"
    table = make_table("Run", kind, "Outcome", "Lanes", "Findings", "Project")
    for run in runs:
        succeeded = sum(lane.reviewed for lane in run.lanes)
        table.add_row(
            run.run_id,
            plain(_subject(run, uses_pidex)),
            plain(_outcome(run), gate_style(run)),
            f"{succeeded}/{len(run.lanes)}",
            str(len(run.findings)),
            plain(run.project_id or run.replay_of or run.project),
        )
    print_all(table)


def _outcome(run: Run) -> str:
    detail: str | None = run.skipped
    if not detail and run.gate == "blocked":
        detail = run.error
    elif not detail and is_unreviewed_pass(run):
        detail = "NOT reviewed"
    return f"{run.gate} ({detail})" if detail and run.gate else run.gate or run.state


def _subject(run: Run, uses_pidex: bool) -> str:
    subject = run.subject
    if run.kind == "review" and uses_pidex:
        return run.trigger
    if run.kind != "review" or subject is None:
        return run.kind
    if run.replay_of:
        return f"replay of {(subject.head or '')[:7]}"
    if run.pull_request:
        return f"pull request {run.pull_request.number} at {run.pull_request.head[:7]}"
    what = subject.source if subject.kind == "diff" else subject.kind
    commit = (subject.head or "")[:7] if what in ("commit", "range") else ""
    return " ".join(filter(None, (what, commit, subject.branch and f"on {subject.branch}")))


def print_findings(findings: list[ListedFinding], here: str | None) -> None:
    if not findings:
        print("No finding is open.")
        return
    # A path starts at its project, so that is named unless it goes without saying.
    has_several_projects = len({here, *(finding.project for finding in findings)} - {None}) > 1
    lines: list[Text] = []
    for finding in findings:
        facts = [place_of(finding), finding.branch or finding.pipeline_id, finding.run_id]
        if finding.proof_status == "proven":
            facts.append("proven")
        if has_several_projects:
            facts.append(finding.project)
        if not finding.is_open:
            facts.append(describe_state(finding))
        lines.append(Text.assemble(f"{finding.fingerprint} ", heading(finding)))
        lines.append(Text.assemble("  ", plain(" · ".join(filter(None, facts)), "dim")))
    print_all(*lines)


def _lane_name(lane_id: str, uses_pidex: bool) -> str:
    """One model has a record for plans and another for code, which its agent tells apart."""
    if uses_pidex:
        return lane_id
    is_for_plans = lane_id.startswith(AGENT_FOR_TRIGGER["after-plan"])
    return f"{without_agents(lane_id)} ({'plans' if is_for_plans else 'code'})"


def _share(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def print_lane_records(records: list[dict[str, Any]], *, uses_pidex: bool) -> None:
    if not records:
        print("No lane has run yet.")
        return
    table = make_table(
        "Lane", "Runs", "Failed", "Findings", "Evidence", "Accepted", "Alone", "Median", "Proven"
    )
    for record in records:
        shares = (record["share_with_evidence"], record["share_accepted"])
        table.add_row(
            plain(_lane_name(record["lane_id"], uses_pidex)),
            *(str(record[name]) for name in ("runs", "failures", "findings")),
            *map(_share, shares),
            str(record["found_alone"]),
            "–" if record["median_ms"] is None else duration(record["median_ms"]),
            _share(record["share_proven"]),
        )
    print_all(table)
