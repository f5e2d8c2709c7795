"""Find a project's container, and reach into it through docker or podman."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.config.settings import Settings
from pidexd.core.environment import child_environment
from pidexd.core.errors import ConfigError, PidexdError
from pidexd.core.formats.documents import parse_json
from pidexd.core.text import one_line
from pidexd.execution.container.shell import Shell, ShellLostError
from pidexd.source.base import CONTAINER_ROOT, Completed, WorkspaceError
from pidexd.source.command import run_helper

# In this order, since PIDEX makes its sandboxes with docker.
ENGINES = ("docker", "podman")
_USER = "node"
# Podman looks for its detach keys in the input even without a terminal. An empty value turns that
# off only locally, since its service takes one for the default. So these are keys that no text has.
_DETACH_KEYS = "ctrl-^,ctrl-],ctrl-_,ctrl-^,ctrl-_,ctrl-],ctrl-^,ctrl-^"
_INSPECT_SECONDS = 30
_SHORT_ANSWER = 1024 * 1024


class SandboxUnavailableError(PidexdError):
    code = "sandbox-unavailable"
    status = 409


@dataclass(frozen=True)
class State:
    # What keeps the container from being used, in words that follow its name.
    fault: str | None
    started_at: str = ""


class Container:
    def __init__(self, engine: Sequence[str], name: str) -> None:
        self.engine = engine
        self.name = name
        self.shell = Shell(self.exec_argv(["sh", "-s"], {}))

    def exec_argv(
        self, argv: Sequence[str], environment: Mapping[str, str], folder: str = CONTAINER_ROOT
    ) -> list[str]:
        """Only `environment` goes in: a name without a value would be filled from the host's."""
        variables = [f"--env={name}={value}" for name, value in environment.items()]
        # Docker's client cannot read such keys back from Podman's service, and needs none itself.
        is_podman = any("podman" in os.path.basename(word) for word in self.engine)
        keys = _DETACH_KEYS if is_podman else ""
        options = ["-i", f"--detach-keys={keys}", "--user", _USER, "--workdir", folder]
        return [*self.engine, "exec", *options, *variables, self.name, *argv]

    async def call(self, *words: str, stdin: bytes = b"", limit: int = _SHORT_ANSWER) -> Completed:
        """Run one of the functions in helpers.sh."""
        try:
            return await self.shell.call(words, stdin, limit)
        except ShellLostError as lost:
            said = one_line(str(lost), 300) or "its shell ended"
        raise self.unavailable((await self.state()).fault or f"cannot be entered: {said}")

    def unavailable(self, fault: str) -> SandboxUnavailableError:
        return SandboxUnavailableError(f"the container {self.name} {fault}")

    async def ask(self, *words: str, limit: int = _SHORT_ANSWER) -> Completed:
        """Like `call`, where a failure leaves the workspace unfit to be fenced."""
        done = await self.call(*words, limit=limit)
        if done.exit_code:
            cause = done.stderr or f"{words[0]} ended with status {done.exit_code}"
            raise WorkspaceError(f"in the container {self.name}: {cause}")
        return done

    async def state(self) -> State:
        engine = self.engine[0].rpartition("/")[2]
        try:
            done = await run_helper(
                [*self.engine, "container", "inspect", "--format", "{{json .State}}", self.name],
                cwd=None,
                environment=child_environment(),
                limit=_SHORT_ANSWER,
                timeout=_INSPECT_SECONDS,
            )
            state = None if done.exit_code else parse_json(done.stdout, f"{engine}'s answer")
        except (WorkspaceError, ConfigError) as error:
            return State(f"cannot be looked up: {error.message}")
        if not isinstance(state, dict):
            if re.search("no such (container|object)", done.stderr, re.IGNORECASE):
                return State(f"does not exist in {engine}")
            return State(f"cannot be looked up with {engine}: {one_line(done.stderr, 200)}")
        status = state.get("Status") or ("running" if state.get("Running") else "stopped")
        if status == "running":
            return State(None, str(state.get("StartedAt") or ""))
        verb = "unpause" if status == "paused" else "start"
        return State(f"is {status}, not running (try `{engine} {verb} {self.name}`)")


async def find_container(name: str, settings: Settings) -> Container:
    """The running container, under the first engine that has it."""
    configured = settings.container.engine
    engines = [configured] if configured else await run_sync(_installed_engines)
    if not engines:
        raise SandboxUnavailableError(
            "neither docker nor podman is on PATH; install one, or set container.engine"
        )
    faults = []
    for engine in engines:
        container = Container(engine, name)
        if (fault := (await container.state()).fault) is None:
            return container
        faults.append(fault)
    raise SandboxUnavailableError(f"the container {name} {', and '.join(faults)}")


def _installed_engines() -> list[list[str]]:
    return [[engine] for engine in ENGINES if shutil.which(engine)]
