"""Reviews in a real Project Sandbox, from each kind of trigger to the gate."""

import json
from pathlib import Path

import pytest

from tests.support.container import Sandbox
from tests.support.installation import APPROVE, writes
from tests.support.project import BUGGY_LINE, BUGGY_QUERY, FINDING, Project, routing
from tests.support.waiting import until

INVENTED = FINDING.replace(BUGGY_LINE, "os.system(user_supplied_command)").replace("query", "call")
REJECT = writes(f"{FINDING}\n{routing('REJECTED')}")


def statuses(run):
    return [lane["status"] for lane in run["lanes"]]


@pytest.mark.slow
@pytest.mark.parametrize("image", ["debian", "busybox"])
def test_the_diff_the_lanes_and_the_adjudicator_are_inside(pidexd, project, image):
    facts = 'echo "$(id -un) in $PWD"; cat; env\n'
    moved = FINDING.replace("app/db.py", "/workspace/app/db.py").replace("line: 2", "line: 40")
    pidexd.lanes(a=facts + writes(f"{moved}\n{routing('REJECTED')}"), b=writes(INVENTED))
    pidexd.adjudicator(facts + writes(routing("REJECTED", "pidex-implementer")))
    pidexd.environment |= {"HOST_API_KEY": "kept-on-the-host", "https_proxy": "http://on-the-host"}
    project.write("wiki/index.md", "# Index\n")
    primary = project.primary()

    with Sandbox(pidexd, project, image=image) as sandbox:
        pidexd.start()
        run = sandbox.review(primary_artifact=f"/workspace/{primary}", project_run_id="pprun-7")
        until(lambda: not sandbox.processes(), "the container to be idle")

    assert (run["gate"], run["route_to"]) == ("needs-correction", "pidex-implementer"), run
    assert (run["project"], run["fence"], run["warnings"]) == ("/workspace", "container", [])
    assert run["subject"]["files"] == ["app/db.py", "wiki/index.md"]
    assert [(f["file"], f["line"], f["evidence_status"]) for f in run["findings"]] == [
        ("app/db.py", 2, "moved"),
        ("app/db.py", 2, "not-found"),
    ]
    lanes = [*run["lanes"], run["adjudicator"]]
    assert (lanes[1]["verdict"], lanes[1]["routing_recovered"]) == ("COMPLETE", True)
    for lane in (lanes[0], lanes[2]):
        said = pidexd.transcript(run, lane)
        assert "node in /workspace" in said
        assert f"+    {BUGGY_LINE}" in said
        for fact in ("PIPELINE_CHILD=1", "ID=shop", "RUN_ID=pprun-7", "MODE=project-pipeline"):
            assert f"PIDEX_PROJECT_{fact}\n" in said
        for name in ("HOST_API_KEY", "https_proxy", "PIDEXD_ROOT", "INSTALLATION_MARK"):
            assert name not in said
    artifacts = [lane["artifact"] for lane in lanes]
    assert sandbox.archived() == sorted([primary, *artifacts, "wiki/index.md"])
    merge = (sandbox.archive / run["merge_artifact"]).read_text()
    assert merge == project.read(run["merge_artifact"])
    assert all(lane["lane_id"] in merge for lane in run["lanes"])
    fields = ("project_mode", "project_id", "project_run_id", "archive_sync_status")
    rows = pidexd.metric_rows()
    assert {tuple(map(row.get, fields)) for row in rows} == {
        ("project-pipeline", "shop", "pprun-7", "complete")
    }
    assert [row["archive_context_file"] for row in rows] == [
        str(sandbox.archive / artifact) for artifact in artifacts
    ]


@pytest.mark.slow
def test_an_image_without_git_has_all_of_its_source_reviewed(pidexd, project):
    pidexd.lanes(a=REJECT)
    with Sandbox(pidexd, project, image="bare") as sandbox:
        pidexd.start()
        run = sandbox.review()

    assert (run["gate"], run["subject"]["kind"]) == ("needs-correction", "workspace"), run
    assert run["findings"][0]["evidence_status"] == "verified"
    assert run["project_run_id"] == run["run_id"]


def test_the_command_works_without_a_daemon(pidexd, project, sandbox):
    pidexd.lanes(a=REJECT)
    project.write("agents.output/plans/1.md", "Look users up by name.\n")
    primary = project.primary()
    sandbox.hand_over()
    words = ("review", "--mode", "project-pipeline", "--project-id", "shop", "--json")

    dry = pidexd.cli(*words, "--dry-run")
    assert (dry.returncode, dry.stderr) == (0, "")
    assert json.loads(dry.stdout)["subject"]["files"] == ["app/db.py"]
    assert (project.artifacts(), sandbox.archive.exists()) == ([], False)

    done = pidexd.cli(*words, "--primary", primary, "--input", "agents.output/plans")
    run = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (3, "")
    assert run["primary"]["verdict"] == "APPROVED"
    assert run["subject"]["inputs"] == ["agents.output/plans/1.md"]
    assert run["merge_artifact"] in sandbox.archived()

    project.primary("REJECTED", "pidex-implementer")
    dry = pidexd.cli(*words, "--dry-run", "--primary", primary)
    assert json.loads(dry.stdout)["skipped"] == "primary-failed"

    missing = pidexd.cli(*words, "--input", pidexd.config / "pidexd.toml")
    assert (missing.returncode, json.loads(missing.stdout)["error"]) == (
        4,
        "expected-input-missing",
    )


def test_a_trigger_row_starts_lanes_only_after_the_primary(pidexd, project, sandbox):
    pidexd.lanes(a=APPROVE)
    pidexd.start()

    def awaiting(number):
        metadata = {"trigger": "after-implementation", "project_id": "shop", "await_primary": True}
        row = {"project_mode": "project-pipeline", "metadata": metadata}
        pidexd.emit("/srv/not-on-this-host", "parallel_trigger", **row)
        run = pidexd.until_runs(number)[-1]
        return pidexd.until(run, lambda run: run["state"] == "waiting-for-primary")

    def hand_in(run, *verdict):
        primary = {"primary_artifact": project.primary(*verdict)}
        sandbox.hand_over()
        pidexd.ok("POST", f"/v1/runs/{run['run_id']}/primary", primary)
        return pidexd.wait(run)

    rejected = hand_in(awaiting(1), "REJECTED", "pidex-implementer")
    assert (rejected["gate"], rejected["skipped"]) == ("needs-correction", "primary-failed")
    assert project.artifacts() == []

    run = awaiting(2)
    assert statuses(run) == ["queued"]
    run = hand_in(run)
    assert (run["gate"], run["route_to"], run["reviewed"]) == ("continue", "pidex-security", True)

    run = awaiting(3)
    sandbox.stop()
    assert hand_in(run)["error"] == "sandbox-unavailable"


def test_the_documented_row_starts_a_run(pidexd, project, sandbox):
    page = (Path(__file__).parents[3] / "docs/modes.md").read_text()
    [row] = [line for line in page.splitlines() if line.startswith('{"event_type"')]
    project.write("agents.output/code-review/007.md", routing("REJECTED", "pidex-implementer"))
    pidexd.lanes(a=APPROVE)
    pidexd.start()

    pidexd.append(f"{row}\n")
    run = pidexd.wait(pidexd.until_runs(1)[0])

    assert (run["project_run_id"], run["skipped"]) == ("pprun-007", "primary-failed"), run


def test_lanes_take_turns_in_a_container_but_not_between_containers(pidexd, tmp_path, sandbox):
    alone = "mkdir /tmp/busy || exit 1\n{}rm -r /tmp/busy\n" + APPROVE
    pidexd.lanes(a=alone.format(pidexd.held_until("go")), b=alone.format(""))
    pidexd.start()

    with Sandbox(pidexd, Project.with_a_bug(tmp_path / "blog"), "blog") as other:
        runs = [sandbox.submit(), other.submit()]
        for run in runs:
            assert statuses(pidexd.until_holding(run)) == ["running", "queued"]
        # Another process, which cannot see the daemon.
        apart = {**pidexd.environment, "PIDEXD_SOCKET": str(tmp_path / "none.sock")}
        command = pidexd.spawn("review", "--project-id", "shop", "--lane", "script/b", env=apart)
        runs.append(pidexd.until_runs(3)[-1])
        until(lambda: has_open(command.pid, pidexd.private / "sandboxes" / sandbox.name))
        assert statuses(pidexd.get(runs[2])) == ["queued"]
        pidexd.release("go")
        runs = [pidexd.wait(run) for run in runs]

    assert command.wait(60) == 0
    assert [statuses(run) for run in runs] == [["success"] * 2, ["success"] * 2, ["success"]]


def has_open(pid, path):
    return any(link.resolve() == path for link in Path(f"/proc/{pid}/fd").iterdir())


def test_what_stops_the_pipeline_and_what_does_not(pidexd, project, sandbox):
    pidexd.start()

    pidexd.lanes(
        broke="echo 'Insufficient Balance' >&2; exit 7", empty=': > "$PIDEX_LANE_ARTIFACT"'
    )
    run = sandbox.review(pipeline_id="p")
    assert (run["gate"], run["reviewed"]) == ("continue", False)
    assert [(lane["error"], lane["exit_code"]) for lane in run["lanes"]] == [
        ("child-pi-failed", 7),
        ("expected-output-missing", 0),
    ]
    assert run["lanes"][0]["message"] == "Insufficient Balance"
    assert project.artifacts() == []

    pidexd.lanes(link='ln -s /etc/passwd "$PIDEX_LANE_ARTIFACT"', fine=APPROVE)
    pidexd.adjudicator(writes("No routing here."))
    run = sandbox.review()
    assert "not a regular file" in run["lanes"][0]["message"]
    assert (run["gate"], run["error"]) == ("blocked", "parallel-adjudication-failed")

    pidexd.lanes(stray=APPROVE + "echo '# mine' >> app/db.py; exit 1", fine=APPROVE)
    run = sandbox.review()
    assert (run["gate"], run["error"]) == ("blocked", "write-fence-violation")
    assert run["lanes"][0]["fence"]["violations"] == [{"path": "app/db.py", "change": "modified"}]
    assert (statuses(run), run["adjudicator"]) == (["failed", "skipped"], None)
    assert project.read("app/db.py") == BUGGY_QUERY + "# mine\n"

    pidexd.set(**{"limits.manifest_files": 5})
    run = sandbox.review()
    assert (run["gate"], run["error"]) == ("blocked", "write-fence-manifest-failed")
    assert "limits.manifest_files" in run["message"]
    assert statuses(run) == ["failed", "skipped"]


def test_what_a_lane_wrote_in_violation_is_never_archived(pidexd, project, sandbox):
    for name in ("log", "gone", "cut"):
        project.write(f"wiki/{name}.md", f"{name} one\n{name} two\n")
    pidexd.lanes(a=APPROVE)
    pidexd.start()
    stray = pidexd.script(
        "stray",
        "echo planted >> wiki/log.md; rm wiki/gone.md; echo 'cut one' > wiki/cut.md\n"
        "echo planted > wiki/new.md; echo planted > agents.output/verdict.md\n"
        'echo planted > "$PIDEX_LANE_ARTIFACT"',
    )

    def archived_texts():
        return {path: (sandbox.archive / path).read_text() for path in sandbox.archived()}

    sandbox.review()
    clean = archived_texts()
    run = sandbox.review(lanes=[stray])
    assert run["lanes"][0]["fence"]["violation_count"] == 5
    assert archived_texts() == clean
    assert "wiki/new.md (written-in-violation)" in run["warnings"][0]

    pidexd.stop()
    pidexd.start()
    project.write("wiki/log.md", project.read("wiki/log.md") + "a later entry\n")
    project.write("wiki/cut.md", "cut one\ncut two\ncut three\n")
    project.write("wiki/new.md", "written by its owner\n")
    run = sandbox.review()
    later = archived_texts()
    assert run["gate"] == "continue"
    assert not any("planted" in text for text in later.values())
    assert [later[f"wiki/{name}.md"] for name in ("log", "gone", "cut", "new")] == [
        clean["wiki/log.md"],
        clean["wiki/gone.md"],
        "cut one\ncut two\ncut three\n",
        "written by its owner\n",
    ]


def test_an_artifact_is_redacted_in_the_container_and_then_archived(pidexd, sandbox):
    token = f"ghp_{'aB3' * 12}"
    pidexd.lanes(leaky=writes(f'NO_FINDINGS\n{token}\npassword = "hunter2-hunter2"\n{routing()}'))
    pidexd.start()

    [lane] = sandbox.review()["lanes"]

    assert 'ghp_…3aB3\npassword = "[redacted]"' in (sandbox.archive / lane["artifact"]).read_text()


def test_an_archive_that_fails_is_reported_and_leaves_the_gate_alone(pidexd, sandbox):
    pidexd.lanes(odd=writes(f"#!/bin/sh\nNO_FINDINGS\n{routing()}"))
    pidexd.start()

    run = sandbox.review()
    [lane] = run["lanes"]
    assert (lane["archive_sync_status"], lane["archive_context_file"]) == ("failed", None)
    assert run["warnings"] == [f"the archive left out 1 path: {lane['artifact']} (script)"]
    assert (run["gate"], run["adjudicator"]["archive_sync_status"]) == ("continue", "complete")

    sandbox.archive.rename(sandbox.archive.with_name("moved"))
    sandbox.archive.write_text("in the way")
    run = sandbox.review()
    assert (run["gate"], run["adjudicator"]["archive_sync_status"]) == ("continue", "failed")
    assert run["warnings"][0].startswith("the archive was not updated: cannot write")


@pytest.mark.slow
def test_a_linter_is_compared_with_the_base_inside(pidexd, project):
    command = ["sh", "-c", "grep -Hn 'def \\|+ name' app/db.py | cut -c1-30"]
    pidexd.set(**{"runners.lint.command": command, "runners.lint.kind": "linter"})

    with Sandbox(pidexd, project) as sandbox:
        pidexd.start()
        run = sandbox.review(lanes=["lint"])

    assert ([finding["line"] for finding in run["findings"]], run["warnings"]) == ([2], [])


@pytest.mark.slow
def test_what_is_staged_is_pinned_and_checked_out_inside(pidexd, project):
    project.git("add", "app")
    project.write("app/db.py", "unstaged\n")
    pidexd.lanes(a=f"cat app/db.py; git diff --cached --name-only\n{REJECT}")

    with Sandbox(pidexd, project) as sandbox:
        pidexd.start()
        run = sandbox.review(staged=True)

    assert pidexd.transcript(run, run["lanes"][0]).startswith(f"{BUGGY_QUERY}app/db.py\n")
    assert (run["gate"], run["findings"][0]["evidence_status"]) == ("needs-correction", "verified")
    assert not list(pidexd.folder.rglob("*.pack"))
