"""What an orchestrator pays at each gate."""

import functools
import json
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.bench import NO_OP, ask, medians, review_plan
from tests.support.installation import APPROVE
from tests.support.project import Project

_LIST_MODULES = """
import sys, pidexd.cli.main
assert pidexd.cli.main.main() == 0
names = [name for name, module in sys.modules.items() if getattr(module, "__spec__", None)]
print(*(name for name in names if all(map(str.isidentifier, name.split(".")))), file=sys.stderr)
"""


def whole_run(bench):
    """a two-lane after-plan run of no-op lanes, over the socket"""
    trees = {files: bench.tree(files) for files in (10, 45_000, 450_000)}
    with bench.installation(fence="overlay") as pidexd:
        pidexd.lanes(a=NO_OP, b=NO_OP)
        pidexd.start()

        def review(project):
            assert review_plan(pidexd, project)["reviewed"]

        tiny, large, huge = medians(100, *(functools.partial(review, t) for t in trees.values()))
    [status] = medians(15, lambda: trees[45_000].git("status", "--porcelain"))
    bench.compare("45,000 files", large, status, "git status", at_most=1)
    bench.compare("45,000 files", large, tiny, "10 files", at_most=1.5)
    bench.compare("450,000 files", huge, tiny, "10 files", at_most=1.5)


def disabled_trigger(bench):
    """a trigger with lanes disabled"""
    request = {"project": str(bench.tree(45_000)), "trigger": "after-implementation"}
    with bench.installation() as pidexd:
        pidexd.start()
        trigger, health = medians(
            2000,
            lambda: ask(pidexd, "POST", "/v1/runs?wait=true", request),
            lambda: ask(pidexd, "GET", "/v1/health"),
        )
        # Any child, however short its life, adds to its parent's count of children's faults.
        fields = Path(f"/proc/{pidexd.process.pid}/stat").read_text().rpartition(")")[2].split()
    bench.compare("trigger", trigger, health, "GET /v1/health", at_most=5)
    bench.bound("page faults of child processes", int(fields[8]), 0, "faults")


def eligible(bench):
    """`pidexd eligible` with the daemon up"""
    with bench.installation() as pidexd:
        pidexd.lanes(a=NO_OP, b=NO_OP)
        pidexd.start()
        run = functools.partial(
            subprocess.run, env=pidexd.environment, stdout=subprocess.DEVNULL, check=True
        )
        command = [Path(sys.executable).with_name("pidexd"), "eligible", "--trigger", "after-plan"]
        ours, imports = medians(
            100,
            lambda: run(command),
            lambda: run([sys.executable, "-c", "import json, socket, argparse"]),
        )
    bench.compare("eligible", ours, imports, "importing json, socket and argparse", at_most=2)


def cold_review(bench):
    """`pidexd review` of a small change by two no-op lanes, with no daemon"""
    project = Project.with_a_bug(bench.folder() / "shop")
    with bench.installation() as pidexd:
        pidexd.lanes(a=NO_OP, b=NO_OP)
        run = functools.partial(
            subprocess.run, env=pidexd.environment, capture_output=True, text=True, check=True
        )
        review = ["-m", "pidexd", "review", str(project), "--require-lanes", "2"]
        # The baseline imports just the modules that a review does, also with the collector off.
        modules = run([sys.executable, "-c", _LIST_MODULES, *review[2:]]).stderr.split()
        imports = f"import gc; gc.disable(); import {', '.join(modules)}; gc.freeze()"
        ours, baseline = medians(
            15, lambda: run([sys.executable, *review]), lambda: run([sys.executable, "-c", imports])
        )
    bench.compare("cold review", ours, baseline, "its imports", at_most=1.5)


def idle_hook(bench):
    """the pre-commit hook for a change that was reviewed before, with no daemon"""
    project = Project.with_a_bug(bench.folder() / "shop")
    project.git("add", "--all")
    config = bench.folder() / "pre-commit.yaml"
    hook = {"id": "true", "name": "true", "entry": "true", "language": "system"}
    config.write_text(json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]}))
    with bench.installation() as pidexd:
        pidexd.lanes(a=APPROVE)

        def run(*words):
            command = [sys.executable, "-P", "-m", *words]
            options = {"cwd": project.path, "env": pidexd.environment, "capture_output": True}
            subprocess.run(command, check=True, **options)

        ours, baseline = medians(
            20,
            lambda: run("pidexd", "hook", "run", "pre-commit"),
            lambda: run("pre_commit", "run", "--config", config),
        )
        assert len(pidexd.start().runs()) == 1
    bench.compare("hook", ours, baseline, "the pre-commit framework running `true`", at_most=2.5)
