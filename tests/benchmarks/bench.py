"""What every benchmark uses: trees, daemons, timing and the line that reports a ratio."""

import contextlib
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from pidexd.core.unix_socket import open_socket
from tests.support.installation import Installation
from tests.support.project import Project

NO_OP = 'echo NO_FINDINGS > "$PIDEX_LANE_ARTIFACT"'
# The largest tree has small files: what is measured on it does not depend on their size.
_FILE_BYTES = {10: 8192, 45_000: 8192, 450_000: 64}
_FILES_IN_A_FOLDER = 30


class Bench:
    def __init__(self, folder, trees):
        self._folder = folder
        self._trees = trees
        self.misses = 0

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._folder))

    def tree(self, files):
        """A committed repository, with a plan under agents.output/."""
        path = self._trees / f"tree-{files}"
        if not path.exists():
            _grow(Project.empty(path), files)
        project = Project(path)
        for name in project.artifacts():
            (path / "agents.output/parallel-agents" / name).unlink()
        os.sync()
        return project

    @contextlib.contextmanager
    def installation(self, **settings):
        pidexd = Installation(self.folder())
        pidexd.set(**settings)
        try:
            yield pidexd
        finally:
            pidexd.close()

    def compare(self, what, ours, baseline, name, *, at_most=None, faster=None, unit="ms"):
        as_speed_up = faster or (not at_most and ours < baseline)
        ratio = baseline / ours if as_speed_up else ours / baseline
        wording = "× faster than" if as_speed_up else "×"
        line = f"{what}: {ours:,.2f} {unit}, {ratio:,.2f}{wording} {name} ({baseline:,.2f} {unit})"
        if faster:
            line += self._verdict(baseline / ours >= faster, f"{faster}× faster")
        elif at_most:
            line += self._verdict(ours / baseline <= at_most, f"at most {at_most}×")
        print(f"  {line}", flush=True)

    def bound(self, what, value, limit, unit):
        verdict = self._verdict(value <= limit, f"at most {limit} {unit}")
        print(f"  {what}: {value:,.2f} {unit}{verdict}", flush=True)

    def _verdict(self, met, target):
        self.misses += not met
        return f"; target {target}: {'met' if met else 'MISSED'}"


def _grow(project, files):
    """Through fast-import, which leaves one pack, as a clone does."""
    chance = random.Random(files)
    with subprocess.Popen(
        ["git", "fast-import", "--quiet"], cwd=project.path, stdin=subprocess.PIPE, text=True
    ) as git:
        git.stdin.write("commit refs/heads/main\ncommitter Test <> 0 +0000\ndata 0\n")
        git.stdin.write("M 644 inline .gitignore\ndata <<END\nagents.output/\nEND\n")
        for index in range(files):
            folder = index // _FILES_IN_A_FOLDER
            path = f"src/{folder // 40}/{folder % 40}/{index}.txt"
            content = chance.randbytes(_FILE_BYTES[files] // 2).hex()
            git.stdin.write(f"M 644 inline {path}\ndata {len(content)}\n{content}\n")
    project.git("reset", "--quiet", "--hard")
    project.write("agents.output/plan.md", "# Plan\n")
    # Files as new as the index would be read again by every `git status`.
    time.sleep(1.1)
    project.git("status")


def milliseconds(work):
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def medians(rounds, *works, measure=milliseconds):
    """The works take turns, so that a busy moment hits all of them. The first round warms up."""
    samples = [[measure(work) for work in works] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def ask(pidexd, method, route, body=None):
    """One request on a new connection, with next to no time spent in the client."""
    data = json.dumps(body).encode() if body else b""
    with open_socket(str(pidexd.socket)) as connection:
        connection.sendall(f"{method} {route} HTTP/1.0\r\n".encode() + _with_length(data))
        answer = b"".join(iter(lambda: connection.recv(1 << 16), b""))
    assert answer[9:10] == b"2", answer
    return answer.partition(b"\r\n\r\n")[2]


def _with_length(data):
    return b"Content-Length: %d\r\n\r\n%b" % (len(data), data)


def review_plan(pidexd, project, **fields):
    request = {"project": str(project), "trigger": "after-plan", **fields}
    request["inputs"] = ["agents.output/plan.md"]
    return json.loads(ask(pidexd, "POST", "/v1/runs?wait=true", request))


def megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
