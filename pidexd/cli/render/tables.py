"""The lists of `pidexd runs` and `pidexd lanes`."""

from typing import Any

from rich.table import Table

from pidexd.cli.output import without_agents
from pidexd.cli.render import duration, gate_style, is_unreviewed_pass, plain, print_all
from pidexd.records.run import Run


def _table(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index, header in enumerate(headers):
        table.add_column(header, overflow="fold", no_wrap=index == 0)
    return table


def print_runs(runs: list[Run], *, uses_pidex: bool) -> None:
    if not runs:
        print("There are no runs yet. `pidexd review` starts one.")
        return
    kind = "Trigger" if uses_pidex else "Subject"
    table = _table("Run", kind, "Outcome", "Lanes", "Findings", "Project")
    for run in runs:
        succeeded = sum(lane.reviewed for lane in run.lanes)
        table.add_row(
            run.run_id,
            plain(_subject(run, uses_pidex)),
            plain(_outcome(run), gate_style(run)),
            f"{succeeded}/{len(run.lanes)}",
            str(len(run.findings)),
            plain(run.project_id or run.project),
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
    what = subject.source if subject.kind == "diff" else subject.kind
    commit = (subject.head or "")[:7] if what in ("commit", "range") else ""
    return " ".join(filter(None, (what, commit, subject.branch and f"on {subject.branch}")))


def _share(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def print_lane_records(records: list[dict[str, Any]], *, uses_pidex: bool) -> None:
    if not records:
        print("No lane has run yet.")
        return
    table = _table(
        "Lane", "Runs", "Failed", "Findings", "Evidence", "Accepted", "Alone", "Median", "Proven"
    )
    for record in records:
        shares = (record["share_with_evidence"], record["share_accepted"])
        table.add_row(
            plain(record["lane_id"] if uses_pidex else without_agents(record["lane_id"])),
            *(str(record[name]) for name in ("runs", "failures", "findings")),
            *map(_share, shares),
            str(record["found_alone"]),
            "–" if record["median_ms"] is None else duration(record["median_ms"]),
            _share(record.get("share_proven")),
        )
    print_all(table)
