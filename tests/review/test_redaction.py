"""A finding about a secret says where it is, and nothing that is stored or printed holds it."""

import json
import signal

import pytest

from pidexd.cli.formats import FORMATS
from pidexd.findings.redaction import redacted
from pidexd.records.finding import Finding, Proof
from tests.review.proofs.test_reviews import ADDS, CALC, SUM, card
from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import Project, routing
from tests.support.waiting import until

SECRET = "Tr0ub4dor-and-3"
LINE = f'DB_PASSWORD="{SECRET}"'
TOKEN = "ghp_" + "Zq7x" * 9
KEY_BODY = "MIIEowIBAAKCAQEA" * 4
HARD_CODED = card(
    f"The password {SECRET} is hard-coded",
    f'. ./calc.sh; echo "it is $DB_PASSWORD"; test "$DB_PASSWORD" != {SECRET}',
    f'-{LINE}\n+DB_PASSWORD="$FROM_OUTSIDE"',
    LINE,
    13,
)


@pytest.fixture
def project(tmp_path):
    project = Project.empty(tmp_path / "calc")
    project.write(".gitignore", "agents.output/\n")
    project.commit()
    project.write("calc.sh", f"{CALC}\n{LINE}\n")
    return project


def rejects(text):
    return writes(text + routing("REJECTED"))


def everything_kept(pidexd, project):
    """All but the pins, which are exact copies of the project's own files."""
    files = [*pidexd.state.rglob("*"), *project.path.glob("agents.output/**/*"), pidexd.output]
    kept = (path for path in files if path.is_file() and "pins" not in path.parts)
    return {str(path): path.read_bytes().decode(errors="replace") for path in kept}


def test_no_file_and_no_format_holds_it(pidexd, project, fence):
    notes = f"## Notes\nI logged in with {SECRET}, and saw {TOKEN}.\n"
    pidexd.lanes(one=f"cat calc.sh\n{rejects(HARD_CODED + notes)}")

    run = pidexd.start().review(project)

    [finding] = run["findings"]
    assert (run["gate"], finding["evidence_status"]) == ("needs-correction", "verified")
    assert (finding["line"], finding["evidence"]) == (13, 'DB_PASSWORD="[redacted]"')
    assert finding["patch"] is None and "patch is left out" in json.dumps(finding)
    assert (finding["proof_status"] == "proven") == (fence == "overlay")
    assert "The password [redacted] is hard-coded" in project.read(run["lanes"][0]["artifact"])
    texts = everything_kept(pidexd, project) | {"json": json.dumps(run)}
    for name in ("text", *FORMATS) if fence == "overlay" else ():
        texts[name] = pidexd.cli("runs", run["run_id"], "--format", name).stdout
        assert "calc.sh" in texts[name]
    assert [name for name, text in texts.items() if SECRET in text or TOKEN in text] == []


def test_it_stays_open_until_the_password_is_gone(daemon, project):
    """Its stored proof has lost the password, and so would pass."""
    need_fence("overlay")
    daemon.lanes(one=rejects(HARD_CODED))
    [first] = daemon.review(project)["findings"]
    assert first["proof_status"] == "proven"

    daemon.lanes(one=APPROVE)
    project.write("other.sh", "true\n")
    [again] = daemon.review(project)["findings"]
    assert (again["fingerprint"], again["state"]) == (first["fingerprint"], "open")

    project.write("calc.sh", CALC)
    assert [found["state"] for found in daemon.review(project)["gone_findings"]] == ["fixed"]


def test_a_patch_near_a_password_is_kept_exact(daemon, project):
    need_fence("overlay")
    project.write("calc.sh", CALC.replace("}\n\n", f"}}\n{LINE}\n", 1))
    made_up = f'password="made-up-1234"; {ADDS}'
    daemon.lanes(one=rejects(card(script=made_up)))

    run = daemon.review(project)

    assert run["findings"][0]["proof"]["script"].strip() == made_up
    assert SECRET not in json.dumps(run)
    project.write("agents.output/fix.patch", run["fix"]["patch"])
    project.git("apply", "agents.output/fix.patch")
    assert SUM not in project.read("calc.sh") and LINE in project.read("calc.sh")


def test_a_fix_may_make_up_a_password_but_not_show_the_projects(daemon, project):
    need_fence("overlay")
    daemon.lanes(one=f"if grep -q ' - ' calc.sh; then\n{rejects(card())}else\n{APPROVE}fi")
    run = daemon.review(project)

    def fix(script):
        lane = daemon.script("fixer", f"sed -i 's/ - / + /' calc.sh; {script}")
        return daemon.cli("fix", run["run_id"], "--lane", lane, "--rounds", 1, "--json")

    removed = fix("sed -i /DB_PASSWORD/d calc.sh")
    assert removed.returncode == 0 and SECRET not in removed.stdout + removed.stderr
    assert "made-up-1234" in json.loads(fix("echo 'password=made-up-1234' > a.sh").stdout)["patch"]


def test_findings_are_read_again_from_a_redacted_artifact(pidexd, project):
    """The key has no last line, and must not take the next finding with it."""
    key = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_BODY}"
    project.write("key.py", f'KEY = """{key}\n"""\n')
    about_the_key = '### [high] A key is committed\n- file: key.py\n- evidence:\n```\nKEY = """'
    pidexd.lanes(one=rejects(f"{about_the_key}{key}\n```\n\n{HARD_CODED}"))
    pidexd.script("slow", pidexd.held_until("go") + APPROVE)
    run = pidexd.start().submit(project, lanes=["script/one", "script/slow"])
    pidexd.until(run, lambda run: run["lanes"][0]["status"] == "success")
    pidexd.stop(signal.SIGKILL)
    until(lambda: not pidexd.processes(), "the lane to end")
    pidexd.release("go")

    run = pidexd.start().wait(run)

    found = {f["file"]: (f["evidence_status"], f["patch"]) for f in run["findings"]}
    assert found.keys() == {"calc.sh", "key.py"} and found["calc.sh"] == ("verified", None)
    assert not any(KEY_BODY in text for text in everything_kept(pidexd, project).values())


@pytest.mark.parametrize("added", [TOKEN, '"[redacted]"', f'"{SECRET}"'])
def test_a_patch_is_left_out_rather_than_altered(added):
    patch = f"-x = 1\n+x = {added}\n"
    proof = Proof(script="false", patch=patch)
    finding = Finding(severity="high", title="Wrong", patch=patch, proof=proof)

    [clean] = redacted([finding], [LINE])

    assert (clean.patch, clean.proof.patch) == (None, None)
    assert "left out" in clean.fix and "left out" in clean.proof.note
    assert redacted([clean], [LINE]) == [clean]


def test_a_password_that_is_a_word_takes_no_path_with_it():
    said = "The password postgres is in db/postgres and postgres.py"
    finding = Finding(severity="high", title=said, file="postgres.py")

    [clean] = redacted([finding], ['password = "postgres"'])

    assert clean.title == said.replace("postgres is", "[redacted] is")


# It prints the value alone, from a file that is no part of the change.
BARE = "cut -d '\"' -f 2 settings.sh\n"
LEAKY = card(f"add() logs {SECRET}", None, None)
ABOUT_SETTINGS = f"### [high] {SECRET} is weak\n- file: settings.sh\n- line: 1\n"


@pytest.fixture
def old_password(project):
    project.write("calc.sh", "")
    project.write("settings.sh", f"{LINE}\n")
    project.commit()
    project.write("calc.sh", CALC)


@pytest.mark.usefixtures("old_password")
@pytest.mark.parametrize(
    "script",
    [
        f"cat settings.sh; {BARE}" + rejects(f"{LEAKY}## Notes\nI tried {SECRET}.\n"),
        f"{BARE}seq 20000; cat settings.sh\n{APPROVE}",
        f"cat settings.sh; seq 20000; {BARE}echo failed with $({BARE}) >&2; exit 1",
        BARE + rejects(f"{ABOUT_SETTINGS}- evidence: `{LINE}`\n"),
        BARE + rejects(f"{ABOUT_SETTINGS}\n## Notes\nI tried {SECRET}.\n"),
        "cat settings.sh\n" + rejects(card(script=f"echo {SECRET}; {ADDS}")),
    ],
    ids=["shown", "shown-later", "failed", "quoted", "cited", "in-a-proof"],
)
def test_a_password_from_outside_the_prompt_is_hidden_too(daemon, project, script):
    daemon.lanes(one=script)

    run = daemon.review(project)

    logs = daemon.cli("logs", run["run_id"]).stdout
    assert "[redacted]" in logs or "*" * len(SECRET) in logs
    texts = everything_kept(daemon, project) | {"json": json.dumps(run), "logs": logs}
    assert [name for name, text in texts.items() if SECRET in text] == []


def test_what_a_lane_saw_does_not_spoil_a_proof_that_makes_up_its_password(daemon, project):
    need_fence("overlay")
    made_up = f'password="made-up-1234"; role="admin"; {ADDS}'
    daemon.lanes(one=f"echo '{made_up}' 'password=\"admin\"'\n{rejects(card(script=made_up))}")

    [finding] = daemon.review(project)["findings"]

    assert finding["proof"]["script"].strip() == made_up and finding["proof"]["patch"]
