"""Runs and findings for a person. What lanes wrote is always plain text here, never markup."""

import sys
import time
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from pidexd.core.clock import parse_timestamp
from pidexd.core.text import count, one_line, printable

Item = dict[str, Any]

_GATE_STYLES = {"continue": "green", "needs-correction": "yellow", "blocked": "red"}
_SEVERITY_STYLES = {"critical": "bold white on red", "high": "bold red", "medium": "yellow"}
_MARKS = {"success": ("✓", "green"), "failed": ("✗", "red")}
_SHOWN_VIOLATIONS = 10
_SHOWN_FILES = 8
_QUOTED_LINES = 8


def make_console() -> Console:
    # Nothing is cut or folded when a program reads it.
    return Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 400)


def print_all(*parts: RenderableType) -> None:
    """Without the spaces that rich pads lines with, which would end up in logs and pastes."""
    console = make_console()
    with console.capture() as capture:
        console.print(Group(*parts))
    print("\n".join(line.rstrip(" ") for line in capture.get().splitlines()), flush=True)


def _plain(value: object, style: str = "") -> Text:
    return Text(one_line(str(value), 2000), style)


def _seconds(milliseconds: float) -> str:
    seconds = milliseconds / 1000
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds // 60:.0f} min {seconds % 60:.0f} s"


def progress(run: Item) -> RenderableType:
    return Group(_plain(f"{run['run_id']}  {run['state']}", "dim"), _lanes(run, live=True))


def _lanes(run: Item, *, live: bool = False) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(width=1)
    table.add_column(overflow="fold")
    table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for lane in filter(None, [*run["lanes"], run["adjudicator"]]):
        mark: RenderableType = Text(*_MARKS.get(lane["status"], ("·", "dim")))
        took = lane["duration_ms"]
        if lane["status"] == "running":
            took = 1000 * (time.time() - (parse_timestamp(lane["started_at"]) or time.time()))
            if live:
                mark = Spinner("dots", style="cyan")
                mark.start_time = 0
        name = f"{lane['provider']}/{lane['model']}".rstrip("/")
        name = {"merge": f"adjudicator ({name})", "task": lane["lane_id"]}.get(lane["role"], name)
        table.add_row(mark, _plain(name), _seconds(took) if took else "", _outcome(lane))
    return table


def _outcome(lane: Item) -> Text:
    if lane["status"] == "success":
        return _plain(lane["verdict"] or "success")
    if lane["status"] != "failed":
        return _plain(": ".join(filter(None, (lane["status"], lane["message"]))), "dim")
    cause = lane["warning_type"] if lane["error"] == "child-pi-failed" else lane["error"]
    text = _plain(f"{cause}: {lane['message']}", "red")
    for violation in lane["fence"]["violations"][1:_SHOWN_VIOLATIONS]:
        text.append(f"\n{violation['path']} {violation['change']}", "red")
    return text


def _subject(subject: Item) -> str:
    parts = []
    if subject["kind"] in ("diff", "patch"):
        since = (
            f"since {subject['base'][:10]} ({subject['base_source']})" if subject["base"] else ""
        )
        names = ", ".join(subject["files"][:_SHOWN_FILES])
        more = ", …" if subject["file_count"] > _SHOWN_FILES else ""
        changed = f"{count(subject['file_count'], 'file')} changed {since or 'by a patch'}"
        parts.append(f"{changed}: {names}{more}" if names else changed)
    if subject["inputs"]:
        parts.append(f"inputs: {', '.join(subject['inputs'][:_SHOWN_FILES])}")
    return "; ".join(parts)


def _finding(finding: Item, has_rounds: bool) -> RenderableType:
    counts = finding["disposition"] in ("accepted", "needs-primary-review")
    style = _SEVERITY_STYLES.get(finding["severity"], "cyan") if counts else "dim"
    head = Text.assemble(
        (finding["severity"].upper(), style),
        " ",
        _plain(finding["title"], "bold" if counts else "dim"),
    )
    place = ":".join(str(part) for part in (finding["file"], finding["line"]) if part)
    facts = [
        place,
        f"evidence {finding['evidence_status']}",
        "outside the change" if finding["in_change"] is False else "",
        finding["round"].replace("open", "still open") if has_rounds else "",
        "" if finding["disposition"] == "accepted" else finding["disposition"],
        f"dismissed: {finding['dismissed']}" if finding["dismissed"] else "",
        finding["fingerprint"],
    ]
    finders = ", ".join(
        source.split(":", 1)[-1].replace(":", "/", 1) for source in finding["sources"]
    )
    body = [_plain(" · ".join(filter(None, facts)), "dim")]
    if counts:
        quote = printable(finding["evidence"] or "").splitlines()[:_QUOTED_LINES]
        body += [Text.assemble(("│ ", "dim"), (line, "cyan")) for line in quote]
        body += [_plain(f"{n.title()}: {finding[n]}") for n in ("risk", "fix") if finding[n]]
    body.append(_plain(f"Found by {finders}", "dim"))
    return Group(head, Padding(Group(*body), (0, 0, 1, 2), expand=False))


def print_run(run: Item) -> None:
    fence = f" · {run['fence']} fence" if run["fence"] else ""
    where = run["project_id"] or run["project"]
    parts: list[RenderableType] = [
        _plain(f"{run['run_id']} · {run['trigger']} · {where}{fence}", "dim")
    ]
    if run["subject"] and (subject := _subject(run["subject"])):
        parts.append(_plain(subject, "dim"))
    if run["lanes"]:
        parts.append(Padding(_lanes(run), (1, 0), expand=False))
    for finding in run["findings"]:
        parts.append(_finding(finding, has_rounds=bool(run["previous_run_id"])))
    for finding in run["gone_findings"]:
        parts.append(_plain(f"Gone since the last round: {finding['title']}", "green"))
    for warning in run["warnings"]:
        parts.append(_plain(f"Warning: {warning}", "yellow"))
    if run["merge_artifact"]:
        label = "Synthesis" if run["kind"] == "batch" else "Merge"
        parts.append(_plain(f"{label}: {run['merge_artifact']}", "dim"))
    batch = run["batch"] or {}
    parts += [_plain(f"Conflict: {conflict}", "yellow") for conflict in batch.get("conflicts", ())]
    print_all(*parts)
    for action in batch.get("next_actions", ()):
        # Not folded, since it may hold a command to copy.
        print(f"Next: {printable(action)}")
    print_all(_gate(run))


def _gate(run: Item) -> Text:
    if run["gate"] is None:
        return _plain(f"State: {run['state']}", "bold")
    notes = [
        f"skipped: {run['skipped']}" if run["skipped"] else "",
        "NOT reviewed" if run["gate"] == "continue" and not run["reviewed"] else "",
        run["error"] if run["gate"] == "blocked" else "",
        f"route to {run['route_to']}" if run["route_to"] else "",
    ]
    noted = ", ".join(filter(None, notes))
    return Text.assemble(
        (f"Gate: {run['gate']}", f"bold {_GATE_STYLES.get(run['gate'], '')}"),
        " ",
        _plain(f"({noted}) · {run['message']}" if noted else f"· {run['message']}"),
    )


def _table(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index, header in enumerate(headers):
        table.add_column(header, overflow="fold", no_wrap=index == 0)
    return table


def print_runs(runs: list[Item]) -> None:
    if not runs:
        print("There are no runs yet. `pidexd review` starts one.")
        return
    table = _table("Run", "Trigger", "Outcome", "Lanes", "Findings", "Project")
    for run in runs:
        outcome = run["gate"] or run["state"]
        detail = run["skipped"] or (run["error"] if run["gate"] == "blocked" else None)
        if run["gate"] == "continue" and run["kind"] == "review" and not run["reviewed"]:
            detail = detail or "NOT reviewed"
        succeeded = sum(lane["status"] == "success" for lane in run["lanes"])
        table.add_row(
            run["run_id"],
            run["trigger"] if run["kind"] == "review" else run["kind"],
            _plain(f"{outcome} ({detail})" if detail else outcome, _GATE_STYLES.get(outcome, "")),
            f"{succeeded}/{len(run['lanes'])}",
            str(len(run["findings"])),
            _plain(run["project_id"] or run["project"]),
        )
    print_all(table)


def print_lane_records(records: list[Item]) -> None:
    if not records:
        print("No lane has run yet.")
        return
    table = _table("Lane", "Runs", "Failed", "Findings", "Evidence", "Accepted", "Alone", "Median")
    for record in records:
        shares = (record["share_with_evidence"], record["share_accepted"])
        table.add_row(
            _plain(record["lane_id"]),
            *(str(record[name]) for name in ("runs", "failures", "findings")),
            *("–" if share is None else f"{share:.0%}" for share in shares),
            str(record["found_alone"]),
            "–" if record["median_ms"] is None else _seconds(record["median_ms"]),
        )
    print_all(table)
