"""The one validator of batch plans. It reports every issue, whatever it is given."""

import difflib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pidexd.batch.plan import (
    BLANK,
    DEFAULT_CONCURRENCY,
    HARD_MAX_CONCURRENCY,
    MOST_TASKS,
    Plan,
    Synthesis,
    Task,
    is_changing,
    whole_number,
)
from pidexd.batch.targets import resolve_target, resolve_workspace
from pidexd.core.redact import redact
from pidexd.core.text import count, one_line

FieldPath = tuple[int | str, ...]

_CONCURRENCY_FIELDS = ("maxConcurrency", "defaultMaxConcurrency", "hardMaxConcurrency")
_EXPECTED = {
    "string_type": "must be text",
    "bool_type": "must be true or false",
    "list_type": "must be a list",
    "model_type": "must be a JSON object",
    "missing": "is required",
    "too_short": "must not be empty",
}


@dataclass(frozen=True)
class Issue:
    code: str
    message: str
    task_id: str | None = None

    def as_json(self) -> dict[str, str]:
        task = {} if self.task_id is None else {"taskId": self.task_id}
        return {"code": self.code, **task, "message": self.message}


def validate(document: Any, base: str | None = None) -> dict[str, Any]:
    """The contract's answer. `base` is the folder that a relative `workspaceRoot` starts from."""
    plan = _RawObject(document if isinstance(document, dict) else {}, ())
    listed = plan.values.get("tasks")
    entries = listed if isinstance(listed, list) else []
    tasks = [
        _RawObject(task, ("tasks", n)) for n, task in enumerate(entries) if isinstance(task, dict)
    ]
    ids = Counter(task.text("id") for task in tasks)
    issues = [
        *_concurrency_issues(plan),
        *_shape_issues(document, entries),
        *(issue for task in tasks for issue in _task_issues(task, plan, ids)),
        *(
            Issue("duplicate-task-id", f"{uses} tasks have the id {_quoted(name)}", name)
            for name, uses in ids.items()
            if name and uses > 1
        ),
        *_target_issues(tasks, base),
    ]
    default = plan.number("defaultMaxConcurrency", DEFAULT_CONCURRENCY)
    concurrency = plan.number("maxConcurrency", default)
    warnings = []
    if concurrency and 0 < len(entries) <= concurrency:
        warnings.append(
            f"the batch is a single wave: {count(len(entries), 'task')}, "
            f"and maxConcurrency is {concurrency}"
        )
    if issues:
        return refusal(issues, warnings)
    return {"ok": True, "value": {**document, "maxConcurrency": concurrency}, "warnings": warnings}


def refusal(issues: list[Issue], warnings: list[str]) -> dict[str, Any]:
    return {"ok": False, "issues": [issue.as_json() for issue in issues], "warnings": warnings}


@dataclass(frozen=True)
class _RawObject:
    """An object that may be malformed. A field of the wrong type reads as if it were empty."""

    values: dict[str, Any]
    location: FieldPath

    def text(self, name: str) -> str:
        value = self.values.get(name)
        return value if isinstance(value, str) and value.strip() else ""

    def texts(self, name: str) -> list[str]:
        value = self.values.get(name)
        listed = value if isinstance(value, list) else []
        return [item for item in listed if isinstance(item, str) and item.strip()]

    def number(self, name: str, default: int | None) -> int | None:
        value = whole_number(self.values.get(name))
        if value is None:
            return default
        return value if type(value) is int and value > 0 else None

    def issue(self, code: str, name: str, cause: str) -> Issue:
        return Issue(code, f"{_field((*self.location, name))} {cause}", self.text("id") or None)


class _Target(NamedTuple):
    path: tuple[str, ...]
    task: int
    # The target as the plan spells it.
    target: str


def _field(location: FieldPath) -> str:
    steps = (f"[{s}]" if isinstance(s, int) else f".{one_line(redact(s), 200)}" for s in location)
    return "".join(steps).removeprefix(".") or "the plan"


def _quoted(text: str) -> str:
    return repr(redact(text)[:200])


def _concurrency_issues(plan: _RawObject) -> Iterator[Issue]:
    hard = plan.number("hardMaxConcurrency", HARD_MAX_CONCURRENCY)
    # The built-in default can be too high only where it is used.
    unused = plan.values.get("maxConcurrency") is not None
    defaults = {
        "maxConcurrency": None,
        "defaultMaxConcurrency": None if unused else DEFAULT_CONCURRENCY,
    }
    for name, default in defaults.items():
        if hard and (value := plan.number(name, default)) and value > hard:
            cause = f"is {value}, above hardMaxConcurrency ({hard})"
            yield Issue("invalid-concurrency", f"{name} {cause}")


def _shape_issues(document: Any, entries: list[Any]) -> Iterator[Issue]:
    # Each task is validated alone, because pydantic does not look into a list that is too long.
    for error in _errors(Plan, document):
        if len(error["loc"]) < 2 or error["loc"][0] != "tasks":
            yield _shape_issue(error["loc"], error, None)
    for index, entry in enumerate(entries):
        task_id = _RawObject(entry, ()).text("id") if isinstance(entry, dict) else ""
        for error in _errors(Task, entry):
            yield _shape_issue(("tasks", index, *error["loc"]), error, task_id or None)


def _errors(model: type[Plan | Task], value: Any) -> list[ErrorDetails]:
    try:
        model.model_validate(value)
    except ValidationError as error:
        return error.errors(include_url=False)
    return []


def _shape_issue(location: FieldPath, error: ErrorDetails, task_id: str | None) -> Issue:
    kind, value = error["type"], error["input"]
    top, last = (location[0], location[-1]) if location else (None, None)
    no_choice = kind == "literal_error" and not str(value).strip()
    is_blank = no_choice or kind in ("missing", "too_short", BLANK)
    code = "missing-field" if is_blank else "invalid-field"
    cause = _EXPECTED.get(kind) or error["msg"].removeprefix("Value error, ")
    cause = cause.replace("Input should", "must").replace("String should", "must")
    if kind == "extra_forbidden":
        code, cause = "unknown-field", f"is not a known field{_suggestion(location)}"
    elif top in _CONCURRENCY_FIELDS:
        code, cause = "invalid-concurrency", "must be a positive integer"
    elif top == "synthesis":
        code = "invalid-synthesis-contract"
        flags = ", ".join(_names(Synthesis))
        cause = "must be true" if len(location) > 1 else f"{cause}, with {flags} all true"
    elif location == ("tasks",) and kind != "list_type":
        code, cause = "invalid-task-count", f"must hold 1 to {MOST_TASKS} tasks"
    elif last == "category" and not is_blank:
        code = "unknown-category"
    return Issue(code, f"{_field(location)} {cause}", task_id)


def _names(model: type[Plan | Task | Synthesis]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _suggestion(location: FieldPath) -> str:
    owner: type[Plan | Task | Synthesis] = Plan
    if len(location) > 1:
        owner = Task if location[0] == "tasks" else Synthesis
    close = difflib.get_close_matches(str(location[-1])[:100], _names(owner), n=1, cutoff=0.75)
    return f"; did you mean {close[0]}?" if close else ""


def _task_issues(task: _RawObject, plan: _RawObject, ids: Counter[str]) -> Iterator[Issue]:
    agent, tier = task.text("agentName"), task.text("riskTier")
    has_allowlist = isinstance(plan.values.get("allowedAgentNames"), list)
    if agent and has_allowlist and agent not in plan.texts("allowedAgentNames"):
        cause = f"is {_quoted(agent)}, which is not in allowedAgentNames"
        yield task.issue("unknown-agent", "agentName", cause)
    if task.values.get("recursiveDelegationAllowed") is True:
        cause = "must not be true: a task may not start other agents"
        yield task.issue("recursive-delegation", "recursiveDelegationAllowed", cause)
    if inside := {name for name in task.texts("dependsOn") if name in ids}:
        names = ", ".join(map(_quoted, sorted(inside)))
        cause = f"names {names} of this batch; run the dependent task in a later batch"
        yield task.issue("dependent-task", "dependsOn", cause)
    unchecked = task.values.get("requiresPreflight") is False
    if unchecked and tier in ("risky", "mutation"):
        cause = f"must be true for a {tier} task"
        yield task.issue("risky-preflight-required", "requiresPreflight", cause)
    if task.text("category") == "implementation":
        if not task.texts("targetPaths"):
            cause = "must name what an implementation task may change"
            yield task.issue("implementation-scope-required", "targetPaths", cause)
        if unchecked:
            cause = "must be true for an implementation task"
            yield task.issue("implementation-preflight-required", "requiresPreflight", cause)


def _target_issues(tasks: list[_RawObject], base: str | None) -> Iterator[Issue]:
    targets: list[_Target] = []
    for index, task in enumerate(tasks):
        root = task.text("workspaceRoot")
        workspace = resolve_workspace(root if _is_path(root) else ".", base)
        changing = _is_path(root) and is_changing(task.text("category"), task.text("riskTier"))
        for target in filter(_is_path, task.texts("targetPaths")):
            if (relative := resolve_target(workspace, target)) is None:
                cause = f"has {_quoted(target)}, which leads out of the workspace"
                yield task.issue("target-outside-workspace", "targetPaths", cause)
            elif changing:
                targets.append(_Target(PurePosixPath(workspace, relative).parts, index, target))
    for earlier, later in _overlaps(targets):
        other = tasks[earlier.task]
        name = _quoted(other.text("id")) if other.text("id") else _field(other.location)
        cause = f"has {_quoted(later.target)}, which overlaps {_quoted(earlier.target)} of {name}"
        yield tasks[later.task].issue("overlapping-target-paths", "targetPaths", cause)


def _overlaps(targets: list[_Target]) -> list[list[_Target]]:
    """One pair of targets for each two tasks that overlap.

    One pass is enough, because sorting puts a path just before the paths inside it.
    """
    found: dict[tuple[int, int], list[_Target]] = {}
    enclosing: list[_Target] = []
    for entry in sorted(targets):
        enclosing = [outer for outer in enclosing if entry.path[: len(outer.path)] == outer.path]
        for outer in enclosing:
            if outer.task != entry.task:
                pair = sorted((outer, entry), key=lambda item: item.task)
                found.setdefault((pair[1].task, pair[0].task), pair)
        # Bounded, since a plan with thousands of tasks would have millions of pairs.
        if len(enclosing) < MOST_TASKS and all(outer.task != entry.task for outer in enclosing):
            enclosing.append(entry)
    return [found[tasks] for tasks in sorted(found)]


def _is_path(text: str) -> bool:
    """Whether the system can look it up. Other text is already reported as an invalid field."""
    return 0 < len(text) <= 4096 and all(c >= " " and not "\ud800" <= c <= "\udfff" for c in text)
