"""What a caller asks for. Every entry point builds one of these."""

import posixpath
import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from pidexd.core.errors import UsageError
from pidexd.core.formats.setting_types import IgnoreCase
from pidexd.core.formats.validation import describe_errors
from pidexd.records.report import Format

Model = TypeVar("Model", bound=BaseModel)


def _refuse_controls(value: str) -> str:
    if any(character < " " for character in value):
        raise ValueError("it may not hold a control character")
    return value


def _absolute(value: str) -> str:
    if not posixpath.isabs(value):
        raise ValueError("it must be an absolute path")
    return value


Trigger = Annotated[Literal["after-plan", "after-implementation"], IgnoreCase]
ProjectMode = Annotated[Literal["host-direct", "hardened-pipeline", "project-pipeline"], IgnoreCase]
Threshold = Annotated[Literal["critical", "high", "medium", "low"], IgnoreCase]
Hook = Literal["pre-commit", "post-commit", "pre-push", "claude-code"]
Effort = Annotated[
    Literal["off", "none", "minimal", "low", "medium", "high", "xhigh", "max"],
    IgnoreCase,
]
Name = Annotated[str, Field(min_length=1, max_length=300), AfterValidator(_refuse_controls)]
PathText = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(_refuse_controls)]
AbsolutePath = Annotated[PathText, AfterValidator(_absolute)]
PullRequestName = Annotated[PathText, BeforeValidator(str, json_schema_input_type=int | str)]


class Request(BaseModel):
    # A misspelt `primary_artifact` must not turn into a review without the primary.
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            raise ValueError("the request must be a JSON object")
        return {key: value for key, value in values.items() if value is not None}


class ReviewRequest(Request):
    project: AbsolutePath | None = Field(None, description="Not needed in project-pipeline mode.")
    project_id: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$")
    project_run_id: Name | None = None
    trigger: Trigger
    project_mode: ProjectMode = "host-direct"
    task: str | None = Field(None, description="The user's own words.")
    primary_artifact: PathText | None = Field(None, description="A file under agents.output/.")
    await_primary: bool = False
    inputs: list[PathText] = Field([], max_length=200, description="The plan, or evidence.")
    plan: PathText | None = Field(
        None, exclude=True, description="Review this plan: an input, with the trigger after-plan."
    )
    base: Name | None = Field(None, description="The git revision that the change starts from.")
    staged: bool = Field(False, description="Review the index against HEAD.")
    index_file: AbsolutePath | None = Field(None, description="A hook's GIT_INDEX_FILE.")
    commit: Name | None = Field(None, description="Review this commit.")
    range: Name | None = Field(None, description="A..B: B since its merge base with A.")
    pr: PullRequestName | None = Field(None, description="A pull request's number or address.")
    post: bool = Field(False, description="Publish the finished run to that pull request.")
    path: list[PathText] = Field([], max_length=1000, description="Review only these patterns.")
    exclude: list[PathText] = Field([], max_length=1000, description="Patterns to leave out.")
    require_fresh: bool = Field(False, description="Block if the code changes meanwhile.")
    require_coverage: bool = Field(False, description="Block if a change is not quoted.")
    parts: int | None = Field(
        None, ge=1, le=100, description="Most prompts for each lane: 8, or in a pipeline 1."
    )
    reuse: bool = Field(False, description="Answer with an equal finished run.")
    allow_empty: bool = Field(False, description="Exempt a no-diff skip from require_lanes.")
    untrusted: bool = Field(False, description="Someone else's change: isolate the lanes.")
    by_agent: bool = Field(False, description="Let the change weaken none of its own rules.")
    next_phase: Name | None = None
    pipeline_id: Name | None = None
    plan_key: Name | None = None
    idempotency_key: Name | None = None
    lanes: list[Name] = Field(
        [], max_length=256, description="PROVIDER/MODEL pairs, in place of the configured lanes."
    )
    hook: Hook | None = Field(None, description="Use the lanes that are set for this hook.")
    timeout: float | None = Field(None, gt=0, lt=1e9, description="Seconds for each lane.")
    effort: Effort | None = Field(None, description="Each lane's reasoning effort.")
    fail_on: Threshold | None = Field(None, description="The severity that stops a run.")
    review_text: str | None = Field(None, description="A review to judge, in place of lanes.")
    format: Format | None = Field(None, exclude=True, description="Add a `report` to the answer.")
    require_lanes: int | None = Field(
        None, ge=0, description="Block unless this many lanes succeed: 1, or in a pipeline 0."
    )
    allow_partial: bool = Field(False, description="Pass although part of it was not reviewed.")
    no_follow_up: bool = Field(False, description="Ask no lane a second time.")
    no_proofs: bool = Field(False, description="Run no proofs.")
    proven_only: bool = Field(False, description="Only a proven finding stops the run.")
    allow_docs_only: bool = Field(False, description="Exempt a docs-only skip from require_lanes.")

    @model_validator(mode="before")
    @classmethod
    def _plan_gives_the_trigger(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("plan") and not values.get("trigger"):
            return values | {"trigger": "after-plan"}
        return values

    @field_validator("base", "commit", "range")
    @classmethod
    def _check_revision(cls, revision: str | None) -> str | None:
        if revision and re.search(r"(?:^|\.\.)-", revision):
            raise ValueError("a revision may not start with a dash")
        return revision

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if self.plan and self.trigger != "after-plan":
            raise ValueError("plan: it needs the trigger after-plan; give evidence as `inputs`")
        if self.plan and self.plan not in self.inputs:
            self.inputs = [self.plan, *self.inputs]
        if self.commit and ".." in self.commit:
            raise ValueError("commit: it names one commit; give A..B as `range`")
        if self.base and ".." in self.base and not self.range:
            self.base, self.range = None, self.base
        chosen = [name for name in ("staged", "commit", "range", "pr") if getattr(self, name)]
        if self.base and (self.commit or self.range or self.pr):
            chosen.append("base")
        if len(chosen) > 1:
            raise ValueError(f"{' and '.join(chosen)} cannot be combined")
        if self.trigger == "after-plan" and (chosen or self.path or self.exclude):
            raise ValueError("a plan's review takes inputs, and no choice of code")
        if self.index_file and not self.staged:
            raise ValueError("index_file: it needs `staged`")
        return self

    @model_validator(mode="after")
    def _check_pull_request(self) -> Self:
        if self.post and not self.pr:
            raise ValueError("post: it needs `pr`")
        # In a pipeline, the word "quick" in a stranger's title would skip the review.
        for name in ("pipeline_id", "primary_artifact", "await_primary", "project_mode", "reuse"):
            if self.pr and getattr(self, name) != ReviewRequest.model_fields[name].default:
                raise ValueError(f"pr and {name} cannot be combined")
        return self

    @model_validator(mode="after")
    def _check_project(self) -> Self:
        if self.project_mode == "project-pipeline" and not self.project_id:
            raise ValueError("project_id: this field is required in project-pipeline mode")
        if self.project_mode != "project-pipeline" and not self.project:
            raise ValueError("project: this field is required")
        return self


class PrimaryRequest(Request):
    primary_artifact: PathText
    next_phase: Name | None = None


class PostRequest(Request):
    pr: PullRequestName | None = Field(None, description="Default: the one that the run reviewed.")


class FixRequest(Request):
    run_id: Name = Field(description="The finished review whose stopping findings to mend.")
    lane: Name = Field(description="The fixing lane, as PROVIDER/MODEL.")
    rounds: int = Field(3, ge=1, le=20, description="The most tries in all.")
    timeout: float = Field(1800, gt=0, lt=1e9, description="Seconds for each call of that lane.")
    effort: Effort | None = Field(None, description="That lane's reasoning effort.")
    idempotency_key: Name | None = None


class LaneTestRequest(Request):
    lane: Name
    project: AbsolutePath | None = None


def parse_request(model: type[Model], values: object) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UsageError(describe_errors(error)) from None
