"""What a run remembers of the round before it."""

from pidexd.core.templates import quoted
from pidexd.core.text import one_line
from pidexd.engine.store.runs import RunStore
from pidexd.findings.export.table import place_of
from pidexd.findings.merge.fingerprints import is_notice
from pidexd.records.run import Run

_MOST_LISTED = 30
_REMINDER = (
    "The last round left the findings below open. Check each against the code as it is now. "
    "Report it again, in full, if it still holds, and leave it out if it is mended or was wrong. "
    "Then review the rest as usual."
)


async def previous_round(run: Run, store: RunStore) -> Run | None:
    """The last merged review in the run's pipeline, or else on its branch."""
    previous = await store.previous_round(run)
    if previous is None or run.pipeline_id or (run.subject and run.subject.branch):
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
