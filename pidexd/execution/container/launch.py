"""The command that runs a lane in a container, and the way to stop it there."""

import contextlib
import signal
from collections.abc import Mapping

import anyio
from anyio.abc import Process

from pidexd.core.environment import child_environment
from pidexd.core.errors import PidexdError
from pidexd.core.processes import LANE_MARKER
from pidexd.execution.container.container import Container
from pidexd.execution.container.shell import LANE_SCRIPT
from pidexd.execution.supervisor import Launch
from pidexd.records.job import LaneJob
from pidexd.runners.registry import PROGRAMS, RUNNERS
from pidexd.source.command import send_input

_KILL_SECONDS = 15


def launch_in(container: Container, job: LaneJob, mark: str, ids: Mapping[str, str]) -> Launch:
    async def stop(process: Process, number: signal.Signals) -> None:
        """A signal to the engine's client would reach nothing in the container."""
        await send_input(process, b"")
        if number == signal.SIGKILL:
            # The fence tries again, and reports what cannot be ended.
            with anyio.move_on_after(_KILL_SECONDS), contextlib.suppress(PidexdError):
                await container.call("kill_marked", mark)

    grace = str(round(job.grace_seconds * 100))
    prompt_bytes = str(len(job.prompt.encode("utf-8", "replace")))
    # The settings may name an agent program by a path that only the host has.
    other_program = "" if job.runner not in PROGRAMS else job.runner
    wrapper = ["sh", "-c", LANE_SCRIPT, LANE_MARKER, mark, grace, prompt_bytes, other_program]
    argv = [*wrapper, *RUNNERS[job.runner].argv(job.model_copy(update={"in_container": True}))]
    return Launch(
        argv=container.exec_argv(argv, {**job.environment, **ids}, job.workspace),
        cwd=None,
        environment=child_environment(),
        signaller=stop,
        hold_stdin=True,
    )
