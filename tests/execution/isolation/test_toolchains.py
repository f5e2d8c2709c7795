"""An isolated lane runs a real project's tests, with toolchains that lie in the user's home."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.installation import APPROVE
from tests.support.needs import need_fence, need_program
from tests.support.project import Project

pytestmark = pytest.mark.slow


def prepare(pidexd, project, command):
    subprocess.run(["sh", "-ec", command], cwd=project.path, env=pidexd.environment, check=True)


def narrow_the_path(pidexd, *folders):
    """So that the lane finds no toolchain through the PATH of whoever runs this test."""
    own = pidexd.home / ".local/bin"
    own.mkdir(parents=True)
    if bubblewrap := shutil.which("bwrap"):
        (own / "bwrap").symlink_to(bubblewrap)
    pidexd.environment["PATH"] = ":".join(map(str, [*folders, own, "/usr/bin", "/bin"]))


def python_project(pidexd, project):
    """Its environment is made from an interpreter that is not on PATH."""
    narrow_the_path(pidexd)
    prepare(pidexd, project, f"{os.path.realpath(sys.executable)} -m venv --without-pip .venv")
    [packages] = project.path.glob(".venv/lib/*/site-packages")
    (packages / "dependency.py").write_text("TWO = 2\n")
    (packages / "calc.pth").write_text(f"{project.path}/src\n")
    project.write("src/calc.py", "from dependency import TWO\n\nFOUR = TWO + TWO\n")
    test = "class Test(unittest.TestCase):\n    def test(self):\n        assert calc.FOUR == 4\n"
    project.write("test_calc.py", f"import unittest\nimport calc\n\n{test}")
    return "python -m unittest"


def node_project(pidexd, project):
    need_program("node", "npm")
    version = pidexd.home / ".nvm/versions/node/v22"
    version.parent.mkdir(parents=True)
    version.symlink_to(Path(shutil.which("node")).resolve().parent.parent)
    narrow_the_path(pidexd, version / "bin")
    tool = {"name": "checker", "version": "1.0.0", "bin": "index.js"}
    project.write("tool/package.json", json.dumps(tool))
    check = "require('assert').equal(require(process.cwd() + '/calc.js'), 4)"
    project.write("tool/index.js", f"#!/usr/bin/env node\n{check}\n")
    project.write("package.json", json.dumps({"scripts": {"test": "checker"}}))
    project.write("calc.js", "module.exports = 2 + 2\n")
    prepare(pidexd, project, "npm install --offline --install-links --no-audit ./tool")
    return "npm test"


def rust_project(pidexd, project):
    need_program("cargo", "cc")
    rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    if rustup.is_dir():
        (pidexd.home / ".rustup").symlink_to(rustup)
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    # The lane cannot see this repository, and so needs the copy in Cargo's cache.
    dependency = Project.empty(pidexd.home / "two")
    dependency.write("Cargo.toml", package.format("two"))
    dependency.write("src/lib.rs", "pub const TWO: i32 = 2;\n")
    dependency.commit()
    needs = f'[dependencies]\ntwo = {{ git = "file://{dependency.path}" }}\n'
    project.write("Cargo.toml", package.format("calc") + needs)
    project.write("src/lib.rs", "#[test]\nfn adds() {\n    assert_eq!(two::TWO + 2, 4);\n}\n")
    prepare(pidexd, project, "cargo build")
    return "cargo test --lib"


@pytest.mark.parametrize("make", [python_project, node_project, rust_project])
@pytest.mark.parametrize("fence", ["overlay", "landlock"])
def test_a_lane_runs_the_projects_tests(pidexd, make, fence):
    need_fence(fence)
    project = Project.empty(pidexd.home / "work/calc")
    project.write(".gitignore", "agents.output/\n.venv/\nnode_modules/\ntarget/\n__pycache__/\n")
    project.commit()
    command = make(pidexd, project)
    if fence == "landlock":
        # The project itself is read-only there.
        command = f'CARGO_TARGET_DIR="$TMPDIR/target" {command}'
    granted = {"isolation.read": [f"{pidexd.folder}/scripts"]}
    pidexd.set(fence=fence, **granted, **{"runners.script.isolate": True})
    pidexd.lanes(one=f"{command} && echo 'The tests pass.'\n{APPROVE}", timeout=150)

    run = pidexd.start().review(project)

    [lane] = run["lanes"]
    assert "The tests pass." in pidexd.transcript(run, lane)
    assert (run["gate"], lane["fence"]["warnings"]) == ("continue", [])
    assert "files" in lane["fence"]["isolated"]
