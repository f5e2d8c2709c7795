import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pidexd.core.text import decode
from pidexd.records.routing import APPROVING, REJECTING, read_routing, render_routing
from tests.support.project import routing

VERDICTS = sorted(APPROVING | REJECTING)
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


@pytest.mark.parametrize(
    "text",
    [
        routing("REJECTED"),
        routing("rejected", "Orchestrator"),
        routing("**REJECTED**", "`orchestrator`"),
        routing("_Rejected._"),
        routing("APPROVED") + "On second thought:\n" + routing("REJECTED"),
        f"```\n{routing('REJECTED')}```\n",
        "<!--routing\n- **Verdict:** REJECTED\n- **Route to:** orchestrator\n-->",
        "<!-- ROUTING verdict: REJECTED route_to: orchestrator reason: one line -->",
        "<!-- ROUTING\n\n  verdict : REJECTED\n\n  route_to : orchestrator\n",
        "<!-- ROUTING\nreason: its verdict: APPROVED is wrong\nverdict: REJECTED\n"
        "route_to: orchestrator\n-->",
    ],
)
def test_the_last_block_is_read_however_it_is_dressed(text):
    found = read_routing(text)
    assert (found.verdict, found.route_to) == ("REJECTED", "orchestrator")


@pytest.mark.parametrize(
    "verdict",
    [
        "IN_PROGRESS",
        "",
        "VERDICT",
        "NOT APPROVED",
        "APPROVED | REJECTED",
        "APPROVED\nverdict: BLOCKED",
    ],
)
def test_a_draft_or_a_doubt_is_no_verdict(verdict):
    assert read_routing(routing("APPROVED") + routing(verdict)).verdict is None


def test_prose_about_a_verdict_is_no_block():
    assert read_routing("verdict: APPROVED\nroute_to: orchestrator\n<!-- ROUTINGS -->") is None


@seeded
@given(
    before=st.text(),
    verdict=st.sampled_from(VERDICTS),
    reason=st.lists(
        st.text() | st.sampled_from([routing("APPROVED"), "-->", "\nverdict: BLOCKED"])
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_a_written_block_reads_back_whatever_its_reason_says(
    before, verdict, reason, encoding, line_end
):
    block = render_routing(verdict, "pidex-qa", "".join(reason), "agents.output/a.md")
    saved = f"# Review\n{before}\n{block}".replace("\n", line_end).encode(encoding)
    found = read_routing(decode(saved))
    assert (found.verdict, found.route_to) == (verdict, "pidex-qa")


@seeded
@given(st.lists(st.binary() | st.sampled_from([b"<!-- ROUTING\n", b"verdict:", b"-->", b"\n"])))
def test_noise_never_reads_as_a_verdict(parts):
    found = read_routing(decode(b"".join(parts)))
    assert found is None or found.verdict is None
