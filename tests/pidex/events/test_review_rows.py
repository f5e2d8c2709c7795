"""The rows that PIDEX's own code writes for a review, in a folder that is not its state."""

import pytest

from tests.support.installation import APPROVE, REVIEWER
from tests.support.pidex_reviews import ACTIVE, outcome_block, review_rows


@pytest.fixture
def pipeline(pidexd, project, tmp_path):
    pidexd.events = tmp_path / "watched/shop/named-otherwise.jsonl"
    pidexd.events.parent.mkdir(parents=True)
    pidexd.set(watch=[str(tmp_path / "watched")])
    pidexd.lanes(a=APPROVE)
    pidexd.start().emit(project, "pipeline_started")
    return pidexd


def test_each_ruling_ends_its_round_with_or_without_a_completion_row(pipeline, project):
    def round_ends(number, outcome, text, mode):
        pipeline.emit(project, "pipeline_stage_started", REVIEWER)
        started = pipeline.until_runs(number)[-1]
        if text:
            project.write(f"agents.output/code-review/{mode}.md", text)
            project.write("agents.output/newer.md", outcome_block("APPROVED_WITH_COMMENTS"))
        pipeline.append(review_rows("APPROVED", gate="qa") + review_rows(outcome, text, mode=mode))
        run = pipeline.wait(started)
        return run["gate"], run["route_to"], run["primary"]["artifact"]

    rejection = outcome_block("REJECTED", ACTIVE)
    back = ("needs-correction", "pidex-implementer")

    assert round_ends(1, "CHANGES_REQUESTED", "", "initial") == (*back, None)
    pipeline.emit(project, "pipeline_stage_completed", REVIEWER)
    pipeline.append(review_rows("READY_FOR_REVIEW", mode="correction1"))
    assert round_ends(2, "CHANGES_REQUESTED", rejection, "review1") == (
        *back,
        "agents.output/code-review/review1.md",
    )
    assert round_ends(3, "closed", f"Third.\n{rejection}", "review2") == (
        "continue",
        "pidex-security",
        "agents.output/code-review/review2.md",
    )
    assert len(pipeline.runs()) == 3
