"""Write, remove and list the `[[dismissed]]` entries of a repository's .pidexd.toml."""

import os
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, Table

from pidexd.cli.project.repository import LocalRepository
from pidexd.config.project_file import PROJECT_FILE, SharedDismissal, parse_project_file
from pidexd.config.toml_edit import editing_tables
from pidexd.core.errors import ConfigError, NotFoundError, PidexdError, UsageError
from pidexd.core.redact import safe_message
from pidexd.core.text import one_line


class SharedDismissals:
    def __init__(self, repository: LocalRepository) -> None:
        self.path = repository.root / PROJECT_FILE

    def listed(self) -> list[SharedDismissal]:
        file, fault = parse_project_file(self.path.read_bytes() if self.path.exists() else b"")
        if fault:
            raise ConfigError(f"{self.path.parent}/{fault}")
        return file.dismissed

    def add(self, finding: dict[str, Any], prefix: str, reason: str) -> list[str]:
        """Returns the fingerprints. A merged finding is silenced only if each report in it is."""
        reports = [finding, *finding["reports"]]
        fingerprints = list(dict.fromkeys(item["fingerprint"] for item in reports))
        known = self._to_edit()
        place = f"{prefix}{finding['file']}: " if finding["file"] else ""
        about = one_line(place + finding["title"], 160)
        with editing_tables(self.path) as tables:
            documents = [tomlkit.parse(table) for table in tables]
            entries = [entry for document in documents for entry in _entries(document)]
            for fingerprint, present in zip(known, entries, strict=True):
                if fingerprint in fingerprints:
                    present["reason"] = safe_message(reason)
            tables[:] = map(tomlkit.dumps, documents)
            for fingerprint in fingerprints:
                if fingerprint not in known:
                    entry = {"fingerprint": fingerprint, "reason": safe_message(reason)}
                    _append(
                        tables, entry | ({"folder": prefix.rstrip("/")} if prefix else {}), about
                    )
        return fingerprints

    def remove(self, start: str) -> str:
        known = self._to_edit()
        matches = sorted({whole for whole in known if whole.startswith(start)})
        if not matches:
            raise NotFoundError(f"no dismissal in {self.path} has the fingerprint {start}")
        if len(matches) > 1:
            raise UsageError(f"{start} could be {', '.join(matches[:5])}; give more of it")
        is_wanted = (whole == matches[0] for whole in known)
        with editing_tables(self.path) as tables:
            for number, table in enumerate(tables):
                document = tomlkit.parse(table)
                if places := [i for i, _ in enumerate(_entries(document)) if next(is_wanted)]:
                    tables[number] = rest = _without(document, places)
                    # The blank line that parted the entry from what stood above it goes with it.
                    if number and tables[number - 1].endswith("\n\n") and rest[:1] in ("", "\n"):
                        tables[number - 1] = tables[number - 1][:-1]
        return matches[0]

    def _to_edit(self) -> list[str]:
        # A repository could aim such a link at any file of the user's, and git would not follow it.
        if os.path.islink(self.path):
            raise PidexdError(f"{self.path} is a link, which reviews do not follow")
        return [entry.fingerprint for entry in self.listed()]


def _entries(document: tomlkit.TOMLDocument) -> list[Any]:
    """The entries in one table's text, in whichever of TOML's forms it has them."""
    entries = document.get("dismissed", [])
    return [entries] if isinstance(entries, dict) else list(entries)


def _append(tables: list[str], entry: dict[str, str], about: str) -> None:
    top = tomlkit.parse(tables[0])
    inline = top.get("dismissed")
    if isinstance(inline, dict):
        inline = top["dismissed"] = tomlkit.array().multiline(True)
        inline.extend(_entries(tomlkit.parse(tables[0])))
    if inline is not None and (inline or "#" in inline.as_string() + inline.trivia.comment):
        inline.append(entry)
        tables[0] = tomlkit.dumps(top)
        return
    top.pop("dismissed", None)
    tables[0] = tomlkit.dumps(top)
    for number, table in enumerate(tables):
        if isinstance(tomlkit.parse(table).get("dismissed"), Table):
            tables[number] = table.replace("[", "[[", 1).replace("]", "]]", 1)
    written = tomlkit.item(entry)
    written["fingerprint"].comment(about)
    if above := "".join(tables):
        tables.append("\n" if above.endswith("\n") else "\n\n")
    tables.append(f"[[dismissed]]\n{written.as_string()}")


def _without(document: tomlkit.TOMLDocument, places: list[int]) -> str:
    """One table's text without these entries. Comments on lines of their own stay."""
    entries: Any = document["dismissed"]
    if isinstance(entries, AoT | Table) and document.as_string().lstrip().startswith("["):
        body = _entries(document)[0].value.body
        return "".join(item.as_string() for key, item in body if key is None)
    if isinstance(entries, Array):
        for place in reversed(places):
            del entries[place]
        if entries or "#" in entries.as_string():
            return tomlkit.dumps(document)
    # `dismissed = []` would be a syntax error beside an entry that a merge brings in.
    del document["dismissed"]
    return tomlkit.dumps(document)
