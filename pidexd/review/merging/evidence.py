"""Load the source that the reviews cite, and check the one against the other."""

import functools

from anyio.to_thread import run_sync

from pidexd.core.redact import redact_all
from pidexd.engine.store.dismissals import Dismissals
from pidexd.findings.assess import Dismissed, Sources, assess, cited_paths
from pidexd.findings.check.texts import LONGEST_FILE, readable_files
from pidexd.findings.read.reader import Reading
from pidexd.records.finding import Finding
from pidexd.records.run import Run
from pidexd.review.material import Material
from pidexd.review.merging.reviews import Reviews
from pidexd.review.rounds import keep_unseen, warn_of_unconfirmed


def redacted(findings: list[Finding]) -> list[Finding]:
    """A reviewer who finds a key in the source tends to quote it."""
    return [Finding.model_validate(redact_all(finding.model_dump())) for finding in findings]


async def check_findings(
    run: Run, reviews: Reviews, material: Material, previous: Run | None, dismissals: Dismissals
) -> None:
    """Set the run's findings, and how they compare with the round before."""
    readings = [opinion.reading for opinion in reviews.opinions]
    for opinion in reviews.opinions:
        if opinion.reading.omitted:
            run.warn(f"{opinion.source}: {opinion.reading.omitted:,} lesser findings were left out")
    run.previous_run_id = previous.run_id if previous else None
    earlier = previous.findings if previous else []
    if not earlier and not any(reading.findings for reading in readings):
        return
    sources = await _sources([*readings, Reading(earlier)], material)
    dismissed = await _dismissed(run, material, dismissals)
    assessment = await run_sync(
        functools.partial(assess, readings, sources, dismissed=dismissed, previous=earlier)
    )
    run.findings = await run_sync(redacted, assessment.findings)
    run.gone_findings = assessment.gone
    await keep_unseen(run, material.pin.workspace)
    if previous:
        warn_of_unconfirmed(run, previous)


async def _sources(readings: list[Reading], material: Material) -> Sources:
    pin, subject = material.pin, material.subject
    root, paths = pin.workspace.root, await pin.paths()
    wanted = await run_sync(cited_paths, readings, root, material.diff, paths)
    found = await pin.read(sorted(wanted), LONGEST_FILE + 1)
    files, unread = await run_sync(readable_files, found, wanted, paths)
    for path in await pin.without_content(wanted):
        unread[path] = "the file's text is withheld by a git filter, or could not be read"
    for omission in subject.omitted:
        if omission.path not in files:
            unread.setdefault(omission.path, f"its change was not read ({omission.reason})")
    return Sources(root, files, material.diff, material.documents, paths, unread, subject.prefix)


async def _dismissed(run: Run, material: Material, dismissals: Dismissals) -> list[Dismissed]:
    private = [
        Dismissed(item.finding.model_copy(update={"dismissed": item.reason}), item.prefix)
        for item in await dismissals.listed(run.project_key)
    ]
    shared = [
        Dismissed.by_fingerprint(entry.fingerprint, entry.reason, f"{entry.folder}/")
        for entry in material.rules.file.dismissed
    ]
    return private + shared
