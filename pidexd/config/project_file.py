"""`.pidexd.toml`: what a repository says about its own reviews. It can name no lane's program."""

import posixpath
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import decode_document, parse_toml
from pidexd.core.formats.setting_types import IgnoreCase, Name, Section, Whole, Word
from pidexd.core.formats.validation import MOST_FAULTS_SHOWN, describe_setting_fault

PROJECT_FILE = ".pidexd.toml"
DEFAULT_GUIDELINE_FILES = ("AGENTS.md", "CLAUDE.md", "REVIEW.md")

_PERSONAL_SETTINGS = ("lanes", "runners", "fallbacks", "api", "network", "fence")


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _as_text(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "\n".join(value)
    return value


def _inside_repository(path: str) -> str:
    path = posixpath.normpath(path.strip().replace("\\", "/"))
    if path.startswith("/") or path.split("/")[0] in ("..", "~"):
        raise ValueError("must be a path inside the repository, from its root")
    return path


def _whole_fingerprint(text: str) -> str:
    if len(text) != 12 or text.strip("0123456789abcdef"):
        raise ValueError("must be the 12 characters that `pidexd runs RUN` shows")
    return text


InnerPath = Annotated[Name, AfterValidator(_inside_repository)]


class SharedDismissal(Section):
    fingerprint: Annotated[str, IgnoreCase, AfterValidator(_whole_fingerprint)] = Field(
        description="A finding's, as `pidexd dismiss --shared` writes it."
    )
    reason: Name = Field(description="Why the finding should not stop a run.")
    folder: InnerPath = Field(".", description="The subfolder whose review gave the fingerprint.")


class ProjectFile(Section):
    guidelines: Annotated[Word, BeforeValidator(_as_text)] = Field(
        "", description="Added to the prompt. The built-in rules stay."
    )
    guideline_files: Annotated[list[InnerPath], BeforeValidator(_as_list)] = Field(
        list(DEFAULT_GUIDELINE_FILES), max_length=20, description="Files added to the prompt too."
    )
    exclude: Annotated[list[Name], BeforeValidator(_as_list)] = Field(
        [], description="Paths that are not reviewed, in `.gitignore`'s syntax."
    )
    fail_on: Annotated[Literal["critical", "high", "medium", "low"], IgnoreCase] = Field(
        "high", description="The severity that stops a run."
    )
    require_lanes: Whole = Field(0, ge=0, description="Block unless this many lanes succeed.")
    test_command: Name | None = Field(None, description="A proof's patch must not break it.")
    prune_artifacts: Annotated[Whole, Field(ge=1)] | None = Field(
        None, description="Keep pidexd's own artifacts of only this many runs."
    )
    dismissed: Annotated[list[SharedDismissal], BeforeValidator(_as_list)] = []


class Parsed(NamedTuple):
    # A key with a fault has its default.
    file: ProjectFile
    fault: str | None = None


def parse_project_file(data: bytes) -> Parsed:
    try:
        values = parse_toml(decode_document(data, PROJECT_FILE), PROJECT_FILE)
    except ConfigError as error:
        return Parsed(ProjectFile(), error.message)
    try:
        return Parsed(ProjectFile.model_validate(values))
    except ValidationError as error:
        faults = error.errors()
    known: list[tuple[str, ...]] = [(name,) for name in ProjectFile.model_fields]
    known += [("dismissed", name) for name in SharedDismissal.model_fields]
    said = []
    for fault in faults[:MOST_FAULTS_SHOWN]:
        if fault["loc"][0] in _PERSONAL_SETTINGS:
            said.append(f"{fault['loc'][0]}: this belongs in each user's own pidexd.toml")
        else:
            said.append(describe_setting_fault(fault, known))
    faulty = {fault["loc"][0] for fault in faults}
    sound = {key: value for key, value in values.items() if key not in faulty}
    return Parsed(ProjectFile.model_validate(sound), f"{PROJECT_FILE}: {'; '.join(said)}")
