"""Reviews and event rows as PIDEX's own reviewers and code write them."""

import hashlib
import json

from pidexd.core.clock import timestamp

ACTIVE = {
    "findingId": "F-1",
    "relation": "assigned",
    "class": "Product",
    "reproductionState": "reproduced",
    "causedByCorrection": False,
    "severity": "High",
    "disposition": "active",
}
DESCRIPTION = {
    "title": "Names are not escaped",
    "shortDescription": "A quote in a name ends the query.",
    "originEpic": "search",
    "reviewArtifact": "agents.output/code-review/007.md",
    "affectedIdentifiers": ["app/db.py"],
    "deferredReason": "No round is left.",
    "nextAnalysisOrDisconfirmingTest": "Look up a name with a quote.",
}
DEFERRED = ACTIVE | DESCRIPTION
DEFERRED |= {"findingId": "F-2", "relation": "new", "disposition": "tbr_immediate"}


def outcome_block(verdict, *findings, disposition="in_contract", **more):
    body = {"schemaVersion": "pidex-review-outcome-v1", "verdict": verdict}
    body |= {"contractDisposition": disposition, "findings": findings, **more}
    return f"```pidex-review-outcome-v1\n{json.dumps(body, indent=2)}\n```\n"


def final_answer(verdict, route_to, artifact):
    fields = f"verdict: {verdict}\nroute_to: {route_to}\nreason: done\ncontext_file: {artifact}"
    return f"<!-- ROUTING\n{fields}\n-->"


def review_rows(outcome, artifact="", gate="code-review", mode="initial"):
    """One attempt at a gate. With no outcome, PIDEX has refused the reviewer's answer."""
    attempt = {"runFamilyId": "family", "planId": "plan-1", "reviewGate": gate, "reviewMode": mode}
    attempt["attemptId"] = f"attempt-{gate}-{mode}"
    steps = {"start_reserved": {}, "spawn_entered": {}, "spawn_accepted": {}}
    if outcome:
        digest = hashlib.sha256(artifact.encode()).hexdigest()
        steps["completion_prepared"] = {"artifactDigest": digest, "intendedOutcome": outcome}
        steps |= {"spawn_returned": {}, "review_outcome": {"outcome": outcome}}
    rows = (
        {"timestamp": timestamp(), "event_type": step, "metadata": attempt | facts}
        for step, facts in steps.items()
    )
    return "".join(json.dumps(row) + "\n" for row in rows)
