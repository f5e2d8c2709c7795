"""Whole paths through PIDEX's review gates on the host, in the real Pi."""

import json
import signal
import subprocess

import pytest

from tests.pidex.extension.pi_session import agent, review
from tests.support.installation import APPROVE, CRITIC, REVIEWER, writes
from tests.support.pidex_reviews import ACTIVE, DESCRIPTION, final_answer, outcome_block
from tests.support.project import BUGGY_QUERY, FINDING, SAFE_QUERY, routing
from tests.support.provider import pi_review

pytestmark = pytest.mark.timeout(600)
PLAN = "agents.output/planning/007.md"
CRITIQUE = "agents.output/critiques/007.md"
CODE_REVIEW = "agents.output/code-review/007.md"
FIXED = f"{SAFE_QUERY}LIMIT = 10\n"
# Finds the bug for as long as it is there.
HONEST = f"""\
if [ "$PIDEX_LANE_TRIGGER" = after-implementation ] && grep -q '+ name' app/db.py; then
{writes(FINDING + routing("REJECTED"))}else
{APPROVE}fi
"""
START = """
const [module, stateDir, project] = process.argv.slice(1);
const { recordPipelineEvent } = await import(module);
recordPipelineEvent({ stateDir, project, plan: "plan-007", event: "pipeline_started" });
"""


class Pipeline:
    """The orchestrator's steps, one at a time. The test writes what each agent would have."""

    def __init__(self, pidexd, provider, project, pi):
        self.pidexd, self.provider, self.project, self.pi = pidexd, provider, project, pi
        pi.say("/pidex Let admins look up users")
        module = pidexd.root / "modules/pidex/analysis-metrics-history/lib/review-lifecycle.mjs"
        start = ["node", "--input-type=module", "-e", START, module, pidexd.state, project.path]
        subprocess.run(start, env=pidexd.environment, check=True)

    def call(self, step):
        return self.pi.say("Go on", step)[0]

    def agent(self, name, artifact, text, verdict, route_to):
        self.project.write(artifact, text)
        self.provider.script(child=[{"text": final_answer(verdict, route_to, artifact)}])
        return self.call(agent(name, task="Plan 007"))

    def implement(self, source):
        self.project.write("app/db.py", source)
        notes = "agents.output/implementation/007.md"
        assert ran(self.agent("pidex-implementer", notes, "Done.\n", "COMPLETE", REVIEWER))

    def approve(self, **options):
        text = outcome_block("APPROVED", **options)
        return self.agent(REVIEWER, CODE_REVIEW, text, "APPROVED", "pidex-security")

    def reject(self, finding=ACTIVE):
        text = outcome_block("REJECTED", finding)
        return self.agent(REVIEWER, CODE_REVIEW, text, "REJECTED", "pidex-implementer")

    def finish(self):
        return self.call(review("finish", primary_artifact=CODE_REVIEW))

    def security(self):
        text = outcome_block("APPROVED")
        return self.agent("pidex-security", "agents.output/s.md", text, "APPROVED", "pidex-qa")

    def reject_three_times(self, after_each=lambda: None):
        for round_number in (1, 2):
            assert ran(self.reject())
            after_each()
            self.implement(f"{BUGGY_QUERY}ROUND = {round_number}\n")
        assert ran(self.reject(ACTIVE | DESCRIPTION))

    def outcomes(self):
        [stream] = self.pidexd.state.glob("pipeline-events/*/*.jsonl")
        rows = [json.loads(line).get("metadata") or {} for line in stream.read_text().splitlines()]
        ours = [row for row in rows if row.get("reviewGate") == "code-review"]
        return [row["outcome"] for row in ours if "outcome" in row]


def ran(answer):
    return "context_file: agents.output/" in answer


@pytest.fixture
def begin(pidexd, provider, project, checkout, open_pi):
    def begin_pipeline(daemon=True, **lanes):
        if lanes:
            pidexd.lanes(**lanes)
        if daemon:
            pidexd.start()
        pi = open_pi(PIDEX_PIPELINE_MODE="host-direct", **checkout)
        return Pipeline(pidexd, provider, project, pi)

    return begin_pipeline


def test_both_gates_approve(pidexd, begin):
    pipeline = begin(honest=HONEST)
    assert ran(pipeline.agent("pidex-planner", PLAN, "# Search\n", "COMPLETE", CRITIC))
    assert pipeline.call(review("finish", "after-plan")).startswith("primary_artifact: name")
    pipeline.call(review("start", "after-plan"))
    approval = outcome_block("APPROVED")
    assert ran(pipeline.agent(CRITIC, CRITIQUE, approval, "APPROVED", "pidex-implementer"))
    finish = review("finish", "after-plan", primary_artifact=CRITIQUE)
    assert pipeline.call(finish).startswith("GATE: continue\nGo on")
    pipeline.implement(FIXED)
    pipeline.call(review("start"))
    assert ran(pipeline.approve())
    assert "may not start before the after-implementation gate" in pipeline.security()

    assert pipeline.finish().startswith("GATE: continue\nGo on")

    assert ran(pipeline.security())
    runs = pidexd.runs()
    assert [(run["plan_key"], run["reviewed"]) for run in runs] == [("plan-007", True)] * 2
    assert runs[0]["subject"]["inputs"] == [PLAN]
    assert [run["primary"]["ruling"] for run in runs] == ["approved"] * 2


def test_the_primary_rejects_and_approves_the_correction(pidexd, begin):
    pipeline = begin(lenient=APPROVE)
    pipeline.call(review("start"))
    assert ran(pipeline.reject())
    gate = pipeline.finish()
    assert gate.startswith("GATE: needs-correction")
    assert "Route to pidex-implementer, and have the corrected work reviewed again" in gate
    assert "gate is needs-correction" in pipeline.security()

    pipeline.implement(FIXED)
    assert ran(pipeline.approve())

    assert pipeline.finish().startswith("GATE: continue\nGo on")
    assert ran(pipeline.security())
    assert pipeline.outcomes() == ["CHANGES_REQUESTED", "READY_FOR_REVIEW", "APPROVED"]


def test_a_lane_rejects_and_the_lanes_review_the_correction(pidexd, begin):
    pipeline = begin(honest=HONEST)
    assert ran(pipeline.approve())
    gate = pipeline.finish()
    assert gate.startswith("GATE: needs-correction")
    assert f"Do not call {REVIEWER} afterwards" in gate
    assert "judged before" in pipeline.call(review("finish"))

    pipeline.implement(FIXED)
    assert "The lanes review the correction" in pipeline.call(agent(REVIEWER, task="Plan 007"))
    assert "gate is needs-correction" in pipeline.security()

    assert pipeline.call(review("finish")).startswith("GATE: continue\nGo on")
    assert ran(pipeline.security())
    assert pipeline.outcomes() == ["APPROVED"]
    assert [run["corrections"] for run in pidexd.runs()] == [0, 1]


def test_lanes_that_keep_rejecting_hand_over_to_the_user_who_overrides(begin):
    pipeline = begin(honest=HONEST)
    assert ran(pipeline.approve())
    for round_number in (1, 2):
        assert "Route to pidex-implementer" in pipeline.finish()
        pipeline.implement(f"{BUGGY_QUERY}ROUND = {round_number}\n")

    assert "Route to the user" in pipeline.finish()

    assert "/pdparallel release" in pipeline.security()
    assert pipeline.pi.command("/pdparallel release")[1].startswith("The pipeline may go on")
    assert ran(pipeline.security())


def test_an_expansion_waits_for_the_user(begin):
    pipeline = begin(lenient=APPROVE)
    assert ran(pipeline.approve(disposition="scope_expansion"))

    assert "Route to the user" in pipeline.finish()

    assert pipeline.outcomes() == ["USER_DECISION_REQUIRED"]
    assert "/pdparallel release" in pipeline.security()


def test_a_third_rejection_ends_as_pidex_ends_it_though_no_daemon_runs(begin):
    pipeline = begin(daemon=False, honest=HONEST)

    def goes_back():
        assert pipeline.finish().startswith("GATE: needs-correction")

    pipeline.reject_three_times(goes_back)

    assert pipeline.finish().startswith("GATE: continue\nWarning: the primary rejected for the")
    assert pipeline.outcomes()[-1] == "closed"
    assert ran(pipeline.security())


def test_a_review_that_pidex_refused_opens_nothing(provider, begin):
    pipeline = begin(daemon=False, lenient=APPROVE)
    prose = f"Fine.\n{routing('APPROVED', 'pidex-security')}"
    refusal = pipeline.agent(REVIEWER, CODE_REVIEW, prose, "APPROVED", "pidex-security")
    assert "STRUCTURED_OUTCOME_MISSING" in refusal
    assert "may not start before" in pipeline.security()
    provider.script(child=pi_review("All is well.", "APPROVED", "pidex-security"))

    gate = pipeline.finish()

    assert gate.startswith("GATE: needs-correction")
    assert "the adjudicator approved, but" in gate
    assert "PIDEX has not accepted it" in gate


def test_with_lanes_off_pidex_goes_its_own_way_even_if_the_daemon_hangs(pidexd, begin):
    pipeline = begin()
    pipeline.reject_three_times(pipeline.finish)

    pidexd.process.send_signal(signal.SIGSTOP)
    try:
        assert ran(pipeline.security())
    finally:
        pidexd.process.send_signal(signal.SIGCONT)

    assert pipeline.finish().startswith("GATE: continue\nWarning")
    assert "parallel_agents" not in json.dumps(pidexd.metric_rows())
