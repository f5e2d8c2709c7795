"""What a run remembers of the round before it."""

from anyio.to_thread import run_sync

from pidexd.core.redact import redact
from pidexd.core.templates import quoted
from pidexd.core.text import decode, one_line
from pidexd.engine.store.runs import RunStore
from pidexd.findings.check.verify import has_evidence
from pidexd.findings.export.table import place_of
from pidexd.findings.merge.fingerprints import is_notice
from pidexd.records.finding import Finding
from pidexd.records.run import Run
from pidexd.source.files import read_inside

_MOST_LISTED = 30
_MOST_ROUNDS_BACK = 20
_LONGEST_FILE = 1024 * 1024
_BESIDE_THE_WORKING_TREE = ("staged", "commit", "range")
_LEFT_OUT = "is not in what was reviewed, but is still in your working tree"
_REMINDER = (
    "The last round left the findings below open. Check each against the code as it is now. "
    "Report it again, in full, if it still holds, and leave it out if it is mended or was wrong. "
    "Then review the rest as usual."
)


class Round(Run):
    """An earlier run, with the findings that it passed over put back."""

    # The fingerprints of those whose code the user has, whatever the new subject holds.
    in_working_tree: set[str] = set()


async def previous_round(run: Run, store: RunStore) -> Round | None:
    """The last merged review in the run's pipeline, or else on its branch."""
    previous = await _last_run(run, store)
    if previous is None:
        return None
    findings = [*previous.findings, *await _passed_over(previous, store)]
    present: set[str] = set()
    is_partial = run.subject and run.subject.source in _BESIDE_THE_WORKING_TREE
    if findings and is_partial and not run.project_id:
        present = await run_sync(_in_working_tree, run.project, findings)
    update = {"findings": findings, "in_working_tree": present}
    return Round.model_construct(**dict(previous)).model_copy(update=update)


async def _passed_over(run: Run, store: RunStore) -> list[Finding]:
    """A run names such a finding only in a warning. An earlier round holds the whole of it."""
    notes = [warning for warning in run.warnings if warning.endswith(_LEFT_OUT)]
    wanted = {note.removesuffix(f"] {_LEFT_OUT}").rpartition("[")[2] for note in notes}
    found: list[Finding] = []
    earlier: Run | None = run
    for _ in range(_MOST_ROUNDS_BACK):
        if not (wanted and earlier and earlier.previous_run_id):
            break
        earlier = await store.get(earlier.previous_run_id)
        found += [old for old in (earlier.findings if earlier else ()) if old.fingerprint in wanted]
        wanted -= {old.fingerprint for old in found}
    return found


def _in_working_tree(project: str, findings: list[Finding]) -> set[str]:
    quoted_ones = [old for old in findings if old.is_open and has_evidence(old)]
    texts = {
        file: _dense(decode(read_inside(project, file, _LONGEST_FILE) or b""))
        for file in {old.file for old in quoted_ones if old.file}
    }
    return {
        old.fingerprint
        for old in quoted_ones
        if old.file and old.evidence and _dense(old.evidence) in texts[old.file]
    }


def _dense(text: str) -> str:
    """A stored quote is redacted, and may be indented otherwise than its file."""
    return "".join(redact(text).split())


async def _last_run(run: Run, store: RunStore) -> Run | None:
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
    """Also takes back each `gone` that only means that the finding's code was not staged."""
    present = previous.in_working_tree if isinstance(previous, Round) else set()
    for finding in run.gone_findings:
        if finding.fingerprint in present:
            run.warn(f'"{finding.title}" [{finding.fingerprint}] {_LEFT_OUT}')
    run.gone_findings = [old for old in run.gone_findings if old.fingerprint not in present]
    stopped = {finding.fingerprint for finding in previous.findings if finding.blocking}
    for finding in run.findings:
        if finding.round == "unconfirmed" and finding.fingerprint in stopped:
            run.warn(
                f'"{finding.title}" [{finding.fingerprint}] stopped the last run, and its code '
                "is unchanged, but no lane reported it again"
            )
