"""Read the primary reviewer's verdict and findings."""

import hashlib
import os

import anyio.to_thread

from pidexd.config.places import Places
from pidexd.core.errors import UsageError
from pidexd.core.redact import safe_message
from pidexd.core.text import decode
from pidexd.findings.severity import is_serious, rank
from pidexd.pidex.primary.rulings import GateRecord, read_gate
from pidexd.records.finding import PRIMARY_SOURCE
from pidexd.records.reading import Reading
from pidexd.records.routing import REJECTING, read_routing
from pidexd.records.run import Primary, Run
from pidexd.source.base import CONTAINER_ROOT, Workspace, artifact_path

_LONGEST_PRIMARY = 16 * 1024 * 1024


def primary_path(run: Run, path: str) -> str:
    """The artifact's path from the project's root. Raises UsageError for one that lies outside."""
    if run.project_mode == "project-pipeline":
        return artifact_path(CONTAINER_ROOT, path, "primary_artifact")
    # The caller may know the project by a path that goes through a link.
    if os.path.isabs(path):
        path = os.path.realpath(path)
    return artifact_path(run.project, path, "primary_artifact")


def reading_of_primary(primary: Primary, text: str) -> Reading:
    """The primary's findings. Its verdict stops a run, and its gravest findings say why."""
    # The readers are imported on use, so that a request without a primary does not pay for them.
    from pidexd.findings.answer.reading import add_prose
    from pidexd.pidex.primary.outcome_block import read_primary_findings

    prose, reading = read_primary_findings(text), Reading()
    if primary.verdict == "COMPLETE":
        add_prose(reading, prose, primary.verdict, trusts_words=True)
    reading.rejects |= primary.rejected or primary.verdict is None
    reading.claims, reading.is_unexplained = prose.findings, primary.verdict is None
    worst = min((rank(claim.severity) for claim in reading.claims), default=0)
    for claim in reading.claims:
        is_ground = is_serious(claim) or rank(claim.severity) == worst or not claim.rated
        claim.weight = "rejected" if reading.rejects and is_ground else "approved"
    return reading


async def read_primary(workspace: Workspace, places: Places, run: Run, primary: Primary) -> Primary:
    """The primary as its artifact and PIDEX's ruling have it now."""
    data = None
    if primary.artifact:
        data = (await workspace.read([primary.artifact], _LONGEST_PRIMARY)).get(primary.artifact)
        if data is None:
            raise UsageError(
                f"primary_artifact: {primary.artifact} is not a file in {workspace.root}",
                code="expected-input-missing",
            )

    def read() -> Primary:
        record = None
        if run.pipeline_id:
            record = read_gate(places.state, run.project, run.pipeline_id, run.trigger)
        return judge_primary(primary, data, record)

    return await anyio.to_thread.run_sync(read)


def judge_primary(known: Primary, data: bytes | None, record: GateRecord | None) -> Primary:
    """`data` is the artifact, if there is one. A rejection from any source or time stands."""
    primary = known.model_copy(update={"verdict": known.reported_verdict, "unreadable": None})
    # A row that is read late belongs to its own round, and the file may be further on.
    if record and primary.ruling in (None, "pending"):
        primary.ruling = record.ruling
    if primary.ruling == "approved":
        primary.verdict = primary.verdict or "APPROVED"
    if data is not None:
        was_accepted = primary.ruling == "approved" and record is not None
        was_accepted = was_accepted and record == GateRecord("approved", _digest(data))
        _read_artifact(primary, decode(data), was_accepted)
    if known.rejected and not primary.rejected:
        primary.verdict, primary.route_to = known.verdict, known.route_to
    if primary.ruling in ("changes-requested", "closed") and not primary.rejected:
        primary.verdict = "REJECTED"
    if primary.ruling == "pending" and not primary.rejected:
        primary.unreadable = primary.unreadable or "PIDEX has not accepted it"
    if primary.unreadable and not primary.rejected:
        primary.verdict = None
    return primary


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _read_artifact(primary: Primary, text: str, was_accepted: bool) -> None:
    from pidexd.findings.read.reader import read_findings
    from pidexd.pidex.primary.outcome_block import read_block

    block = read_block(text)
    routing = read_routing(block.prose)
    if routing and routing.verdict:
        primary.route_to = routing.route_to or primary.route_to
    if block.outcome:
        primary.verdict, primary.expansion = block.outcome.verdict, block.outcome.expansion
        # PIDEX refuses a review whose ROUTING contradicts its block. One that it has accepted
        # can hold only a quoted or an outdated ROUTING block.
        if routing and routing.verdict in REJECTING and not was_accepted:
            primary.verdict = routing.verdict
    elif block.rejects:
        primary.verdict = "REJECTED"
    elif routing and routing.verdict in REJECTING:
        primary.verdict = routing.verdict
    elif block.fault:
        primary.unreadable = safe_message(block.fault)
    elif routing and routing.verdict == "COMPLETE":
        # COMPLETE says only that the review is finished, so its words decide.
        objects = read_findings(text, PRIMARY_SOURCE).rejects_in_words
        primary.verdict = "REJECTED" if objects else "COMPLETE"
    elif routing and routing.verdict:
        primary.verdict = routing.verdict
    elif routing:
        primary.unreadable = "its ROUTING block gives no verdict"
    elif "\0" in text or not any(letter.isalnum() for letter in text):
        primary.unreadable = "it holds no text"
    elif primary.verdict is None:
        primary.unreadable = "it has neither an outcome block nor a ROUTING block"
