"""The real Pi in RPC mode, as a user and a scripted orchestrator drive it."""

import json
import subprocess
import threading
from pathlib import Path

from tests.support.waiting import until

PIDEX = Path(__file__).with_name("pidex_stand_in.ts")
PI = ["pi", "--offline", "--model", "mock/boss"]


def review(action, trigger="after-implementation", **fields):
    return {"tool": "pidexd_review", "args": {"action": action, "trigger": trigger, **fields}}


def agent(name, **fields):
    return {"tool": "pidex_agent", "args": {"agent": name, **fields}}


class PiSession:
    def __init__(self, pidexd, provider, folder, options, environment):
        self._provider = provider
        self._home = pidexd.home
        self._errors = pidexd.folder / "pi.err"
        self.events = []
        # As in a user's shell: only the installed extension knows the root.
        inherited = {k: v for k, v in pidexd.environment.items() if k != "PIDEXD_ROOT"}
        with self._errors.open("ab") as errors:
            self.process = subprocess.Popen(
                [*provider.prefix, *PI, "--mode", "rpc", *map(str, options)],
                cwd=folder,
                env=inherited | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.events.append(json.loads(line))

    def close(self):
        self.process.stdin.close()
        self.process.wait(60)
        self._reader.join()
        self.process.stdout.close()
        assert not self.seen("extension_error")

    def seen(self, kind, since=0):
        return [event for event in self.events[since:] if event["type"] == kind]

    def until(self, kind, since=0):
        def arrived():
            assert self.process.poll() is None, self._errors.read_text()
            return self.seen(kind, since)

        return until(arrived, kind, 120)

    def send(self, kind, **fields):
        """Returns where the events that follow begin."""
        since = len(self.events)
        self.process.stdin.write(json.dumps({"type": kind, **fields}).encode() + b"\n")
        self.process.stdin.flush()
        return since

    def ask(self, kind):
        return self.until("response", self.send(kind))[0]["data"]

    def command(self, line):
        """The level and the text of its last notification."""
        since = self.send("prompt", message=line)
        self.until("response", since)
        last = self.until("extension_ui_request", since)[-1]
        return last["notifyType"], last["message"]

    def begin(self, words, *steps):
        """The user says this, and the orchestrator answers with these tool calls."""
        done = sum(
            message["role"] == "toolResult" for message in self.ask("get_messages")["messages"]
        )
        self._provider.script(boss=[None] * done + [*steps, {"text": "Done."}])
        return self.send("prompt", message=words)

    def results(self, since):
        self.until("agent_settled", since)
        return [text_of(event["result"]) for event in self.seen("tool_execution_end", since)]

    def say(self, words, *steps):
        """What each tool call gave."""
        results = self.results(self.begin(words, *steps))
        assert len(results) == len(steps), self.events[-3:]
        return results

    def agents_run(self):
        log = self._home / "agents.log"
        return log.read_text().split() if log.exists() else []


def text_of(result):
    return "".join(part["text"] for part in result["content"])
