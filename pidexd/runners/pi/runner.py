"""The Pi coding agent, in JSON mode."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pidexd.core.documents import read_json
from pidexd.core.errors import ConfigError
from pidexd.core.redact import remember_secret
from pidexd.records.job import LaneJob
from pidexd.runners.base import (
    Answer,
    Home,
    JsonEvents,
    Login,
    OutputReader,
    digest_of_login,
    exit_failure,
    tool_text,
)
from pidexd.runners.tools import read_tools

# No code, context or prompts from the workspace or from the user's folder.
ISOLATION = ("--offline", "--no-session", "-na", "-nc", "-ne", "-ns", "-np")
_PRINT_MODE = ("-p", "--mode", "json", *ISOLATION, "--no-themes", "--no-mcp")
_LINKED = ("models.json", "bin")
_DECIDES_WHAT_RUNS = (
    *("extensions", "skills", "prompts", "bin", "settings.json", "models.json", "mcp.json"),
    *("trust.json", "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md"),
)
_CREDENTIAL_FILES = ("auth.json", "models.json")
_SECRET_FIELDS = ("key", "apiKey", "access", "refresh")
_VARIABLE = re.compile(r"(?<!\$)\$\{?([A-Za-z_]\w*)")
_LOST_LOCK = ("Lock file is already being held", "ELOCKED")


def agent_folder() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser().resolve()


def _by_provider(name: str) -> dict[str, Any]:
    """auth.json's or models.json's entries."""
    try:
        document = read_json(agent_folder() / name)
    except (FileNotFoundError, ConfigError):
        return {}
    if name == "models.json" and isinstance(document, dict):
        document = document.get("providers")
    if not isinstance(document, dict):
        return {}
    return {key: entry for key, entry in document.items() if isinstance(entry, dict)}


def _secrets_in(entry: dict[str, Any]) -> list[str]:
    """A value is the secret itself, a text with `$VARIABLES` in it, or a `!command`."""
    variables = {**os.environ, **_texts(entry.get("env"))}
    secrets = []
    for value in _texts({field: entry.get(field) for field in _SECRET_FIELDS}).values():
        if not value.startswith("!"):
            secrets += [variables.get(name, "") for name in _VARIABLE.findall(value)] or [value]
    for value in _texts(entry.get("headers")).values():
        secrets += [variables.get(name, "") for name in _VARIABLE.findall(value)]
    return secrets


def _texts(table: object) -> dict[str, str]:
    items = table.items() if isinstance(table, dict) else ()
    return {name: value for name, value in items if isinstance(value, str)}


def _remember_credentials() -> None:
    for name in _CREDENTIAL_FILES:
        for entry in _by_provider(name).values():
            for secret in _secrets_in(entry):
                remember_secret(secret)


def _copy_settings(real: Path, private: Path) -> None:
    """The lane's umask marks its lock, but the model's commands must run with the usual one."""
    try:
        settings = read_json(real)
    except (FileNotFoundError, ConfigError):
        # Pi too goes on without settings that it cannot read.
        settings = None
    settings = settings if isinstance(settings, dict) else {}
    status = Path("/proc/self/status").read_bytes()
    umask = status.partition(b"\nUmask:")[2].split()[0].decode()
    settings["shellCommandPrefix"] = f"umask {umask}\n{settings.get('shellCommandPrefix') or ''}"
    private.write_text(json.dumps(settings))


def _compile_cache() -> dict[str, str]:
    """Node keeps Pi's compiled code under TMPDIR. In a lane's new one, Pi would start cold."""
    usual = os.path.join(tempfile.gettempdir(), "node-compile-cache")
    folder = os.environ.get("NODE_COMPILE_CACHE") or usual
    is_ours = os.path.isdir(folder) and os.stat(folder).st_uid == os.getuid()
    return {"NODE_COMPILE_CACHE": folder} if is_ours else {}


def _tool_flags(tools: Sequence[str]) -> list[str]:
    known, others = read_tools(tools)
    # A plain name may be an extension's tool. To Pi, `+name`, `-name` and `*` mean more tools.
    names = [*known, *(name for name in others if re.fullmatch(r"\w[\w.-]*", name))]
    return ["--tools", ",".join(names)] if names else ["--no-tools"]


class PiRunner:
    housekeeping_moves: tuple[tuple[str, str], ...] = ((".pi/commands", ".pi/prompts"),)

    def argv(self, job: LaneJob, fence: str) -> list[str]:
        program, *extra = job.command
        model = ["--model", job.model] if job.model else []
        tools = [] if job.tools is None else _tool_flags(job.tools)
        return [program, *_PRINT_MODE, *model, "--thinking", job.effort, *tools, *extra]

    def unenforced_tools_reason(self, tools: Sequence[str]) -> str | None:
        if others := read_tools(tools).others:
            return f"pi has no built-in tool for {', '.join(others)}; it gets only the others"
        return None

    def make_home(self, folder: Path) -> Home:
        real = agent_folder()
        _remember_credentials()
        folder.mkdir(mode=0o700)
        # These two are copied, since Pi locks or rewrites them; the others are only read.
        _copy_settings(real / "settings.json", folder / "settings.json")
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(real / "models-store.json", folder / "models-store.json")
        for name in _LINKED:
            if (real / name).exists():
                (folder / name).symlink_to(real / name)
        login = None
        if (real / "auth.json").is_file():
            # Pi locks the file that a link leads to, so the lock is shared along with it.
            login = Login(os.path.realpath(real / "auth.json"), locked=True)
            (folder / "auth.json").symlink_to(login.file)
        # With no login to share, the lane's Pi makes an empty one in its own folder.
        watched = _DECIDES_WHAT_RUNS if login else (*_DECIDES_WHAT_RUNS, "auth.json")
        return Home(
            environment={"PI_CODING_AGENT_DIR": str(folder), **_compile_cache()},
            login=login,
            program_files=tuple(str(real / name) for name in watched),
        )

    def login_digest(self, model: str) -> str:
        provider = model.partition("/")[0]
        stored, custom = (_by_provider(name).get(provider, {}) for name in _CREDENTIAL_FILES)
        return digest_of_login(
            stored, custom.get("apiKey"), _secrets_in(stored), _secrets_in(custom)
        )

    def reader(self, job: LaneJob) -> OutputReader:
        return _Reader(job.model)


class _Reader:
    """Builds the transcript from chosen fields, so usage and cost never enter it."""

    def __init__(self, model: str) -> None:
        self.fatal: str | None = None
        self._model = model
        self._events = JsonEvents(wanted=(b'"message_end"',))
        self._last: dict[str, Any] | None = None
        self._has_worked = False

    def feed(self, chunk: bytes) -> bytes:
        shown = []
        for event in self._events.feed(chunk):
            message = event.get("message")
            if event.get("type") != "message_end" or not isinstance(message, dict):
                continue
            if message.get("role") == "assistant":
                self._last = message
                self._has_worked |= message.get("stopReason") != "error"
                self._check_model(message)
                _remember_credentials()
            shown += _describe(message)
        return "".join(f"{line}\n" for line in shown).encode("utf-8", "replace")

    def finish(self, exit_code: int, stderr: str) -> Answer:
        last = self._last or {}
        # In JSON mode Pi exits 0 whatever the provider said.
        if last.get("stopReason") in ("error", "aborted"):
            answer = Answer(failure=str(last.get("errorMessage") or "the provider failed"))
        elif exit_code:
            answer = exit_failure(exit_code, stderr.replace("--list-models", "`pidexd models`"))
        elif not last:
            answer = Answer(
                failure=f"pi ended without an answer. {stderr}", warning_type="tooling-error"
            )
        else:
            return Answer(response=_text(last))
        if not self._lost_the_lock(answer.failure or ""):
            return answer
        return Answer(
            failure="pi could not take the lock on its auth.json, which another pi was holding",
            warning_type="tooling-error",
            worth_retrying=not self._has_worked,
        )

    def _lost_the_lock(self, failure: str) -> bool:
        """Pi then reports a missing key, although the file holds one."""
        stored = _by_provider("auth.json").get(self._model.partition("/")[0], {})
        secret = str(stored.get("refresh") or stored.get("key") or "$")
        has_login = not secret.startswith(("$", "!"))
        return any(sign in failure for sign in _LOST_LOCK) or (
            has_login and "No API key found" in failure
        )

    def _check_model(self, message: dict[str, Any]) -> None:
        """`--model` matches loosely, and a review by another model is not the one asked for."""
        ran = f"{message.get('provider')}/{message.get('model')}"
        asked = self._model.lower()
        names = {asked, asked.rpartition(":")[0]}
        if asked and not names & {ran.lower(), str(message.get("model")).lower()}:
            self.fatal = f"pi ran {ran} instead of {self._model}; name the model exactly"


def _parts(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content")
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def _text(message: dict[str, Any]) -> str:
    return "\n".join(str(part.get("text")) for part in _parts(message) if part.get("text"))


def _describe(message: dict[str, Any]) -> list[str]:
    if message.get("role") == "toolResult":
        return [tool_text(_text(message))]
    if message.get("role") != "assistant":
        return []
    lines = [_text(message)] if _text(message) else []
    for part in _parts(message):
        if part.get("type") == "toolCall":
            arguments = json.dumps(part.get("arguments"), ensure_ascii=False)
            lines.append(f"→ {part.get('name')} {tool_text(arguments)}")
    if message.get("errorMessage"):
        lines.append(f"error: {message['errorMessage']}")
    return lines
