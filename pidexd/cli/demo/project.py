"""The demo's scratch repository, and the real daemon that watches it."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from pidexd.core.clock import timestamp
from pidexd.core.environment import child_environment
from pidexd.core.errors import PidexdError
from pidexd.source.git_process import WITHOUT_CONFIG, run_git

T = TypeVar("T")

_WAIT_SECONDS = 60
_BEFORE = """\
def all_users(db):
    return db.execute("SELECT id, name FROM users").fetchall()
"""
_ADDED = """

def find_user(db, name):
    try:
        return db.execute("SELECT id FROM users WHERE name = '" + name + "'").fetchone()
    except:
        return None


def tag_user(user, tag, tags=[]):
    tags.append(tag)
    return user, tags


def page(users, number):
    return users[number * 20 : number * 20 + 20]
"""


class DemoProject:
    def __init__(self, folder: Path) -> None:
        self.root = folder / "root"
        self.project = folder / "shop"
        self.source = self.project / "shop" / "users.py"
        self.socket = str(self.root / "state/parallel-agents/pidexd.sock")
        self.events = self.root / "state/pipeline-events/shop/demo.jsonl"
        # Nothing of the user's own set-up may be used or touched.
        own = ("PIDEX", "RUNNING_PI", "GIT_", "DEMO_")
        self._environment = {k: v for k, v in child_environment().items() if not k.startswith(own)}

    def make_repository(self) -> None:
        self.source.parent.mkdir(parents=True)
        self.source.write_text(_BEFORE)
        (self.project / ".gitignore").write_text("agents.output/\n")
        self._git("init", "--quiet")
        self._git("add", ".")
        self._git("commit", "--quiet", "--message", "List users")
        self.source.write_text(_BEFORE + _ADDED)

    def configure(self, fence: str) -> None:
        command = [sys.executable, "-I", str(Path(__file__).with_name("reviewer.py"))]
        (self.root / "config").mkdir(parents=True)
        (self.root / "config/pidexd.toml").write_text(
            f'fence = "{fence}"\n[dashboard]\nenabled = false\n'
            f"[runners.local-program]\ncommand = {json.dumps(command, ensure_ascii=False)}\n"
            "follow_up = true\n"
        )
        self.events.parent.mkdir(parents=True)

    def trigger(self, *reviewers: str) -> None:
        row = {
            "timestamp": timestamp(),
            "project_path": str(self.project),
            "pipeline_id": "demo",
            "event_type": "parallel_trigger",
            "metadata": {
                "trigger": "after-implementation",
                "lanes": [f"local-program/{name}" for name in reviewers],
            },
        }
        with self.events.open("a") as file:
            file.write(json.dumps(row) + "\n")

    @contextlib.contextmanager
    def daemon(self) -> Iterator[Callable[[Callable[[], T | None]], T]]:
        """Gives a function that waits for a condition while the daemon lives."""
        log = self.root / "daemon.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "pidexd", "serve", "--root", str(self.root)],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def until(condition: Callable[[], T | None]) -> T:
            deadline = time.monotonic() + _WAIT_SECONDS
            while not (result := condition()):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise PidexdError(f"the demo's daemon did not answer:\n{log.read_text()}")
                time.sleep(0.02)
            return result

        try:
            yield until
        finally:
            process.terminate()
            process.wait()

    def _git(self, *arguments: str) -> None:
        identity = {"user.name": "pidexd demo", "user.email": "demo@example.invalid"}
        done = run_git(self.project, *arguments, settings=identity, variables=WITHOUT_CONFIG)
        if done.returncode:
            raise PidexdError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
