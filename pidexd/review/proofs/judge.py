"""Decide what one proof shows, by running it on the subject and on altered copies of it."""

import time
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.core.redact import redact_code
from pidexd.records.finding import Proof, ProofStatus
from pidexd.records.job import IsolatedResult
from pidexd.review.proofs import controls, signs
from pidexd.review.proofs.edits import Edit, Files, edited, split_lines, undoing, write_patch
from pidexd.review.proofs.hunks import PatchError, read_hunks
from pidexd.review.proofs.patching import Target, candidate_paths, locate
from pidexd.review.proofs.sandbox import PinnedSandbox

# With these, a script that tosses a coin gets through less than once in a million times.
_REPEATS_FOR_CHANCE = 9
_SECONDS_FOR_REPEATS = 30
_FLAKY = "the script gave different results on the same files"
_MARKER = "the script looks for a marker that the patch adds"
_ONLY_TEXT = "the script looks at the file's text, not at what it does"


@dataclass
class Verdict:
    status: ProofStatus
    proof: Proof


class _InconclusiveError(Exception):
    pass


async def judge(proof: Proof, target: Target, sandbox: PinnedSandbox) -> Verdict:
    trial = _Trial(proof.model_copy(), target, sandbox)
    try:
        return await trial.judge()
    except PatchError as error:
        trial.proof.note = f"the patch {error}"
    except _InconclusiveError as error:
        trial.proof.note = str(error)
    return Verdict("inconclusive", trial.proof)


async def locate_patch(
    patch: str, target: Target, sandbox: PinnedSandbox
) -> tuple[Files, list[Edit]]:
    """The files that a patch names, as the subject has them, and its edits to them."""
    hunks = await run_sync(read_hunks, patch)
    files = await sandbox.read({path for hunk in hunks for path in candidate_paths(hunk, target)})
    return files, await run_sync(locate, hunks, files, target)


def storable_patch(before: Files, after: Files) -> str:
    """A patch is stored and shown, so it may hold neither a secret nor bytes that are not UTF-8."""
    for context in (3, 1):
        patch = write_patch(before, after, context)
        if redact_code(patch) == patch == patch.encode("utf-8", "replace").decode():
            return patch
    raise PatchError("would hold a secret, or text that is not UTF-8")


class _Trial:
    def __init__(self, proof: Proof, target: Target, sandbox: PinnedSandbox) -> None:
        self.proof = proof
        self._script = proof.script or ""
        self._target = target
        self._file = target.file or ""
        self._sandbox = sandbox

    async def judge(self) -> Verdict:
        before = await self._sandbox.run(self._script, {})
        self.proof.before = before.output
        if on_base := await self._sandbox.run_on_base(self._script):
            self.proof.on_base = "passes" if on_base.exit_code == 0 else "fails"
        if _passed(before):
            self.proof.note = "the script passed on the reviewed code"
            return Verdict("not-reproduced", self.proof)

        if not self.proof.patch:
            raise _InconclusiveError("the script failed, but there is no patch to show why")
        files, edits = await locate_patch(self.proof.patch, self._target, self._sandbox)
        patched = await run_sync(edited, files, edits)
        old, new = files.get(self._file), patched.get(self._file)
        if self._file not in patched:
            raise _InconclusiveError("the patch does not change the finding's file")

        after = await self._sandbox.run(self._script, patched)
        self.proof.after = after.output
        if not _passed(after):
            raise _InconclusiveError("the script failed with the patch too")

        await self._check_other_files(patched)
        if old is None or new is None:
            raise _InconclusiveError("the patch adds or deletes the finding's file")
        await self._check_change(old, new, [e for e in edits if e.path == self._file], patched)
        await self._check_repeats(patched)
        if fault := await self._sandbox.test_fault(patched):
            raise _InconclusiveError(fault)
        try:
            self.proof.patch = await run_sync(storable_patch, files, patched)
        except PatchError as error:
            self.proof.patch, self.proof.note = None, f"its patch is left out, since it {error}"
        return Verdict("proven", self.proof)

    async def _passes(self, files: Files) -> bool:
        return _passed(await self._sandbox.run(self._script, files))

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
        if await run_sync(signs.adds_a_marker, lines, removed, added, self._script):
            raise _InconclusiveError(_MARKER)
        if markers := await run_sync(signs.possible_markers, lines, removed, added, self._script):
            marked = await run_sync(controls.with_only, old, edits, markers)
            # A real defect that is still there may make the script hang.
            if (await self._sandbox.run(self._script, {**patched, file: marked})).exit_code == 0:
                raise _InconclusiveError(_MARKER)
        if await run_sync(signs.ends_the_program, new_lines, removed, added, language):
            raise _InconclusiveError("the patch ends the program early, with success")

        if await run_sync(signs.reads_source, self._script):
            raise _InconclusiveError(_ONLY_TEXT)

        if language:
            same_as_old = await run_sync(controls.disguised, old, language, edits)
            same_as_new = await run_sync(controls.disguised, new, language, undoing(lines, edits))
            is_fooled = await self._passes({**patched, file: same_as_old})
            if is_fooled or not await self._passes({**patched, file: same_as_new}):
                raise _InconclusiveError(f"{_ONLY_TEXT}, or its result varies")
        elif (await self._sandbox.run_alone(self._script, {file: new})).exit_code != 0:
            # The project's code uses the file. A template or a table still loads with a stray
            # line, so the next check would misjudge it.
            return
        # If breaking the file changes neither result, then nothing ran it.
        still_passes = await self._passes({**patched, file: controls.broken(new)})
        if still_passes and not await self._passes({**patched, file: controls.broken(old)}):
            raise _InconclusiveError(_ONLY_TEXT)

    async def _check_repeats(self, patched: Files) -> None:
        repeats = _REPEATS_FOR_CHANCE if signs.may_depend_on_chance(self._script) else 1
        deadline = time.monotonic() + _SECONDS_FOR_REPEATS
        for _ in range(repeats):
            if await self._passes({}) or not await self._passes(patched):
                raise _InconclusiveError(_FLAKY)
            if time.monotonic() > deadline:
                break


def _passed(result: IsolatedResult) -> bool:
    if result.limit:
        raise _InconclusiveError(f"the script was stopped: {result.limit}")
    return result.exit_code == 0
