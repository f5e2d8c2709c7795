"""Read what the tasks wrote, and check their findings against the source."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import anyio.to_thread

from pidexd.core.text import decode
from pidexd.findings.assess import Sources, assess, cited_paths
from pidexd.findings.check.texts import Texts
from pidexd.findings.check.verify import has_evidence
from pidexd.findings.read.reader import read_findings
from pidexd.findings.redaction import redacted
from pidexd.findings.severity import rank
from pidexd.records.finding import Finding
from pidexd.records.reading import Claim
from pidexd.records.routing import read_routing
from pidexd.records.run import Lane, Run, TaskFacts
from pidexd.source.host import HostWorkspace
from pidexd.source.pin.pin import Pin

_LONGEST_SOURCE = 4 * 1024 * 1024
_HEADINGS = {
    "result": "results?|summary",
    "evidence": "evidence",
    "findings": "findings",
    "conflicts": "conflicts?",
    "risk": "(?:residual|remaining) risks?",
    "next_action": "next (?:actions?|steps?)",
}
_HEADING = re.compile(
    rf"[\W\d_]*(?:{'|'.join(f'(?P<{name}>{words})' for name, words in _HEADINGS.items())})[\W_]*",
    re.IGNORECASE,
)
_BOLD_LINE = re.compile(r"\*\*[^*\n]{1,40}\*\*:?")
_BOLD_LINE_LEVEL = 2
_NOTHING = re.compile(
    r"[\W_]{0,8}(?:none|nothing|n/?a|no[ _](?:known )?(?:conflicts?|findings|(?:residual )?risks?))"
    r"(?: (?:were |was )?(?:found|identified|noted|observed|known|seen|needed|to report))?"
    r"[*_`]{0,3}(?:\Z|[.!][*_`]{0,3}(?:\s|\Z))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TaskReport:
    """A task's artifact by section. One that is absent, or says "None", is empty."""

    result: str = ""
    evidence: str = ""
    findings: str = ""
    conflicts: str = ""
    risk: str = ""
    next_action: str = ""


@dataclass(frozen=True)
class TaskResult:
    lane: Lane
    task: TaskFacts
    # None if the task left no artifact, or it has gone.
    report: TaskReport | None


def read_report(text: str) -> TaskReport:
    """A report without the headings that were asked for is all result, and may hold findings."""
    routing = read_routing(text)
    body = text[: routing.offset].rstrip() if routing else text
    if routing and not body:
        body = text.partition("-->")[2]
    elif routing and sum(line.startswith("```") for line in body.split("\n")) % 2:
        # Drop the code fence that was opened around the ROUTING block.
        body = body.rpartition("```")[0]
    sections = _sections(body)
    if sections.keys() <= {"result"}:
        return TaskReport(result=sections.get("result") or body.strip(), findings=body)
    return TaskReport(
        **{name: text for name, text in sections.items() if not _is_empty(name, text)}
    )


def _is_empty(name: str, text: str) -> bool:
    """Words after "None." are kept, unless they would be counted as a conflict."""
    nothing = _NOTHING.match(text)
    return nothing is not None and (name == "conflicts" or nothing.end() == len(text))


def _sections(text: str) -> dict[str, str]:
    lines = text.split("\n")
    found: dict[str, list[str]] = {}
    name, level, start = None, 0, 0
    for title, depth, first, after in [*_headings(text), ("", 0, len(lines), len(lines))]:
        known = _HEADING.fullmatch(title[:100])
        # A deeper heading belongs to its section, unless that is the title over all of them.
        if name and depth > level and not (known and level == 1):
            continue
        if name:
            found.setdefault(name, []).extend(lines[start:first])
        name, level, start = known.lastgroup if known else None, depth, after
    return {name: "\n".join(section).strip() for name, section in found.items()}


def _headings(text: str) -> list[tuple[str, int, int, int]]:
    """Each one's words, its level, its first line and the line after it."""
    # It is imported here, so that a daemon that runs no batch starts faster.
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().disable("inline").parse(text)
    found = []
    for token, inner in itertools.pairwise(tokens):
        if token.type == "heading_open" and token.map and not token.level:
            found.append((inner.content, int(token.tag[1]), token.map[0], token.map[1]))
    if any(_HEADING.fullmatch(title[:100]) for title, *_ in found):
        return found
    return [
        (line, _BOLD_LINE_LEVEL, number, number + 1)
        for number, line in enumerate(text.split("\n"))
        if _BOLD_LINE.fullmatch(line.strip()) and _HEADING.fullmatch(line.strip())
    ]


async def load_results(run: Run, limit: int) -> list[TaskResult]:
    results = []
    for lane in run.lanes:
        assert lane.task
        paths = [lane.artifact] if lane.artifact else []
        report = None
        for data in (await HostWorkspace(lane.task.workspace).read(paths, limit)).values():
            report = await anyio.to_thread.run_sync(read_report, decode(data))
        results.append(TaskResult(lane, lane.task, report))
    return results


async def checked_findings(results: Sequence[TaskResult], pins: Mapping[str, Pin]) -> list[Finding]:
    """Merged within each workspace. The changing tasks' quotes may be of their own new lines."""
    findings: list[Finding] = []
    for root in dict.fromkeys(result.task.workspace for result in results):
        here = [result for result in results if result.task.workspace == root]
        claims = await anyio.to_thread.run_sync(_claims, here)
        if not claims:
            continue
        workspace = HostWorkspace(root)
        cited = await pins.get(root, workspace).read(
            sorted(cited_paths(claims, root, "")), _LONGEST_SOURCE
        )
        patches = [result.lane.patch for result in here if result.lane.patch]
        diff = "".join(map(decode, (await workspace.read(patches, _LONGEST_SOURCE)).values()))
        sources = Sources(root, {path: decode(data) for path, data in cited.items()}, diff, {})
        texts = await anyio.to_thread.run_sync(Texts, sources)
        findings += await anyio.to_thread.run_sync(assess, claims, texts)
    for finding in findings:
        finding.in_change = None
        if not has_evidence(finding):
            finding.disposition = "deferred"
    return sorted(redacted(findings), key=lambda finding: rank(finding.severity))


def _claims(results: Sequence[TaskResult]) -> list[Claim]:
    return [
        claim
        for result in results
        if result.report and result.report.findings and result.lane.status == "success"
        for claim in read_findings(result.report.findings, result.lane.lane_id).findings
    ]
