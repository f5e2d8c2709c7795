"""A pidexd root with a throw-away HOME, its real daemon and its real commands."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path

from pidexd.core.clock import timestamp
from pidexd.core.unix_socket import open_socket
from tests.support.fork_server import ForkedPidexd, can_fork
from tests.support.project import GIT_ENVIRONMENT, routing
from tests.support.waiting import until, whole_lines

PIDEXD = [sys.executable, "-m", "pidexd"]
STRICT_PIDEXD = [sys.executable, str(Path(__file__).with_name("strict_loop.py"))]
CRITIC, REVIEWER = "pidex-critic", "pidex-code-reviewer"


def writes(text):
    """A lane script that writes this artifact."""
    return f"cat > \"$PIDEX_LANE_ARTIFACT\" <<'END_OF_ARTIFACT'\n{text}\nEND_OF_ARTIFACT\n"


APPROVE = writes(f"NO_FINDINGS\n{routing()}")


class SocketConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost")
        self._path = str(path)

    def connect(self):
        self.sock = open_socket(self._path)
        self.sock.settimeout(120)


class Installation:
    """Lanes are shell scripts: the provider `script` runs the script named by its model."""

    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "root"
        self.home = folder / "home"
        self.config = self.root / "config"
        self.state = self.root / "state"
        self.socket = self.state / "parallel-agents/pidexd.sock"
        self.private = self.state / "parallel-agents/pidexd"
        self.events = self.state / "pipeline-events/shop/p1.jsonl"
        self.output = folder / "daemon.out"
        self.process = None
        # Put before every command, to run it in a network namespace.
        self.prefix = []
        self.command = PIDEXD
        # In a test, commands are forked, and the daemon reports blocking calls on its event loop.
        # Benchmarks go without both.
        self.forks = self.strict_loop = "PYTEST_CURRENT_TEST" in os.environ
        self._mark = uuid.uuid4().hex
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PIDEXD_ROOT": str(self.root),
            # An isolated lane inherits the locale's variables, and so this one.
            "LC_INSTALLATION_MARK": self._mark,
            **GIT_ENVIRONMENT,
        }
        self.home.mkdir(parents=True)
        self.reset()

    def reset(self):
        """Start again with no config, scripts, latches or lane status."""
        for path in (self.config, self.folder / "scripts", self.folder / "latches"):
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(parents=True)
        (self.state / "parallel-agents/status.json").unlink(missing_ok=True)
        self._settings = {}
        script = ["sh", "-c", f'. "{self.folder}/scripts/$PIDEX_LANE_MODEL.sh"']
        self.set(drain_seconds=0, **{"runners.script.command": script})

    def set(self, **settings):
        """Add to pidexd.toml. A table's key is dotted: `set(**{"limits.queue": 2})`."""
        self._settings |= settings
        lines = (f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in self._settings.items())
        (self.config / "pidexd.toml").write_text("".join(lines))

    def script(self, name, text):
        (self.folder / "scripts" / f"{name}.sh").write_text(text)
        return f"script/{name}"

    def lanes(self, *, timeout=60, models=(), **scripts):
        """Give both agents these lanes: scripts by name, and (provider, model) pairs."""
        for name, text in scripts.items():
            self.script(name, text)
        pairs = [*(("script", name) for name in scripts), *models]
        listed = [{"provider": provider, "model": model} for provider, model in pairs]
        agent = {"enabled": True, "timeout_seconds": timeout, "provider_models": listed}
        config = {"enabled": True, "agents": {CRITIC: agent, REVIEWER: agent}}
        (self.config / "parallel-agents.local.json").write_text(json.dumps(config))

    def adjudicator(self, script=None, **route):
        if script:
            self.script("adjudicator", script)
        defaults = {"provider": "script", "model": "adjudicator", **route}
        (self.config / "agents.json").write_text(json.dumps({"defaults": defaults}))

    def held_until(self, latch):
        """A script's line that says `holding`, and waits for `release(latch)`."""
        return f'echo holding; until [ -e "{self.folder}/latches/{latch}" ]; do sleep 0.02; done\n'

    def release(self, latch):
        (self.folder / "latches" / latch).touch()

    def spawn(self, *words, **options):
        """Start a command in a new Python."""
        options.setdefault("env", self.environment)
        command = STRICT_PIDEXD if self._is_strict(words) else self.command
        return subprocess.Popen([*self.prefix, *command, *map(str, words)], **options)

    def _is_strict(self, words):
        return self.strict_loop and words[:1] == ("serve",) and self.command == PIDEXD

    def _fork_or_spawn(self, *words, env, **options):
        if self.forks and self.command == PIDEXD and not self.prefix and can_fork(env):
            strict = self._is_strict(words)
            return ForkedPidexd(list(map(str, words)), env=env, strict_loop=strict, **options)
        return self.spawn(*words, env=env, **options)

    def cli(self, *words, cwd=None, environment=None, stdin=""):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = {**self.environment, **(environment or {})}
        with self._fork_or_spawn(*words, cwd=cwd or self.home, env=env, text=True, **pipes) as run:
            try:
                stdout, stderr = run.communicate(stdin, timeout=120)
            finally:
                run.kill()
        return subprocess.CompletedProcess(run.args, run.returncode, stdout, stderr)

    def start(self):
        with self.output.open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = self._fork_or_spawn(
                "serve", cwd=self.home, env=self.environment, **streams
            )
        until(self._is_up, "the daemon")
        return self

    def _is_up(self):
        assert self.process.poll() is None, self.output.read_text()
        with contextlib.suppress(OSError):
            return self.http("GET", "/v1/health")[0] == 200

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def close(self):
        """Stop the daemon, and check that it left nothing running and met no bug."""
        if self.process and self.process.poll() is None:
            assert self.stop() == 0, self.output.read_text()
        until(lambda: not self.processes(), "every process to end", 10)
        crashes = [event for event in self.log() if event.get("exception")]
        assert not crashes, "\n".join(event["exception"] for event in crashes)

    def processes(self):
        """Every living process that descends from this installation, less the daemon."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self._mark.encode() in (entry / "environ").read_bytes():
                    found.append(int(entry.name))
        return [pid for pid in found if not self.process or pid != self.process.pid]

    def http(self, method, route, body=None, headers=None):
        """The status and the answer, which is parsed if it is JSON."""
        with contextlib.closing(SocketConnection(self.socket)) as connection:
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            connection.request(method, route, data, headers or {})
            response = connection.getresponse()
            text = response.read().decode()
        is_json = "json" in response.getheader("Content-Type", "")
        return response.status, json.loads(text) if is_json else text

    def ok(self, method, route, body=None):
        status, answer = self.http(method, route, body)
        assert status < 300, answer
        return answer

    def submit(self, project, trigger="after-implementation", **fields):
        return self.ok("POST", "/v1/runs", {"project": str(project), "trigger": trigger, **fields})

    def review(self, project, trigger="after-implementation", **fields):
        return self.wait(self.submit(project, trigger, **fields))

    def get(self, run):
        return self.ok("GET", f"/v1/runs/{run['run_id']}")

    def wait(self, run):
        return self.ok("GET", f"/v1/runs/{run['run_id']}?wait=true")

    def until(self, run, condition):
        """The run, once the condition holds for it."""
        return until(lambda: condition(latest := self.get(run)) and latest, f"run {run['run_id']}")

    def until_holding(self, run, lanes=1):
        def holding(latest):
            running = (lane for lane in latest["lanes"] if lane["status"] == "running")
            return sum("holding" in self.transcript(latest, lane) for lane in running) >= lanes

        return self.until(run, holding)

    def runs(self):
        """Oldest first."""
        return self.ok("GET", "/v1/runs?limit=1000")["runs"][::-1]

    def until_runs(self, number):
        return until(lambda: len(runs := self.runs()) >= number and runs, f"{number} runs")

    def transcript(self, run, lane):
        path = self.private / "transcripts" / run["run_id"] / f"{lane['key']}.log"
        return path.read_text() if path.exists() else ""

    def row(self, project, event_type, actor="orchestrator", **fields):
        """One line of an event file."""
        row = {"timestamp": timestamp(), "project_path": str(project), "pipeline_id": "p1"}
        row |= {"plan_key": "plan-1", "event_type": event_type, "actor": actor, **fields}
        return json.dumps(row) + "\n"

    def append(self, text, path=None):
        path = path or self.events
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(text.encode() if isinstance(text, str) else text)

    def emit(self, project, event_type, actor="orchestrator", **fields):
        self.append(self.row(project, event_type, actor, **fields))

    def metric_rows(self):
        files = sorted(self.state.glob("metrics/*/*.jsonl"))
        return [json.loads(line) for path in files for line in path.read_text().splitlines()]

    def status(self):
        return json.loads((self.state / "parallel-agents/status.json").read_text())

    def log(self):
        lines = whole_lines(self.output)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
