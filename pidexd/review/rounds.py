"""What a run remembers of the round before it."""

from anyio.to_thread import run_sync

from pidexd.core.formats.templates import quoted
from pidexd.core.redact import redact
from pidexd.core.text import decode, one_line
from pidexd.engine.store.runs import RunStore
from pidexd.findings.check.texts import LONGEST_FILE
from pidexd.findings.check.verify import has_evidence
from pidexd.findings.export.table import place_of
from pidexd.findings.merge.fingerprints import is_notice
from pidexd.records.finding import Finding
from pidexd.records.run import Run
from pidexd.source.base import Workspace

_MOST_LISTED = 30
_REMINDER = (
    "The last round left the findings below open. Check each against the code as it is now. "
    "Report it again, in full, if it still holds, and leave it out if it is mended or was wrong. "
    "Then review the rest as usual."
)


async def previous_round(run: Run, store: RunStore) -> Run | None:
    """The last merged review in the run's pipeline, or else on its branch."""
    previous = await store.previous_round(run)
    if previous is None:
        return None
    previous.findings += previous.unseen_findings
    if run.pipeline_id or (run.subject and run.subject.branch):
        return previous
    # With no branch to tie them, as on a detached HEAD, two runs may be about unrelated work.
    if not run.subject or not previous.subject:
        return None
    is_same_work = all(
        getattr(run.subject, name) == getattr(previous.subject, name) for name in ("head", "inputs")
    )
    return previous if is_same_work else None


def reminder(previous: Run | None) -> list[str]:
    """The part of a lane's prompt that lists the open findings."""
    findings = previous.findings if previous else []
    lines = [
        one_line(f"- [{finding.severity}] {finding.title} ({place_of(finding) or 'no file'})")
        for finding in findings
        if finding.is_open and not is_notice(finding)
    ]
    if not lines:
        return []
    return [_REMINDER, quoted("Open findings of the last round", "\n".join(lines[:_MOST_LISTED]))]


def warn_of_unconfirmed(run: Run, previous: Run) -> None:
    stopped = {finding.fingerprint for finding in previous.findings if finding.blocking}
    for finding in run.findings:
        if finding.round == "unconfirmed" and finding.fingerprint in stopped:
            run.warn(
                f'"{finding.title}" [{finding.fingerprint}] stopped the last run, and its code '
                "is unchanged, but no lane reported it again"
            )


async def keep_unseen(run: Run, workspace: Workspace) -> None:
    """A finding is not gone merely because its code is not staged, or not committed."""
    if run.subject is None or run.subject.source not in ("staged", "commit", "range"):
        return
    gone = [old for old in run.gone_findings if old.is_open and has_evidence(old)]
    files = await workspace.read({old.file for old in gone if old.file}, LONGEST_FILE)
    run.unseen_findings = await run_sync(_still_quoted, gone, files)
    run.gone_findings = [old for old in run.gone_findings if old not in run.unseen_findings]
    for old in run.unseen_findings:
        run.warn(
            f'"{old.title}" [{old.fingerprint}] is not in what was reviewed, '
            "but is still in your working tree"
        )


def _still_quoted(findings: list[Finding], files: dict[str, bytes]) -> list[Finding]:
    texts = {path: _dense(decode(data)) for path, data in files.items()}
    return [
        old
        for old in findings
        if old.evidence and _dense(old.evidence) in texts.get(old.file or "", "")
    ]


def _dense(text: str) -> str:
    """A stored quote is redacted, and may be indented otherwise than its file."""
    return "".join(redact(text).split())
