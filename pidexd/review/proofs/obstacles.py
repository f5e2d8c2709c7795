"""What keeps a review's proofs from running."""

from pidexd.config.settings import Settings
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Run
from pidexd.review.subject.view import View


async def why_no_proofs(
    run: Run, request: ReviewRequest, settings: Settings, view: View
) -> str | None:
    """The reason why no proof can run in this review, or None if they can."""
    if request.no_proofs:
        return "--no-proofs was given"
    if not settings.proofs.enabled:
        return "proofs.enabled is false"
    if run.subject is None or run.subject.kind in ("plan", "patch"):
        return "a plan, or a patch that is not applied, cannot be run"
    if run.subject.source is None:
        return "the project's files are not pinned"
    return await view.place.why_no_isolation()
