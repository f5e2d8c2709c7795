"""Add pidexd's Stop hook to a project's Claude Code settings, and take it out again."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from pidexd.cli.hooks.launcher import launch_command
from pidexd.cli.project.repository import LocalRepository
from pidexd.config.places import Places
from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import parse_json, read_document
from pidexd.core.formats.user_files import write_user_text

_SHARED, _LOCAL = ".claude/settings.json", ".claude/settings.local.json"
_MARK = "pidexd hook run claude-code"
_TIMEOUT_SECONDS = 1800


def install(repository: LocalRepository, places: Places, *, local: bool) -> list[str]:
    files = [_SettingsFile(repository.root / name) for name in (_SHARED, _LOCAL)]
    # Claude Code runs the hooks of both files, so one that is installed stays where it is.
    file = next((file for file in files if file.own_hooks()), files[local])
    # Exit status 2 would hand the error to the agent and keep it working.
    command = f"{launch_command('claude-code', places)} || exit 1"
    if not file.own_hooks():
        hook = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}
        file.groups.append({"hooks": [hook]})
    file.own_hooks()[0]["command"] = command
    file.save()
    return [f"Installed the Stop hook in {file.path.resolve()}"]


def uninstall(repository: LocalRepository) -> list[str]:
    report = []
    for file in [_SettingsFile(repository.root / name) for name in (_SHARED, _LOCAL)]:
        if own := file.own_hooks():
            for group in list(file.groups):
                kept = [hook for hook in group.get("hooks", []) if hook not in own]
                if kept:
                    group["hooks"] = kept
                elif group.get("hooks"):
                    file.groups.remove(group)
            file.save()
            _delete_if_empty(file.path, repository)
            report.append(f"Removed pidexd from {file.path}")
    return report or [f"pidexd is not in {repository.root / _SHARED}"]


def _delete_if_empty(path: Path, repository: LocalRepository) -> None:
    """Delete the file that was made for the hook. One that is linked or tracked is the user's."""
    is_linked = path.resolve() != path or path.stat().st_nlink > 1
    if is_linked or path.read_bytes() != b"{}\n" or repository.ask("ls-files", "--", str(path)):
        return
    path.unlink()
    with contextlib.suppress(OSError):
        path.parent.rmdir()


class _SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = read_document(path) if path.exists() else ""
        self._settings = parse_json(self._text, str(path)) if self._text.strip() else {}
        try:
            self.groups: list[Any] = self._settings.setdefault("hooks", {}).setdefault("Stop", [])
            self.own_hooks()
            is_sound = isinstance(self.groups, list)
        except (AttributeError, TypeError):
            is_sound = False
        if not is_sound:
            raise ConfigError(f"{path}: hooks.Stop is not a list of hooks, so nothing was changed")

    def own_hooks(self) -> list[dict[str, Any]]:
        hooks = (hook for group in self.groups for hook in group.get("hooks", []))
        return [hook for hook in hooks if _MARK in hook.get("command", "")]

    def save(self) -> None:
        if not self.groups:
            del self._settings["hooks"]["Stop"]
        if not self._settings["hooks"]:
            del self._settings["hooks"]
        indent = re.search(r"^[ \t]+", self._text, re.MULTILINE)
        text = json.dumps(self._settings, indent=indent[0] if indent else 2, ensure_ascii=False)
        write_user_text(self.path, f"{text}\n")
