"""Installed as a user would, outside the checkout, everything that ships still works."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from pidexd import __version__
from tests.cli.install.units import as_systemd_reads
from tests.pidex.extension.pi_session import PiSession
from tests.server.dashboard.port import Port
from tests.support.installation import APPROVE, REVIEWER, writes
from tests.support.needs import need_fence, need_program, unavailable
from tests.support.project import Project, routing

CHECKOUT = Path(__file__).parents[1]
WRONG_ANSWER = """\
### [high] The answer is wrong
- file: answer.sh
- evidence: `echo 41`
- proof: `test "$(sh answer.sh)" = 42`
- patch:
```diff
-echo 41
+echo 42
```
"""


def uv(*words, **variables):
    environment = {**os.environ, **variables}
    done = subprocess.run(["uv", *map(str, words)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}


@pytest.fixture
def published(tmp_path):
    """A repository with the checkout's present files."""
    repository = Project.empty(tmp_path / "published")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, repository.path)
    shutil.copytree(CHECKOUT / "pidexd", repository.path / "pidexd")
    repository.commit()
    return repository.path


@pytest.fixture(params=["wheel 3.11", "git 3.13"])
def tool(request, published, pidexd, tmp_path):
    """The folder that `uv tool install` made. The installation's commands now come from it."""
    need_program("uv")
    source, version = request.param.split()
    found = subprocess.run(["uv", "python", "find", "--system", version], capture_output=True)
    if found.returncode:
        unavailable(f"Python {version} is not installed")
    requirement = f"git+file://{published}"
    if source == "wheel":
        uv("build", "--out-dir", tmp_path / "dist", published)
        [requirement] = (tmp_path / "dist").glob("*.whl")
    folders = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    [options] = re.findall(r"^uv tool install (.*)\.$", (CHECKOUT / "README.md").read_text(), re.M)
    python = found.stdout.decode().strip()
    uv("tool", "install", *options.split(), "--python", python, requirement, **folders)
    shutil.rmtree(published)
    pidexd.command = [str(tmp_path / "bin/pidexd")]
    package = tmp_path / f"tools/pidexd/lib/python{version}/site-packages/pidexd"
    assert files_in(package) == files_in(CHECKOUT / "pidexd")
    assert list(package.glob("review/__pycache__/*.pyc")), "the README's way compiles nothing"
    return tmp_path / "tools/pidexd"


def commit_through_a_hook(pidexd, project):
    """The hook refuses a proven defect, and lets the commit through once `fix` has mended it."""
    need_fence("overlay")
    rejection = writes(WRONG_ANSWER + routing("REJECTED"))
    lane = pidexd.script("one", f"if grep -q 41 answer.sh; then\n{rejection}else\n{APPROVE}fi")

    def run(*words):
        options = {"cwd": project.path, "env": pidexd.environment, "text": True}
        return subprocess.run(words, capture_output=True, **options)

    project.write("answer.sh", "echo 40\n")
    project.commit()
    run(*pidexd.command, "init", "--yes", "--lane", lane).check_returncode()
    run(*pidexd.command, "hook", "install", "pre-commit").check_returncode()
    project.write("answer.sh", "echo 41\n")
    assert "The answer is wrong" in run("git", "commit", "-am", "Answer").stderr
    assert project.git("show", "HEAD:answer.sh") == "echo 40"
    run(*pidexd.command, "fix", "last", "--apply").check_returncode()
    run("git", "commit", "-am", "Answer").check_returncode()
    assert project.git("show", "HEAD:answer.sh") == "echo 42"


def test_the_installed_tool_works(tool, pidexd, project, provider, tmp_path):
    def run(*words):
        done = pidexd.cli(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("--version") == f"pidexd {__version__}\n"
    assert "Gate: blocked (write-fence-violation)" in run("demo")

    commit_through_a_hook(pidexd, Project.empty(tmp_path / "answers"))
    pidexd.reset()

    run("install-service")
    units = as_systemd_reads(*pidexd.home.glob(".config/systemd/user/pidexd.*"), home=pidexd.home)
    assert any(line.startswith(str(tool)) for line in units["Command Line"])

    pidexd.lanes(a=APPROVE)
    port = Port(pidexd.start())
    assert run("dashboard") == f"{port.url}\n"
    linked = re.findall(r'(?:src|href)="(/[^"]+)"', port.send("GET", f"/?token={port.token}").text)
    assert {port.send("GET", path).status for path in linked} == {200}
    assert "Gate: continue" in run("review", project)
    pidexd.stop()

    provider.serve_pi(pidexd, models=("boss",))
    run("install-extension")
    with contextlib.closing(PiSession(pidexd, provider, project.path, (), {})) as pi:
        assert f"{REVIEWER}:script:a: success" in pi.command("/pdparallel status")[1]
