"""Load the reviews and the source that they cite, and check the one against the other."""

import functools
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.core.redact import redact_all
from pidexd.core.text import decode
from pidexd.engine.store.dismissals import Dismissals
from pidexd.engine.store.runs import RunStore
from pidexd.findings.assess import Sources, assess, cited_paths
from pidexd.findings.judge.policy import Opinion
from pidexd.findings.read.reader import Reading, read_findings
from pidexd.records.finding import PRIMARY_SOURCE, Finding
from pidexd.records.run import Run
from pidexd.review.gate import UnmergeableError
from pidexd.review.material import Material
from pidexd.review.primary.outcome_block import read_primary_findings
from pidexd.source.base import Workspace

_LONGEST_SOURCE = 4 * 1024 * 1024


@dataclass(frozen=True)
class Reviews:
    opinions: list[Opinion]
    # Each artifact's text, by path.
    artifacts: dict[str, str]


def redacted(findings: list[Finding]) -> list[Finding]:
    """A reviewer who finds a key in the source tends to quote it."""
    return [Finding.model_validate(redact_all(finding.model_dump())) for finding in findings]


async def load_reviews(run: Run, workspace: Workspace, limit: int) -> Reviews:
    authors = [(la.lane_id, la.verdict, la.artifact) for la in run.lanes if la.status == "success"]
    if run.primary and (run.primary.artifact or run.primary.verdict):
        authors.insert(0, (PRIMARY_SOURCE, run.primary.verdict, run.primary.artifact))
    paths = [path for _, _, path in authors if path]
    found = await workspace.read(paths, limit)
    if missing := [path for path in paths if path not in found]:
        raise UnmergeableError(f"{missing[0]} was removed before it could be merged")

    def read() -> Reviews:
        texts = {path: decode(found[path]) for path in paths}
        opinions = [
            Opinion(source, verdict, _reading(texts.get(path or "", ""), source))
            for source, verdict, path in authors
        ]
        return Reviews(opinions, texts)

    return await run_sync(read)


def _reading(text: str, source: str) -> Reading:
    if source == PRIMARY_SOURCE:
        return read_primary_findings(text)
    return read_findings(text, source)


async def check_findings(
    run: Run,
    reviews: Reviews,
    material: Material,
    workspace: Workspace,
    store: RunStore,
    dismissals: Dismissals,
) -> None:
    """Set the run's findings, and how they compare with the round before."""
    readings = [opinion.reading for opinion in reviews.opinions]
    for opinion in reviews.opinions:
        if opinion.reading.omitted:
            run.warn(f"{opinion.source}: {opinion.reading.omitted:,} lesser findings were left out")
        is_silent = not opinion.reading.findings and not opinion.reading.declared_none
        if is_silent and opinion.verdict == "COMPLETE":
            run.warn(f"{opinion.source}: its review has neither NO_FINDINGS nor a readable finding")
    previous = await store.previous_round(run)
    # With no pipeline to tie them, a review follows on from the last only if that one sent it back.
    if previous and not run.pipeline_id and previous.gate != "needs-correction":
        previous = None
    run.previous_run_id = previous.run_id if previous else None
    earlier = previous.findings if previous else []
    if not earlier and not any(reading.findings for reading in readings):
        return
    paths = await run_sync(cited_paths, readings, workspace.root, material.diff)
    cited = await material.pin.read(sorted(paths), _LONGEST_SOURCE)
    files = await run_sync(lambda: {path: decode(data) for path, data in cited.items()})
    dismissed = {
        item.fingerprint: item.finding.model_copy(update={"dismissed": item.reason})
        for item in await dismissals.listed(run.project_key)
    }
    sources = Sources(workspace.root, files, material.diff, material.documents)
    assessment = await run_sync(
        functools.partial(assess, readings, sources, dismissed=dismissed, previous=earlier)
    )
    run.findings = await run_sync(redacted, assessment.findings)
    # A finding has not gone merely because whoever found it did not review this time.
    heard = {opinion.source for opinion in reviews.opinions}
    run.gone_findings = [item for item in assessment.gone if heard.intersection(item.sources)]
