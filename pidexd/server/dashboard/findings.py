"""What the page shows beside a run's findings, or in their place if they were never merged."""

from typing import Any

import anyio.to_thread

from pidexd.config.places import Places
from pidexd.core.errors import NotFoundError
from pidexd.core.text import decode
from pidexd.findings.answer.reading import read_answer
from pidexd.findings.merge.dismissals import mark_dismissed
from pidexd.findings.redaction import redacted
from pidexd.records.run import Run
from pidexd.server.dashboard.artifacts import read_bytes
from pidexd.server.dashboard.excerpts import read_excerpts
from pidexd.server.services import Services


async def findings_context(run: Run, services: Services) -> dict[str, Any]:
    limit = services.settings.current().limits.artifact_kb * 1024
    unmerged, unread = await anyio.to_thread.run_sync(_reread, run, services.places, limit)
    excerpts = await read_excerpts(run, services.places)
    return {"excerpts": excerpts, "unmerged": unmerged, "unread": unread}


async def fates(run: Run, services: Services) -> dict[str, dict[str, Any]]:
    """By fingerprint, each finding's dismissal as it holds now, and the round that `closed` it."""
    findings = [finding.model_copy() for finding in (*run.findings, *run.unseen_findings)]
    # These runs have a memory of their own, which the store's dismissals may not reach.
    is_apart = run.pull_request or run.replay_of or (run.subject and run.subject.fix_run_id)
    if run.kind != "review" or is_apart or not findings:
        return {}
    project, prefix = run.project_key, run.subject.prefix if run.subject else ""
    own = {item.fingerprint: item.reason for item in await services.dismissals.listed(project)}
    aliases = await services.dismissals.aliases(project)
    for finding in findings:
        finding.aliases = finding.aliases | aliases.get(finding.fingerprint, {})
    dismissed = await services.dismissals.in_force_now(project, prefix)
    await anyio.to_thread.run_sync(mark_dismissed, findings, dismissed, prefix)
    closed = await services.reviews.rounds.store.closed_after(run)
    return {
        finding.fingerprint: {
            # The first release stored no reports, by which a dismissal is matched.
            "dismissed": finding.dismissed if finding.reports else own.get(finding.fingerprint),
            "shared": all(name not in own for _, name in finding.names(prefix)),
            "closed": closed.get(finding.fingerprint),
        }
        for finding in findings
    }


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
        reading = lane.reading or read_answer(text, lane.verdict)
        for finding in redacted(reading.claims):
            unmerged.append(finding.model_dump() | {"sources": [lane.lane_id]})
        if run.kind == "review" and not (reading.claims or (lane.reviewed and not reading.rejects)):
            unread.append(lane.key)
    return unmerged, unread
