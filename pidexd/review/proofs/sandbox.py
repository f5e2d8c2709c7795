"""Run scripts on one run's pinned subject, each in a fence of its own."""

import secrets
from collections.abc import Collection

import anyio

from pidexd.config.settings import Settings
from pidexd.execution.lifecycle import run_isolated
from pidexd.records.job import IsolatedJob, IsolatedResult
from pidexd.review.proofs.edits import Files
from pidexd.review.proofs.hunks import PatchError
from pidexd.review.subject.view import View
from pidexd.source.pin.pin import Pin

_LARGEST_FILE = 2 * 1024 * 1024


class PinnedSandbox:
    def __init__(
        self, run_id: str, pin: Pin, view: View, settings: Settings, test_command: str | None
    ) -> None:
        self._run_id = run_id
        self._pin = pin
        self._view = view
        self._settings = settings
        self._test_command = test_command
        self._unpatched_tests: IsolatedResult | None = None
        self._testing_unpatched = anyio.Lock()

    @property
    def root(self) -> str:
        return self._view.place.workspace.root

    async def read(self, paths: Collection[str]) -> Files:
        # Ignored and filtered files may hold secrets, which a stored patch would quote.
        withheld = await self._pin.without_content(paths)
        prefix = self._pin.prefix
        wanted = [prefix + path for path in paths if path not in withheld]
        found = await self._pin.read(wanted, _LARGEST_FILE + 1, from_top=True)
        for path, data in found.items():
            if len(data) > _LARGEST_FILE:
                raise PatchError(f"cannot be tried: {path} is over {_LARGEST_FILE >> 20} MiB")
        return {path.removeprefix(prefix): data for path, data in found.items()}

    async def run(self, script: str, files: Files) -> IsolatedResult:
        return await self._run(script, files, self._settings.proofs.timeout_seconds)

    async def test_fault(self, files: Files) -> str | None:
        if not self._test_command:
            return None
        timeout = self._settings.proofs.test_timeout_seconds
        patched = await self._run(self._test_command, files, timeout)
        if patched.exit_code == 0:
            return None
        async with self._testing_unpatched:
            if self._unpatched_tests is None:
                self._unpatched_tests = await self._run(self._test_command, {}, timeout)
        if self._unpatched_tests.limit:
            return f"test_command was stopped: {self._unpatched_tests.limit}"
        if self._unpatched_tests.exit_code == 0:
            return "the patch makes test_command fail"
        return None

    @property
    def tests_already_fail(self) -> bool:
        return bool(self._unpatched_tests and self._unpatched_tests.exit_code)

    async def _run(self, script: str, files: Files, timeout: float) -> IsolatedResult:
        limits = self._settings.proofs
        job = IsolatedJob(
            name=f"{self._run_id}-p{secrets.token_hex(4)}",
            workspace=self.root,
            view=self._view.mounts,
            script=script,
            files=dict(files),
            timeout_seconds=timeout,
            memory_mb=limits.memory_mb,
            processes=limits.processes,
            scratch_mb=self._settings.limits.scratch_mb,
        )
        return await run_isolated(self._view.place, job)
