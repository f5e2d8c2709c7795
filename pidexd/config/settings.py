"""The daemon's own settings: pidexd.toml, overridden by PIDEXD_* variables."""

import os
import re
import threading
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidationInfo, create_model, field_validator

from pidexd.config.forge import ForgeSettings
from pidexd.config.isolation import IsolationSettings, NetworkSettings
from pidexd.config.lane_names import LaneName, parse_fallbacks, parse_lane_names
from pidexd.config.places import Places
from pidexd.config.reader import fields_of, read_settings, variables_set
from pidexd.core.errors import ConfigError
from pidexd.core.formats.setting_types import (
    Command,
    IgnoreCase,
    Name,
    Number,
    SettingsTable,
    Whole,
)
from pidexd.core.formats.validation import MOST_FAULTS_SHOWN, describe_setting_fault
from pidexd.records.request import Hook
from pidexd.runners.registry import RunnerChoice, agent_programs, runner_route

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


class CommandSettings(SettingsTable):
    kind: Annotated[Literal["command", "linter"], IgnoreCase] = Field(
        "command",
        description="A `linter` gets no prompt, and only results that the base lacks count.",
    )
    command: Command = Field(
        description="The provider's command, as a list of words. It starts in the project."
    )
    follow_up: bool = Field(False, description="Whether it may be asked a second time.")
    isolate: bool = Field(False, description="Whether it is isolated as the agent programs are.")


class HookSettings(SettingsTable):
    lanes: list[Name] = Field(
        min_length=1, max_length=256, description="The lanes of this hook, in place of `lanes`."
    )

    @field_validator("lanes", mode="before")
    @classmethod
    def _accept_one_item(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class TelegramSettings(SettingsTable):
    api_base: str = Field(
        "https://api.telegram.org", pattern=r"^https?://\S+$", description="The Bot API's server."
    )
    message_thread_id: Whole | None = Field(None, description="A topic of a forum group.")


class DashboardSettings(SettingsTable):
    enabled: bool = Field(True, description="Whether the daemon serves the dashboard.")
    port: Whole = Field(0, ge=0, le=65535, description="On loopback; 0 takes a free one.")


class ContainerSettings(SettingsTable):
    engine: Command | None = Field(
        None,
        description="The engine's command, as a list of words. Unset: `docker`, then `podman`.",
    )


class ProofSettings(SettingsTable):
    enabled: bool = Field(True, description="Whether findings' proofs are asked for and run.")
    max_per_run: Whole = Field(12, ge=1, description="The most severe go first.")
    timeout_seconds: Number = Field(60, gt=0, description="For each run of a proof's script.")
    test_timeout_seconds: Number = Field(600, gt=0, description="For each run of `test_command`.")
    memory_mb: Whole = Field(2048, ge=1, description="The memory that a proof may use.")
    processes: Whole = Field(256, ge=1, description="The processes that a proof may start.")


class Limits(SettingsTable):
    request_kb: Whole = Field(2048, ge=1, description="A request's body. A larger one gets 413.")
    row_kb: Whole = Field(
        1024, ge=1, description="A row of an event file. A longer one is logged and passed over."
    )
    queue: Whole = Field(1000, ge=1, description="Unfinished runs. A further request gets 429.")
    artifact_kb: Whole = Field(
        2048, ge=1, description="A lane's artifact. A larger one fails the lane."
    )
    manifest_files: Whole = Field(
        2_000_000, ge=1, description="Files that a fence may have to compare. More block the run."
    )
    scratch_mb: Whole = Field(
        2048, ge=1, description="All that a lane writes. Beyond it, the lane is stopped."
    )
    transcript_kb: Whole = Field(
        1024, ge=4, description="What is kept of a lane's output: its start and its end."
    )
    pins_mb: Whole = Field(
        4096,
        ge=0,
        description="Pinned subjects and their checkouts. Beyond it, the oldest are removed.",
    )
    inline_kb: Whole = Field(400, ge=1, description="The diff and inputs that one prompt quotes.")


if TYPE_CHECKING:
    from pidexd.core.formats.setting_types import SettingsTable as _ProgramTables
else:
    _tables = {name: (agent.table, agent.table()) for name, agent in agent_programs().items()}
    _ProgramTables = create_model("ProgramTables", __base__=SettingsTable, **_tables)


class Settings(_ProgramTables):
    max_concurrency: Whole = Field(
        3, ge=1, le=256, description="Lane processes at once, across all runs."
    )
    fence: Annotated[FenceChoice, IgnoreCase] = Field(
        "auto",
        description="`auto` takes the first that works. A named one that fails blocks the run.",
    )
    watch: list[Name] = Field(
        [], description="Folders of event files. None means `<state>/pipeline-events`."
    )
    stage_events: bool | None = Field(
        None,
        description="Start runs from PIDEX's stage rows. Unset, it is on outside a PIDEX checkout.",
    )
    primary_wait_seconds: Number = Field(
        1800, gt=0, description="How long a run waits for the primary review before it is blocked."
    )
    kill_grace_seconds: Number = Field(
        2, ge=0, le=60, description="From SIGTERM to SIGKILL when a lane is stopped."
    )
    drain_seconds: Number = Field(
        10, ge=0, le=3600, description="How long lanes may go on once the daemon is told to stop."
    )
    max_attempts: Whole = Field(
        3, ge=1, le=100, description="Starts of one lane, if crashes keep cutting it short."
    )
    stale_after_hours: Number = Field(
        6, gt=0, description="Missed event rows that are older than this start no run."
    )
    retention_days: Number = Field(
        30, gt=0, description="How long runs, transcripts and logs are kept."
    )
    cache_paths: list[str] = Field(
        list(DEFAULT_CACHE_PATHS),
        description="Untracked paths that a lane's tools may write, in `.gitignore`'s syntax.",
    )
    extra_cache_paths: list[str] = Field(
        [], description="Adds to `cache_paths` without replacing it."
    )
    scratch_dir: Name | None = Field(
        None,
        description="Lanes' private folders and overlays. Unset, they are in the state folder.",
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], IgnoreCase] = Field(
        "info", description="The least that the daemon logs."
    )
    runners: dict[str, CommandSettings] = {}
    # These come after `runners`, which their validators read.
    lanes: list[Name] = Field(
        [],
        max_length=256,
        description="The lanes of every review, in place of those in PIDEX's lane file.",
    )
    hooks: dict[Hook, HookSettings] = {}
    untrusted: bool = Field(False, description="Isolate every lane, as `--untrusted` does.")
    network: NetworkSettings = NetworkSettings()
    isolation: IsolationSettings = IsolationSettings()
    fallbacks: dict[Name, Name] = Field(
        {}, description="For a lane, the one that runs when it fails or is cooling down."
    )
    container: ContainerSettings = ContainerSettings()
    forge: ForgeSettings = ForgeSettings()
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

    @field_validator("hooks")
    @classmethod
    def _check_hooks(cls, hooks: dict[Hook, HookSettings], info: ValidationInfo) -> Any:
        for hook in hooks.values():
            cls._check_lanes(hook.lanes, info)
        return hooks

    @field_validator("fallbacks", mode="before")
    @classmethod
    def _check_fallbacks(cls, table: Any, info: ValidationInfo) -> Any:
        if isinstance(table, dict) and "runners" in info.data:
            if not all(isinstance(lane, str) for lane in table.values()):
                raise ValueError('each lane takes one fallback, as in "a/b" = "c/d"')
            parse_fallbacks(table, info.data["runners"])
        return table

    def choose_runner(self, provider: str, model: str) -> RunnerChoice:
        if own := self.runners.get(provider):
            return RunnerChoice(own.kind, own.command, model)
        name, model = runner_route(provider, model, ())
        return RunnerChoice(name, agent_programs()[name].command(getattr(self, name)), model)

    def isolates(self, provider: str) -> bool:
        """A command is the user's own program, and keeps its rights unless its table says so."""
        own = self.runners.get(provider)
        return own.isolate if own else self.isolation.lanes

    def fallback_for(self, lane: LaneName) -> LaneName | None:
        return parse_fallbacks(self.fallbacks, self.runners).get(lane)

    def lane_names(self, hook: Hook | None = None) -> list[LaneName]:
        if hook and hook in self.hooks:
            return parse_lane_names(self.hooks[hook].lanes, self.runners)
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
