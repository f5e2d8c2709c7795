"""Gather what is under review: the diff, the plan and any evidence."""

import os
from dataclasses import dataclass, field

from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import UsageError
from pidexd.core.text import display_path
from pidexd.execution.fence.policy import is_cache
from pidexd.records.run import Run, SkipReason, Subject
from pidexd.review.accepted import AcceptedReview
from pidexd.review.project_rules import ProjectRules
from pidexd.review.skips import is_docs_only
from pidexd.source.base import Workspace, is_within
from pidexd.source.diff import DEEPEN, MAX_DIFF_BYTES, DiffReader, Start
from pidexd.source.git import NotARepositoryError
from pidexd.source.patches import as_text, is_patch, parse_diff

_LISTED_FILES = 500


@dataclass
class Material:
    subject: Subject
    diff: str = ""
    # The inputs that are text and no patch, by path.
    documents: dict[str, str] = field(default_factory=dict)
    skip: tuple[SkipReason, str] | None = None
    rules: ProjectRules = field(default_factory=ProjectRules)


async def gather(
    run: Run, accepted: AcceptedReview, workspace: Workspace, places: Places, settings: Settings
) -> Material:
    request = accepted.request
    try:
        read = await workspace.read_inputs(request.inputs, MAX_DIFF_BYTES)
    except UsageError:
        if run.subject is None:
            raise
        # Resumed: finished lanes are kept, and the others report the missing input themselves.
        read = {}
    texts = await run_sync(_texts, read)
    inputs = list(map(display_path, read))
    if request.trigger == "after-plan":
        if not inputs:
            run.warn("no plan was named, so the lanes were told to find it under agents.output/")
        return Material(Subject(kind="plan", inputs=inputs), documents=texts)

    patches = [texts.pop(path) for path in list(texts) if is_patch(path, texts[path])]
    if any(patch.strip() for patch in patches):
        truncated = any(len(data) >= MAX_DIFF_BYTES for data in read.values())
        material = Material(Subject(kind="patch", inputs=inputs), "\n".join(patches), texts)
        return await run_sync(_with_files, material, truncated)

    reader = await run_sync(_diff_reader, workspace, places, settings)
    try:
        if run.subject and run.subject.base:
            known = run.subject
            diff = await reader.since(known.base or "", known.base_source or "", known.head)
        else:
            diff = await reader.read(
                Start(request.base, accepted.pipeline_head, accepted.pipeline_started_at)
            )
    except NotARepositoryError:
        run.warn("the project is not a git repository, so all of it is under review")
        return Material(Subject(kind="workspace", inputs=inputs), documents=texts)
    if diff.base_is_cut_off:
        run.warn(f"this shallow clone does not show where the change starts; {DEEPEN}")
    subject = Subject(
        kind="diff", base=diff.base, base_source=diff.base_source, head=diff.head, inputs=inputs
    )
    return await run_sync(_with_files, Material(subject, diff.text, texts), diff.truncated)


def _texts(files: dict[str, bytes]) -> dict[str, str]:
    texts = {display_path(path): as_text(data) for path, data in files.items()}
    return {path: text for path, text in texts.items() if text is not None}


def _diff_reader(workspace: Workspace, places: Places, settings: Settings) -> DiffReader:
    caches = (*settings.cache_paths, *settings.extra_cache_paths)
    own = [path for path in places.written_by_pidexd() if is_within(path, workspace.root)]
    return DiffReader(
        workspace,
        # `review --sarif` leaves its report in the workspace, where the next run would find it.
        is_noise=lambda path: is_cache(path, caches) or path.endswith(".sarif"),
        left_out=[os.path.relpath(path, workspace.root) for path in own],
    )


def _with_files(material: Material, truncated: bool) -> Material:
    files = {
        display_path(path): change.hunks
        for path, change in parse_diff(material.diff).items()
        if path in (change.path, change.renamed_from)
    }
    material.subject.files = sorted(files)[:_LISTED_FILES]
    material.subject.file_count = len(files)
    if not material.diff.strip():
        material.skip = "no-diff", "there is no change to review"
    elif files and not truncated and is_docs_only(files):
        material.skip = "docs-only", "the change touches only docs, a changelog or a version"
    return material
