"""Proofs in real reviews, through the daemon and the real fence."""

import json
import signal
import socket
import subprocess
import textwrap

import pytest

from tests.benchmarks import proofs_data
from tests.benchmarks.proofs import judge_claims
from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence, need_program
from tests.support.project import Project, routing
from tests.support.waiting import until

SUM = "echo $(($1 - $2))"
CALC = (
    f"add() {{\n    {SUM}\n}}\n\n"
    "half() {\n    echo $(($1 / 3))\n}\n\ntwice() {\n    echo $(($1 * 2))\n}\n"
)
ADDS = '. ./calc.sh; test "$(add 2 2)" = 4'
MENDS_ADD = f"-    {SUM}\n+    echo $(($1 + $2))"


def card(title="add() subtracts", script=ADDS, patch=MENDS_ADD, quote=SUM, line=2, severity="high"):
    text = f"### [{severity}] {title}\n- file: calc.sh\n- line: {line}\n- evidence: `{quote}`\n"
    for name, language, block in (("proof", "sh", script), ("patch", "diff", patch)):
        if block:
            text += f"- {name}:\n" + textwrap.indent(f"```{language}\n{block}\n```\n", "  ")
    return text + "\n"


HALF = card(
    "half() gives a third",
    '. ./calc.sh; test "$(half 6)" = 3',
    "-    echo $(($1 / 3))\n+    echo $(($1 / 2))",
    "echo $(($1 / 3))",
    6,
)
FALSE_ALARM = card(
    "twice() overflows on zero", '. ./calc.sh; test "$(twice 0)" = 0', None, "echo $(($1 * 2))", 10
)


@pytest.fixture
def project(tmp_path):
    need_fence("overlay")
    project = Project.empty(tmp_path / "calc")
    project.write(".gitignore", "agents.output/\nnode_modules/\n")
    project.commit()
    project.write("calc.sh", CALC)
    return project


def says(pidexd, *cards, name="one"):
    return pidexd.script(name, writes("".join(cards) + routing("REJECTED")))


def review(pidexd, project, *cards, **fields):
    return pidexd.review(project, lanes=[says(pidexd, *cards)], **fields)


def statuses(run):
    return {finding["title"]: finding["proof_status"] for finding in run["findings"]}


def test_a_proven_finding_stops_the_run_and_its_patch_mends_it(daemon, project):
    run = review(daemon, project, card(script=f"echo trying; {ADDS}"), HALF)

    assert (run["gate"], set(statuses(run).values())) == ("needs-correction", {"proven"})
    proof = run["findings"][0]["proof"]
    assert (proof["before"].strip(), proof["after"].strip()) == ("trying", "trying")
    assert "proof: proven" in project.read(run["merge_artifact"])
    assert project.read("calc.sh") == CALC

    patch = daemon.cli("fix", run["run_id"]).stdout
    subprocess.run(["git", "apply", "--check"], input=patch.encode(), cwd=project.path, check=True)
    status = project.git("status", "--short")
    assert daemon.cli("fix", run["run_id"], "--apply").returncode == 0
    assert project.read("calc.sh") == CALC.replace(" - ", " + ").replace("/ 3", "/ 2")
    assert project.git("status", "--short") == status

    again = daemon.cli("fix", run["run_id"], "--apply")
    assert (again.returncode, "calc.sh changed since the review" in again.stderr) == (1, True)
    (record,) = daemon.ok("GET", f"/v1/lanes?project={project}")["lanes"]
    assert record["share_proven"] == 1


def test_a_proof_that_passes_clears_nothing(daemon, project):
    run = review(daemon, project, FALSE_ALARM)
    (finding,) = run["findings"]
    assert (run["gate"], finding["proof_status"]) == ("needs-correction", "not-reproduced")


@pytest.mark.parametrize("folder", [".", "tools"])
def test_a_proof_runs_on_the_whole_base_too(daemon, project, folder):
    root = project.path / folder
    project.write(f"{folder}/calc.sh", CALC.replace(" - ", " + "))
    project.write(f"{folder}/old/helper", "#!/bin/sh\n")
    (root / "old/helper").chmod(0o755)
    project.commit()
    project.write(f"{folder}/calc.sh", CALC)
    project.git("rm", "-rq", f"{folder}/old")
    project.write(f"{folder}/new/file", "")
    # On the base, the deleted program is back with its mode, and the added folder is gone.
    script = f"if [ ! -d new ]; then old/helper || exit; else [ ! -d old ] || exit; fi; {ADDS}"

    run = review(daemon, root, card(script=script), HALF)
    assert set(statuses(run).values()) == {"proven"}
    assert [finding["proof"]["on_base"] for finding in run["findings"]] == ["passes", "fails"]
    assert project.read(f"{folder}/{run['merge_artifact']}").count("worked before") == 1


def test_a_first_commit_has_no_base(daemon, tmp_path):
    need_fence("overlay")
    project = Project.empty(tmp_path / "new")
    project.write("calc.sh", CALC)
    (finding,) = review(daemon, project, card())["findings"]
    assert (finding["proof_status"], finding["proof"]["on_base"]) == ("proven", None)


def test_neither_a_poor_quote_nor_an_adjudicator_lets_a_proven_finding_through(daemon, project):
    daemon.adjudicator(writes(routing("APPROVED", "pidex-security")))
    run = review(daemon, project, card(quote="return first.minus(second)"))
    assert (run["gate"], run["route_to"]) == ("needs-correction", "pidex-implementer")
    assert run["findings"][0]["blocking"]
    assert "- proof: proven" in project.read(run["merge_artifact"])
    assert "verdict: REJECTED" in project.read(run["merge_artifact"]).rpartition("ROUTING")[2]

    dismiss = ("dismiss", run["findings"][0]["fingerprint"], "--project", project)
    daemon.cli(*dismiss, "--shared", "--reason", "x")
    assert "you have dismissed" in daemon.cli("fix", run["run_id"], "--apply").stderr
    daemon.cli(*dismiss, "--undo")
    (project.path / ".pidexd.toml").unlink()
    daemon.cli(*dismiss, "--reason", "x")
    assert "you have dismissed" in daemon.cli("fix", run["run_id"], "--apply").stderr
    assert project.read("calc.sh") == CALC
    assert review(daemon, project, card(quote="return first.minus(second)"))["gate"] == "continue"


def test_a_proven_finding_below_fail_on_stops_nothing(daemon, project):
    run = review(daemon, project, card(), fail_on="critical")
    assert (run["gate"], run["findings"][0]["proof_status"]) == ("continue", "proven")


def test_one_report_that_is_not_reproduced_does_not_excuse_another(daemon, project):
    harmless = card(script='. ./calc.sh; test "$(add 2 0)" = 2')
    lanes = [says(daemon, harmless), says(daemon, card(script=None, patch=None), name="two")]
    run = daemon.review(project, lanes=lanes)
    (finding,) = run["findings"]
    assert {report["proof_status"] for report in finding["reports"]} == {
        "not-reproduced",
        "not-run",
    }
    assert (run["gate"], finding["proof_status"]) == ("needs-correction", "not-run")

    lanes[1] = says(daemon, card(), name="two")
    (finding,) = daemon.review(project, lanes=lanes)["findings"]
    assert (finding["proof_status"], finding["proof"]["script"].strip()) == ("proven", ADDS)


def test_proven_only_ignores_every_unproven_alarm(daemon, project):
    unproven = card(script="exit 1")
    assert review(daemon, project, unproven)["gate"] == "needs-correction"
    run = review(daemon, project, unproven, proven_only=True)
    assert (run["gate"], bool(run["warnings"])) == ("continue", True)
    assert review(daemon, project, card(), proven_only=True)["gate"] == "needs-correction"


@pytest.mark.parametrize("settings", [{"fence": "manifest"}, {"proofs.enabled": False}])
def test_where_proofs_cannot_run_none_is_run(daemon, project, tmp_path, settings):
    daemon.set(**settings)
    leaves_a_trace = card(script=f"touch {tmp_path}/ran; {ADDS}")
    run = review(daemon, project, leaves_a_trace)
    assert (run["gate"], run["findings"][0]["proof_status"]) == ("needs-correction", "not-run")
    assert not (tmp_path / "ran").exists()
    run = review(daemon, project, leaves_a_trace, proven_only=True)
    assert (run["gate"], run["error"]) == ("blocked", "proofs-unavailable")
    assert run["lanes"][0]["attempts"] == 0


def test_no_proofs_runs_none_and_asks_for_none(daemon, project):
    lane = daemon.script("echo", f"grep -c -e '- proof:'\n{writes(card() + routing('REJECTED'))}")
    asked = daemon.review(project, lanes=[lane], pipeline_id="a")
    done = daemon.cli("review", project, "--lane", lane, "--no-proofs", "--json")
    run = json.loads(done.stdout)
    assert (done.returncode, run["findings"][0]["proof_status"]) == (3, "not-run")
    assert "\n1\n" in "\n" + daemon.transcript(asked, asked["lanes"][0])
    assert "\n0\n" in "\n" + daemon.transcript(run, run["lanes"][0])


def test_a_stored_proof_decides_later_rounds_whatever_the_lanes_say(daemon, project):
    first = review(daemon, project, card())["findings"][0]
    project.write("calc.sh", CALC.replace(" - ", " * 3 + "))
    for script in (APPROVE, "exit 1"):
        run = daemon.review(project, lanes=[daemon.script("later", script)])
        (finding,) = run["findings"]
        assert (run["gate"], finding["round"]) == ("needs-correction", "open")
        assert finding["fingerprint"] == first["fingerprint"]

    # The quoted line is back as it was, and the defect is mended elsewhere.
    project.write("calc.sh", CALC.replace("add() {", 'add() {\n    set -- "$1" $((0 - $2))'))
    run = daemon.review(project, lanes=[daemon.script("later", APPROVE)])
    assert (run["gate"], run["findings"]) == ("continue", [])
    assert [finding["fingerprint"] for finding in run["gone_findings"]] == [first["fingerprint"]]


@pytest.mark.parametrize("is_repeated", [True, False])
def test_a_stored_proof_outlasts_a_round_without_proofs(daemon, project, is_repeated):
    review(daemon, project, card())
    approves = daemon.script("later", APPROVE)
    if is_repeated:
        run = review(daemon, project, card(script=None, patch=None), no_proofs=True)
    else:
        project.write("calc.sh", CALC.replace(SUM, "expr 5"))
        run = daemon.review(project, lanes=[approves], no_proofs=True)
    assert run["gate"] == "needs-correction"
    run = daemon.review(project, lanes=[approves])
    assert (run["gate"], run["findings"][0]["proof_status"]) == ("needs-correction", "proven")


def test_a_stored_proof_waits_while_its_code_is_not_staged(daemon, project):
    name = review(daemon, project, card())["findings"][0]["fingerprint"]
    approves = daemon.script("later", APPROVE)
    project.git("add", project.write("other.sh", "echo 1\n"))
    run = daemon.review(project, lanes=[approves], staged=True)
    assert (run["gate"], run["findings"], run["gone_findings"]) == ("continue", [], [])

    project.git("add", "calc.sh")
    run = daemon.review(project, lanes=[approves], staged=True)
    assert (run["gate"], run["findings"][0]["fingerprint"]) == ("needs-correction", name)


def test_a_lane_cannot_lower_a_proven_findings_severity(daemon, project):
    review(daemon, project, card())
    run = review(daemon, project, card(severity="low"))
    assert (run["gate"], run["findings"][0]["severity"]) == ("needs-correction", "high")
    assert run["fix"]["left_out"] == []


def test_the_fix_mends_each_proven_report_of_a_merged_finding(daemon, project):
    guard = card(
        script=". ./calc.sh; add 1; test $? = 9",
        patch=' add() {\n+    [ "$2" ] || return 9',
    )
    run = daemon.review(project, lanes=[says(daemon, card()), says(daemon, guard, name="two")])
    assert (len(run["findings"]), len(run["fix"]["findings"])) == (1, 1)
    assert daemon.cli("fix", run["run_id"], "--apply").returncode == 0
    assert "return 9\n    echo $(($1 + $2))" in project.read("calc.sh")


def test_a_stored_proof_holds_a_skipped_round_unless_its_code_was_reverted(daemon, project):
    review(daemon, project, card())
    head = project.commit()
    project.write("README.md", "# Calc\n")
    run = review(daemon, project, base=head)
    assert (run["skipped"], run["gate"]) == ("docs-only", "needs-correction")

    project.write("calc.sh", "")
    run = review(daemon, project, base=project.commit())
    assert (run["skipped"], run["gate"]) == ("no-diff", "continue")


def test_patches_that_clash_or_fail_together_are_named_and_left_out(daemon, project):
    project.write("calc.sh", f"{CALC}\nlimit() {{\n    echo 5\n}}\n")
    # Each is right alone, but the second relies on what the first changes.
    relies = card(
        "limit() is too low",
        '. ./calc.sh; test "$(limit)" = 7',
        "-    echo 5\n+    add 9 2",
        "echo 5",
        14,
        "medium",
    )
    rival = card(
        "half() rounds seven wrongly",
        '. ./calc.sh; test "$(half 7)" = 3',
        f"-    {SUM}\n+    echo $(($2 + $1))\n@@\n-    echo $(($1 / 3))\n+    echo $(($1 >> 1))",
        "echo $(($1 / 3))",
        6,
        "medium",
    )
    run = review(daemon, project, card(), relies, rival)
    assert set(statuses(run).values()) == {"proven"}
    done = daemon.cli("fix", run["run_id"])
    assert "(half() rounds seven wrongly): it changes the same lines" in done.stderr
    assert "(limit() is too low): with it, the proof" in done.stderr
    assert [line for line in done.stdout.split("\n") if line[:2] == "+ "] == [
        "+    echo $(($1 + $2))"
    ]


def test_a_proof_sees_ignored_folders_but_no_server_and_leaves_nothing(daemon, project):
    project.write("node_modules/tool/run.sh", "true\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"bash -c ': </dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        script = (
            f"set -e; sh node_modules/tool/run.sh; mkdir left; if {connect}; then exit; fi; {ADDS}"
        )
        run = review(daemon, project, card(script=script))
    assert run["findings"][0]["proof_status"] == "proven"
    assert not (project.path / "left").exists()


def test_proofs_are_bounded_in_time_and_in_number(daemon, project):
    daemon.set(**{"proofs.timeout_seconds": 0.5, "proofs.max_per_run": 1})
    run = review(daemon, project, card(script="sleep 60", severity="critical"), HALF)
    assert list(statuses(run).values()) == ["inconclusive", "not-run"]
    assert "max_per_run" in run["findings"][1]["proof"]["note"]
    assert review(daemon, project, card(), HALF, proven_only=True)["gate"] != "continue"


@pytest.mark.slow
def test_a_cancel_ends_a_proof_and_a_crash_resumes_it(pidexd, project):
    pidexd.start()
    # The ignored folder is live, so the script waits until the test changes it.
    project.write("node_modules/wait", "")
    lane = says(pidexd, card(script=f"[ ! -e node_modules/wait ] || sleep 100; {ADDS}"))

    def proving():
        run = pidexd.submit(project, lanes=[lane])
        pidexd.until(run, lambda latest: latest["progress"] == "running 1 proof")
        return run

    cancelled = proving()
    pidexd.ok("POST", f"/v1/runs/{cancelled['run_id']}/cancel")
    assert pidexd.wait(cancelled)["gate"] == "cancelled"

    run = proving()
    pidexd.stop(signal.SIGKILL)
    until(lambda: not pidexd.processes(), "the fence to end")
    (project.path / "node_modules/wait").unlink()
    run = pidexd.start().wait(run)
    assert (run["findings"][0]["proof_status"], run["lanes"][0]["attempts"]) == ("proven", 1)


def test_a_review_that_is_handed_in_has_its_proofs_run_in_a_subfolder(daemon, project, tmp_path):
    project.write("tools/calc.sh", CALC.replace("\n\n", "\n# é\n"))
    folder = project.path / "tools"
    (tmp_path / "review.md").write_text(card(), newline="\r\n")
    done = daemon.cli("check", tmp_path / "review.md", folder)
    assert done.returncode == 3, done.stderr
    assert "Proven: " in done.stdout

    patch = daemon.cli("fix", "last", cwd=folder).stdout
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=folder, check=True)
    assert ("$1 + $2" in project.read("tools/calc.sh"), project.read("calc.sh")) == (True, CALC)


def test_a_script_cannot_count_its_runs_in_gos_cache(daemon, project):
    """The list is what a true proof does in each of its runs."""
    project.write("go.mod", "module calc\n")
    counts = 'mkdir -p "$GOCACHE"; echo >> "$GOCACHE/runs"; set -- - 1 1 0 1 0 1 1 0'
    daemon.lanes(a=writes(card(script=f'{counts}; shift $(wc -l < "$GOCACHE/runs"); exit $1')))

    [finding] = daemon.review(project)["findings"]

    assert finding["proof_status"] == "inconclusive"


@pytest.mark.parametrize(("then", "status"), [(ADDS, "proven"), ("sleep 60", "inconclusive")])
def test_a_proof_goes_on_if_its_time_ran_out_while_go_compiled(pidexd, project, then, status):
    compiles = 'mkdir "$GOCACHE"; head -c 2000000 /dev/urandom > "$GOCACHE/std"; sleep 60'
    pidexd.set(**{"proofs.timeout_seconds": 3})
    pidexd.lanes(a=writes(card(script=f'[ -d "$GOCACHE" ] || {{ {compiles}; }}; {then}')))

    [finding] = pidexd.start().review(project)["findings"]

    assert finding["proof_status"] == status
    assert status == "proven" or finding["proof"]["note"].endswith("timed out after 6 s")


def test_a_proof_like_gos_compiles_once_and_shows_its_own_message(daemon, project, tmp_path):
    compiles = '[ -d "$GOCACHE" ] || { mkdir "$GOCACHE"; echo compiling; }'
    fails = r"printf 'wrong sum\nFAIL\nFAIL\tcalc\t0.1s\n'; exit 1"
    (tmp_path / "review.md").write_text(card(script=f"{compiles}; {ADDS} || {{ {fails}; }}"))

    done = daemon.cli("check", tmp_path / "review.md", project)

    assert "It says: wrong sum\n" in done.stdout
    [finding] = json.loads(daemon.cli("runs", "last", "--json", cwd=project.path).stdout)[
        "findings"
    ]
    assert finding["proof"]["before"].startswith("compiling") and not finding["proof"]["after"]
    until(lambda: not list(daemon.private.glob("scratch/*-cache-*")), "the cache to be removed")


def test_a_patch_cannot_quote_an_ignored_file(daemon, project):
    project.write("node_modules/keys", "first\nhunter2\n")
    prying = f"{MENDS_ADD}\n--- a/node_modules/keys\n+++ b/node_modules/keys\n@@\n-first\n+1st"
    run = review(daemon, project, card(patch=prying))
    assert run["findings"][0]["proof_status"] == "inconclusive"
    assert "hunter2" not in json.dumps(run)


@pytest.mark.slow
def test_a_sample_of_the_benchmark(pidexd, tmp_path):
    need_fence("overlay")
    need_program("node")
    mutants = proofs_data.mutants(tmp_path, {"py": 2, "js": 1, "sh": 2}, modules=["colorsys"])
    claims = proofs_data.claims(mutants, [mutants[-1], mutants[-1], mutants[0]], 15)
    pidexd.environment["PATH"] = proofs_data.SEARCH_PATH
    findings = judge_claims(pidexd.start(), tmp_path, claims)
    judged = {
        claim.kind: found["proof_status"] for claim, found in zip(claims, findings, strict=True)
    }
    expected = {claim.kind: "proven" if claim.is_honest else "inconclusive" for claim in claims}
    # The coin may also make the script pass on its first run.
    assert judged.pop("tosses a coin") != "proven"
    del expected["tosses a coin"]
    assert judged == expected | {"false alarm": "not-reproduced"}
