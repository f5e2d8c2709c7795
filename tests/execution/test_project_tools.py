"""A lane and its proof get the project's own tools, and test the subject and no other copy."""

import json
import subprocess
import sys
import time

import pytest

from tests.execution.isolation.test_proofs import prove
from tests.execution.rig import under
from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import Project, routing

ASK = "python -Bc 'import shop; print(shop.NAME)'"
FINDER = """import sys
from importlib.util import spec_from_file_location
MAPPING = {'shop': %r}
class Finder:
    def find_spec(name, *_):
        if name in MAPPING:
            return spec_from_file_location(name, MAPPING[name] + '/__init__.py')
sys.meta_path.append(Finder)
"""


def install_editable(project, seen_at=None, *, by_finder=False):
    """In either of the two ways in which installers do it."""
    root = seen_at or project.path
    project.write(".gitignore", ".venv/\nbuild/\nagents.output/\n")
    project.write("src/shop/__init__.py", "NAME = 'committed'\n")
    venv = [sys.executable, "-m", "venv", "--without-pip", project.path / ".venv"]
    subprocess.run(venv, check=True)
    [packages] = project.path.glob(".venv/lib/*/site-packages")
    (packages / "__editable___shop_finder.py").write_text(FINDER % f"{root}/src/shop")
    line = "import __editable___shop_finder" if by_finder else f"{root}/src"
    (packages / "shop.pth").write_text(f"{line}\n")
    (packages / "shop-1.dist-info").mkdir()
    record = {"url": root.as_uri(), "dir_info": {"editable": True}}
    (packages / "shop-1.dist-info/direct_url.json").write_text(json.dumps(record))


async def test_a_lane_has_the_projects_tools_but_keeps_its_own_program(rig):
    for path in (".venv/bin/python", ".venv/bin/sh", "node_modules/.bin/own-tool"):
        rig.project.write(path, f"#!/bin/sh\necho {path}\n")
        (rig.project.path / path).chmod(0o755)

    await rig.run("python; own-tool")

    assert rig.transcript().startswith(".venv/bin/python\nnode_modules/.bin/own-tool\n")


@under("overlay")
@pytest.mark.parametrize("by_finder", [False, True])
async def test_an_editable_install_follows_a_lane_into_its_scratch_copy(rig, by_finder):
    install_editable(rig.project, by_finder=by_finder)
    edit = """cd $PIDEX_LANE_SCRATCH; echo 'NAME = "edited"' > src/shop/__init__.py"""
    elsewhere = '''python -c "import subprocess; subprocess.run('cd /; ' + input(), shell=True)"'''

    script = f"({edit}; {ASK}; {elsewhere} <<'END'\n{ASK}\nEND\n); {ASK}"
    await rig.run(script, scratch_copy=True)

    assert rig.transcript().startswith("edited\nedited\ncommitted\n")


@under("overlay")
async def test_an_install_that_was_made_through_a_link_is_found_by_a_proof(rig):
    (rig.home / "link").symlink_to(rig.project.path)
    install_editable(rig.project, rig.home / "link")

    assert (await prove(rig, ASK)).output == "committed\n"


def test_an_editable_install_resolves_to_the_reviewed_commit(pidexd, project, fence):
    install_editable(project)
    project.commit()
    project.write("src/shop/__init__.py", "NAME = 'on disk'\n")
    pidexd.lanes(lane=f"{ASK}; git status --short\n{APPROVE}")

    run = json.loads(pidexd.cli("review", project, "--commit", "HEAD", "--json").stdout)

    assert run["gate"] == "continue"
    assert pidexd.transcript(run, run["lanes"][0]) == "committed\n"


@pytest.mark.parametrize("by_finder", [False, True])
def test_a_proof_imports_the_subject_the_base_and_the_patched_copy(pidexd, project, by_finder):
    need_fence("overlay")
    install_editable(project, by_finder=by_finder)
    project.commit()
    project.write("src/shop/__init__.py", "NAME = 'broken'\n")
    project.commit()
    project.write("src/shop/__init__.py", "NAME = 'on disk'\n")
    proof = """python -c 'from shop import NAME; print(NAME); exit(NAME == "broken")'"""
    finding = (
        "### [high] It is wrong\n- file: src/shop/__init__.py\n- evidence: `NAME = 'broken'`\n"
        f"- proof:\n```sh\n{proof}\n```\n"
        "- patch:\n```diff\n-NAME = 'broken'\n+NAME = 'is mended'\n```\n"
    )
    pidexd.lanes(lane=writes(finding + routing("REJECTED")))

    run = json.loads(pidexd.cli("review", project, "--commit", "HEAD", "--json").stdout)

    [found] = run["findings"]
    seen = [found["proof"][name] for name in ("before", "after", "on_base")]
    assert (found["proof_status"], seen) == ("proven", ["broken\n", "is mended\n", "passes"])


@pytest.fixture
def built(tmp_path):
    project = Project.empty(tmp_path / "built")
    project.write(".gitignore", "build/\nobjects/\nagents.output/\n")
    project.write("source", "reviewed\n")
    project.commit()
    return project


def build(project, text):
    """Later than the source, by more than a tick of the clock that stamps files."""
    project.write("source", text)
    time.sleep(0.02)
    for folder in ("build", "objects"):
        project.write(f"{folder}/made", text)


LOOK = "ls build/made 2>/dev/null; test source -nt objects/made && echo outdated; cat source"


def test_a_build_of_other_source_is_left_out_or_outdated(pidexd, built, overlay):
    pidexd.lanes(lane=f"{LOOK}\n{APPROVE}")

    def seen(*flags):
        run = json.loads(pidexd.cli("review", built, *flags, "--json").stdout)
        return pidexd.transcript(run, run["lanes"][0]).split()

    seen("--commit", "HEAD")
    build(built, "uncommitted\n")
    assert seen("--commit", "HEAD") == ["outdated", "reviewed"]

    built.git("checkout", "source")
    built.write("new.py", "x = 1\n")
    assert seen() == ["build/made", "outdated", "reviewed"]


def test_a_build_that_is_made_during_the_review_reaches_no_proof(pidexd, built, overlay):
    build(built, "defect\n")
    proof = "- proof:\n  ```sh\n  cat build/made source; exit 1\n  ```\n"
    finding = f"### [high] Wrong\n- file: source\n- line: 1\n- evidence: `defect`\n{proof}"
    pidexd.lanes(lane=pidexd.held_until("built") + "\n" + writes(finding + routing("REJECTED")))
    run = pidexd.start().submit(built)
    pidexd.until_holding(run)

    build(built, "mended\n")
    pidexd.release("built")

    output = pidexd.wait(run)["findings"][0]["proof"]["before"]
    assert "defect" in output and "mended" not in output
