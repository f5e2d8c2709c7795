"""The run object. It is stored and served as it stands here, so fields are only ever added."""

import secrets
import time
from typing import Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from pidexd.core.clock import timestamp
from pidexd.core.redact import redact
from pidexd.records.finding import Finding, Severity
from pidexd.records.fix import Fix, Fixing
from pidexd.records.reading import UNREADABLE, Form, Reading
from pidexd.records.subject import Subject

OUTPUT_FOLDER = "agents.output"
ARTIFACT_FOLDER = f"{OUTPUT_FOLDER}/parallel-agents"

FENCE_VIOLATION = "write-fence-violation"
FENCE_FAILED = "write-fence-manifest-failed"
FENCE_ERRORS = (FENCE_VIOLATION, FENCE_FAILED)
# A lane that fails with one of these does not block its run.
ADVISORY_ERRORS = ("child-pi-failed", "expected-output-missing", "routing-invalid")

RunKind = Literal["review", "batch", "test", "fix", "bench"]
RunState = Literal["queued", "running", "waiting-for-primary", "adjudicating", "finished"]
Gate = Literal["continue", "needs-correction", "blocked", "cancelled"]
SkipReason = Literal[
    "disabled", "no-eligible-lanes", "minimal-run", "no-diff", "docs-only", "primary-failed"
]
Ruling = Literal["pending", "approved", "changes-requested", "closed", "user-decision"]
LaneRole = Literal["secondary", "merge", "task", "fix"]
LaneStatus = Literal["queued", "running", "success", "failed", "skipped", "cancelled"]
ChangeKind = Literal["created", "modified", "deleted", "mode-changed"]
Restriction = Literal["files", "variables", "network"]


class Violation(BaseModel):
    path: str
    change: ChangeKind


class FenceReport(BaseModel):
    backend: str | None = None
    violations: list[Violation] = Field([], description="At most the first 200.")
    violation_count: int = 0
    warnings: list[str] = []
    isolated: list[Restriction] = Field([], description="What was cut down to the lane's needs.")
    denied_hosts: list[str] = Field([], description="What an isolated lane was refused.")
    preview: str | None = Field(None, description="A short diff of what the lane tried to change.")


class LaneOutcome(BaseModel):
    """The result of one execution of a lane."""

    status: LaneStatus = "queued"
    error: str | None = None
    warning_type: str | None = None
    message: str | None = None
    artifact: str | None = Field(None, description="Null until it is published.")
    patch: str | None = Field(None, description="A changing task's patch, if it changed anything.")
    verdict: str | None = None
    route_to: str | None = None
    routing_reason: str | None = None
    routing_recovered: bool = False
    retry_at: str | None = Field(None, description="When its provider said to try again.")
    exit_code: int | None = None
    duration_ms: int | None = None
    fence: FenceReport = FenceReport()
    form: Form | None = Field(None, description="Whether its review is in the asked form.")
    notes: str | None = Field(None, description="What it wrote under `## Notes`.")
    no_review: str | None = Field(None, description="Why its answer does not count as a review.")
    # It is kept only while its run is being carried out.
    reading: SkipJsonSchema[Reading | None] = Field(None, exclude=True)

    @property
    def is_unreadable(self) -> bool:
        """Whether it gave an answer that pidexd could not make out, and that may object."""
        return self.no_review == UNREADABLE

    def take_reading(self, reading: Reading) -> None:
        self.reading, self.form, self.no_review = reading, reading.form, reading.no_review
        self.notes = reading.notes and redact(reading.notes)


class TaskFacts(BaseModel):
    """What a batch asked of one lane."""

    category: str
    risk_tier: str
    scope: str
    workspace: str = Field(description="The lane's `artifact` and `patch` are relative to it.")
    target_paths: list[str] = []
    changing: bool = Field(False, description="Whether it may change its target paths.")
    approved: bool | None = Field(None, description="Null if it requires no preflight.")
    allowed_tools: list[str] = []
    tools_unenforced: str | None = Field(
        None, description="Why its runner cannot hold it to `allowed_tools`; null if it does."
    )
    apply_command: str | None = Field(None, description="The shell command that applies `patch`.")


class Lane(LaneOutcome):
    lane_id: str
    key: str = Field(description="Names the lane's log within its run.")
    role: LaneRole = "secondary"
    agent: str
    provider: str
    model: str
    effort: str = "medium"
    timeout_seconds: float = 600
    assigned_artifact: str
    fallback_for: str | None = Field(None, description="The id of the lane that it replaced.")
    attempts: int = 0
    follow_up: bool = Field(False, description="Whether it was asked once more.")
    asked: list[str] = Field([], description="The fingerprints that it was asked about.")
    started_at: str | None = None
    finished_at: str | None = None
    archive_context_file: str | None = None
    archive_sync_status: str | None = None
    task: TaskFacts | None = Field(None, description="Only in a batch.")

    @property
    def unfinished(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def reviewed(self) -> bool:
        return self.status == "success" and self.no_review is None

    @property
    def is_heard(self) -> bool:
        """Whether its answer is merged. A failed lane's objection is, but its approval is not."""
        return self.reviewed or (self.reading is not None and self.reading.objects)

    def take(self, outcome: LaneOutcome) -> None:
        for name in LaneOutcome.model_fields:
            setattr(self, name, getattr(outcome, name))
        self.finished_at = timestamp()

    def end(self, status: LaneStatus, message: str, error: str | None = None) -> None:
        self.take(LaneOutcome(status=status, message=message, error=error, fence=self.fence))


class Primary(BaseModel):
    """The pipeline's own review, which the lanes give a second opinion on."""

    state: Literal["awaited", "ready"]
    artifact: str | None = None
    verdict: str | None = None
    route_to: str | None = None
    reported_verdict: str | None = Field(None, description="The verdict in its stage's event row.")
    ruling: Ruling | None = Field(None, description="What PIDEX's review rows say of it.")
    expansion: str | None = Field(None, description="The expansion that it declares.")
    unreadable: str | None = Field(None, description="Why it has no verdict.")

    @property
    def rejected(self) -> bool:
        return self.verdict in ("REJECTED", "BLOCKED")


class BatchFacts(BaseModel):
    """A batch's bound, and once it has ended, the heart of its synthesis."""

    max_concurrency: int
    conflicts: list[str] = []
    next_actions: list[str] = []


class PullRequestFacts(BaseModel):
    """The pull request that a run reviewed, and what became of posting the run there."""

    url: str
    number: int
    head: str = Field(description="The commit that was reviewed.")
    follows: str | None = Field(None, description="The posted run whose findings were recalled.")
    post: Literal["pending", "posted", "outdated", "failed"] | None = Field(
        None, description="`outdated` if the pull request has something newer. Null if not asked."
    )
    message: str | None = Field(None, description="Why it was not posted, or a remark.")


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"


class Run(BaseModel):
    run_id: str = Field(default_factory=new_run_id)
    kind: RunKind = "review"
    project: str
    trigger: str
    project_mode: str = "host-direct"
    pipeline_id: str | None = None
    plan_key: str | None = None
    project_id: str | None = None
    project_run_id: str | None = None
    state: RunState = "queued"
    progress: str | None = Field(None, description="A slow step that it is in.")
    gate: Gate | None = None
    skipped: SkipReason | None = None
    reviewed: bool = False
    error: str | None = None
    message: str | None = Field(None, description="Why the run ended as it did.")
    route_to: str | None = None
    merge_artifact: str | None = None
    artifact_root: str | None = Field(
        None, description="Where the paths of its artifacts start, if that is not the project."
    )
    fence: str | None = Field(None, description="The backend that guarded the run.")
    warnings: list[str] = []
    config_errors: list[str] = []
    task_checked: bool = Field(False, description="Whether the user's own words were at hand.")
    untrusted: bool = Field(False, description="Whether lanes were isolated from this machine.")
    replay_of: str | None = Field(
        None,
        description="The project whose past it replays. Such a run hears only the lanes that it "
        "names, and leaves no mark on their records or their health.",
    )
    parent_run_id: str | None = Field(None, description="The fix or the bench that started it.")
    subject: Subject | None = None
    pull_request: PullRequestFacts | None = None
    primary: Primary | None = None
    corrections: int = Field(0, description="Those that lanes asked for after PIDEX's approval.")
    batch: BatchFacts | None = None
    lanes: list[Lane] = []
    follow_ups: list[Lane] = Field([], description="The second calls of lanes, by `lane_id`.")
    adjudicator: Lane | None = None
    fail_on: Severity = Field("high", description="The severity that stops it.")
    findings: list[Finding] = []
    fix: Fix | None = Field(None, description="The proven patches, joined, or a fix's result.")
    fixing: Fixing | None = Field(None, description="Only in a run of the kind `fix`.")
    series: str | None = Field(None, description="Its rounds share it: a pipeline or a branch.")
    previous_run_id: str | None = Field(None, description="The previous round.")
    gone_findings: list[Finding] = Field([], description="Earlier findings that are now fixed.")
    unseen_findings: list[Finding] = Field(
        [], description="Earlier findings that are in the working tree, but not in the subject."
    )
    reused: bool = Field(False, description="It ran earlier, and `reuse` has answered with it.")
    resumes: int = Field(0, description="How often it was taken up again after a restart.")
    created_at: str = Field(default_factory=timestamp)
    finished_at: str | None = None

    @property
    def project_key(self) -> str:
        """Every Project Sandbox calls its project /workspace, so the id tells them apart."""
        in_sandbox = self.project_mode == "project-pipeline"
        return (in_sandbox and self.project_id) or self.project

    @property
    def in_pipeline(self) -> bool:
        """Whether its lanes are second opinions. Otherwise they are the only review."""
        return bool(self.primary or self.pipeline_id)

    @property
    def has_a_review(self) -> bool:
        return any(lane.reviewed for lane in self.lanes)

    @property
    def all_lanes(self) -> list[Lane]:
        return [*self.lanes, *self.follow_ups, *filter(None, [self.adjudicator])]

    def root_of(self, lane: Lane) -> str:
        """The folder that the lane's paths are relative to."""
        return lane.task.workspace if lane.task else self.project

    def shown_path(self, artifact: str) -> str:
        """A path that leads to one of its artifacts from the project."""
        return f"{self.artifact_root}/{artifact}" if self.artifact_root else artifact

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
