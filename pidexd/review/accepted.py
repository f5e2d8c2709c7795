"""A review as it is stored until it has finished."""

from pydantic import BaseModel

from pidexd.records.request import ReviewRequest


class AcceptedReview(BaseModel):
    request: ReviewRequest
    # What the request's pipeline remembered when the run was accepted.
    pipeline_head: str | None = None
    pipeline_started_at: str | None = None
