"""Start a program whose final message is its artifact, on the host or in a container."""

import shlex
from collections.abc import Mapping

from pidexd.records.job import LaneJob
from pidexd.runners.tools import read_tools

# It names the program with which a reviewer checks its draft.
CHECKER_VARIABLE = "PIDEX_LANE_CHECK"
# A reviewer gets a shell, so that it can try a proof before it reports one.
_REVIEWERS_TOOLS = ("read", "grep", "find", "ls", "bash")
_DELIVERY = (
    "Whatever is said above, write no artifact file in this session. Your final message is saved "
    "as the artifact, so put its whole text there, with the ROUTING block at the end."
)
_CHECKING = (
    "To check your draft, give it to the checker on standard input: "
    f"`\"${CHECKER_VARIABLE}\" - <<'END_OF_DRAFT'`. Your final message then holds the review "
    "alone, with no word before it."
)
_ELSEWHERE = (
    "The project is in `{workspace}`, and the paths above start there. Your working directory is "
    "another, empty folder, so give your tools absolute paths, and start each command with "
    "`cd {quoted}`. In your answer, give paths from the project's root."
)


def answering_in_response(
    job: LaneJob,
    *,
    starts_elsewhere: bool = False,
    reviewers_note: str = f"{_DELIVERY} {_CHECKING}",
) -> LaneJob:
    """`reviewers_note` tells a job that has a checker how to use that, and how to answer."""
    notes = [_DELIVERY]
    if CHECKER_VARIABLE in job.environment:
        notes = [reviewers_note]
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
