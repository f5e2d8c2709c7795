"""What someone who has no PIDEX gets: no rule of its pipelines, and none of its words."""

import pytest

from pidexd.records.report import FORMATS
from tests.support.installation import APPROVE, writes
from tests.support.project import FINDING, routing

PIDEXS_WORDS = ("pidex-implementer", "parallel lanes", "parallel-agents.local.json")
REJECT = writes(FINDING + routing("REJECTED"))


@pytest.fixture
def say(pidexd, project):
    """Runs a command, checks its words, and returns its exit status."""

    def run(*words):
        done = pidexd.cli(*words, cwd=project.path)
        said = (done.stdout + done.stderr).lower()
        assert said
        assert not [word for word in PIDEXS_WORDS if word in said], said
        return done.returncode

    return run


def test_the_words_before_any_lane_is_chosen(say):
    assert say("review") == 4
    for words in (["review", "--dry-run"], ["show"], ["doctor"], ["lanes"], ["runs", "last"]):
        assert say(*words) != 2
    assert say("hook", "run", "pre-push") != 2


def test_the_words_of_a_rejection(say, pidexd):
    assert say("init", "--lane", pidexd.script("a", REJECT)) == 0
    pidexd.start()
    assert say("review") == 3
    for words in (["show"], ["runs"], ["logs", "last"], ["review", "--dry-run"]):
        assert say(*words) == 0
    for name in FORMATS:
        assert say("runs", "last", "--format", name) == 0


@pytest.mark.parametrize(
    ("pipeline", "skipped"), [({}, None), ({"pipeline_id": "p"}, "minimal-run")]
)
def test_the_tasks_words_spare_only_a_pipelines_lanes(daemon, project, pipeline, skipped):
    daemon.lanes(a=APPROVE)
    run = daemon.review(project, task="Add a quick search box", **pipeline)
    assert (run["skipped"], run["reviewed"]) == (skipped, skipped is None)
