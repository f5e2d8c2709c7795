"""What a run remembers of the rounds before it."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.core.formats.templates import quoted
from pidexd.core.text import one_line
from pidexd.engine.keys import digest
from pidexd.engine.store.dismissals import Dismissals, as_dismissed
from pidexd.engine.store.findings import FindingStore, project_at
from pidexd.engine.store.runs import RunStore
from pidexd.findings.check.texts import LONGEST_FILE
from pidexd.findings.check.verify import has_evidence
from pidexd.findings.export.table import place_of
from pidexd.findings.merge.dismissals import Dismissed
from pidexd.findings.merge.folders import Shift
from pidexd.findings.merge.tracking import find_in_place, holds_quote, is_file_as_seen
from pidexd.findings.severity import rank, reaches
from pidexd.records.finding import Finding
from pidexd.records.run import Run
from pidexd.review.accepted import AcceptedReview, Memory
from pidexd.review.project_rules import ProjectRules, has_project_file
from pidexd.source.patches import as_text
from pidexd.source.pin.pin import Pin

_MOST_ASKED = 100
_REMINDER = (
    "Earlier rounds left the findings below open. Check each against the code as it is now, and "
    "answer for each under `## Answers`. One that you leave unanswered stays open. Then review "
    "the rest as usual."
)

_Read = Callable[[Collection[str], int], Awaitable[dict[str, bytes]]]


def series_of(run: Run) -> str:
    """The name that a run shares with its other rounds: its pipeline's, or else its branch's."""
    subject = run.subject
    if run.pipeline_id:
        return f"pipeline:{run.pipeline_id}"
    if subject and subject.branch:
        return f"branch:{subject.branch}"
    # With no branch to tie them, as on a detached HEAD, two runs may be about unrelated work.
    return f"commit:{subject.head or ''}:{','.join(subject.inputs)}" if subject else "commit::"


def subject_id(run: Run, pin: Pin) -> str:
    """Equal for two runs of the same code and inputs, whatever their bases."""
    tree = run.subject.tree if run.subject else None
    if pin.snapshot and (pin.inputs or pin.snapshot.nested_edits):
        return digest(tree, sorted(item.id for item in pin.inputs), pin.snapshot.nested_edits)
    return tree or run.run_id


@dataclass(frozen=True)
class Rounds:
    store: FindingStore
    dismissals: Dismissals
    runs: RunStore

    async def needs_subject(self, run: Run) -> bool:
        """Whether the gate can depend on the code. If not, no process starts, not even git."""
        if not (run.skipped and run.in_pipeline):
            return True
        if run.primary and run.primary.rejected and run.primary.artifact:
            return True
        # The project's own file may require lanes.
        return await run_sync(has_project_file, run) or await self.store.has_open(run)

    async def previous_run_id(self, run: Run) -> str | None:
        previous = await self.runs.previous_round(run)
        return previous.run_id if previous and series_of(previous) == series_of(run) else None

    async def earlier(self, run: Run, accepted: AcceptedReview, pin: Pin) -> list[Finding]:
        """The findings that earlier rounds left open, and those that only a dismissal closed."""
        if accepted.memory:
            return await _recall(accepted.memory, run, pin)
        own = await self._known_in(Shift(pin.prefix, pin.prefix), run, pin)
        found = {finding.fingerprint: finding for finding in own}
        for other in await self._of_other_folders(run, pin):
            names = other.aliases.items()
            is_known = any(names & old.aliases.items() for old in found.values())
            if is_known and other.fingerprint not in found:
                # Its code has moved, so two folders have worked out different names for it here.
                continue
            # Two folders may each have found it, and then the graver report stands for both.
            known = found.get(other.fingerprint, other)
            kept = min(known, other, key=lambda f: (rank(f.severity), f.proof_status != "proven"))
            kept.aliases = known.aliases | other.aliases
            found[other.fingerprint] = kept
        return list(found.values())

    async def _of_other_folders(self, run: Run, pin: Pin) -> list[Finding]:
        """What reviews of the repository's other folders have found in this one, in its terms."""
        if run.pipeline_id or not (pin.snapshot and pin.snapshot.repository.git_dir):
            return []
        found = []
        for prefix in await self.store.other_folders(run, pin.prefix):
            shift = Shift(prefix, pin.prefix)
            known = await self._known_in(shift, _as_seen_from(run, shift), pin)
            known = [*filter(shift.concerns, known), *await _renamed_into(run, known, pin, shift)]
            found += await run_sync(shift.findings, known, await _files(known, pin.read, shift))
        return found

    async def _known_in(self, shift: Shift, run: Run, pin: Pin) -> list[Finding]:
        """What the folder at the shift's start knows of this code, its own series' last."""
        series = series_of(run)
        found = await _brought_along(await self.store.open_elsewhere(run, series), pin, shift)
        found += await _back_with_their_files(await self.store.fixed_in(run, series), pin, shift)
        for finding in await self.store.recall(run, series, subject_id(run, pin)):
            # A folder that has a name for a finding has its own copy of it too.
            if shift.end not in finding.aliases:
                found.append(finding)
        return found

    async def dismissed(
        self, run: Run, accepted: AcceptedReview, rules: ProjectRules
    ) -> list[Dismissed]:
        """The user's own dismissals, or those that came with the request, and the project's."""
        prefix = run.subject.prefix if run.subject else ""
        memory = accepted.memory or Memory(with_own_dismissals=True)
        own = [Dismissed(finding, prefix) for finding in memory.dismissed]
        if memory.with_own_dismissals:
            own += await self.dismissals.in_force(run.project_key, prefix)
        return own + as_dismissed(rules.file.dismissed)


async def _recall(memory: Memory, run: Run, pin: Pin) -> list[Finding]:
    """As in the store, a fixed finding is open again once the code that it was found in is back."""
    subject, changed = subject_id(run, pin), run.subject.files if run.subject else []
    found, fixed = [], []
    for finding in memory.model_copy(deep=True).findings:
        seen = finding.sighting
        if finding.state != "fixed" or (seen and seen.subject == subject):
            found.append(finding)
        elif seen and seen.fixed_in_file and finding.file in changed:
            fixed.append(finding)
    return found + await _back_with_their_files(fixed, pin, Shift(pin.prefix, pin.prefix))


def _as_seen_from(run: Run, shift: Shift) -> Run:
    """The run as it would be, had it been started in the folder at the shift's start."""
    assert run.subject
    files = [shift.back.path(path) for path in run.subject.files]
    subject = run.subject.model_copy(update={"files": files})
    return run.model_copy(update={"project": project_at(run.project, shift), "subject": subject})


async def _files(findings: list[Finding], read: _Read, shift: Shift) -> dict[str, bytes]:
    """The findings' files, by the paths that the findings give."""
    paths = {shift.path(finding.file): finding.file for finding in findings if finding.file}
    if not paths:
        return {}
    return {paths[path]: data for path, data in (await read(paths, LONGEST_FILE + 1)).items()}


async def _renamed_into(run: Run, known: list[Finding], pin: Pin, shift: Shift) -> list[Finding]:
    """The findings beyond the project whose files are gone, and whose code is now in its change."""
    beyond = [old for old in known if has_evidence(old) and not shift.concerns(old)]
    present = await _files(beyond, pin.read_outside, shift)
    lost = [old for old in beyond if old.file not in present]
    if not (lost and run.subject):
        return []
    files = await pin.read(run.subject.files, LONGEST_FILE + 1)

    def is_here(old: Finding) -> bool:
        return any(holds_quote(old, as_text(data)) for data in files.values())

    return await run_sync(lambda: list(filter(is_here, lost)))


async def _back_with_their_files(fixed: list[Finding], pin: Pin, shift: Shift) -> list[Finding]:
    """Of the findings that an edit of their file fixed, those where the change has undone it."""
    files = await _files(fixed, pin.read, shift)

    def is_back(old: Finding) -> bool:
        if old.sighting and old.sighting.quote_gone and find_in_place(old, files):
            return True
        return is_file_as_seen(old, files)

    return await run_sync(lambda: list(filter(is_back, fixed)))


async def _brought_along(others: list[Finding], pin: Pin, shift: Shift) -> list[Finding]:
    """Of other series' findings, those whose code this change brings in.

    So none is shed by a new or renamed branch, a detached HEAD, a merge or another worktree.
    """
    files, base = [await _files(others, read, shift) for read in (pin.read, pin.read_base)]

    def is_brought(old: Finding) -> bool:
        if is_file_as_seen(old, files):
            return True
        return bool(find_in_place(old, files) and not find_in_place(old, base))

    return await run_sync(lambda: list(filter(is_brought, others)))


def to_ask_about(run: Run, earlier: list[Finding]) -> list[Finding]:
    """The open findings in this change's files, and the grave ones anywhere, the gravest first."""
    subject = run.subject
    files = {*subject.files, *subject.inputs, None} if subject else set()
    asked = [
        finding
        for finding in earlier
        if finding.dismissed is None
        and (finding.file in files or not finding.elsewhere or reaches(finding.severity, "high"))
    ]
    return sorted(asked, key=lambda finding: rank(finding.severity))[:_MOST_ASKED]


def reminder(asked: list[Finding]) -> list[str]:
    """The part of a lane's prompt that describes the findings that it is asked about."""
    if not asked:
        return []
    return [_REMINDER, quoted("Open findings of earlier rounds", "\n".join(map(describe, asked)))]


def describe(finding: Finding) -> str:
    """A finding in a line or two, under the id by which a lane answers for it."""
    place = place_of(finding) or "no file"
    head = one_line(f"- {finding.fingerprint}: [{finding.severity}] {finding.title} ({place})")
    return f"{head}\n  {one_line(finding.risk, 400)}" if finding.risk else head
