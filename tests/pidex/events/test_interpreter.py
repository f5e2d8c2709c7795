"""What each row means, through a real daemon."""

import contextlib
import json
import os
import time

import pytest

from pidexd.engine.store.database import Database
from pidexd.engine.store.event_files import EventFiles
from pidexd.engine.store.pipelines import Pipelines
from pidexd.pidex.events.interpreter import Interpreter
from pidexd.pidex.events.rows import read_row
from tests.support.installation import APPROVE, CRITIC, REVIEWER
from tests.support.project import routing

PLANNER, IMPLEMENTER = "pidex-planner", "pidex-implementer"


def review(project, path, verdict="APPROVED", age=0):
    project.write(path, f"NO_FINDINGS\n{routing(verdict, 'pidex-security')}")
    if age:
        os.utime(project.path / path, (time.time() - age,) * 2)
    return path


def finished(stream):
    return [stream.pidexd.wait(run) for run in stream.settled()]


@pytest.mark.parametrize(
    ("fields", "checked", "skipped"),
    [
        ({"metadata": {"task": "A quick fix"}, "message": "Add search"}, True, "minimal-run"),
        ({"metadata": {"task": "Add search"}, "message": "A quick fix"}, True, None),
        ({"metadata": json.dumps({"task": "A quick fix"})}, True, "minimal-run"),
        ({"metadata": None, "message": "Just an MVP"}, True, "minimal-run"),
        ({"message": "Started direct-mode pipeline"}, False, None),
        ({"message": None}, False, None),
    ],
)
def test_the_start_gives_the_users_words(stream, fields, checked, skipped):
    stream.emit("pipeline_started", **fields)
    stream.started(REVIEWER)

    [run] = stream.settled()
    assert (run["task_checked"], run["skipped"]) == (checked, skipped)


def test_the_start_gives_the_mode_and_the_base(stream, project):
    head = project.git("rev-parse", "HEAD")
    stream.emit("pipeline_started", project_mode="hardened-pipeline")
    stream.settled()
    project.commit()
    project.write("app/second.py", "x = 1\n")
    project.commit()
    stream.completed(REVIEWER, project.primary(), project_mode=None)

    [run] = finished(stream)
    assert (run["project_mode"], run["plan_key"]) == ("hardened-pipeline", "plan-1")
    assert (run["subject"]["base"], run["subject"]["base_source"]) == (head, "pipeline-start")
    assert run["subject"]["files"] == ["app/db.py", "app/second.py"]


def test_a_request_comes_after_the_rows_that_were_written_before_it(stream, daemon, project):
    primary = project.primary()
    stream.append(stream.row("pipeline_started") + stream.row("pipeline_stage_started", REVIEWER))
    run = daemon.review(project, pipeline_id=stream.id, primary_artifact=primary)

    assert run["subject"]["base_source"] == "pipeline-start"
    assert [found["run_id"] for found in stream.settled()] == [run["run_id"]]


@pytest.mark.parametrize(
    ("author", "reviewer", "trigger", "artifact"),
    [
        (PLANNER, CRITIC, "after-plan", "agents.output/planning/1.md"),
        (PLANNER, CRITIC, "after-plan", "docs/plan.md"),
        (IMPLEMENTER, REVIEWER, "after-implementation", "agents.output/implementation/1.md"),
    ],
)
def test_lanes_read_the_authors_artifact_beside_the_primary(
    stream, daemon, project, author, reviewer, trigger, artifact
):
    stream.completed(author, project.write(artifact, "# Search\n"))
    stream.started(reviewer)
    [run] = stream.settled()
    run = daemon.until(run, lambda run: run["state"] == "waiting-for-primary")
    assert (run["trigger"], run["subject"]["inputs"]) == (trigger, [artifact])
    assert [(lane["agent"], lane["status"]) for lane in run["lanes"]] == [(reviewer, "success")]

    stream.completed(reviewer, project.primary(route_to="orchestrator"))

    [run] = finished(stream)
    assert (run["gate"], run["primary"]["verdict"]) == ("continue", "APPROVED")
    assert run["merge_artifact"] in (
        f"agents.output/parallel-agents/{n}" for n in project.artifacts()
    )


def test_other_actors_and_other_rows_start_nothing(stream):
    for actor in (PLANNER, IMPLEMENTER, "pidex-security", None):
        stream.started(actor)
        stream.completed(actor)
    stream.emit("pipeline_waiting", REVIEWER)

    assert stream.settled() == []
    assert stream.logged("events.bad-row") == []


def test_a_repeated_start_is_one_run_until_the_stage_has_completed(stream, project):
    start = stream.row("pipeline_stage_started", REVIEWER)
    completion = stream.row(
        "pipeline_stage_completed", REVIEWER, metadata={"context_file": project.primary()}
    )
    stream.append(start + start)
    stream.started(REVIEWER, message="second spawn")
    assert len(stream.settled()) == 1

    # In one write, so that the first round is still unfinished when the second starts.
    stream.append(completion + start + start)
    first, second = stream.settled()

    assert stream.pidexd.wait(first)["gate"] == "continue"
    assert second["primary"]["state"] == "awaited"


def test_a_repeated_start_does_not_revive_a_cancelled_run(stream, daemon):
    stream.started(REVIEWER)
    [run] = stream.settled()
    daemon.ok("POST", f"/v1/runs/{run['run_id']}/cancel")
    stream.started(REVIEWER)
    stream.completed(REVIEWER)

    assert [run["gate"] for run in stream.settled()] == ["cancelled"]


def test_completions_without_starts_are_rounds_unless_merely_repeated(own_stream, pidexd, project):
    pidexd.lanes(slow=pidexd.held_until("go") + APPROVE)
    pidexd.start()
    first, second = (review(project, f"agents.output/review/{n}.md") for n in (1, 2))
    own_stream.completed(REVIEWER, first)
    own_stream.completed(REVIEWER, first)
    own_stream.completed(IMPLEMENTER)
    own_stream.completed(REVIEWER, second)

    assert [run["primary"]["artifact"] for run in own_stream.settled()] == [first, second]


def test_rows_join_a_socket_request(stream, daemon, project):
    asked = daemon.submit(project, pipeline_id=stream.id, await_primary=True)
    stream.started(REVIEWER)
    stream.completed(REVIEWER, project.primary())

    assert [(r["run_id"], r["gate"]) for r in finished(stream)] == [(asked["run_id"], "continue")]


def test_a_socket_request_joins_a_rows_run(stream, daemon, project):
    stream.started(REVIEWER)
    [run] = stream.settled()
    joined = daemon.review(project, pipeline_id=stream.id, primary_artifact=project.primary())
    stream.completed(REVIEWER, project.primary())

    assert (joined["run_id"], joined["gate"]) == (run["run_id"], "continue")
    assert len(stream.settled()) == 1


def test_a_trigger_row_is_a_request_with_the_rows_defaults(stream, project):
    request = {"trigger": "after-implementation", "primary_artifact": project.primary()}
    request |= {"next_phase": "pidex-qa", "plan_key": None, "note": "not a field"}
    stream.emit("parallel_trigger", project_mode="hardened-pipeline", metadata=request)

    [run] = finished(stream)
    assert (run["project"], run["plan_key"]) == (str(project), "plan-1")
    assert (run["project_mode"], run["route_to"]) == ("hardened-pipeline", "pidex-qa")


def test_a_trigger_rows_metadata_outranks_the_row(stream, project, tmp_path):
    request = {"trigger": "after-plan", "project": str(project), "pipeline_id": stream.id}
    stream.emit("parallel_trigger", project_path=str(tmp_path), pipeline_id="x", metadata=request)

    assert [run["project"] for run in stream.settled()] == [str(project)]


@pytest.mark.parametrize("ending", ["completed", "failed", "aborted", "cancelled"])
def test_an_ending_cancels_that_pipelines_runs_alone(stream, daemon, project, ending):
    other = daemon.submit(project, pipeline_id=f"{stream.id}-other", await_primary=True)
    stream.started(CRITIC)
    stream.started(REVIEWER)
    stream.settled()
    stream.emit(f"pipeline_{ending}")

    assert [run["gate"] for run in finished(stream)] == ["cancelled", "cancelled"]
    assert daemon.get(other)["gate"] is None


@pytest.mark.parametrize(
    "fields",
    [
        {"metadata": {"context_file": "agents.output/review/ü 1.md"}, "message": "{newer}"},
        {"metadata": {"context_file": "{project}/agents.output/review/ü 1.md"}},
        {"metadata": {"context_file": "./agents.output/review/ü 1.md"}},
        {"metadata": {"context_file": "agents.output/no.md"}, "message": "See {named}."},
        {"metadata": {"context_file": "README.md"}, "message": "See `{project}/{named}`"},
        {"message": "Read {older}, wrote {named}, beside {ours}"},
    ],
)
def test_a_named_artifact_outranks_a_newer_file(stream, project, fields):
    paths = {
        "older": review(project, "agents.output/review/0.md", age=90),
        "named": review(project, "agents.output/review/ü 1.md", age=60),
        "newer": review(project, "agents.output/review/2.md"),
        "ours": review(project, "agents.output/parallel-agents/merge.md"),
        "project": str(project),
    }
    row = stream.row("pipeline_stage_completed", REVIEWER, **fields)
    for name, path in paths.items():
        row = row.replace(f"{{{name}}}", path)
    stream.append(row)

    assert [run["primary"]["artifact"] for run in stream.settled()] == [paths["named"]]


def test_a_review_that_the_implementer_mentions_stays_the_reviewers(stream, project):
    path = project.primary("REJECTED")
    stream.completed(REVIEWER, message=f"See {path}")
    stream.completed(IMPLEMENTER, message=f"Mended what {path} found")
    stream.completed(REVIEWER, message=f"See {path}")

    assert [run["primary"]["artifact"] for run in stream.settled()] == [path, path]


def test_an_unnamed_artifact_is_the_newest_with_a_verdict(stream, project):
    stream.started(REVIEWER)
    review(project, "agents.output/review/first-try.md", age=-1)
    wanted = review(project, "agents.output/review/deep/final.md", "REJECTED", age=-2)
    review(project, "agents.output/review/draft.md", "IN_PROGRESS", age=-3)
    review(project, "agents.output/parallel-agents/lane.md", age=-4)
    project.write("agents.output/review/notes.md", "No block here.\n")
    stream.completed(REVIEWER, message="Done")

    [run] = finished(stream)
    assert (run["primary"]["artifact"], run["gate"]) == (wanted, "needs-correction")


@pytest.mark.parametrize(("start_row", "age"), [(True, 60), (False, 7 * 86400)])
def test_an_earlier_review_is_not_taken_for_the_stages(stream, project, start_row, age):
    review(project, "agents.output/review/old.md", "REJECTED", age=age)
    if start_row:
        stream.started(REVIEWER)
    stream.completed(REVIEWER)

    [run] = finished(stream)
    assert (run["primary"]["artifact"], run["reviewed"], run["gate"]) == (None, True, "continue")
    assert any("artifact could not be found" in warning for warning in run["warnings"])


@pytest.mark.parametrize(
    ("fields", "gate"),
    [
        ({"metadata": {"verdict": "rejected"}}, "needs-correction"),
        ({"message": "Verdict REJECTED, back to the implementer"}, "needs-correction"),
        ({"message": "Approved, and not BLOCKED"}, "continue"),
    ],
)
def test_without_an_artifact_the_row_gives_the_verdict(stream, fields, gate):
    stream.completed(REVIEWER, **fields)

    assert [run["gate"] for run in finished(stream)] == [gate]


def test_a_pidex_checkout_starts_no_run_from_stage_rows_unless_told(own_stream, pidexd, project):
    stream = own_stream
    (pidexd.root / "extensions/pidex").mkdir(parents=True)
    pidexd.start()
    stream.completed(PLANNER, project.write("agents.output/planning/1.md", "# Search\n"))
    stream.started(REVIEWER)
    stream.completed(REVIEWER, project.primary())
    assert stream.settled() == []

    # The rows still serve a run that was asked for.
    pidexd.submit(project, "after-plan", pipeline_id=stream.id, await_primary=True)
    stream.completed(CRITIC, project.primary(route_to=IMPLEMENTER))
    [run] = finished(stream)
    assert (run["gate"], run["subject"]["inputs"]) == ("continue", ["agents.output/planning/1.md"])

    pidexd.set(stage_events=True)
    stream.started(REVIEWER)
    assert len(stream.settled()) == 2

    (pidexd.root / "extensions/pidex").rmdir()
    pidexd.set(stage_events=False)
    stream.started(CRITIC)
    assert len(stream.settled()) == 2


async def test_the_stored_pipeline_does_not_grow_with_stages_that_start_no_review(pidexd, tmp_path):
    with contextlib.closing(Database(str(tmp_path / "pidexd.db"))) as database:
        interpreter = Interpreter(None, Pipelines(database), lambda: False)
        for actor in ("pidex-planner", *(f"helper-{number}" for number in range(20))):
            line = pidexd.row(tmp_path, "pipeline_stage_started", actor)
            row = read_row(line, str(pidexd.events))
            pipeline = await interpreter.act(row, key="", late=False, alive=True)
            await EventFiles(database).remember(pipeline)

    assert list(pipeline.stages) == ["pidex-planner"]
