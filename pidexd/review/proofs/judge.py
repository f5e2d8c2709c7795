"""Decide what one proof shows, by running it on the subject and on altered copies of it."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from anyio.to_thread import run_sync

from pidexd.core.redact import redact
from pidexd.records.finding import Proof, ProofStatus
from pidexd.records.job import IsolatedResult
from pidexd.review.proofs import controls, signs
from pidexd.review.proofs.edits import Edit, Files, edited, split_lines, write_patch
from pidexd.review.proofs.hollowing import hollowed
from pidexd.review.proofs.hunks import PatchError, read_hunks
from pidexd.review.proofs.patching import Target, candidate_paths, locate

# With these, a script that tosses a coin gets through less than once in a million times.
_REPEATS_FOR_CHANCE = 9
_SECONDS_FOR_REPEATS = 30
_FLAKY = "the script gave different results on the same files"
_MARKER = "the script looks for a marker that the patch adds"
_ONLY_TEXT = "the script looks at the file's text, not at what it does"


class Sandbox(Protocol):
    """The pinned subject, and a fence to run things on it."""

    @property
    def root(self) -> str: ...

    async def read(self, paths: Collection[str]) -> Files:
        """The content of those that are regular files. Raises PatchError for one too large."""

    async def run(self, script: str, files: Files) -> IsolatedResult:
        """Run the script on a fresh view of the subject, with these files laid over it."""

    async def test_fault(self, files: Files) -> str | None:
        """How these files do worse in the project's own tests than the subject does."""


@dataclass
class Verdict:
    status: ProofStatus
    proof: Proof
    edits: list[Edit] = field(default_factory=list)


class _InconclusiveError(Exception):
    pass


async def judge(proof: Proof, target: Target, sandbox: Sandbox) -> Verdict:
    trial = _Trial(proof.model_copy(), target, sandbox)
    try:
        return await trial.judge()
    except PatchError as error:
        trial.proof.note = f"the patch {error}"
    except _InconclusiveError as error:
        trial.proof.note = str(error)
    return Verdict("inconclusive", trial.proof)


async def locate_patch(patch: str, target: Target, sandbox: Sandbox) -> tuple[Files, list[Edit]]:
    """The files that a patch names, as the subject has them, and its edits to them."""
    hunks = await run_sync(read_hunks, patch)
    files = await sandbox.read({path for hunk in hunks for path in candidate_paths(hunk, target)})
    return files, await run_sync(locate, hunks, files, target)


def storable_patch(before: Files, after: Files) -> str:
    """A patch is stored and shown, so it may hold neither a secret nor bytes that are not UTF-8."""
    for context in (3, 1):
        patch = write_patch(before, after, context)
        if redact(patch) == patch == patch.encode("utf-8", "replace").decode():
            return patch
    raise PatchError("would hold a secret, or text that is not UTF-8")


class _Trial:
    def __init__(self, proof: Proof, target: Target, sandbox: Sandbox) -> None:
        self.proof = proof
        self._script = proof.script or ""
        self._target = target
        self._file = target.file or ""
        self._sandbox = sandbox

    async def judge(self) -> Verdict:
        before = await self._sandbox.run(self._script, {})
        self.proof.before = before.output
        if _passed(before):
            await self._check_refutation(before)
            self.proof.note = "the script passed on the reviewed code"
            return Verdict("not-reproduced", self.proof)

        if not self.proof.patch:
            raise _InconclusiveError("the script failed, but there is no patch to show why")
        files, edits = await locate_patch(self.proof.patch, self._target, self._sandbox)
        patched = await run_sync(edited, files, edits)
        old, new = files.get(self._file), patched.get(self._file)
        if self._file not in patched:
            raise _InconclusiveError("the patch does not change the finding's file")
        exact = await run_sync(storable_patch, files, patched)

        after = await self._sandbox.run(self._script, patched)
        self.proof.after = after.output
        if not _passed(after):
            raise _InconclusiveError("the script failed with the patch too")

        await self._check_other_files(patched)
        if old is None or new is None:
            raise _InconclusiveError("the patch adds or deletes the finding's file")
        await self._check_change(old, new, [e for e in edits if e.path == self._file], patched)
        await self._check_repeats([({}, False), (patched, True)])
        await self._check_tests(files, patched)
        self.proof.patch = exact
        return Verdict("proven", self.proof, edits)

    async def _passes(self, files: Files) -> bool:
        return _passed(await self._sandbox.run(self._script, files))

    async def _check_refutation(self, result: IsolatedResult) -> None:
        """A pass counts only if the script can fail, and does so when the file stops working."""
        if signs.shows_a_failure(result.output):
            raise _InconclusiveError("the script passed, but its output shows an error")
        data = (await self._sandbox.read([self._file])).get(self._file) if self._file else None
        if data is None:
            raise _InconclusiveError("the script passed, but the finding names no file to test")
        language = controls.language_of(self._file, data)
        if await self._passes({self._file: controls.broken(data)}):
            # A script that expects the program to fail is content with a broken one.
            idle = controls.succeeding(data, language)
            if idle is None or await self._passes({self._file: idle}):
                raise _InconclusiveError("the script passes even when the file cannot run")
        else:
            hollow = await run_sync(hollowed, data, language, self._target.line)
            if hollow and await self._passes({self._file: hollow}):
                raise _InconclusiveError("the script passes whatever the file's functions do")
        outputs = await self._check_repeats([({}, True)] * 2)
        await self._check_output([result.output, *outputs])

    async def _check_output(self, outputs: list[str]) -> None:
        """A script may print the wrong result for a person to read, and pass all the same."""
        try:
            files, edits = await locate_patch(self.proof.patch or "", self._target, self._sandbox)
        except PatchError:
            if signs.only_prints(self._script):
                raise _InconclusiveError("the script prints a result, and checks none") from None
            return
        after = await self._sandbox.run(self._script, await run_sync(edited, files, edits))
        if after.exit_code == 0 and signs.output_differs(outputs, after.output):
            self.proof.after = after.output
            raise _InconclusiveError("the script passes both times, but prints something else")
        if after.exit_code and signs.announces_a_defect(outputs[0]):
            self.proof.after = after.output
            raise _InconclusiveError("the script reports the defect, and fails only with the patch")

    async def _check_tests(self, files: Files, patched: Files) -> None:
        if fault := await self._sandbox.test_fault(patched):
            raise _InconclusiveError(fault)
        tests = {path for path in patched if signs.is_test_path(path) and files.get(path)}
        if tests and not signs.is_test_path(self._file):
            code = {path: data for path, data in patched.items() if path not in tests}
            if fault := await self._sandbox.test_fault(code):
                raise _InconclusiveError(f"{fault}, unless it edits the tests too")

    async def _check_other_files(self, patched: Files) -> None:
        others = {path: data for path, data in patched.items() if path != self._file}
        if others and await self._passes(others):
            raise _InconclusiveError("the script passes without the change to the finding's file")
        if any(map(signs.is_test_path, others)) and not signs.is_test_path(self._file):
            code = {path: data for path, data in patched.items() if not signs.is_test_path(path)}
            if not await self._passes(code):
                raise _InconclusiveError("the script passes only if the patch edits the tests too")

    async def _check_change(
        self, old: bytes, new: bytes, edits: list[Edit], patched: Files
    ) -> None:
        """The script must answer to what the file does, whatever its text is."""
        file, language = self._file, controls.language_of(self._file, old)
        lines, new_lines = await run_sync(lambda: (split_lines(old), split_lines(new)))
        removed = [line for edit in edits for line in lines[edit.start : edit.end]]
        added = [line for edit in edits for line in edit.lines]
        if await run_sync(signs.changes_only_comments, lines, new_lines, language):
            raise _InconclusiveError("the patch changes only comments or blank lines")
        if await run_sync(signs.adds_a_marker, lines, removed, added, self._script):
            raise _InconclusiveError(_MARKER)
        if markers := await run_sync(signs.possible_markers, lines, removed, added, self._script):
            marked = await run_sync(controls.with_only, old, edits, markers)
            # A real defect that is still there may make the script hang.
            if (await self._sandbox.run(self._script, {**patched, file: marked})).exit_code == 0:
                raise _InconclusiveError(_MARKER)
        if await run_sync(signs.ends_the_program, new_lines, removed, added, language):
            raise _InconclusiveError("the patch ends the program early, with success")

        if await run_sync(signs.reads_source, self._script, "".join(lines)):
            raise _InconclusiveError(_ONLY_TEXT)

        if language:
            annotated = await run_sync(controls.with_edits_as_comments, old, language, edits)
            commented = await run_sync(split_lines, annotated)
            # Inside a string, a comment is part of what the program does.
            if not await run_sync(signs.changes_only_comments, lines, commented, language):
                annotated = old
            same_as_old = await run_sync(controls.with_inert_text, annotated, language, added)
            same_as_new = await run_sync(controls.with_inert_text, new, language, removed)
            is_fooled = await self._passes({**patched, file: same_as_old})
            if is_fooled or not await self._passes({**patched, file: same_as_new}):
                raise _InconclusiveError(f"{_ONLY_TEXT}, or its result varies")
        elif not await run_sync(signs.may_read_file, self._script, file):
            # A template or a table still loads with a stray line, so the next check would misjudge.
            return
        # If breaking the file changes neither result, then nothing ran it.
        still_passes = await self._passes({**patched, file: controls.broken(new)})
        if still_passes and not await self._passes({**patched, file: controls.broken(old)}):
            raise _InconclusiveError(_ONLY_TEXT)

    async def _check_repeats(self, expected: Sequence[tuple[Files, bool]]) -> list[str]:
        """Returns each run's output."""
        outputs = []
        repeats = _REPEATS_FOR_CHANCE if signs.may_depend_on_chance(self._script) else 1
        deadline = time.monotonic() + _SECONDS_FOR_REPEATS
        for _ in range(repeats):
            for files, passes in expected:
                result = await self._sandbox.run(self._script, files)
                if _passed(result) != passes:
                    raise _InconclusiveError(_FLAKY)
                outputs.append(result.output)
            if time.monotonic() > deadline:
                break
        return outputs


def _passed(result: IsolatedResult) -> bool:
    if result.limit:
        raise _InconclusiveError(f"the script was stopped: {result.limit}")
    return result.exit_code == 0
