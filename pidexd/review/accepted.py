"""A review as it is stored until it has finished."""

from pydantic import BaseModel

from pidexd.records.request import ReviewRequest
from pidexd.records.run import SkipReason


class Pinned(BaseModel):
    """What was learnt when the subject was pinned."""

    # Equal for two runs whose lanes would be shown the same.
    identity: str
    # A digest of the project's own rules.
    rules: str = ""
    skip: tuple[SkipReason, str] | None = None
    # Why the lanes cannot have been shown all of the change.
    gap: str | None = None
    prune_artifacts: int | None = None


class AcceptedReview(BaseModel):
    request: ReviewRequest
    pinned: Pinned | None = None
    # What the request's pipeline remembered when the run was accepted.
    pipeline_head: str | None = None
    pipeline_started_at: str | None = None
