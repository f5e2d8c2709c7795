"""Load the source that findings cite, and the artifacts that reviewers wrote."""

from collections.abc import Iterable, Sequence

from anyio.to_thread import run_sync

from pidexd.core.errors import PidexdError
from pidexd.core.text import decode
from pidexd.findings.assess import Sources, cited_paths
from pidexd.findings.check.texts import LONGEST_FILE, Texts, readable_files
from pidexd.findings.merge.tracking import is_outside, relocated, was_read
from pidexd.records.finding import Finding
from pidexd.records.reading import Claim
from pidexd.review.active import ActiveReview
from pidexd.review.gate import ADJUDICATION_FAILED
from pidexd.review.material import Material


async def load_texts(
    claims: Sequence[Claim], earlier: Sequence[Finding], material: Material
) -> Texts:
    """The pinned files that these cite, with the diff and the input documents."""
    texts = await _load_cited(claims, earlier, material)
    # Git shows no moved function, nor a rename of a new file, so only the quote leads there.
    followed = await run_sync(lambda: [relocated(old, texts) for old in earlier])
    cited = {old.file for old in earlier}
    if moved := [found for found in followed if found and found.file not in cited]:
        return await _load_cited(claims, [*earlier, *moved], material)
    return texts


async def _load_cited(
    claims: Sequence[Claim], earlier: Sequence[Finding], material: Material
) -> Texts:
    pin, subject = material.pin, material.subject
    root, paths = pin.workspace.root, await pin.paths()
    citing = [*claims, *(Claim(severity=old.severity, title="", file=old.file) for old in earlier)]
    wanted = await run_sync(cited_paths, citing, root, material.diff, paths)
    found = await pin.read(sorted(wanted), LONGEST_FILE + 1)
    # Only a finding from another folder of the repository may lead out of the project.
    outside = {old.file or "" for old in earlier if is_outside(old.file) and was_read(old)}
    found |= await pin.read_outside(outside, LONGEST_FILE + 1)
    files, unread = await run_sync(readable_files, found, wanted, paths)
    for path in await pin.without_content(wanted):
        unread[path] = "the file is ignored, withheld by a git filter, or could not be read"
    for omission in subject.omitted:
        if omission.path not in files:
            unread.setdefault(omission.path, f"its change was not read ({omission.reason})")
    sources = Sources(root, files, material.diff, material.documents, paths, unread, subject.prefix)
    return await run_sync(Texts, sources)


async def read_artifacts(review: ActiveReview, named: Iterable[str | None]) -> dict[str, str]:
    """Each artifact's text, by path. One that has been removed blocks the run."""
    paths = [path for path in named if path]
    found = await review.place.workspace.read(paths, 2 * review.artifact_limit) if paths else {}
    if missing := [path for path in paths if path not in found]:
        message = f"{missing[0]} was removed before it could be merged"
        raise PidexdError(message, code=ADJUDICATION_FAILED)
    return await run_sync(lambda: {path: decode(found[path]) for path in paths})
