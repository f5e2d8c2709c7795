"""Tell whether two requests are about the same thing."""

from pidexd.engine.keys import digest
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Run
from pidexd.records.subject import Subject
from pidexd.review.accepted import AcceptedReview
from pidexd.source.pin.pin import Pin

SUBJECT_FIELDS = {"inputs", "base", "staged", "index_file", "commit", "range", "path", "exclude"}
# A request that joins a run may differ from it in these. Its demands are added to the run's.
_JOINABLE_FIELDS = SUBJECT_FIELDS | {
    *("project", "project_run_id", "plan_key", "idempotency_key", "task", "lanes", "reuse"),
    *("primary_artifact", "await_primary", "next_phase", "parts", "project_mode", "format"),
    *("require_lanes", "allow_docs_only", "allow_empty", "require_fresh", "require_coverage"),
    "allow_partial",
}


def subject_identity(subject: Subject, request: ReviewRequest, pin: Pin) -> str:
    """Equal when lanes would be shown the same code, change and inputs."""
    code = None
    if snapshot := pin.snapshot:
        code = snapshot.base_tree, snapshot.withheld, snapshot.nested_edits, snapshot.trusted
    inputs = sorted((item.path, item.id) for item in pin.inputs)
    narrowing = request.path, request.exclude, subject.parts
    return digest(subject.kind, subject.tree, code, inputs, narrowing)


def only_supplies_primary(draft: Run, request: ReviewRequest, run: Run) -> bool:
    """Whether the request names no subject of its own, and brings the primary that a run awaits."""
    names_a_subject = any(getattr(request, name) for name in SUBJECT_FIELDS)
    is_awaited = run.primary is not None and run.primary.state == "awaited"
    return is_awaited and draft.primary is not None and not names_a_subject


def adopt_subject(request: ReviewRequest, other: ReviewRequest) -> None:
    for name in (*SUBJECT_FIELDS, "parts"):
        setattr(request, name, getattr(other, name))


def may_join(draft: Run, new: AcceptedReview, run: Run, old: AcceptedReview) -> bool:
    # Neither has a pin while their container cannot be reached, and then both end alike.
    identities = [each.pinned and each.pinned.identity for each in (new, old)]
    # A run without lanes that only waits for its primary has no subject to differ from.
    takes_any = run.skipped and not old.pinned and (draft.skipped or draft.primary)
    # A commit and a working tree can hold the same code, but only one of them can go stale.
    sources = [each.subject and each.subject.source for each in (draft, run)]
    if (identities[0] != identities[1] or sources[0] != sources[1]) and not takes_any:
        return False
    if draft.primary and run.primary and run.primary.state == "ready":
        named = draft.primary.artifact
        if named not in (None, run.primary.artifact):
            return False
    # Any other option, such as the threshold, would be lost on the run. A request that brings
    # the primary belongs to the run's own pipeline stage, so it need not repeat them.
    asked = new.request.model_dump(exclude=_JOINABLE_FIELDS, exclude_defaults=bool(draft.primary))
    return all(getattr(old.request, name) == value for name, value in asked.items())


def adds_anything(draft: Run, new: ReviewRequest, run: Run, old: ReviewRequest) -> bool:
    """Whether joining would give the run a primary or a stricter demand."""
    has_a_primary = run.primary and run.primary.state == "ready"
    joined = old.model_copy()
    add_demands(joined, new)
    exemptions = set() if old.require_lanes else {"allow_docs_only", "allow_empty"}
    is_stricter = joined.model_dump(exclude=exemptions) != old.model_dump(exclude=exemptions)
    return is_stricter or bool(draft.primary and not has_a_primary)


def add_demands(first: ReviewRequest, joining: ReviewRequest) -> None:
    first.next_phase = first.next_phase or joining.next_phase
    demanding = [asked for asked in (first, joining) if asked.require_lanes]
    first.allow_docs_only = all(asked.allow_docs_only for asked in demanding)
    first.allow_empty = all(asked.allow_empty for asked in demanding)
    if joining.require_lanes:
        first.require_lanes = max(first.require_lanes or 0, joining.require_lanes)
    first.allow_partial &= joining.allow_partial
    first.require_fresh |= joining.require_fresh
    first.require_coverage |= joining.require_coverage
