"""A host lane's artifact: read what the lane left, then publish it or take it away."""

from pidexd.execution.fence.base import Fence, FenceSpec
from pidexd.execution.outcome import ArtifactContent
from pidexd.records.job import LaneJob
from pidexd.records.run import FenceReport, LaneOutcome
from pidexd.runners.base import Answer
from pidexd.source import files
from pidexd.source.base import WorkspaceError


def read(root: str, job: LaneJob) -> ArtifactContent:
    parent, _, name = job.artifact.rpartition("/")
    try:
        with files.open_folder(root, parent) as folder:
            data = files.read_regular(name, job.max_artifact_bytes + 1, folder=folder)
    except files.NotRegularError as error:
        return ArtifactContent(problem=f"is {error}, not a regular file")
    except (FileNotFoundError, WorkspaceError):
        data = b""
    except OSError as error:
        return ArtifactContent(problem=f"cannot be read: {error.strerror}")
    return ArtifactContent.of(data, job.max_artifact_bytes)


def collect(fence: Fence, spec: FenceSpec, job: LaneJob, answer: Answer) -> ArtifactContent:
    """The file that the lane wrote, or else its response where the job allows that."""
    written = read(fence.written_root(spec), job)
    if job.response_is_artifact and written == ArtifactContent.of(b"", 0):
        written = ArtifactContent.of(
            answer.response.encode("utf-8", "replace"), job.max_artifact_bytes
        )
        if written.data and not fence.private_view:
            files.publish(job.workspace, job.artifact, written.data, replace=True)
    return written


def publish(spec: FenceSpec, job: LaneJob, outcome: LaneOutcome, written: ArtifactContent) -> None:
    """From a private view. Raises FileExistsError if the artifact's path has been taken."""
    # The patch comes first: after a crash, the artifact is the sign that all is there.
    if job.patch and spec.patch.exists():
        files.publish(job.workspace, job.patch, spec.patch.read_bytes(), replace=True)
        outcome.patch = job.patch
    files.publish(job.workspace, job.artifact, written.data)


def withdraw_after_failure(job: LaneJob, report: FenceReport) -> None:
    # A violator may have moved one of the user's files to the artifact's path.
    may_have_moved = report.violation_count > len(report.violations) or any(
        item.change == "deleted" for item in report.violations
    )
    if not may_have_moved:
        files.withdraw(job.workspace, job.artifact)


def withdraw_if_empty(job: LaneJob) -> None:
    if files.read_inside(job.workspace, job.artifact, 1) == b"":
        files.withdraw(job.workspace, job.artifact)
