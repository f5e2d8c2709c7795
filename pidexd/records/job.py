"""Everything that one lane needs. It holds no open handle, so it could cross to another machine."""

from pydantic import BaseModel, ConfigDict

from pidexd.records.run import LaneRole


class Mount(BaseModel):
    """One path of a frozen view. A folder in the workspace is writable, and all else read-only."""

    model_config = ConfigDict(frozen=True)

    # Absolute, as the lane sees it.
    path: str
    # Folders that are laid over each other, the bottom one first, or else exactly one file.
    layers: list[str]


class LaneJob(BaseModel):
    model_config = ConfigDict(frozen=True)

    # Unique, and the same after a restart, so that what an attempt left behind can be found.
    name: str
    role: LaneRole
    workspace: str
    artifact: str
    # False for a trial call, which needs no artifact and leaves none.
    publish: bool = True
    # For a task with no tool that writes: if it leaves no artifact, its final response is one.
    response_is_artifact: bool = False
    prompt: str
    inputs: list[str] = []
    environment: dict[str, str]
    # What the overlay fence shows in place of the live workspace. The other fences ignore it.
    view: list[Mount] = []
    # Asks the overlay fence for an unjudged copy of the workspace, at $PIDEX_LANE_SCRATCH.
    scratch_copy: bool = False

    runner: str
    # The command runner's whole command; for an agent program, the program and extra arguments.
    command: list[str]
    model: str
    effort: str
    tools: list[str] | None = None
    # For a changing task: where it may write, and where its changes are published as a patch.
    target_paths: list[str] = []
    patch: str | None = None

    timeout_seconds: float
    grace_seconds: float
    transcript: str
    cache_paths: list[str]
    max_artifact_bytes: int
    max_transcript_bytes: int
    max_scratch_bytes: int
    max_manifest_files: int
