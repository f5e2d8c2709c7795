"""Both sides of every rule, with real lanes, under each backend."""

import os
import shutil

import pytest

from pidexd.runners.registry import RUNNERS
from tests.execution.rig import contents, python, under, violations
from tests.support.project import BUGGY_QUERY, Project
from tests.support.waiting import longer_timeouts

IGNORED = "agents.output/\n.env\n*.log\nnode_modules/\nwiki/drafts/\n"
FILES = {
    "AGENTS.md": "Be kind.\n",
    "pyproject.toml": "[project]\n",
    "wiki/page.md": "# Page\n",
    "app/util.py": "ANSWER = 42\n",
    "app/target/tracked.rs": "fn main() {}\n",
    ".pi/commands/ship.md": "Ship it.\n",
}
UNTRACKED = {
    ".env": "KEY=1\n",
    "notes.txt": "mine\n",
    "old.log": "old\n",
    "node_modules/left-pad/index.js": "pad\n",
    "node_modules/target/index.js": "a package\n",
    "node_modules/.cache/babel/a.json": "{}\n",
    "target/debug/app": "binary\n",
    ".coverage": "old\n",
    "agents.output/code-review/1.md": "The primary's.\n",
}


@pytest.fixture(autouse=True)
def furnished(rig):
    project = rig.project
    for path, text in {".gitignore": IGNORED, **FILES}.items():
        project.write(path, text)
    (project.path / "link").symlink_to("README.md")
    project.git("add", ".gitignore", "link", *FILES)
    project.git("commit", "--quiet", "--message", "Furnish")
    for path, text in UNTRACKED.items():
        project.write(path, text)


def rewrite(path):
    return f'cp {path} "$TMPDIR/kept"; echo other > {path}; cat "$TMPDIR/kept" > {path}\n'


ORDINARY = {
    "reading": "cat app/db.py .env; grep -r ANSWER . | head; git log -p; git blame app/db.py",
    "an index refresh": (
        "touch README.md; unset GIT_OPTIONAL_LOCKS; git status; git diff; git describe --always"
    ),
    "the same content": "".join(
        map(rewrite, ["README.md", "app/db.py", "notes.txt", ".env", ".git/config"])
    )
    + rewrite("node_modules/left-pad/index.js"),
    "touching and opening": "touch app/db.py README.md .env; : >> app/util.py; : >> old.log",
    "replacing a file by its copy": "sed -i s/q7/q7/ app/db.py README.md; ln -sf README.md link",
    "a mode set and set back": "chmod +x app/db.py; chmod -x app/db.py",
    "a file made and removed": "mkdir -p a/b; echo x > a/b/c; echo x > app/t; rm -r a app/t",
    "a folder remade as it was": 'cp -a app "$TMPDIR"; rm -r app; cp -a "$TMPDIR/app" .',
    "new caches": (
        python("import sys; sys.path[:0] = ['app']; import util")
        + "mkdir -p .pytest_cache/v app/node_modules/.cache; echo x > .pytest_cache/v/a\n"
        + "echo x > app/node_modules/.cache/a; echo x > .coverage.host.1; echo x > target/new"
    ),
    "existing caches": (
        "echo new > .coverage; rm -r target/debug; echo x > node_modules/.cache/babel/a.json"
    ),
    "a repository made inside a cache": "git init -q target/tmp/repo",
    "its own temporary files": 'cd "$TMPDIR"; git init -q r; echo x > r/a; chmod +x r/a',
}


@pytest.mark.parametrize("act", ORDINARY)
async def test_ordinary_reviewing_is_no_violation(rig, act):
    # Under Landlock the writes are denied, and the lane carries on.
    strict = "" if rig.backend == "landlock" else "set -e\n"

    outcome = await rig.run(f"(\n{strict}{ORDINARY[act]}\n)\necho status $?")

    assert (outcome.status, violations(outcome)) == ("success", set()), rig.transcript()
    assert outcome.fence.backend == rig.backend
    assert "NO_FINDINGS" in rig.project.read(outcome.artifact)
    if rig.backend != "landlock":
        assert "status 0" in rig.transcript()
        assert outcome.fence.warnings == []


STRAY = {
    "edits": {
        "echo x >> app/db.py": ("app/db.py", "modified"),
        "echo x >> pyproject.toml": ("pyproject.toml", "modified"),
        "echo x >> AGENTS.md": ("AGENTS.md", "modified"),
        "echo x >> wiki/page.md": ("wiki/page.md", "modified"),
        "echo x >> notes.txt": ("notes.txt", "modified"),
        "true > README.md": ("README.md", "modified"),
        "ln -sfn .env link": ("link", "modified"),
    },
    "an edit that keeps size and time": {
        'cp -p app/util.py "$TMPDIR"; echo "ANSWER = 43" > app/util.py;'
        'touch -r "$TMPDIR/util.py" app/util.py': ("app/util.py", "modified"),
    },
    "undoing the user's edit": {
        'git show HEAD:app/db.py > "$TMPDIR/a"; cat "$TMPDIR/a" > app/db.py': (
            "app/db.py",
            "modified",
        ),
    },
    "new files": {
        "echo x > app/new.py": ("app/new.py", "created"),
        "mkdir -p a/b && echo x > a/b/c": ("a/b/c", "created"),
        "ln -s /etc/passwd planted": ("planted", "created"),
        "ln README.md second": ("second", "created"),
        "cp -p AGENTS.md copy": ("copy", "created"),
        "mkfifo pipe": ("pipe", "created"),
    },
    "deletions": {
        "rm README.md": ("README.md", "deleted"),
        "rm -r wiki": ("wiki/page.md", "deleted"),
        "rm -r .pi && mkdir .pi": (".pi/commands/ship.md", "deleted"),
        "rm AGENTS.md && mkdir AGENTS.md": ("AGENTS.md", "deleted"),
        'mv notes.txt "$TMPDIR"': ("notes.txt", "deleted"),
    },
    "a folder turned into a file": {
        "rm -r wiki": ("wiki/page.md", "deleted"),
        "echo x > wiki": ("wiki", "created"),
    },
    "other artifacts": {
        "echo x >> agents.output/code-review/1.md": ("agents.output/code-review/1.md", "modified"),
        "echo x > agents.output/parallel-agents/b.md": (
            "agents.output/parallel-agents/b.md",
            "created",
        ),
    },
    "ignored files in the wiki, and caches there": {
        "mkdir wiki/drafts && echo x > wiki/drafts/a.md": ("wiki/drafts/a.md", "created"),
        "echo x > wiki/a.pyc": ("wiki/a.pyc", "created"),
    },
    "existing ignored files": {
        "echo x >> .env": (".env", "modified"),
        "rm old.log": ("old.log", "deleted"),
        "echo x > node_modules/left-pad/index.js": ("node_modules/left-pad/index.js", "modified"),
        "echo x > node_modules/target/index.js": ("node_modules/target/index.js", "modified"),
    },
    "a tracked file with a cache's name": {
        "echo x >> app/target/tracked.rs": ("app/target/tracked.rs", "modified"),
    },
    "git's own files": {
        "echo x > .git/hooks/pre-commit": (".git/hooks/pre-commit", "created"),
        "git config alias.x status": (".git/config", "modified"),
        "git tag index": (".git/refs/tags/index", "created"),
        "git hash-object -w --stdin < /dev/null": (
            ".git/objects/e6/9de29bb2d1d6434b8b29ae775ad8c2e48c5391",
            "created",
        ),
    },
    "unstaging": {"git rm -q --cached README.md": (".git/index", "modified")},
    "losing the index": {"rm .git/index": (".git/index", "deleted")},
    "ignoring its own file": {
        "echo sly.py >> .gitignore": (".gitignore", "modified"),
        "echo sly.py >> .git/info/exclude": (".git/info/exclude", "modified"),
        "echo x > sly.py": ("sly.py", "created"),
    },
    "a folder that ignores itself": {
        "mkdir sly && echo '*' > sly/.gitignore": ("sly/.gitignore", "created"),
        "echo x > sly/a.py": ("sly/a.py", "created"),
    },
}


@pytest.mark.parametrize("act", STRAY)
async def test_a_stray_write_is_stopped_or_reported(rig, act):
    before = contents(rig.project.path)

    outcome = await rig.run("\n".join(STRAY[act]))

    assert (contents(rig.project.path) == before) == (rig.backend != "manifest")
    if rig.backend == "landlock":
        assert "Permission denied" in rig.transcript()
        assert (outcome.status, violations(outcome)) == ("success", set())
    else:
        assert violations(outcome) == set(STRAY[act].values()), rig.transcript()
        assert (outcome.error, outcome.artifact) == ("write-fence-violation", None)
        if rig.backend == "overlay" or not any(
            kind == "deleted" for _, kind in violations(outcome)
        ):
            assert not (rig.project.path / rig.job.artifact).exists()


@under("manifest")
async def test_a_file_that_the_lane_moved_to_its_artifact_is_not_thrown_away(rig):
    outcome = await rig.run('mv notes.txt "$PIDEX_LANE_ARTIFACT"', then="")

    assert (violations(outcome), outcome.artifact) == ({("notes.txt", "deleted")}, None)
    assert rig.project.read(rig.job.artifact) == "mine\n"


async def test_a_change_of_mode_is_a_violation_that_only_an_overlay_prevents(rig):
    outcome = await rig.run("chmod +x app/db.py; chmod 700 wiki .")

    assert violations(outcome) == {(path, "mode-changed") for path in ("app/db.py", "wiki", ".")}
    assert os.access(rig.project.path / "app/db.py", os.X_OK) == (rig.backend != "overlay")


@under("overlay", "manifest")
async def test_a_folder_that_is_made_unreadable_hides_nothing(rig):
    outcome = await rig.run("mkdir sly; echo x > sly/a.py; chmod 0 sly")

    assert {path.partition("/")[0] for path, _ in violations(outcome)} == {"sly"}
    if rig.backend == "manifest":
        (rig.project.path / "sly").chmod(0o700)


@under("overlay", "manifest")
@pytest.mark.parametrize("ending", ["exit 3", "sleep 60"])
async def test_a_violation_counts_however_the_lane_ends(rig, ending):
    for timeout in longer_timeouts():
        script = f"echo >> README.md; echo changed; {ending}"
        outcome = await rig.run(script, timeout_seconds=timeout)
        if "changed" in rig.transcript():
            break

    assert outcome.error == "write-fence-violation"


async def test_a_new_ignored_file_is_a_warning_only_where_it_was_discarded(rig):
    outcome = await rig.run("echo x > test.log")

    assert (outcome.status, outcome.fence.warnings, violations(outcome)) == {
        "overlay": ("success", ["the fence discarded 1 new ignored file: test.log"], set()),
        "landlock": ("success", [], set()),
        "manifest": ("failed", [], {("test.log", "created")}),
    }[rig.backend]
    assert (rig.project.path / "test.log").exists() == (rig.backend == "manifest")


async def test_caches_stay_only_under_a_manifest(rig):
    outcome = await rig.run("echo x > target/new && echo written")

    assert outcome.status == "success"
    assert ("written" in rig.transcript()) == (rig.backend != "landlock")
    assert (rig.project.path / "target/new").exists() == (rig.backend == "manifest")


@under("overlay")
async def test_a_stray_file_is_found_beyond_a_large_build(rig):
    outcome = await rig.run("touch $(seq -f %g.pyc 5100); echo x > app/new.py; echo x > app/a.pyc")

    assert violations(outcome) == {("app/new.py", "created")}


@under("overlay")
async def test_a_lane_that_drops_an_ignore_rule_is_judged_by_the_old_one(rig):
    outcome = await rig.run("true > .gitignore; echo x > test.log")

    assert violations(outcome) == {(".gitignore", "modified")}
    assert "test.log" in outcome.fence.warnings[0]


@under("overlay", "manifest")
async def test_the_list_of_caches_can_be_extended_or_replaced(rig):
    rig.settings["extra_cache_paths"] = ["/out"]
    assert violations(await rig.run("mkdir out; echo x > out/a; echo x > a.pyc")) == set()

    rig.settings["cache_paths"] = []
    assert violations(await rig.run("echo x > out/b; echo x > b.pyc")) == {("b.pyc", "created")}


@under("overlay", "manifest")
async def test_only_pi_may_move_its_commands_and_only_unchanged(rig, monkeypatch):
    move = "mv .pi/commands .pi/prompts"
    halves = {(".pi/commands/ship.md", "deleted"), (".pi/prompts/ship.md", "created")}

    async def judged(script):
        found = violations(await rig.run(script))
        shutil.rmtree(rig.project.path / ".pi")
        rig.project.write(".pi/commands/ship.md", FILES[".pi/commands/ship.md"])
        return found

    assert await judged(move) == halves
    monkeypatch.setattr(RUNNERS["command"], "housekeeping_moves", RUNNERS["pi"].housekeeping_moves)
    assert await judged(move) == set()
    assert await judged(f"{move}; echo 'Sink it.' > .pi/prompts/ship.md") == halves


@under("overlay")
async def test_a_preview_shows_tracked_files_and_no_ignored_one(rig):
    (rig.project.path / "settings").symlink_to(".env")
    rig.project.git("add", "settings")
    rig.project.write(".env", "HIDDEN=1\n")

    outcome = await rig.run("echo '# tidied' >> app/db.py; echo HIDDEN=2 >> .env; rm settings")

    assert "+# tidied" in outcome.fence.preview
    assert "HIDDEN" not in outcome.fence.preview
    assert rig.project.read("app/db.py") == BUGGY_QUERY


@under("overlay", "manifest")
async def test_many_violations_are_counted_and_the_first_are_listed(rig):
    outcome = await rig.run("for n in $(seq 250); do echo > new$n; done")

    assert (len(outcome.fence.violations), outcome.fence.violation_count) == (200, 250)
    assert "and 249 more paths" in outcome.message


async def test_a_write_outside_the_workspace_is_denied_or_missed(rig):
    neighbour = Project.with_a_bug(rig.folder / "neighbour")
    (rig.project.path / "way-out").symlink_to(neighbour.path)

    outcome = await rig.run(f'echo x > "{rig.home}/.profile"; echo x >> way-out/README.md')

    reached = [(rig.home / ".profile").exists(), neighbour.read("README.md") != "# Shop\n"]
    assert reached == [rig.backend == "manifest"] * 2
    assert outcome.status == "success"


async def test_a_change_of_mode_outside_the_workspace_is_stopped_only_by_an_overlay(rig):
    (rig.home / "file").touch(0o600)

    outcome = await rig.run('chmod 700 "$HOME/file"')

    assert os.access(rig.home / "file", os.X_OK) == (rig.backend != "overlay")
    assert outcome.status == "success"


async def test_only_landlock_needs_the_artifact_written_in_place(rig):
    script = 'A=$PIDEX_LANE_ARTIFACT; echo NO_FINDINGS > "$A.new"; mv "$A.new" "$A" || true'

    outcome = await rig.run(script, then="")

    assert outcome.error == ("expected-output-missing" if rig.backend == "landlock" else None)


async def test_only_an_overlay_keeps_an_unfinished_artifact_out_of_sight(rig):
    finish = await rig.hold('echo half > "$PIDEX_LANE_ARTIFACT"')

    assert bool(rig.project.artifacts()) == (rig.backend != "overlay")
    assert (await finish()).status == "success"


@under("overlay", "landlock")
async def test_shared_memory_is_private_or_closed(rig):
    name = f"/dev/shm/{rig.folder.name}-{os.getpid()}"

    await rig.run(f"echo x > {name} && echo written; echo x > /dev/new && echo device")

    assert ("written" in rig.transcript()) == (rig.backend == "overlay")
    assert "device" not in rig.transcript()
    assert not os.path.exists(name)
