"""Write, remove and list the `[[dismissed]]` entries of a repository's .pidexd.toml."""

import os
from typing import Any

import tomlkit
from tomlkit.items import AoT

from pidexd.cli.project.repository import Repository
from pidexd.config.project_file import PROJECT_FILE, SharedDismissal, parse_project_file
from pidexd.config.toml_edit import editing
from pidexd.core.errors import ConfigError, NotFoundError, PidexdError, UsageError
from pidexd.core.redact import safe_message
from pidexd.core.text import one_line


class SharedDismissals:
    def __init__(self, repository: Repository) -> None:
        self.path = repository.root / PROJECT_FILE

    def listed(self) -> list[SharedDismissal]:
        file, fault = parse_project_file(self.path.read_bytes() if self.path.exists() else b"")
        if fault:
            raise ConfigError(f"{self.path.parent}/{fault}")
        return file.dismissed

    def add(self, finding: dict[str, Any], prefix: str, reason: str) -> list[str]:
        """Returns the fingerprints. A merged finding is silenced only if each report in it is."""
        reports = finding.get("reports") or [finding]
        fingerprints = list(dict.fromkeys(item["fingerprint"] for item in [finding, *reports]))
        known = self._to_edit()
        with editing(self.path) as document:
            entries = _entries(document)
            for fingerprint in fingerprints:
                if fingerprint in known:
                    entries[known.index(fingerprint)]["reason"] = safe_message(reason)
                    continue
                entry = {"fingerprint": fingerprint, "reason": safe_message(reason)}
                entries.append(entry | ({"folder": prefix.rstrip("/")} if prefix else {}))
                if isinstance(entries, AoT):
                    about = f"{prefix}{finding['file'] or ''}: {finding['title']}"
                    entries[-1]["fingerprint"].comment(one_line(about, 160))
        return fingerprints

    def remove(self, start: str) -> str:
        known = self._to_edit()
        matches = sorted({whole for whole in known if whole.startswith(start)})
        if not matches:
            raise NotFoundError(f"no dismissal in {self.path} has the fingerprint {start}")
        if len(matches) > 1:
            raise UsageError(f"{start} could be {', '.join(matches[:5])}; give more of it")
        with editing(self.path) as document:
            entries = _entries(document)
            for index in reversed(range(len(known))):
                if known[index] == matches[0]:
                    del entries[index]
            if not entries:
                # `dismissed = []` would be a syntax error beside an entry that a merge brings in.
                del document["dismissed"]
        return matches[0]

    def _to_edit(self) -> list[str]:
        # A repository could aim such a link at any file of the user's, and git would not follow it.
        if os.path.islink(self.path):
            raise PidexdError(f"{self.path} is a link, which reviews do not follow")
        return [entry.fingerprint for entry in self.listed()]


def _entries(document: tomlkit.TOMLDocument) -> Any:
    """The array of entries, in whichever of TOML's forms the file has it."""
    entries = document.get("dismissed")
    if not entries or isinstance(entries, dict):
        array = tomlkit.aot()
        if entries:
            array.append(tomlkit.item(dict(entries)))
        document.pop("dismissed", None)
        if document.as_string().strip():
            document.add(tomlkit.nl())
        document["dismissed"] = array
    return document["dismissed"]
