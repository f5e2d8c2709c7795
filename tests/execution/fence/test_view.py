"""A frozen view: the lane sees its layers at the project's path, and is judged against them."""

import os
import shutil
import stat

import pytest

from pidexd.records.job import Mount
from tests.execution.rig import contents, under, violations

pytestmark = under("overlay")


def write(root, files):
    """None stands for a deletion."""
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            os.mknod(path, stat.S_IFCHR)
        else:
            path.write_text(text)
    return str(root)


@pytest.fixture
def view(rig):
    """The project as it was pinned. The live one has moved on since."""
    live, pins = rig.project.path, rig.folder / "pins, a:b"
    base = {"README.md": "base\n", "gone.py": "", "lib/a.py": "a\n", "lib/b.py": "b\n"}
    delta = {"README.md": "pinned\n", "gone.py": None, "lib/b.py": None, "local.py": ""}
    write(live, {"README.md": "live\n", "later.py": "", "web/node_modules/p/i.js": "package\n"})
    write(live, {"local.py": "ignored\n"})
    write(pins / "git", {"HEAD": (live / ".git/HEAD").read_text()})
    shutil.copy(live / ".git/index", pins / "git")
    layers = {
        live: [write(pins / "base", base), write(pins / "delta", delta)],
        live / ".git": [live / ".git", pins / "git"],
        live / "web/node_modules": [live / "web/node_modules"],
        live / "local.py": [live / "local.py"],
        live / "vanished": [live / "vanished"],
        live / "agents.output": [write(pins / "output", {"plan.md": "the plan\n"})],
    }
    return [Mount(path=str(path), layers=list(map(str, of))) for path, of in layers.items()]


async def test_the_lane_sees_the_layers_and_not_the_live_files(rig, view):
    script = "cat README.md web/node_modules/p/i.js local.py agents.output/plan.md; echo * lib/*"

    outcome = await rig.run(f"{script}; git log --oneline >/dev/null || exit 1", view=view)

    assert rig.transcript().startswith(
        "pinned\npackage\nignored\nthe plan\nREADME.md agents.output lib local.py web lib/a.py\n"
    )
    assert (outcome.status, outcome.fence.warnings) == ("success", [])
    assert (rig.project.path / outcome.artifact).read_text()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo pinned > README.md; touch lib/a.py; git status", set()),
        ("echo live > README.md", {("README.md", "modified")}),
        ("echo > gone.py; echo > later.py", {("gone.py", "created"), ("later.py", "created")}),
        ("rm -r lib", {("lib/a.py", "deleted")}),
        ("rm -r lib; mkdir lib", {("lib/a.py", "deleted")}),
        ("echo > web/node_modules/p/i.js", {("web/node_modules/p/i.js", "modified")}),
        ("chmod 700 web/node_modules", {("web/node_modules", "mode-changed")}),
        ("rm agents.output/plan.md", {("agents.output/plan.md", "deleted")}),
        ("git rm -qf --cached README.md", {(".git/index", "modified")}),
    ],
)
async def test_writes_are_judged_against_the_layers(rig, view, script, expected):
    before = contents(rig.folder / "pins, a:b"), contents(rig.project.path)

    outcome = await rig.run(script, view=view)

    assert violations(outcome) == expected
    assert outcome.status == ("failed" if expected else "success")
    assert (contents(rig.folder / "pins, a:b"), contents(rig.project.path)) == before


async def test_a_preview_and_a_patch_start_from_the_pinned_file(rig, view):
    script, patch = "echo mine >> README.md", "agents.output/task.patch"

    stray = await rig.run(script, view=view)
    await rig.run(script, view=view, target_paths=["."], patch=patch)

    assert stray.fence.preview.endswith(" pinned\n+mine")
    assert rig.project.read(patch).endswith(" pinned\n+mine\n")


async def test_a_mount_above_the_project_is_read_only(rig):
    top = rig.project.path
    pinned = write(rig.folder / "pin", {"README.md": "pinned\n", "app/a.py": ""})
    view = [
        Mount(path=str(top), layers=[pinned]),
        Mount(path=f"{top}/app", layers=[f"{pinned}/app"]),
    ]

    outcome = await rig.run(
        "echo x > ../README.md; cat ../README.md", view=view, project=top / "app"
    )

    assert outcome.status == "success"
    assert "Read-only" in rig.transcript()
    assert "pinned" in rig.transcript()


async def test_a_lane_does_not_run_on_half_a_pin(rig, view):
    shutil.rmtree(rig.folder / "pins, a:b/delta")

    assert (await rig.run("", view=view)).error == "write-fence-manifest-failed"


async def test_what_a_lane_does_in_its_scratch_copy_is_not_judged(rig, view):
    script = """(cd "$PIDEX_LANE_SCRATCH"; echo tried >> README.md; rm -r lib
        cat README.md web/node_modules/p/i.js); cat README.md"""

    outcome = await rig.run(script, view=view, scratch_copy=True)

    assert rig.transcript().startswith("pinned\ntried\npackage\npinned\n")
    assert (outcome.status, outcome.fence.warnings) == ("success", [])
