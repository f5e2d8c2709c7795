"""A bench as it is asked for, stored and served. Fields are only ever added."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from pidexd.core.clock import timestamp
from pidexd.records.request import AbsolutePath, Name, Request

FoundBy = Literal["reference", "revert", "blame", "weak-blame", "given", "control"]
ProofResult = Literal["none", "confirmed", "unconfirmed", "never-passed"]


class GivenCase(BaseModel):
    commit: Name
    fix_commit: Name | None = Field(description="Null for a control.")
    found_by: FoundBy = "given"


class BenchRequest(Request):
    project: AbsolutePath
    lanes: list[Name] = Field([], max_length=32, description="Default: the configured lanes.")
    cases: int = Field(12, ge=1, le=500, description="How many defects to look for.")
    since: date | None = Field(None, description="Take no commit from before this day, in UTC.")
    given: list[GivenCase] = Field([], max_length=1000, description="In place of the search.")
    fresh: bool = Field(False, description="Take over no review from an earlier bench.")


class Result(BaseModel):
    """What one lane made of one case."""

    lane_id: str
    setup: str = Field(description="A digest of the lane's command and effort.")
    state: Literal["pending", "reviewed", "failed"] = "pending"
    run_id: str | None = Field(None, description="Its review, which may have been pruned since.")
    message: str | None = Field(None, description="Why it failed.")
    seconds: float | None = None
    stopped: bool = Field(False, description="Its review would have stopped the commit.")
    located: bool = Field(False, description="A stopping finding lies on the case's `lines`.")
    proof: ProofResult = Field(
        "none", description="`confirmed` if a proof fails just before the fix and passes with it."
    )


class Case(GivenCase):
    subject: str
    fix_subject: str | None = None
    lines: dict[str, list[int]] = Field({}, description="Those of the commit that the fix changed.")
    confirmable: bool = Field(True, description="False if nothing could be made to run on it.")
    results: list[Result] = Field([], description="In the order of the bench's `lanes`.")


class Score(BaseModel):
    """Counts over the reviews that were given. An interval is Wilson's, at 95%."""

    cases: int = 0
    caught: int = Field(0, description="Located, confirmed or both.")
    located: int = 0
    confirmed: int = 0
    not_confirmable: int = 0
    caught_interval: tuple[float, float] = (0, 1)
    located_interval: tuple[float, float] = (0, 1)
    confirmed_interval: tuple[float, float] = Field((0, 1), description="Of the confirmable cases.")
    controls: int = 0
    controls_stopped: int = 0


class LaneScore(Score):
    lane_id: str
    name: str = Field(description="As `--lane` takes it.")
    failed: int = Field(0, description="Reviews that it did not give. They are in no other count.")
    adds: int = Field(0, description="Cases that it caught, and that the others missed.")
    median_seconds: float | None = None


class PanelScore(Score):
    """It counts only the commits that all compared lanes reviewed."""

    lanes: list[str]


class Bench(BaseModel):
    bench_id: str = Field(description="Also the id of its run, which has its state and progress.")
    project: str
    created_at: str = Field(default_factory=timestamp)
    cases: list[Case] = Field(description="With the controls, whose `fix_commit` is null.")
    calls: int = Field(0, description="The reviews that are still to be had.")
    lanes: list[LaneScore]
    panels: list[PanelScore] = Field([], description="The best of one, two and three lanes.")
    recommended: list[str] = Field([], description="The value for the `lanes` setting.")
    too_close: list[tuple[str, str]] = Field([], description="Lanes that it cannot tell apart.")
