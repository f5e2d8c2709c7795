"""The daemon's own settings: pidexd.toml, overridden by PIDEXD_* variables."""

import os
import re
import threading
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidationInfo, create_model, field_validator

from pidexd.config.isolation import IsolationSettings, NetworkSettings
from pidexd.config.lane_names import LaneName, parse_fallbacks, parse_lane_names
from pidexd.config.places import Places
from pidexd.config.reader import fields_of, read_settings, variables_set
from pidexd.core.errors import ConfigError
from pidexd.core.setting_types import Command, IgnoreCase, Name, Number, Section, Whole
from pidexd.core.validation import MOST_FAULTS_SHOWN, describe_setting_fault
from pidexd.runners.registry import agent_programs

FenceChoice = Literal["auto", "overlay", "landlock", "manifest"]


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


class CommandSettings(Section):
    kind: Annotated[Literal["command", "linter"], IgnoreCase] = Field(
        "command", description="A `linter` gets no prompt, and only results on changed lines count."
    )
    command: Command


class TelegramSettings(Section):
    api_base: str = Field("https://api.telegram.org", pattern=r"^https?://\S+$")
    message_thread_id: Whole | None = None


class DashboardSettings(Section):
    enabled: bool = True
    port: Whole = Field(0, ge=0, le=65535)


class ContainerSettings(Section):
    engine: Command | None = None


class ProofSettings(Section):
    enabled: bool = Field(True, description="Whether findings' proofs are asked for and run.")
    max_per_run: Whole = Field(12, ge=1, description="The most severe go first.")
    timeout_seconds: Number = Field(60, gt=0, description="For each run of a proof's script.")
    test_timeout_seconds: Number = Field(600, gt=0, description="For each run of `test_command`.")
    memory_mb: Whole = Field(2048, ge=1, description="The memory that a proof may use.")
    processes: Whole = Field(256, ge=1, description="The processes that a proof may start.")


class Limits(Section):
    request_kb: Whole = Field(2048, ge=1)
    row_kb: Whole = Field(1024, ge=1)
    queue: Whole = Field(1000, ge=1)
    artifact_kb: Whole = Field(2048, ge=1)
    manifest_files: Whole = Field(2_000_000, ge=1)
    scratch_mb: Whole = Field(2048, ge=1)
    transcript_kb: Whole = Field(1024, ge=4)
    pins_mb: Whole = Field(4096, ge=0)
    inline_kb: Whole = Field(400, ge=1)


if TYPE_CHECKING:
    from pidexd.core.setting_types import Section as _ProgramTables
else:
    _tables = {name: (agent.table, agent.table()) for name, agent in agent_programs().items()}
    _ProgramTables = create_model("ProgramTables", __base__=Section, **_tables)


class Settings(_ProgramTables):
    max_concurrency: Whole = Field(3, ge=1, le=256)
    fence: Annotated[FenceChoice, IgnoreCase] = "auto"
    watch: list[Name] = []
    stage_events: bool | None = None
    primary_wait_seconds: Number = Field(1800, gt=0)
    kill_grace_seconds: Number = Field(2, ge=0, le=60)
    drain_seconds: Number = Field(10, ge=0, le=3600)
    max_attempts: Whole = Field(3, ge=1, le=100)
    stale_after_hours: Number = Field(6, gt=0)
    retention_days: Number = Field(30, gt=0)
    cache_paths: list[str] = list(DEFAULT_CACHE_PATHS)
    extra_cache_paths: list[str] = []
    scratch_dir: Name | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], IgnoreCase] = "info"
    runners: dict[str, CommandSettings] = {}
    # These two come after `runners`, which their validators read.
    lanes: list[Name] = Field([], max_length=256)
    untrusted: bool = Field(False, description="Isolate every lane, as `--untrusted` does.")
    network: NetworkSettings = NetworkSettings()
    isolation: IsolationSettings = IsolationSettings()
    fallbacks: dict[Name, Name] = Field(
        {}, description="For a lane, the one that runs when it fails or is cooling down."
    )
    container: ContainerSettings = ContainerSettings()
    telegram: TelegramSettings = TelegramSettings()
    dashboard: DashboardSettings = DashboardSettings()
    proofs: ProofSettings = ProofSettings()
    limits: Limits = Limits()

    @field_validator("watch", "lanes", mode="before")
    @classmethod
    def _accept_one_item(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("runners")
    @classmethod
    def _usable_as_providers(cls, runners: dict[str, Any]) -> dict[str, Any]:
        for name in runners:
            if not re.fullmatch(r"[^\s:/]+", name):
                raise ValueError(f"{name!r} cannot be a provider: leave out spaces, : and /")
        return runners

    @field_validator("lanes")
    @classmethod
    def _check_lanes(cls, lanes: list[str], info: ValidationInfo) -> list[str]:
        if any("," in lane for lane in lanes):
            raise ValueError('give each lane its own quotes, as in ["a/b", "c/d"]')
        if "runners" in info.data:
            parse_lane_names(lanes, info.data["runners"])
        return lanes

    @field_validator("fallbacks", mode="before")
    @classmethod
    def _check_fallbacks(cls, table: Any, info: ValidationInfo) -> Any:
        if isinstance(table, dict) and "runners" in info.data:
            if not all(isinstance(lane, str) for lane in table.values()):
                raise ValueError('each lane takes one fallback, as in "a/b" = "c/d"')
            parse_fallbacks(table, info.data["runners"])
        return table

    def fallback_for(self, lane: LaneName) -> LaneName | None:
        return parse_fallbacks(self.fallbacks, self.runners).get(lane)

    def lane_names(self) -> list[LaneName]:
        return parse_lane_names(self.lanes, self.runners)

    def watched_folders(self, places: Places) -> list[str]:
        folders = [_anchored(folder, places) for folder in self.watch]
        return folders or [f"{places.state}/pipeline-events"]

    def follows_stage_events(self, places: Places) -> bool:
        return not places.is_pidex_checkout() if self.stage_events is None else self.stage_events


def _anchored(path: str, places: Places) -> str:
    """A relative path means the same wherever the daemon or a lane was started."""
    return os.path.normpath(os.path.join(places.root or places.config, os.path.expanduser(path)))


def load_settings(places: Places) -> Settings:
    try:
        settings = Settings.model_validate(read_settings(places, fields_of(Settings)))
    except ValidationError as error:
        raise ConfigError(_describe(error, places.settings_file)) from None
    anchored: dict[str, Any] = {}
    if settings.scratch_dir:
        anchored["scratch_dir"] = _anchored(settings.scratch_dir, places)
    for name in agent_programs():
        table = getattr(settings, name)
        if "/" in (getattr(table, "program", None) or ""):
            anchored[name] = table.model_copy(update={"program": _anchored(table.program, places)})
    return settings.model_copy(update=anchored)


def _describe(error: ValidationError, path: str) -> str:
    """Each fault under the file or the variable that it came from. No value is echoed."""
    variables = variables_set(fields_of(Settings))
    by_origin: dict[str, list[str]] = {}
    for fault in error.errors()[:MOST_FAULTS_SHOWN]:
        place = fault["loc"]
        origins = [n for n, key in variables.items() if key[: len(place)] == place[: len(key)]]
        said = describe_setting_fault(fault, fields_of(Settings))
        by_origin.setdefault(origins[-1] if origins else path, []).append(said)
    return "; ".join(f"{origin}: {'; '.join(faults)}" for origin, faults in by_origin.items())


class SettingsFile:
    """The settings in force. An edit is picked up; a broken edit leaves the last good ones."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._stamp = self._read_stamp()
        self._settings = load_settings(places)
        self.error: str | None = None
        self._reloading = threading.Lock()

    def current(self) -> Settings:
        """The settings as they were last read. This touches no file."""
        return self._settings

    async def refresh(self) -> Settings:
        from anyio.to_thread import run_sync

        return await run_sync(self.reload)

    def reload(self) -> Settings:
        with self._reloading:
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
