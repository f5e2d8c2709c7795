"""Run scripts on one run's pinned subject, each in a fence of its own."""

import secrets
from collections.abc import Collection

import anyio

from pidexd.config.settings import Settings
from pidexd.engine.keys import digest
from pidexd.execution.lifecycle import run_isolated
from pidexd.records.job import IsolatedJob, IsolatedResult, Mount
from pidexd.review.proofs.edits import Files
from pidexd.review.proofs.hunks import PatchError
from pidexd.review.subject.view import View
from pidexd.source.pin.builds import without_stale_builds
from pidexd.source.pin.pin import Pin
from pidexd.source.pin.view import with_tree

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
        self._trees: dict[str, list[Mount]] = {}
        self._laying_out = anyio.Lock()

    @property
    def root(self) -> str:
        return self._view.place.workspace.root

    async def read(self, paths: Collection[str]) -> Files:
        """Read those that are regular files. Raises PatchError for one that is too large."""
        # Ignored and filtered files may hold secrets, which a stored patch would quote.
        withheld = await self._pin.without_content(paths)
        prefix = self._pin.prefix
        wanted = [prefix + path for path in paths if path not in withheld]
        found = await self._pin.read(wanted, _LARGEST_FILE + 1, from_top=True)
        for path, data in found.items():
            if len(data) > _LARGEST_FILE:
                raise PatchError(f"cannot be tried: {path} is over {_LARGEST_FILE >> 20} MiB")
        return {path.removeprefix(prefix): data for path, data in found.items()}

    async def run(self, script: str, files: Files, tree: str | None = None) -> IsolatedResult:
        """Run the script on a fresh view of the subject, or of `tree`, with these files over it."""
        return await self._run(script, files, self._settings.proofs.timeout_seconds, tree)

    async def run_on_base(self, script: str) -> IsolatedResult | None:
        """Run the script on what the change started from. None if it started from nothing."""
        snapshot = self._pin.snapshot
        if snapshot is None or snapshot.base_tree in (
            snapshot.repository.empty_tree,
            snapshot.tree,
        ):
            return None
        return await self.run(script, {}, snapshot.base_tree)

    async def run_alone(self, script: str, files: Files) -> IsolatedResult:
        """Run the script on these files, without the rest of the subject."""
        return await self.run(script, files, self._pin.objects.repository.empty_tree)

    async def run_tests(self, command: str, tree: str) -> IsolatedResult:
        """Run a command on `tree`, with the time that the project's tests get."""
        return await self._run(command, {}, self._settings.proofs.test_timeout_seconds, tree)

    async def test_fault(self, files: Files) -> str | None:
        """Say how these files do worse in the project's own tests than the subject does."""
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

    async def mounts(self, tree: str | None) -> list[Mount]:
        """The view of the subject, or of `tree` in its place."""
        if tree is None:
            return self._view.mounts
        async with self._laying_out:
            if tree not in self._trees:
                self._trees[tree] = await with_tree(self._pin, self._view.mounts, tree)
        return self._trees[tree]

    async def _run(
        self, script: str, files: Files, timeout: float, tree: str | None = None
    ) -> IsolatedResult:
        limits = self._settings.proofs
        job = IsolatedJob(
            name=f"{self._run_id}-p{secrets.token_hex(4)}",
            workspace=self.root,
            view=await without_stale_builds(self._pin, await self.mounts(tree)),
            script=script,
            files=dict(files),
            build_cache=f"{self._run_id}-cache-{digest(script)[:16]}",
            timeout_seconds=timeout,
            memory_mb=limits.memory_mb,
            processes=limits.processes,
            scratch_mb=self._settings.limits.scratch_mb,
        )
        result, compiled = await run_isolated(self._view.place, job), 0
        # A run whose time ran out while Go was compiling goes on from there, with twice the time.
        while result.compiled_mb > compiled and job.timeout_seconds < limits.test_timeout_seconds:
            longer = min(2 * job.timeout_seconds, limits.test_timeout_seconds)
            job, compiled = job.model_copy(update={"timeout_seconds": longer}), result.compiled_mb
            result = await run_isolated(self._view.place, job)
        return result
