"""Join the patches of a run's proven findings into one, and try it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.records.finding import Finding, Proof, Report
from pidexd.records.fix import Fix, LeftOut
from pidexd.review.proofs.edits import Edit, Files, digest, edited
from pidexd.review.proofs.hunks import PatchError
from pidexd.review.proofs.judge import locate_patch, storable_patch
from pidexd.review.proofs.patching import Target
from pidexd.review.proofs.sandbox import PinnedSandbox


@dataclass(frozen=True)
class _Patch:
    finding: Finding
    script: str
    edits: list[Edit]


async def join_patches(findings: Sequence[Finding], sandbox: PinnedSandbox) -> Fix | None:
    """Where two patches clash, the one that comes first in `findings` is kept."""
    fix = Fix()
    files: dict[str, bytes | None] = {}
    patches: list[_Patch] = []
    for finding, report, proof in _proven(findings):
        # One finding may join reports of two defects, and the first patch may mend only one.
        if own := [edit for patch in patches if patch.finding is finding for edit in patch.edits]:
            result = await sandbox.run(proof.script, await run_sync(edited, files, own))
            if result.exit_code == 0:
                continue
        if not proof.patch:
            _leave_out(fix, finding, proof.note or "it has no patch")
            continue
        try:
            target = Target(sandbox.root, finding.file, report.line)
            read, edits = await locate_patch(proof.patch, target, sandbox)
        except PatchError as error:
            _leave_out(fix, finding, f"its patch {error}")
            continue
        files |= read
        if rival := next((patch for patch in patches if _clash(patch.edits, edits)), None):
            _leave_out(fix, finding, f"it changes the same lines as {rival.finding.fingerprint}")
        else:
            patches.append(_Patch(finding, proof.script, edits))

    # One trial of them all usually settles it. Otherwise they are added one at a time.
    if await _fault(patches, files, sandbox):
        candidates, patches = patches, []
        for patch in candidates:
            if fault := await _fault([*patches, patch], files, sandbox):
                _leave_out(fix, patch.finding, fault)
            else:
                patches.append(patch)

    changed = await run_sync(edited, files, [edit for patch in patches for edit in patch.edits])
    fix.patch = await run_sync(storable_patch, files, changed)
    fix.findings = list(dict.fromkeys(patch.finding.fingerprint for patch in patches))
    fix.files = {path: digest(files.get(path)) for path in changed}
    return fix if patches or fix.left_out else None


def _proven(findings: Sequence[Finding]) -> Iterator[tuple[Finding, Report, Proof]]:
    for finding in findings:
        if finding.is_open:
            for report in finding.reports:
                if report.proof_status == "proven" and report.proof:
                    yield finding, report, report.proof


def _leave_out(fix: Fix, finding: Finding, reason: str) -> None:
    fix.left_out.append(
        LeftOut(fingerprint=finding.fingerprint, title=finding.title, reason=reason)
    )


def _clash(ones: Sequence[Edit], others: Sequence[Edit]) -> bool:
    return any(one.clashes_with(other) for one in ones for other in others)


async def _fault(patches: Sequence[_Patch], files: Files, sandbox: PinnedSandbox) -> str | None:
    changed = await run_sync(edited, files, [edit for patch in patches for edit in patch.edits])
    try:
        await run_sync(storable_patch, files, changed)
    except PatchError as error:
        return f"its patch {error}"
    if len(patches) < 2:
        # A patch was tried by itself when it was proven.
        return None
    for patch in patches:
        result = await sandbox.run(patch.script, changed)
        if result.exit_code != 0 or result.limit:
            return f"with it, the proof of {patch.finding.fingerprint} does not pass"
    return await sandbox.test_fault(changed)
