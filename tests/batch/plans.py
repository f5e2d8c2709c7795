"""Plans, and the agents that carry them out as shell scripts."""

import json

from tests.support.installation import writes
from tests.support.project import routing

SYNTHESIS = {
    "required": True,
    "includeEvidence": True,
    "includeConflicts": True,
    "includeFailures": True,
    "includeResidualRisk": True,
    "includeNextAction": True,
}


def task(name, workspace=".", **fields):
    """A read-only task, for the agent of the same name."""
    return {
        "id": name,
        "category": "analysis",
        "agentName": name,
        "workspaceRoot": str(workspace),
        "allowedTools": ["read", "bash", "write"],
        "scopeSummary": f"The scope of {name}",
        "independenceRationale": "It needs no other task",
        "riskTier": "read-only",
        "requiresPreflight": False,
        **fields,
    }


def change(name, workspace, *targets, **fields):
    changing = {"category": "implementation", "riskTier": "mutation", "requiresPreflight": True}
    return task(name, workspace, **{**changing, "targetPaths": list(targets), **fields})


def plan(*tasks, **fields):
    return {"tasks": list(tasks), "synthesis": SYNTHESIS, **fields}


def report(verdict="COMPLETE", **sections):
    parts = (f"## {name.replace('_', ' ')}\n{text}\n\n" for name, text in sections.items())
    return "".join(parts) + routing(verdict)


DONE = writes(report(Result="Done.", Evidence="Seen at README.md:1."))


def agents(pidexd, timeouts=None, **scripts):
    routes = {}
    for name, text in scripts.items():
        pidexd.script(name, text)
        seconds = (timeouts or {}).get(name, 120)
        routes[name] = {"provider": "script", "model": name, "timeout_seconds": seconds}
    (pidexd.config / "agents.json").write_text(json.dumps({"agents": routes}))


def saved(pidexd, document):
    path = pidexd.folder / "plan.json"
    path.write_text(json.dumps(document))
    return path


def submit(pidexd, *tasks, approve=(), **fields):
    return pidexd.ok("POST", "/v1/batches", {"plan": plan(*tasks, **fields), "approve": approve})


def run_batch(pidexd, *tasks, **options):
    return pidexd.wait(submit(pidexd, *tasks, **options))


def statuses(run):
    return {lane["lane_id"]: lane["status"] for lane in run["lanes"]}


def synthesis(project, run):
    """Its sections, by heading."""
    parts = project.read(run["merge_artifact"]).split("\n## ")[1:]
    return dict(part.split("\n", 1) for part in parts)
