"""A review as it is stored until it has finished."""

from pydantic import BaseModel

from pidexd.config.project_file import PathRule
from pidexd.records.finding import Finding
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Run, SkipReason


class Pinned(BaseModel):
    """What was learnt when the subject was pinned."""

    # Equal for two runs whose lanes would be shown the same.
    identity: str
    # A digest of the project's own rules.
    rules: str = ""
    # The same, without the guidelines that depend on which files have changed.
    root_rules: str = ""
    path_rules: list[PathRule] = []
    skip: tuple[SkipReason, str] | None = None
    # Why the lanes cannot have been shown all of the change.
    gap: str | None = None
    prune_artifacts: int | None = None

    def apply_skip(self, run: Run, request: ReviewRequest) -> None:
        """Skip the run if its change needs no review. Alone, that goes before a lack of lanes."""
        has_begun = request.review_text is not None or any(lane.attempts for lane in run.lanes)
        if self.skip and not has_begun and not (run.skipped and run.in_pipeline):
            run.skipped, run.message = self.skip


class Memory(BaseModel):
    """Earlier rounds as the caller knows them. A run with one neither reads nor changes ours."""

    findings: list[Finding] = []
    # Each has its reason in `dismissed`.
    dismissed: list[Finding] = []
    # Whether the dismissals in the store count too.
    with_own_dismissals: bool = False
    # Whether a finding also stops the run if its changed file is excluded from the review.
    with_excluded_files: bool = False


class Mended(BaseModel):
    """A subject that exists only in pidexd: another run's, with a fix laid over it."""

    # The run in whose pin the tree lies.
    run_id: str
    tree: str
    # What the lanes are told of the fix.
    remarks: list[str] = []
    warnings: list[str] = []


class AcceptedReview(BaseModel):
    request: ReviewRequest
    pinned: Pinned | None = None
    memory: Memory | None = None
    # A folder of `source.fetch` with commits that the repository lacks. It lasts until the pin.
    fetched: str | None = None
    # The tip of a pull request's target branch, whose rules apply in place of the base's.
    target: str | None = None
    mended: Mended | None = None
    # What the request's pipeline remembered when the run was accepted.
    pipeline_head: str | None = None
    pipeline_started_at: str | None = None
