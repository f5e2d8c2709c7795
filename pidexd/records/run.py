"""The run object. It is stored and served as it stands here, so fields are only ever added."""

import secrets
import time
from typing import Literal

from pydantic import BaseModel, Field

from pidexd.core.clock import timestamp
from pidexd.records.finding import Finding, Severity
from pidexd.records.fix import Fix
from pidexd.records.subject import Subject

OUTPUT_FOLDER = "agents.output"
ARTIFACT_FOLDER = f"{OUTPUT_FOLDER}/parallel-agents"

FENCE_VIOLATION = "write-fence-violation"
FENCE_FAILED = "write-fence-manifest-failed"
FENCE_ERRORS = (FENCE_VIOLATION, FENCE_FAILED)
# A lane that fails with one of these does not block its run.
ADVISORY_ERRORS = ("child-pi-failed", "expected-output-missing", "routing-invalid")

RunKind = Literal["review", "batch", "test"]
RunState = Literal["queued", "running", "waiting-for-primary", "adjudicating", "finished"]
Gate = Literal["continue", "needs-correction", "blocked", "cancelled"]
SkipReason = Literal[
    "disabled", "no-eligible-lanes", "minimal-run", "no-diff", "docs-only", "primary-failed"
]
Ruling = Literal["pending", "approved", "changes-requested", "closed", "user-decision"]
LaneRole = Literal["secondary", "merge", "task"]
LaneStatus = Literal["queued", "running", "success", "failed", "skipped", "cancelled"]
ChangeKind = Literal["created", "modified", "deleted", "mode-changed"]


class Violation(BaseModel):
    path: str
    change: ChangeKind


class FenceReport(BaseModel):
    backend: str | None = None
    violations: list[Violation] = Field([], description="At most the first 200.")
    violation_count: int = 0
    warnings: list[str] = []
    denied_hosts: list[str] = Field([], description="What an untrusted lane was refused.")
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
    no_review: str | None = Field(None, description="Why its answer does not count as a review.")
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
    fence: str | None = Field(None, description="The backend that guarded the run.")
    warnings: list[str] = []
    config_errors: list[str] = []
    task_checked: bool = Field(False, description="Whether the user's own words were at hand.")
    untrusted: bool = Field(False, description="Whether lanes were isolated from this machine.")
    subject: Subject | None = None
    primary: Primary | None = None
    corrections: int = Field(0, description="Those that lanes asked for after PIDEX's approval.")
    batch: BatchFacts | None = None
    lanes: list[Lane] = []
    adjudicator: Lane | None = None
    fail_on: Severity = Field("high", description="The severity that stops it.")
    findings: list[Finding] = []
    fix: Fix | None = Field(None, description="The proven findings' patches, joined.")
    previous_run_id: str | None = Field(None, description="The previous round.")
    gone_findings: list[Finding] = Field([], description="That round's findings that have gone.")
    unseen_findings: list[Finding] = Field(
        [], description="Earlier findings that are in the working tree, but not in the subject."
    )
    resumes: int = Field(0, description="How often it was taken up again after a restart.")
    created_at: str = Field(default_factory=timestamp)
    finished_at: str | None = None

    @property
    def project_key(self) -> str:
        """Every Project Sandbox calls its project /workspace, so the id tells them apart."""
        in_sandbox = self.project_mode == "project-pipeline"
        return (in_sandbox and self.project_id) or self.project

    @property
    def all_lanes(self) -> list[Lane]:
        return [*self.lanes, self.adjudicator] if self.adjudicator else self.lanes

    def root_of(self, lane: Lane) -> str:
        """The folder that the lane's paths are relative to."""
        return lane.task.workspace if lane.task else self.project

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
