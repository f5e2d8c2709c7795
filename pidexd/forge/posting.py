"""Post a run to its pull request. Only what differs is written, so a post can be repeated."""

import contextlib
from collections.abc import Collection, Iterator

from anyio.to_thread import run_sync

from pidexd.core.text import count, shorten
from pidexd.findings.export.markdown import to_markdown
from pidexd.findings.export.summary import headline, open_findings
from pidexd.forge.base import Comment, Forge, ForgeError, NewThread
from pidexd.forge.discussion import Discussion
from pidexd.forge.memory import PART, SUMMARY, PostedMemory, write_memory
from pidexd.forge.threads import edit_of, match_threads, new_thread
from pidexd.records.run import Run
from pidexd.source.base import list_names
from pidexd.source.patches import FileChange

_LONGEST_STATUS = 140
_LONGEST_TEXT = 60_000
_HINT = "\n<sub>Whoever may write here can comment `/pidexd dismiss ID REASON`.</sub>"


class OutdatedError(ForgeError):
    """There is something newer than the run, so it is not posted."""


async def post(forge: Forge, discussion: Discussion, run: Run, head: str) -> str | None:
    """Post a run that reviewed the commit `head`. Returns any remark for the user."""
    await _refuse_an_old_head(forge, head)
    _refuse_to_overwrite(discussion.memory, run, head)
    memory = await run_sync(discussion.memory.after, run, head, discussion.dismissals)
    shown = _with_earlier_findings(run, memory)
    if lack := await run_sync(_what_a_part_lacks, run, memory):
        shown.gate, shown.message = "blocked", lack
    threads = match_threads(memory.findings, discussion.ours)
    lacking = [finding for finding in open_findings(shown) if finding.fingerprint not in threads]
    faults: list[str] = []
    changes: dict[str, FileChange] = {}
    with _noting(faults, "the new threads"):
        changes = await forge.changes() if lacking else {}
    new: dict[str, NewThread] = {}
    for finding in lacking:
        if thread := await run_sync(new_thread, shown, finding, changes, forge):
            new[finding.fingerprint] = thread
    summary = _Summary(forge, discussion, shown, memory, head)

    # The memory is written first, so that no later fault can lose a finding.
    if discussion.memory.last_run != run.run_id:
        await summary.write({*threads, *new})
    with _noting(faults, "the commit status"):
        await _set_status(forge, shown)
    threaded = set(threads)
    if new:
        with _noting(faults, "the new threads"):
            refused = await forge.open_threads(list(new.values()))
            threaded.update(name for name, thread in new.items() if thread not in refused)
        # Threads can take minutes under a rate limit.
        await _refuse_an_old_head(forge, head)
    await summary.write(threaded)
    edits = [
        edit
        for finding in memory.findings
        if finding.fingerprint in threads
        if (edit := edit_of(shown, finding, threads[finding.fingerprint]))
    ]
    remark = await forge.edit_threads(edits) if edits else None
    if faults:
        raise ForgeError(f"the summary is there, but not {'; nor '.join(faults)}")
    return "; ".join(filter(None, (lack, remark))) or None


@contextlib.contextmanager
def _noting(faults: list[str], step: str) -> Iterator[None]:
    """Let the rest be posted although this step fails."""
    try:
        yield
    except ForgeError as error:
        faults.append(f"{step}: {error.message}")


async def _refuse_an_old_head(forge: Forge, head: str) -> None:
    newest = (await forge.pull_request()).head
    if newest != head:
        raise OutdatedError(f"the run is of {head[:10]}, and {newest[:10]} has been pushed since")


def _refuse_to_overwrite(memory: PostedMemory, run: Run, head: str) -> None:
    if run.run_id in memory.runs[:-1]:
        raise OutdatedError("a later run has been posted there")
    if run.gate != "continue" or memory.is_known_to(run) or run.run_id == memory.last_run:
        return
    unanswered = memory.findings if memory.head == head else memory.unnamed_by(run)
    if stopping := [finding.fingerprint for finding in unanswered if finding.blocking]:
        raise ForgeError(
            f"the run has not answered for {stopping[0]}, which stops the pull request; "
            "review it again with --pr"
        )


def _with_earlier_findings(run: Run, memory: PostedMemory) -> Run:
    """The run as the summary shows it. A blocked run, for one, names no earlier finding."""
    earlier = memory.unnamed_by(run)
    findings = run.findings + [old for old in earlier if old.is_open]
    gone = run.gone_findings + [old for old in earlier if not old.is_open]
    return run.model_copy(update={"findings": findings, "gone_findings": gone})


def _what_a_part_lacks(run: Run, memory: PostedMemory) -> str | None:
    """Why a run that passed does not pass the pull request, whose status is about all of it."""
    subject = run.subject
    if run.gate != "continue" or subject is None:
        return None
    rest = sorted(set(subject.outside_part or ()).difference(memory.passed))
    if not rest:
        return None
    named = count(len(rest), "file")
    if rest[-1] < len(subject.files):
        named = list_names([subject.files[position] for position in rest])
    return f"this part passed, but the rest of the change has not: {named}"


async def _set_status(forge: Forge, run: Run) -> None:
    assert run.gate
    # GitHub refuses an emoji here.
    description = "".join(letter for letter in headline(run) if letter <= "\uffff")
    await forge.set_status(run.gate, shorten(description, _LONGEST_STATUS))


class _Summary:
    """The summary comment, with the further comments that hold a long memory."""

    def __init__(
        self, forge: Forge, discussion: Discussion, run: Run, memory: PostedMemory, head: str
    ) -> None:
        self._forge, self._run, self._memory, self._head = forge, run, memory, head
        summaries = discussion.marked(SUMMARY)
        self._comment: Comment | None = summaries.pop() if summaries else None
        self._others = [*summaries, *discussion.marked(PART)]

    async def write(self, threaded: Collection[str]) -> None:
        """New parts are added before the summary names them, and old ones are deleted after."""
        forge = self._forge
        text = await run_sync(to_markdown, self._run, self._head, threaded)
        body, parts = await run_sync(
            write_memory, self._memory, shorten(text + _HINT, _LONGEST_TEXT)
        )
        kept = []
        for part in parts:
            same = next((old for old in self._others if old.body.strip() == part), None)
            kept.append(same or await forge.write_comment(part, None))
        if self._comment is None or self._comment.body.strip() != body:
            self._comment = await forge.write_comment(body, self._comment)
        for old in self._others:
            if old not in kept:
                await forge.delete_comment(old)
        self._others = kept
