"""Start a program whose final message is its artifact, on the host or in a container."""

import shlex
from collections.abc import Mapping

from pidexd.records.job import LaneJob
from pidexd.runners.tools import read_tools

# A reviewer gets a shell, so that it can try a proof before it reports one.
_REVIEWERS_TOOLS = ("read", "grep", "find", "ls", "bash")
_DELIVERY = (
    "Whatever is said above, write no artifact file in this session. Your final message is saved "
    "as the artifact, so put its whole text there, with the ROUTING block at the end."
)
_ELSEWHERE = (
    "The project is in `{workspace}`, and the paths above start there. Your working directory is "
    "another, empty folder, so give your tools absolute paths, and start each command with "
    "`cd {quoted}`. In your answer, give paths from the project's root."
)


def answering_in_response(job: LaneJob, *, starts_elsewhere: bool = False) -> LaneJob:
    notes = [_DELIVERY]
    if starts_elsewhere:
        notes.append(_ELSEWHERE.format(workspace=job.workspace, quoted=shlex.quote(job.workspace)))
    return job.model_copy(
        update={
            "prompt": "\n\n".join([job.prompt.rstrip(), "## This session", *notes]) + "\n",
            # A reviewer's response is saved anyway, but only if it reads as a review.
            "response_is_artifact": job.response_is_artifact or job.role != "secondary",
        }
    )


def own_tools(job: LaneJob, names: Mapping[str, str]) -> list[str]:
    """The job's tools, under the program's `names` for them."""
    common = _REVIEWERS_TOOLS if job.tools is None else read_tools(job.tools).known
    return list(dict.fromkeys(names[tool] for tool in common))


def through_shell(variables: Mapping[str, str], script: str, argv: list[str]) -> list[str]:
    """The script runs `argv` as "$@". Only a command line reaches a lane in a container too."""
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return ["sh", "-c", f"export {exports}\n{script}", "sh", *argv]
