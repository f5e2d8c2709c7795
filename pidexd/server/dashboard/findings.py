"""What the page shows beside a run's findings, or in their place if they were never merged."""

from typing import Any

import anyio.to_thread

from pidexd.config.places import Places
from pidexd.core.errors import NotFoundError
from pidexd.core.redact import redact_all
from pidexd.core.text import decode
from pidexd.findings.merge.fingerprints import is_notice
from pidexd.findings.read.reader import read_findings
from pidexd.records.finding import Finding
from pidexd.records.run import Run
from pidexd.server.dashboard.artifacts import read_bytes
from pidexd.server.dashboard.excerpts import read_excerpts
from pidexd.server.services import Services


async def findings_context(run: Run, services: Services) -> dict[str, Any]:
    limit = services.settings.current().limits.artifact_kb * 1024
    unmerged, unread = await anyio.to_thread.run_sync(_reread, run, services.places, limit)
    dismissals = await services.dismissals.listed(run.project_key)
    reasons = {dismissal.fingerprint: dismissal.reason for dismissal in dismissals}
    return {
        "excerpts": await read_excerpts(run, services.places),
        "dismissals": reasons,
        "dismissible": [
            finding.fingerprint
            for finding in run.findings
            if run.kind == "review" and _may_be_toggled(finding, reasons)
        ],
        "unmerged": unmerged,
        "unread": unread,
    }


def _may_be_toggled(finding: Finding, reasons: dict[str, str]) -> bool:
    """One that the project's own file dismisses can be restored only in that file."""
    if is_notice(finding):
        return False
    return finding.dismissed is None or finding.fingerprint in reasons


def _reread(run: Run, places: Places, limit: int) -> tuple[list[dict[str, Any]], list[str]]:
    """The findings that the run lacks, and the keys of the lanes whose reviews tell nothing."""
    heard = {source for finding in run.findings for source in finding.sources}
    unmerged, unread = [], []
    for lane in run.lanes:
        if not lane.artifact or lane.lane_id in heard:
            continue
        try:
            text = decode(read_bytes(run, lane.artifact, places, limit))
        except NotFoundError:
            # Old artifacts are pruned, and then the merge is what is known.
            if not run.merge_artifact:
                unread.append(lane.key)
            continue
        reading = read_findings(text, lane.lane_id)
        for finding in reading.findings:
            known = finding.model_dump(include=set(Finding.model_fields))
            unmerged.append(redact_all(known | {"sources": [lane.lane_id]}))
        approves = lane.status == "success" and (lane.verdict or "").startswith("APPROVED")
        if run.kind == "review" and not (reading.findings or reading.declared_none or approves):
            unread.append(lane.key)
    return unmerged, unread
