"""Take a lane's edits into the pin, less those that a fix may not hold, and show the result."""

from collections.abc import Collection, Sequence

from anyio.to_thread import run_sync
from pathspec import GitIgnoreSpec

from pidexd.config.places import Places
from pidexd.config.project_file import DEFAULT_GUIDELINE_FILES
from pidexd.core.errors import PidexdError
from pidexd.core.redact import hard_coded_secrets, hide_values, redact
from pidexd.core.text import display_path
from pidexd.execution.isolation.masks import CONFIGURING_FILES
from pidexd.records.run import Run
from pidexd.review.project_rules import ProjectRules
from pidexd.review.proofs.edits import digest
from pidexd.review.proofs.hunks import PatchError
from pidexd.review.subject.pinning import open_pin
from pidexd.runners.registry import agent_programs
from pidexd.source.base import is_within
from pidexd.source.pin.capture import MAX_STORED_FILE_BYTES
from pidexd.source.pin.mending import patch_to, patched_tree, paths_in
from pidexd.source.pin.pin import Pin

_LONGEST_PATCH = 512 * 1024
_NEXT_FILE = "\ndiff --git "


async def take_edits(
    pin: Pin, rules: ProjectRules, tree: str, patch: bytes, folder: str = ""
) -> tuple[str, list[str]]:
    """The tree with the patch applied, and the files whose edits were left out of it."""
    if not patch:
        return tree, []
    paths = await paths_in(pin, patch, folder)
    refused = await run_sync(_judging, paths, rules) | await _outside_the_subject(pin, paths)
    mended = await patched_tree(pin, tree, patch, without=refused, folder=folder)
    return mended, sorted(display_path(path.removeprefix(pin.prefix)) for path in refused)


def _judging(paths: Sequence[str], rules: ProjectRules) -> set[str]:
    """Those that set a review's rules, or steer the programs that carry it out."""
    of_programs = (name for agent in agent_programs().values() for name in agent.configuring_files)
    names = GitIgnoreSpec.from_lines([*CONFIGURING_FILES, *DEFAULT_GUIDELINE_FILES, *of_programs])
    return {path for path in paths if names.match_file(path) or rules.is_guideline(path)}


async def _outside_the_subject(pin: Pin, paths: Sequence[str]) -> set[str]:
    """Those that a lane sees as they are on disk, such as installed packages and submodules."""
    assert pin.snapshot
    live = [folder.removesuffix("/") for folder in (*pin.snapshot.ignored, *pin.snapshot.nested)]
    withheld = await pin.without_content([path.removeprefix(pin.prefix) for path in paths])
    outside = await run_sync(lambda: {p for p in paths if any(is_within(p, top) for top in live)})
    return outside | {pin.prefix + path for path in withheld}


async def shown_patch(pin: Pin, tree: str, old: str = "") -> tuple[str, bool]:
    """The patch from `old`, or else the subject, as it may be stored, and whether that is exact.

    It has marks for secrets, and for bytes that are not UTF-8. Raises PatchError for a fault that
    the lane can mend.
    """
    secrets = await hard_coded_in(pin, tree)
    for context in (3, 1):
        data = await patch_to(pin, tree, context, _LONGEST_PATCH + 1, old)
        if len(data) > _LONGEST_PATCH:
            raise PatchError(f"is larger than {_LONGEST_PATCH >> 10} KiB")
        patch = data.decode("utf-8", "replace")
        shown = await run_sync(_with_marks, patch, secrets)
        if shown.encode() == data:
            return shown, True
    old_lines = _old_lines(patch)
    if await run_sync(lambda: redact(patch) != patch and redact(old_lines) == old_lines):
        raise PatchError("adds what looks like a secret")
    return shown, False


async def exact_patch(places: Places, run: Run) -> bytes:
    """The patch of a fix that has passed. If its record could not hold it, its pin does."""
    assert run.fix
    assert run.fixing
    attempt = run.fixing.tries[-1]
    if attempt.is_exact:
        return run.fix.patch.encode()
    pin = await open_pin(places, run)
    if not (pin and attempt.tree):
        raise PidexdError(f"the patch of run {run.run_id} is no longer kept; review again")
    return await patch_to(pin, attempt.tree, 3, _LONGEST_PATCH)


async def hard_coded_in(pin: Pin, tree: str) -> set[str]:
    """The subject's secrets that the patch quotes. A password that a new test makes up is none."""
    patch = (await patch_to(pin, tree, 3, _LONGEST_PATCH)).decode("utf-8", "replace")
    return await run_sync(hard_coded_secrets, _old_lines(patch))


def _old_lines(patch: str) -> str:
    return "\n".join(line for line in patch.split("\n") if not line.startswith("+"))


def _with_marks(patch: str, secrets: Collection[str]) -> str:
    # A private key whose end is not quoted must not hide the files after it.
    files = map(redact, patch.split(_NEXT_FILE))
    return hide_values(_NEXT_FILE.join(files), secrets)


async def digests_before(pin: Pin, tree: str) -> dict[str, str | None]:
    """For each file that the tree changes, a digest of it as the subject has it."""
    assert pin.snapshot
    paths = [item.path for item in await pin.objects.differences(pin.snapshot.tree, tree)]
    if odd := [
        display_path(path) for path in paths if path.encode("utf-8", "ignore").decode() != path
    ]:
        raise PidexdError(f"a fix cannot change {odd[0]}, whose name is not UTF-8")
    files = await pin.read(paths, MAX_STORED_FILE_BYTES, from_top=True)
    return await run_sync(lambda: {p.removeprefix(pin.prefix): digest(files.get(p)) for p in paths})
