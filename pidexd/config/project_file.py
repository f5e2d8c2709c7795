"""`.pidexd.toml`: what a repository says about its own reviews. It can name no lane's program."""

import posixpath
import re
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import decode_document, parse_toml
from pidexd.core.formats.setting_types import IgnoreCase, Name, SettingsTable, Whole, Word
from pidexd.core.formats.validation import MOST_FAULTS_SHOWN, describe_setting_fault
from pidexd.records.request import Threshold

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


def is_whole_fingerprint(text: str) -> bool:
    return len(text) == 12 and not text.strip("0123456789abcdef")


def _whole_fingerprint(text: str) -> str:
    if not is_whole_fingerprint(text):
        raise ValueError("must be the 12 characters that `pidexd runs RUN` shows")
    return text


InnerPath = Annotated[Name, AfterValidator(_inside_repository)]


class SharedDismissal(SettingsTable):
    fingerprint: Annotated[str, IgnoreCase, AfterValidator(_whole_fingerprint)] = Field(
        description="A finding's, as `pidexd dismiss --shared` writes it."
    )
    reason: Name = Field(description="Why the finding should not stop a run.")
    folder: InnerPath = Field(".", description="The subfolder whose review gave the fingerprint.")


def _valid_patterns(patterns: list[str]) -> list[str]:
    """A shell completes a path as `./src/`, which as a pattern would match nothing."""
    patterns = [re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in patterns]
    try:
        GitIgnoreSpec.from_lines(patterns)
    except re.error as error:
        raise ValueError(str(error)) from None
    return patterns


class PathRule(SettingsTable):
    paths: Annotated[list[Name], BeforeValidator(_as_list), AfterValidator(_valid_patterns)] = (
        Field(min_length=1, description="The paths that it is for, in `.gitignore`'s syntax.")
    )
    guidelines: Annotated[Word, BeforeValidator(_as_text)] = Field(
        "", description="Added to the prompt when the change touches one of them."
    )
    fail_on: Threshold | None = Field(
        None, description="The severity that stops a run there. The last match counts."
    )

    def matches_any(self, paths: Iterable[str]) -> bool:
        """The paths start at the repository's root."""
        spec = GitIgnoreSpec.from_lines(self.paths)
        # The patterns' wildcards stop at a line break, which git's do not.
        return any(spec.match_file(path.replace("\n", "_")) for path in paths)


class ProjectFile(SettingsTable):
    guidelines: Annotated[Word, BeforeValidator(_as_text)] = Field(
        "", description="Added to the prompt. The built-in rules stay."
    )
    guideline_files: Annotated[list[InnerPath], BeforeValidator(_as_list)] = Field(
        list(DEFAULT_GUIDELINE_FILES), max_length=20, description="Files added to the prompt too."
    )
    exclude: Annotated[list[Name], BeforeValidator(_as_list)] = Field(
        [], description="Paths that are not reviewed, in `.gitignore`'s syntax."
    )
    fail_on: Threshold = Field("high", description="The severity that stops a run.")
    require_lanes: Annotated[Whole, Field(ge=0)] | None = Field(
        None, description="Block unless this many lanes succeed: 1, or in a pipeline 0."
    )
    allow_partial: bool = Field(False, description="Pass although part of it was not reviewed.")
    test_command: Name | None = Field(None, description="A proof's patch must not break it.")
    prune_artifacts: Annotated[Whole, Field(ge=1)] | None = Field(
        None, description="Keep pidexd's own artifacts of only this many runs."
    )
    rules: Annotated[list[PathRule], BeforeValidator(_as_list)] = []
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
    known += [("rules", name) for name in PathRule.model_fields]
    said = []
    for fault in faults[:MOST_FAULTS_SHOWN]:
        if fault["loc"][0] in _PERSONAL_SETTINGS:
            said.append(f"{fault['loc'][0]}: this belongs in each user's own pidexd.toml")
        else:
            said.append(describe_setting_fault(fault, known))
    faulty = {fault["loc"][0] for fault in faults}
    sound = {key: value for key, value in values.items() if key not in faulty}
    return Parsed(ProjectFile.model_validate(sound), f"{PROJECT_FILE}: {'; '.join(said)}")
