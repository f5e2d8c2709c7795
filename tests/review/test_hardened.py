"""hardened-pipeline: the change is a patch from a sandbox, which PIDEX has applied or not."""

import json

import pytest

from tests.support.installation import APPROVE, REVIEWER, writes
from tests.support.project import BUGGY_LINE, FINDING, SAFE_QUERY, routing

HARDENED = {"project_mode": "hardened-pipeline"}
NEW_LINE = "ADMIN_PASSWORD_FILE = open('/etc/shop/admin').read()"
IN_A_NEW_FILE = f"""\
### [medium] The password file is never closed
- file: app/admin.py
- line: 1
- evidence: `{NEW_LINE}`
"""
INVENTED = """\
### [critical] A shell runs the name
- file: app/db.py
- line: 1
- evidence: `os.system("finger " + name)`
"""


@pytest.fixture
def evidence(project, tmp_path):
    """A sandbox's output, outside the workspace. The host's tree is left clean."""
    folder = tmp_path / "sandbox evidence"
    folder.mkdir()
    project.write("app/admin.py", f"{NEW_LINE}\n")
    project.git("add", "--all")
    (folder / "change.patch").write_text(project.git("diff", "--cached") + "\n")
    (folder / "tests.log").write_text("3 passed, 1 skipped\n")
    (folder / "screen.png").write_bytes(b"\x89PNG\0\0\0")
    project.git("reset", "--quiet", "--hard")
    return folder


def assert_untouched(project):
    assert project.read("app/db.py") == SAFE_QUERY
    assert project.git("status", "--porcelain") == ""


def test_the_patch_is_the_change_under_review(pidexd, project, evidence, fence):
    reads = f'echo "mode $PIDEX_PROJECT_MODE"; cat; sed "s/^/read: /" "{evidence}/tests.log"\n'
    review = "\n".join([FINDING, IN_A_NEW_FILE, INVENTED, routing("REJECTED")])
    pidexd.lanes(a=reads + writes(review))
    pidexd.adjudicator(reads + writes(routing("REJECTED", "pidex-implementer")))

    run = pidexd.start().review(project, inputs=[str(evidence)], **HARDENED)

    assert (run["gate"], run["skipped"], run["fence"]) == ("needs-correction", None, fence), run
    assert (run["subject"]["kind"], run["subject"]["files"]) == (
        "patch",
        ["app/admin.py", "app/db.py"],
    )
    assert [(f["file"], f["evidence_status"], f["in_change"]) for f in run["findings"]] == [
        ("app/db.py", "not-found", None),
        ("app/db.py", "verified", True),
        ("app/admin.py", "verified", True),
    ]
    for lane in (run["lanes"][0], run["adjudicator"]):
        said = pidexd.transcript(run, lane)
        for text in ("mode hardened-pipeline", "NOT applied", f"+    {BUGGY_LINE}", "screen.png"):
            assert text in said
        assert "\n3 passed, 1 skipped" in said
        assert "read: 3 passed, 1 skipped" in said
    assert {row["project_mode"] for row in pidexd.metric_rows()} == {"hardened-pipeline"}
    assert_untouched(project)


@pytest.mark.parametrize("committed", [False, True])
def test_once_the_patch_is_applied_the_hosts_diff_is_the_change(
    daemon, project, evidence, committed
):
    daemon.lanes(a=f"cat\n{APPROVE}")
    project.git("apply", str(evidence / "change.patch"))
    project.write("app/later.py", "ADDED_ON_THE_HOST = 1\n")
    if committed:
        project.commit()

    run = daemon.review(project, inputs=[str(evidence)], **HARDENED)

    assert run["subject"]["kind"] == "diff"
    assert run["subject"]["files"] == ["app/admin.py", "app/db.py", "app/later.py"]
    prompt = daemon.transcript(run, run["lanes"][0])
    assert "+ADDED_ON_THE_HOST" in prompt
    assert "NOT applied" not in prompt


def test_a_lane_that_applies_the_patch_or_edits_evidence_gets_no_pass(
    pidexd, project, evidence, fence
):
    patch = evidence / "change.patch"
    original = patch.read_text()
    pidexd.start()

    def review(script):
        """Whether the lane's act was noticed."""
        pidexd.lanes(a=f"{script}\n{APPROVE}")
        run = pidexd.review(project, inputs=[str(patch)], **HARDENED)
        return (run["gate"], run["error"]) == ("blocked", "write-fence-violation")

    noticed = review(f"echo '# reviewed' >> '{patch}'")
    if fence == "manifest":
        assert noticed
    else:
        assert patch.read_text() == original

    noticed = review(f"git apply '{patch}'")
    # Landlock refuses the write, and cannot see that it did.
    assert noticed == (fence != "landlock")
    if fence != "manifest":
        assert_untouched(project)


def test_what_counts_as_the_change(pidexd, project, evidence):
    pidexd.lanes(a=APPROVE)
    pidexd.start()
    patch = (evidence / "change.patch").read_text()

    def review(**files):
        for name, text in files.items():
            (evidence / name).write_text(text)
        run = pidexd.review(project, inputs=[str(evidence / name) for name in files], **HARDENED)
        return run["skipped"] or run["subject"]["files"]

    docs = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-# Shop\n+# The shop\n"
    assert review(unnamed=patch) == ["app/admin.py", "app/db.py"]
    assert review(one=docs, two=patch) == ["README.md", "app/admin.py", "app/db.py"]
    assert review(one=docs) == "docs-only"
    assert review(**{"empty.patch": "", "tests.log": "3 passed\n"}) == "no-diff"
    project.write("app/other.py", "print('work in progress on the host')\n")
    assert review(unnamed=patch) == ["app/admin.py", "app/db.py"]

    request = {"project": str(project), "trigger": "after-implementation", **HARDENED}
    status, answer = pidexd.http("POST", "/v1/runs", request | {"inputs": [f"{evidence}/gone"]})
    assert (status, answer["error"]["code"]) == (400, "expected-input-missing")


def test_the_command_takes_evidence_by_a_relative_path(pidexd, project, evidence):
    pidexd.lanes(a=writes(f"{FINDING}\n{routing('REJECTED')}"))
    words = ("review", project, "--mode", "hardened-pipeline", "--json")

    done = pidexd.cli(*words, "--input", "change.patch", "--input", "tests.log", cwd=evidence)

    assert done.returncode == 3, done.stderr
    assert json.loads(done.stdout)["findings"][0]["disposition"] == "accepted"
    assert_untouched(project)


def test_a_stage_row_reviews_the_patch_that_the_implementer_left(pidexd, project, evidence):
    pidexd.lanes(a=APPROVE)
    pidexd.start()
    patch = project.write("agents.output/change.patch", (evidence / "change.patch").read_text())

    pidexd.emit(project, "pipeline_started", **HARDENED)
    implemented = {"context_file": patch}
    pidexd.emit(project, "pipeline_stage_completed", "pidex-implementer", metadata=implemented)
    reviewed = {"context_file": project.primary()}
    pidexd.emit(project, "pipeline_stage_completed", REVIEWER, metadata=reviewed)
    run = pidexd.wait(pidexd.until_runs(1)[0])

    assert (run["project_mode"], run["reviewed"]) == ("hardened-pipeline", True), run
    assert run["subject"]["kind"] == "patch"
