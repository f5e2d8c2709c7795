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
    # For the subject's own mount: the ignored files and folders that are shown in it.
    ignored: list[str] = []


class IsolatedJob(BaseModel):
    """A script to run with no network, no secrets and throw-away writes."""

    model_config = ConfigDict(frozen=True)

    # Unique. It starts with the run's id and a dash, so that its scratch folder goes with the run.
    name: str
    workspace: str
    view: list[Mount] = []
    script: str
    # Laid over the view, by their paths in the workspace. None deletes one.
    files: dict[str, bytes | None] = {}
    # Jobs that give the same name here, which starts as `name` does, share Go's build cache.
    build_cache: str | None = None
    timeout_seconds: float = 60
    memory_mb: int = 2048
    processes: int = 256
    scratch_mb: int = 1024


class IsolatedResult(BaseModel):
    # None if a limit stopped the script. `limit` then says which.
    exit_code: int | None
    # The end of its stdout and stderr together.
    output: str
    limit: str | None = None
    # If its time ran out while it filled Go's build cache, the size that the cache had reached.
    compiled_mb: int = 0


class LaneJob(BaseModel):
    model_config = ConfigDict(frozen=True)

    # Unique, and the same after a restart, so that what an attempt left behind can be found.
    name: str
    role: LaneRole
    workspace: str
    artifact: str
    # Where the artifact and the patch are published, if not in the workspace. It needs an overlay.
    artifact_root: str | None = None
    # False for a trial call, which needs no artifact and leaves none.
    publish: bool = True
    # For a task with no tool that writes: if it leaves no artifact, its final response is one.
    response_is_artifact: bool = False
    prompt: str
    # Lines of the prompt, by which an answer that only repeats it is known.
    instructions: list[str] = []
    # The fingerprints of the earlier findings that its answer may speak of.
    asked: list[str] = []
    # Its review is a pipeline's second opinion.
    in_pipeline: bool = False
    inputs: list[str] = []
    environment: dict[str, str]
    # What the overlay fence shows in place of the live workspace. The other fences ignore it.
    view: list[Mount] = []
    # Asks the overlay fence for an unjudged copy of the workspace, at $PIDEX_LANE_SCRATCH.
    scratch_copy: bool = False
    # The project itself, of which the workspace may be a private checkout.
    origin: str | None = None
    # It is kept from the user's other files, variables and hosts, as far as its fence can do that.
    isolated: bool = False
    # It reads only the subject and its own program, and reaches only its provider.
    untrusted: bool = False
    # It runs in a container, which has programs of its own and none of pidexd's.
    in_container: bool = False
    # Set where the job is a script, and no lane.
    script: IsolatedJob | None = None

    runner: str
    # The command runner's whole command; for an agent program, the program and extra arguments.
    command: list[str]
    model: str
    effort: str
    tools: list[str] | None = None
    # For a linter: the file that gets all of its results, as a SARIF log.
    results_file: str | None = None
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

    @property
    def published_in(self) -> str:
        return self.artifact_root or self.workspace
