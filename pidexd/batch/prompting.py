"""Build a task's instructions from templates that a user can override."""

from pathlib import Path

from pidexd.core.formats.templates import fill, load_template, quoted
from pidexd.records.run import Lane, Run, TaskFacts
from pidexd.runners.tools import read_tools

PACKAGED = Path(__file__).with_name("prompts")
_REQUIRED = ("assignment", "scope", "writing", "answer_form")


def reports_in_response(task: TaskFacts) -> bool:
    return "write" not in read_tools(task.allowed_tools).known


def task_prompt(run: Run, lane: Lane, task: TaskFacts, scope: str, overrides: str) -> str:
    facts = {
        "Lane": lane.lane_id,
        "Role": lane.role,
        "Category": task.category,
        "Risk tier": task.risk_tier,
        "Agent": lane.agent,
        "Provider": lane.provider,
        "Model": lane.model,
        "Effort": lane.effort,
        "Trigger": run.trigger,
        "Project mode": run.project_mode,
        "Workspace": f"{task.workspace} (your working directory)",
        "Target paths": ", ".join(task.target_paths),
        "Tools": ", ".join(task.allowed_tools),
        "Time limit": f"{lane.timeout_seconds:g} seconds",
        "Artifact": lane.assigned_artifact,
    }
    values = {
        "assignment": "\n".join(f"- {name}: {value}" for name, value in facts.items() if value),
        "scope": quoted("Scope", scope),
        "writing": _writing(task),
        "delivery": _delivery(lane, task),
        "artifact": lane.assigned_artifact,
        "lane_id": lane.lane_id,
    }
    values["answer_form"] = fill(
        load_template("task-form.md", overrides, PACKAGED), values, ["delivery"]
    )
    return fill(load_template("task.md", overrides, PACKAGED), values, _REQUIRED)


def _writing(task: TaskFacts) -> str:
    report = "" if reports_in_response(task) else " but the artifact"
    if not task.changing:
        return f"Create, change and delete no file{report}."
    return (
        "Make your changes in place, within the target paths. They are collected as a patch for "
        f"a person to apply. Outside the target paths, create, change and delete no file{report}."
    )


def _delivery(lane: Lane, task: TaskFacts) -> str:
    if reports_in_response(task):
        return "Your final message is your report, and is saved as the artifact: make it whole."
    return f"Write your report to `{lane.assigned_artifact}`, in place. Its folder exists."
