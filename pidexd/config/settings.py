"""The daemon's own settings: pidexd.toml, overridden by PIDEXD_* variables."""

import os
import tomllib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from pidexd.config.places import Places
from pidexd.core.documents import parse_json, read_document
from pidexd.core.errors import ConfigError
from pidexd.core.validation import describe_errors

FenceChoice = Literal["auto", "overlay", "landlock", "manifest"]
Command = Annotated[list[str], Field(min_length=1)]

DEFAULT_CACHE_PATHS = (
    "__pycache__",
    "*.pyc",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".import_linter_cache",
    ".tox",
    ".nox",
    "*.egg-info",
    ".coverage",
    ".coverage.*",
    "coverage.xml",
    "htmlcov",
    "/coverage",
    ".nyc_output",
    "**/node_modules/.cache",
    "**/node_modules/.vite",
    "**/node_modules/.vite-temp",
    ".eslintcache",
    "*.tsbuildinfo",
    ".next",
    ".turbo",
    ".parcel-cache",
    ".gradle",
    "target",
    "/build",
    "/dist",
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _accept_double_underscore(cls, values: Any) -> Any:
        # PIDEXD_TELEGRAM__API_BASE means the same as PIDEXD_TELEGRAM_API_BASE.
        if isinstance(values, dict):
            return {key.lstrip("_").lower(): value for key, value in values.items()}
        return values


class CommandSettings(Section):
    command: Command


class AgentProgramSettings(Section):
    program: str | None = None
    args: list[str] = []


class TelegramSettings(Section):
    api_base: str = Field("https://api.telegram.org", pattern=r"^https?://\S+$")
    message_thread_id: int | None = None


class DashboardSettings(Section):
    enabled: bool = True
    port: int = Field(0, ge=0, le=65535)


class ContainerSettings(Section):
    engine: Command | None = None


class Limits(Section):
    request_kb: int = Field(2048, ge=1)
    row_kb: int = Field(1024, ge=1)
    queue: int = Field(1000, ge=1)
    artifact_kb: int = Field(2048, ge=1)
    manifest_files: int = Field(2_000_000, ge=1)
    scratch_mb: int = Field(2048, ge=1)
    transcript_kb: int = Field(1024, ge=4)
    inline_kb: int = Field(400, ge=1)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PIDEXD_",
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
    )

    max_concurrency: int = Field(3, ge=1, le=256)
    fence: FenceChoice = "auto"
    watch: Annotated[list[str], NoDecode] = []
    stage_events: bool | None = None
    primary_wait_seconds: float = Field(1800, gt=0)
    kill_grace_seconds: float = Field(2, ge=0, le=60)
    drain_seconds: float = Field(10, ge=0, le=3600)
    max_attempts: int = Field(3, ge=1, le=100)
    stale_after_hours: float = Field(6, gt=0)
    retention_days: float = Field(30, gt=0)
    cache_paths: list[str] = list(DEFAULT_CACHE_PATHS)
    extra_cache_paths: list[str] = []
    scratch_dir: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    runners: dict[str, CommandSettings] = {}
    pi: AgentProgramSettings = AgentProgramSettings()
    codex: AgentProgramSettings = AgentProgramSettings()
    container: ContainerSettings = ContainerSettings()
    telegram: TelegramSettings = TelegramSettings()
    dashboard: DashboardSettings = DashboardSettings()
    limits: Limits = Limits()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("fence", "log_level", mode="before")
    @classmethod
    def _ignore_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("watch", mode="before")
    @classmethod
    def _split_folders(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return parse_json(value, "watch") if value.startswith("[") else value.split(os.pathsep)

    def watched_folders(self, places: Places) -> list[str]:
        base = places.root or places.config
        folders = [os.path.join(base, os.path.expanduser(folder)) for folder in self.watch]
        return list(map(os.path.normpath, folders)) or [f"{places.state}/pipeline-events"]

    def follows_stage_events(self, places: Places) -> bool:
        return not places.is_pidex_checkout() if self.stage_events is None else self.stage_events


def load_settings(places: Places) -> Settings:
    path = places.settings_file
    try:
        values = tomllib.loads(read_document(path))
    except FileNotFoundError:
        values = {}
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: invalid TOML: {error}") from None
    # A leading underscore would reach pydantic-settings as one of its own options.
    values = {key.lower().lstrip("_"): value for key, value in values.items()}
    try:
        return Settings(**values)
    except SettingsError as error:
        raise ConfigError(f"a PIDEXD_* variable must hold JSON here: {error}") from None
    except ValidationError as error:
        prefixes = tuple(f"PIDEXD_{str(fault['loc'][0]).upper()}" for fault in error.errors())
        variables = sorted(name for name in os.environ if name.startswith(prefixes))
        raise ConfigError(f"{', '.join(variables) or path}: {describe_errors(error)}") from None


class SettingsFile:
    """The settings in force. An edit is picked up; a broken edit leaves the last good ones."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._stamp = self._read_stamp()
        self._settings = load_settings(places)
        self.error: str | None = None

    def current(self) -> Settings:
        stamp = self._read_stamp()
        if stamp != self._stamp:
            self._stamp = stamp
            try:
                self._settings, self.error = load_settings(self._places), None
            except ConfigError as error:
                self.error = error.message
        return self._settings

    def _read_stamp(self) -> tuple[int, int, int] | None:
        try:
            info = os.stat(self._places.settings_file)
        except OSError:
            return None
        return info.st_ino, info.st_size, info.st_ctime_ns
