"""The shape of a batch plan. Its field names are those of VGXNESS."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import PydanticCustomError, core_schema

DEFAULT_CONCURRENCY = 3
HARD_MAX_CONCURRENCY = 8
MOST_TASKS = 20
BLANK = "blank"

Category = Literal[
    "analysis",
    "verification",
    "research",
    "sdd",
    "codebase-investigation",
    "debugging",
    "code-review",
    "implementation",
]
RiskTier = Literal["read-only", "risky", "mutation"]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise PydanticCustomError(BLANK, "must not be blank")
    return text


def _one_line(text: str) -> str:
    if any(character < " " for character in text):
        raise ValueError("must be one line, without control characters")
    return text


def _true(flag: bool) -> bool:
    if not flag:
        raise ValueError("must be true")
    return flag


def whole_number(value: Any) -> Any:
    """JSON does not tell 2.0 from 2."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def is_changing(category: object, risk_tier: object) -> bool:
    return category == "implementation" or risk_tier == "mutation"


_NOT_BLANK = Field(json_schema_extra={"pattern": r"\S"})
Text = Annotated[str, AfterValidator(_not_blank), _NOT_BLANK]
PathText = Annotated[str, Field(max_length=4096), AfterValidator(_one_line)]
Folder = Annotated[PathText, AfterValidator(_not_blank), _NOT_BLANK]
Name = Annotated[
    str, Field(max_length=300), AfterValidator(_not_blank), AfterValidator(_one_line), _NOT_BLANK
]
Count = Annotated[int, Field(ge=1), BeforeValidator(whole_number)]
MustBeTrue = Annotated[
    bool, AfterValidator(_true), WithJsonSchema({"type": "boolean", "const": True})
]


class _PlanModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        known = {field.alias for field in cls.model_fields.values()}
        return {k: v for k, v in values.items() if v is not None or k not in known}


class Task(_PlanModel):
    id: Name = Field(description="Unique within the plan.")
    category: Category
    agent_name: Name = Field(description="An agent in pidexd's agents.json.")
    workspace_root: Folder = Field(
        description="The folder that it works in: absolute, or relative to the current folder."
    )
    allowed_tools: list[Name] = Field(
        min_length=1, description="Such as read, grep, find, ls, bash, edit and write."
    )
    scope_summary: Text = Field(
        description="What to do. The agent is told nothing else of the job."
    )
    independence_rationale: Text = Field(description="Why it needs no other task's result.")
    risk_tier: RiskTier
    requires_preflight: bool = Field(
        description="Whether a person must approve it first. "
        "Must be true unless the tier is read-only, and for every implementation task."
    )
    target_paths: list[PathText] = Field(
        [],
        description="Files and folders in the workspace. An implementation or mutation task "
        "may change these and nothing else; for other tasks they say where to look.",
    )
    depends_on: list[str] = Field([], description="May not name a task of this plan.")
    recursive_delegation_allowed: bool = Field(False, description="Must not be true.")

    @property
    def changing(self) -> bool:
        return is_changing(self.category, self.risk_tier)


class Synthesis(_PlanModel):
    required: MustBeTrue
    include_evidence: MustBeTrue
    include_conflicts: MustBeTrue
    include_failures: MustBeTrue
    include_residual_risk: MustBeTrue
    include_next_action: MustBeTrue


class Plan(_PlanModel):
    """Independent tasks for agents, to be run in parallel."""

    max_concurrency: Count | None = Field(
        None, description="Tasks at once, up to hardMaxConcurrency. Else defaultMaxConcurrency."
    )
    default_max_concurrency: Count = DEFAULT_CONCURRENCY
    hard_max_concurrency: Count = HARD_MAX_CONCURRENCY
    allowed_agent_names: list[str] | None = Field(
        None, description="If given, the only agents that tasks may name. No wildcards."
    )
    tasks: list[Task] = Field(min_length=1, max_length=MOST_TASKS)
    synthesis: Synthesis

    @property
    def concurrency(self) -> int:
        return self.max_concurrency or self.default_max_concurrency


class _PlainSchema(GenerateJsonSchema):
    """No references, unions or titles: some model providers refuse them in a tool's arguments."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def plan_schema() -> dict[str, Any]:
    schema = Plan.model_json_schema(schema_generator=_PlainSchema)
    parts, fields = schema.pop("$defs"), schema["properties"]
    fields["tasks"]["items"], fields["synthesis"] = parts["Task"], parts["Synthesis"]
    for field in fields.values():
        if field.get("default", True) is None:
            del field["default"]
    return {"$schema": _PlainSchema.schema_dialect, **schema, "title": "pidexd batch plan"}
