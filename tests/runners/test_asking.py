"""Each real program checks its draft and answers a follow-up, against the scripted provider."""

import json
import textwrap

import pytest

from tests.runners.agents import AGENTS, answer
from tests.support.installation import writes
from tests.support.needs import need_fence
from tests.support.project import routing

pytestmark = pytest.mark.slow

TRUE_QUOTE, WRONG_QUOTE = "echo $(($1 - $2))", "return first.minus(second)"
PROOF = 'test "$(sh add.sh 2 2)" = 4'
PATCH = f"-{TRUE_QUOTE}\n+echo $(($1 + $2))"
WRITE_A_FILE = ("pi", "codex")


def as_text(quote, proof):
    text = f"### [high] The sum subtracts\n- file: add.sh\n- line: 1\n- evidence: `{quote}`\n"
    for name, code in (("proof", f"```sh\n{proof}\n```"), ("patch", f"```diff\n{PATCH}\n```")):
        text += f"- {name}:\n{textwrap.indent(code, '  ')}\n"
    return text


def as_fields(quote, proof):
    finding = {"severity": "high", "title": "The sum subtracts", "file": "add.sh", "line": 1}
    finding |= {"risk": "2 and 2 give 0.", "evidence": quote, "fix": "Add."}
    finding |= {"proof": proof, "patch": PATCH}
    return {"findings": [finding], "verdict": "REJECTED", "reason": "A wrong sum."}


def steps(name, agent):
    """The first call ends in a wrong quote and a proof that passes. The follow-up mends both."""
    wrong, right = (WRONG_QUOTE, "true"), (TRUE_QUOTE, PROOF)
    if name in WRITE_A_FILE:
        check = '"$PIDEX_LANE_CHECK"'
        first, later = (writes(as_text(*a) + routing("REJECTED")) + check for a in (wrong, right))
        return [agent.run(later) | {"first": agent.run(first)}, answer("Done.", "REJECTED")]
    if name == "api":
        first, later = ({"tool": "give_review", "args": as_fields(*a)} for a in (wrong, right))
        return [{"tool": "check_review", "args": as_fields(*right)}, later | {"first": first}]
    first, later = (answer(as_text(*given), "REJECTED") for given in (wrong, right))
    check = f"\"$PIDEX_LANE_CHECK\" - <<'END_OF_DRAFT'\n{later['text']}END_OF_DRAFT"
    return [agent.run(check), later | {"first": first}]


@pytest.mark.parametrize("name", AGENTS)
def test_a_program_gets_through_the_checker_and_a_follow_up(pidexd, project, provider, name):
    need_fence("overlay")
    agent = AGENTS[name].serve(provider, pidexd)
    project.write("add.sh", f"{TRUE_QUOTE}\n")
    provider.script(m1=steps(name, agent))

    run = pidexd.start().review(project, lanes=agent.lanes("m1"))

    [lane], [finding] = run["lanes"], run["findings"]
    assert (lane["status"], lane["form"], lane["follow_up"]) == ("success", "asked", True), lane
    assert (finding["evidence_status"], finding["proof_status"]) == ("verified", "proven")
    asked, checked, asked_again, checked_again = (
        json.dumps(request["body"]) for request in provider.requests("m1")
    )
    assert "PIDEX_LANE_CHECK" in asked
    assert "Its quote is not in add.sh" in asked_again
    assert "pidexd reads 1 finding" in checked
    assert "it is proven" in checked_again
    assert "All is in order" in checked_again
