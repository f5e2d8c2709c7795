"""What a run reviewed."""

from typing import Literal

from pydantic import BaseModel, Field

MOST_LISTED_FILES = 500

SubjectKind = Literal["plan", "diff", "patch", "workspace"]
SubjectSource = Literal["working-tree", "staged", "commit", "range", "inputs", "mended"]
OmissionReason = Literal[
    "generated", "deleted", "excluded", "binary", "filtered", "secret", "unreadable", "too-large"
]

# The tree with no files, under each of git's two hashes.
EMPTY_TREES = {
    "sha1": "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
    "sha256": "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
}


class Omission(BaseModel):
    """A changed file whose change no prompt quoted whole."""

    path: str
    reason: OmissionReason


class Subject(BaseModel):
    """What was reviewed. It is pinned when the request is accepted."""

    kind: SubjectKind
    source: SubjectSource | None = None
    tree: str | None = Field(None, description="A git tree id: equal content has an equal id.")
    base: str | None = None
    base_source: str | None = Field(
        None,
        description="request, pipeline-start, merge-base, previous-commit, no-commit, head, "
        "merge, commit or range.",
    )
    head: str | None = None
    branch: str | None = None
    prefix: str = Field("", description="The project's path in its repository, such as `api/`.")
    files: list[str] = Field([], description="At most the first 500 changed files.")
    file_count: int = 0
    omitted: list[Omission] = Field([], description="At most 500; gaps in coverage come first.")
    omitted_count: int = 0
    outside_part: list[int] | None = Field(
        None,
        description="Of a diff, the changed files that only `path` or `exclude` left out, as "
        "positions from 0 in the list that `files` begins.",
    )
    parts: int = Field(1, description="How many prompts each lane gets.")
    inputs: list[str] = []
    fix_run_id: str | None = Field(None, description="The fix that made a `mended` subject.")
    reuse_key: str | None = Field(None, description="Set if `reuse` may answer with this run.")
    stale: bool = Field(False, description="Whether it had changed when the gate was given.")
