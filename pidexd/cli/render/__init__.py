"""Runs and findings for a person. What lanes wrote is always plain text here, never markup."""

import sys

from rich.console import Console, Group, RenderableType
from rich.text import Text

from pidexd.core.text import one_line, without_workflow_commands
from pidexd.findings.export.summary import lacks_verdict
from pidexd.records.finding import Finding
from pidexd.records.run import Run

_GATE_STYLES = {"continue": "green", "needs-correction": "yellow", "blocked": "red"}
_SEVERITY_STYLES = {"critical": "bold white on red", "high": "bold red", "medium": "yellow"}


def make_console() -> Console:
    # Nothing is cut or folded when a program reads it.
    return Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 400)


def print_all(*parts: RenderableType) -> None:
    """Without the spaces that rich pads lines with, which would end up in logs and pastes."""
    console = make_console()
    with console.capture() as capture:
        console.print(Group(*parts))
    text = "\n".join(line.rstrip(" ") for line in capture.get().splitlines())
    print(without_workflow_commands(text), flush=True)


def plain(value: object, style: str = "") -> Text:
    return Text(one_line(str(value), 2000), style)


def heading(finding: Finding) -> Text:
    style = _SEVERITY_STYLES.get(finding.severity, "cyan")
    return Text.assemble((finding.severity.upper(), style), " ", plain(finding.title, "bold"))


def duration(milliseconds: float) -> str:
    seconds = milliseconds / 1000
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds // 60:.0f} min {seconds % 60:.0f} s"


def is_unreviewed_pass(run: Run) -> bool:
    return run.kind == "review" and run.gate == "continue" and not run.reviewed


def gate_style(run: Run) -> str:
    """Green is kept for a change that was reviewed."""
    if is_unreviewed_pass(run):
        return "yellow" if lacks_verdict(run) else ""
    return _GATE_STYLES.get(run.gate or "", "")
