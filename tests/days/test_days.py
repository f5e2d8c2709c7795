"""Random days of work, from `pidexd init` on, with real git, real hooks and scripted lanes.

After every step these hold: pidexd met no bug, passed no code that no lane saw, lost no open
finding without a statement, changed no file of the user's, and spoke no word of PIDEX's.

A long run:
RANDOM_REVIEWS=400 RANDOM_STEPS=40 RANDOM_SEED=100 pytest -m slow -n0 -s --timeout=0 tests/days
"""

import contextlib
import itertools
import json
import os
import re
import sqlite3
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    rule,
    run_state_machine_as_test,
)

from tests.days.ledger import Ledger, Said, function, listing
from tests.support.installation import Installation
from tests.support.needs import need_fence
from tests.support.project import Project
from tests.support.waiting import until

pytestmark = pytest.mark.slow

# Days go by until there have been this many reviews.
REVIEWS = int(os.environ.get("RANDOM_REVIEWS", 12))
# The length of a day.
STEPS = int(os.environ.get("RANDOM_STEPS", 30))
SEED = int(os.environ.get("RANDOM_SEED", 1))

LANE = Path(__file__).with_name("lane.sh")
FILES = ("a.sh", "b.sh")
NEVER_SAID = ("internal-error", "Traceback")
PIDEXS_WORDS = ("pidex-implementer", "parallel lanes", "parallel-agents.local.json")
RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")

# See lane.sh. The last three approve, and give that answer for each earlier finding.
MOODS = ["rejects"] * 4 + ["approves", "fails", "proves"] * 2
MOODS += ["crashes", "open", "fixed", "withdrawn"]
moods = st.one_of(
    st.sampled_from(MOODS).map(lambda mood: (mood, mood)),
    st.tuples(st.sampled_from(MOODS), st.sampled_from(MOODS)),
)
EDITS = ["defect", "defect", "defect", "code", "code", "mend", "remove", "docs", "nothing"]
edits = st.tuples(st.sampled_from(EDITS), st.sampled_from(FILES))
# A chore starts no review.
chores = st.sampled_from([None, None, "stage", "stash", "switch", "daemon", "dismiss", "fix"])
ACTIONS = ["commit_all", "review", "commit_staged", "amend", "push", "review", "merge"]


class Day(RuleBasedStateMachine):
    def __init__(self, folder, tally):
        super().__init__()
        self.pidexd, self.project = Installation(folder), Project.empty(folder / "shop")
        self.ledger, self.tally = Ledger(), tally
        self.numbers = itertools.count(1)
        self.run_ids = set()

    # Hypothesis always begins with the simplest choices, which would be one step over and over.
    @initialize(
        is_day_off=st.sampled_from([True] + [False] * 20),
        reviews_afterwards=st.booleans(),
        has_daemon=st.booleans(),
    )
    def set_up(self, is_day_off, reviews_afterwards, has_daemon):
        self.is_day_off = is_day_off
        if is_day_off:
            return
        pidexd, project = self.pidexd, self.project
        pidexd.set(**{"runners.script.follow_up": True})
        for path in FILES:
            self.edit(("code", path))
        self.command("init", "--lane", "script/one", "--lane", "script/two")
        project.commit()
        project.git("clone", "--quiet", "--bare", ".", "../origin.git")
        project.git("remote", "add", "origin", "../origin.git")
        project.git("fetch", "--quiet", "origin")
        for hook in ["pre-commit", "pre-push"] + ["post-commit"] * reviews_afterwards:
            self.command("hook", "install", hook)
        if has_daemon:
            pidexd.start()
        self.edit(("defect", FILES[0]))

    def teardown(self):
        self.pidexd.close()

    # This is one rule, since Hypothesis leaves most of several rules out of each day.
    @rule(chore=chores, edit=edits, moods=moods, action=st.sampled_from(ACTIONS))
    def work(self, chore, edit, moods, action):
        if self.is_day_off:
            return
        self.tally["steps"] += 1
        for name, mood in zip(("one", "two"), moods, strict=True):
            self.pidexd.script(name, f"mood={mood}\n. {LANE}\n")
        if chore:
            getattr(self, chore)()
        getattr(self, action)(edit)

    def edit(self, edit):
        kind, path = edit
        file = self.project.path / path
        lines = [line for line in file.read_text().splitlines() if line] if file.exists() else []
        defect = next((at for at, line in enumerate(lines) if " - " in line), None)
        if kind in ("defect", "code"):
            lines.append(function(next(self.numbers), "-" if kind == "defect" else "+"))
        elif kind == "mend" and defect is not None:
            lines[defect] = lines[defect].replace(" - ", " + ")
        elif kind == "remove" and defect is not None:
            del lines[defect]
        elif kind == "docs":
            self.project.write("README.md", f"# Shop {next(self.numbers)}\n")
        # Reports on neighbouring lines could be taken for one.
        file.write_text("".join(f"{line}\n\n\n\n\n" for line in lines))

    def stage(self):
        self.git("add", "--all")

    def stash(self):
        """Pop the stash if there is one, and else make one."""
        if self.git("stash", "pop").returncode:
            self.resolve_conflicts()
            if self.git("stash", "drop").returncode:
                self.git("stash")

    def switch(self):
        other = "topic" if self.branch() == "main" else "main"
        if self.git("switch", other).returncode:
            self.git("switch", "--create", other)

    def daemon(self):
        """Start it, or stop it."""
        if self.pidexd.process and self.pidexd.process.poll() is None:
            assert self.pidexd.stop() == 0
        else:
            self.pidexd.start()

    def review(self, edit):
        self.edit(edit)
        others = ["origin/main"] + ["main"] * (self.branch() != "main")
        base = self.project.git("merge-base", "HEAD", *others)
        before = self.files_of(".git/index", ".git/HEAD", ".git/config", ".git/refs/**/*")
        with self.watching():
            done = self.command("review", statuses=(0, 3, 4))
        assert before == self.files_of(".git/index", ".git/HEAD", ".git/config", ".git/refs/**/*")
        self.check_pass(done, self.code("--untracked"), [base])

    def commit_all(self, edit):
        self.edit(edit)
        self.commit_through_hooks("--all")

    def commit_staged(self, edit):
        """The edit is made after the rest is staged, so the commit lacks it."""
        self.stage()
        self.edit(edit)
        self.commit_through_hooks()

    def amend(self, edit):
        self.edit(edit)
        is_pushed = self.project.git("branch", "--remotes", "--contains", "HEAD")
        self.commit_through_hooks("--all", *["--amend"] * (not is_pushed))

    def merge(self, edit):
        """Commit, then merge that from the other branch, with an edit of one's own in the merge."""
        self.stage()
        self.commit_through_hooks("--no-verify")
        other = self.branch()
        self.switch()
        self.git("merge", "--no-commit", "--no-ff", other)
        is_merging = (self.project.path / ".git/MERGE_HEAD").exists()
        self.resolve_conflicts()
        self.edit(edit)
        self.stage()
        parents = ["HEAD"] + ["MERGE_HEAD"] * is_merging
        if self.commit_through_hooks(parents=parents).returncode and is_merging:
            self.git("merge", "--abort")

    def push(self, edit):
        self.edit(edit)
        self.commit_through_hooks("--no-verify", edit[1])
        pushed = self.project.git("for-each-ref", "--format=%(refname)", "refs/remotes").split()
        known = [self.project.git("merge-base", "HEAD", ref) for ref in pushed]
        with self.watching():
            done = self.git("push", "origin", self.branch())
        self.check_pass(done, self.code("HEAD"), known)

    def dismiss(self):
        """Dismiss the oldest open defect. For an even number, think better of it at once."""
        number = min(self.ledger.open[self.branch()].keys() - self.ledger.dismissed, default=None)
        if number is None:
            return
        undo = number % 2 == 0
        finding = next(filter(None, (listing(run, number)[1] for run in self.runs()[::-1])))
        with self.watching():
            self.command("dismiss", finding["fingerprint"], "--reason", "It is meant to.")
            if undo:
                self.command("dismiss", finding["fingerprint"], "--undo")
        if not undo:
            self.ledger.dismissed.add(number)

    def fix(self):
        """Apply the last proven patches. They may change the defects' signs, and nothing else."""
        run = next((run for run in self.runs()[::-1] if run["fix"]), None)
        if run is None:
            return
        before = self.code("--untracked")
        done = self.command("fix", run["run_id"], "--apply", statuses=(0, 1, 3))
        after = self.code("--untracked")
        self.tally[f"fix exits {done.returncode}"] += 1
        assert done.returncode == 0 or before == after, done.stderr
        assert str(before).replace(" - ", " + ") == str(after).replace(" - ", " + ")

    def commit_through_hooks(self, *options, parents=("HEAD",)):
        known = self.project.git("rev-parse", *parents).split()
        # `--all` commits the tracked files, and leaves the index as it was if it is refused.
        with self.watching(staged="--no-untracked" if "--all" in options else "--cached"):
            done = self.git("commit", "--message", f"Step {next(self.numbers)}", *options)
        if "--no-verify" not in options:
            self.check_pass(done, self.code("HEAD"), known)
        return done

    def resolve_conflicts(self):
        """Keep both sides."""
        for path in self.project.git("diff", "--name-only", "--diff-filter=U").split():
            lines = self.project.read(path).splitlines(keepends=True)
            self.project.write(path, "".join(line for line in lines if line[0] not in "<=>|"))
            self.git("add", path)

    @contextlib.contextmanager
    def watching(self, staged="--cached"):
        """Let pidexd work, then check the user's files and enter each new run in the ledger."""
        before = self.files_of("*", ".*")
        yield
        until(lambda: all(run["gate"] for run in self.runs()), "the background review", 120)
        assert before == self.files_of("*", ".*"), "a file of the user's has changed"
        self.new_run_ids = []
        for run in self.runs():
            if run["run_id"] not in self.run_ids:
                self.run_ids.add(run["run_id"])
                self.new_run_ids.append(run["run_id"])
                self.tally["reviews"] += 1
                self.tally[f"{run['subject']['source']}: {run['skipped'] or run['gate']}"] += 1
                assert run["error"] != "internal-error", run["message"]
                self.ledger.enter(run, self.code_of(run, staged), self.lanes_of(run))

    def check_pass(self, done, code, known):
        """`known` are the commits whose lines are not new."""
        old = {line for commit in known for lines in self.code(commit).values() for line in lines}
        added = {path: [line for line in code.get(path, ()) if line not in old] for path in FILES}
        added = {path: lines for path, lines in added.items() if lines}
        named = RUN_ID.search(done.stdout)
        run = next((run for run in self.runs() if named and run["run_id"] == named[0]), None)
        if done.returncode == 0 and added:
            assert run, f"it passed code that no lane saw, with no run: {done.stdout}"
            # The run may be one that was reused from another branch.
            run["subject"]["branch"] = self.branch()
            later = itertools.takewhile(lambda new: new != run["run_id"], self.new_run_ids[::-1])
            self.ledger.check_pass(run, code, self.lanes_of(run), added, set(later))

    def command(self, *words, statuses=(0,)):
        done = self.pidexd.cli(*words, cwd=self.project.path)
        assert done.returncode in statuses, done.stdout + done.stderr
        return self.checked(done)

    def git(self, *words):
        """Run git with its hooks. It may refuse."""
        options = {"cwd": self.project.path, "env": self.pidexd.environment, "text": True}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        done = subprocess.run(["git", *words], stderr=subprocess.STDOUT, **options, **streams)
        return self.checked(done)

    def checked(self, done):
        said = done.stdout + (done.stderr or "")
        assert not [word for word in (*NEVER_SAID, *PIDEXS_WORDS) if word in said], said
        return done

    def branch(self):
        return self.project.git("branch", "--show-current")

    def code(self, where):
        """The lines of each file in a commit, the index (--cached) or the tree (--untracked)."""
        code = defaultdict(list)
        for row in self.project.git("grep", "--null", "-e", ".", where).splitlines():
            path, _, line = row.partition("\0")
            code[path.rpartition(":")[2]].append(line)
        return dict(code)

    def code_of(self, run, staged):
        subject = run["subject"]
        places = {"working-tree": "--untracked", "staged": staged}
        return self.code(places.get(subject["source"], subject["head"]))

    def files_of(self, *patterns):
        paths = (path for pattern in patterns for path in self.project.path.glob(pattern))
        files = filter(Path.is_file, paths)
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    def lanes_of(self, run):
        return {la["model"]: Said.read(self.pidexd.transcript(run, la)) for la in run["lanes"]}

    def runs(self):
        """Oldest first. They are read from the store, since no daemon may be up to ask."""
        path = self.pidexd.private / "pidexd.db"
        if not path.exists():
            return []
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as store:
            rows = store.execute("SELECT run FROM runs ORDER BY seq").fetchall()
        return [json.loads(row[0]) for row in rows]


def test_random_days(tmp_path_factory):
    need_fence("overlay")
    tally = Counter()
    options = settings(
        # The first day of each seed is a day off.
        max_examples=2,
        stateful_step_count=STEPS,
        # A step takes about a second, which is too long for shrinking.
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    for number in itertools.count(SEED):
        day = seed(number)(lambda: Day(tmp_path_factory.mktemp("day"), tally))
        run_state_machine_as_test(day, settings=options)
        if tally["reviews"] >= REVIEWS:
            break
    print(*(f"{number:4} {what}" for what, number in sorted(tally.items())), sep="\n")
