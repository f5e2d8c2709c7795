"""Run the stored proofs and the tests on a try, before any reviewer is paid for it."""

import posixpath
import re
from collections.abc import Sequence

from anyio.to_thread import run_sync

from pidexd.core.redact import hide_values, was_redacted
from pidexd.core.text import one_line
from pidexd.records.finding import Finding
from pidexd.records.fix import Fault, NewTest, PassOrFail, Try, WeakenedTest
from pidexd.records.job import IsolatedResult
from pidexd.review.fixing.patches import hard_coded_in, shown_patch
from pidexd.review.fixing.weakening import weakened_tests, with_restored_lines
from pidexd.review.proofs.sandbox import PinnedSandbox
from pidexd.review.proofs.signs import is_test_path
from pidexd.source.base import list_names
from pidexd.source.pin.mending import subject_with
from pidexd.source.pin.objects import TreeDifference
from pidexd.source.pin.pin import Pin

_MOST_NAMED_TESTS = 10
# Each costs a run of `test_command`.
_MOST_TRIED_FILES = 5
_LARGEST_TEST = 1024 * 1024


class Checks:
    """A try is split in two, its code and its tests, so that neither can vouch for the other."""

    def __init__(
        self, pin: Pin, sandbox: PinnedSandbox, test_command: str | None, *, runs_proofs: bool
    ) -> None:
        assert pin.snapshot
        self._pin = pin
        self._subject = pin.snapshot.tree
        self._sandbox = sandbox
        self._test_command = test_command
        # Whether a script that a model wrote may run.
        self._runs_proofs = runs_proofs
        self._results: dict[tuple[str, str], IsolatedResult] = {}
        self._secrets: set[str] = set()

    async def check(self, tries: Sequence[Try], findings: Sequence[Finding]) -> None:
        """Fill in the last try's results, and its faults. `findings` are those to be mended."""
        attempt, pin = tries[-1], self._pin
        assert attempt.tree
        changes = await pin.objects.differences(self._subject, attempt.tree)
        tests = {item.path for item in changes if self._is_a_test(item.path)}
        self._secrets |= await hard_coded_in(pin, attempt.tree)
        # What the fix does to tests is measured from the lines that it has put back.
        restored = await self._restored([item for item in changes if item.path in tests])
        patch, _ = await shown_patch(pin, attempt.tree, await subject_with(pin, restored))
        attempt.weakened_tests = await run_sync(weakened_tests, patch, tests, pin.prefix)
        for item in restored:
            # Only a reader can tell whether the change's lines were the stricter ones.
            path, detail = item.path.removeprefix(pin.prefix), "it takes back the change's edit"
            attempt.weakened_tests.append(WeakenedTest(path=path, change="restored", detail=detail))
        # Where a finding is about a test, the edit of that test is the fix.
        tests -= {f"{pin.prefix}{finding.file}" for finding in findings}
        code = [item for item in changes if item.path not in tests]
        of_tests = [item for item in changes if item.path in tests]
        only_code, only_tests = await subject_with(pin, code), await subject_with(pin, of_tests)

        attempt.faults, attempt.new_tests = [], []
        for finding in findings if self._runs_proofs else ():
            await self._run_proofs(attempt, finding, only_code)
        if self._test_command:
            await self._run_test_command(attempt, self._test_command)
        if attempt.tests == "passes" and (
            needed := await self._needed([*restored, *code], of_tests)
        ):
            detail = "test_command fails with the fix, unless these are edited too"
            path = list_names(sorted(name.removeprefix(pin.prefix) for name in needed))
            attempt.weakened_tests.append(WeakenedTest(path=path, change="weakened", detail=detail))
        named = _named_tests(tries) if self._runs_proofs else []
        for command in named:
            await self._run_new_test(attempt, command, only_tests)
        if tests and not named and attempt.tests == "passes" and self._test_command:
            await self._run_new_test(attempt, self._test_command, only_tests)

    def _is_a_test(self, path: str) -> bool:
        """A script that `test_command` names counts as one."""
        inner, words = path.removeprefix(self._pin.prefix), (self._test_command or "").split()
        return is_test_path(inner) or inner in map(posixpath.normpath, words)

    async def _restored(self, tests: Sequence[TreeDifference]) -> list[TreeDifference]:
        """Of these edits, just the parts that put back what the change had taken out."""
        pin, objects, restored = self._pin, self._pin.objects, []
        base = await pin.read_base([item.path for item in tests], _LARGEST_TEST, from_top=True)
        ids = {entry.id for item in tests if item.path in base for entry in (item.old, item.new)}
        blobs = await objects.read((await objects.look_up(ids)).values(), _LARGEST_TEST)
        for item in (item for item in tests if item.path in base and item.new.id in blobs):
            old, new = blobs.get(item.old.id, b""), blobs[item.new.id]
            data = await run_sync(with_restored_lines, base[item.path], old, new)
            if data != old and len(old) < _LARGEST_TEST:
                entry = item.new._replace(id=await objects.store(data))
                restored.append(item._replace(new=entry))
        return restored

    async def _run_proofs(self, attempt: Try, finding: Finding, only_code: str) -> None:
        proofs = (r.proof for r in finding.reports if r.proof and r.proof_status == "proven")
        # A script that was stored without its secret may pass or fail for that reason alone.
        for script in dict.fromkeys(p.script for p in proofs if not was_redacted(p.script)):
            result = await self._sandbox.run(script, {}, only_code)
            attempt.proofs[finding.fingerprint] = _result(result)
            if result.exit_code != 0:
                what = f"the proof of {finding.fingerprint} ({one_line(finding.title, 100)})"
                attempt.faults.append(self._fault(f"{what} fails", script, result))
                return

    async def _run_test_command(self, attempt: Try, command: str) -> None:
        assert attempt.tree
        result = await self._run(command, attempt.tree)
        attempt.tests = _result(result)
        if attempt.tests == "fails" and await self._passes(command, self._subject):
            reason = "test_command passed before, and fails"
            attempt.faults.append(self._fault(reason, command, result))

    async def _needed(
        self, others: Sequence[TreeDifference], tests: Sequence[TreeDifference]
    ) -> list[str]:
        """The test files without whose edits `test_command` fails on the other edits."""

        async def passes(edits: Sequence[TreeDifference]) -> bool:
            assert self._test_command
            tree = await subject_with(self._pin, [*others, *edits])
            return await self._passes(self._test_command, tree)

        if await passes([]):
            return []
        needed = list(tests)
        for item in tests[:_MOST_TRIED_FILES]:
            if await passes(rest := [other for other in needed if other != item]):
                needed = rest
        return [item.path for item in needed]

    async def _run_new_test(self, attempt: Try, command: str, only_tests: str) -> None:
        assert attempt.tree
        result, without_fix = await self._run(command, attempt.tree), None
        if result.exit_code != 0:
            attempt.faults.append(self._fault("a new test fails with the fix", command, result))
        # If the whole suite fails on the subject already, its failure says nothing of a new test.
        is_telling = command != self._test_command or await self._passes(command, self._subject)
        if is_telling and only_tests != self._subject:
            without_fix = _result(await self._run(command, only_tests))
        test = NewTest(command=command, with_fix=_result(result), without_fix=without_fix)
        attempt.new_tests.append(test)

    async def _passes(self, command: str, tree: str) -> bool:
        return (await self._run(command, tree)).exit_code == 0

    async def _run(self, command: str, tree: str) -> IsolatedResult:
        if (command, tree) not in self._results:
            result = await self._sandbox.run_tests(command, tree)
            # Many a suite has a test that fails now and then, for which the fix is not to blame.
            if command == self._test_command and result.exit_code:
                result = await self._sandbox.run_tests(command, tree)
            self._results[command, tree] = result
        return self._results[command, tree]

    def _fault(self, reason: str, command: str, result: IsolatedResult) -> Fault:
        if result.limit:
            reason += f": {result.limit}"
        output = hide_values(f"$ {command.strip()}\n{result.output}", self._secrets)
        return Fault(reason=reason, output=output)


def _named_tests(tries: Sequence[Try]) -> list[str]:
    """The commands in the last report that names any."""
    for attempt in reversed(tries):
        if found := re.findall(r"(?im)^[-* ]*test: *`+(.+?)`+[ .]*$", attempt.report or ""):
            return list(dict.fromkeys(found))[:_MOST_NAMED_TESTS]
    return []


def _result(result: IsolatedResult) -> PassOrFail:
    return "passes" if result.exit_code == 0 else "fails"
