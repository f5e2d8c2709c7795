"""A JSON state file that PIDEX's scripts and dashboard also rewrite, without a lock."""

import functools
import os
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pidexd.config.places import Places
from pidexd.core.errors import ConfigError
from pidexd.core.formats.documents import parse_json, read_document

T = TypeVar("T")

_TRIES = 5
_PAUSE_SECONDS = 0.02
_FRESH_SECONDS = 1.0
_parse_if_changed = functools.lru_cache(maxsize=1)(parse_json)


class SharedFile:
    def __init__(
        self,
        places: Places,
        path: str,
        shape: Mapping[str, type],
        on_broken: Callable[[str], None],
    ) -> None:
        self._places, self.path, self._shape, self._on_broken = places, path, shape, on_broken

    def read(self, *, shared: bool = False) -> tuple[dict[str, Any], str | None]:
        """The content, and what is wrong with the file if that content is only a blank.

        `shared` content is parsed once for all who read the same text, so it must not be changed.
        """
        parse = _parse_if_changed if shared else parse_json
        for _ in range(_TRIES):
            try:
                return self._shaped(parse(read_document(self.path), self.path)), None
            except FileNotFoundError:
                return self._shaped({}), None
            except ConfigError as error:
                fault = error.message
            # A file written this instant may only be half way there.
            if abs(time.time() - self.modified_at()) > _FRESH_SECONDS:
                break
            time.sleep(_PAUSE_SECONDS)
        return self._shaped({}), fault

    def update(self, change: Callable[[dict[str, Any]], T], *, wait: bool = True) -> T:
        """Let `change` edit the content in place. It runs again if PIDEX wrote meanwhile."""
        from pathlib import Path

        from pidexd.core.files import LOCK_PATIENCE_SECONDS, keep_aside, locked, write_json

        lock = f"{self._places.private}/{os.path.basename(self.path)}.lock"
        with locked(lock, patience=LOCK_PATIENCE_SECONDS if wait else 0):
            for _ in range(_TRIES):
                seen = self.modified_at()
                content, fault = self.read()
                result = change(content)
                if self.modified_at() == seen:
                    break
            if fault:
                self._on_broken(f"{fault}; the broken file is kept as {keep_aside(self.path)}")
            write_json(Path(self.path), content)
            return result

    def modified_at(self) -> float:
        try:
            return os.stat(self.path).st_mtime
        except OSError:
            return 0.0

    def _shaped(self, content: object) -> dict[str, Any]:
        if not isinstance(content, dict):
            raise ConfigError(f"{self.path}: the top level must be a JSON object")
        for key, kind in self._shape.items():
            if content.get(key) is None:
                content[key] = kind()
            elif not isinstance(content[key], kind):
                wanted = "a list" if kind is list else "a JSON object"
                raise ConfigError(f"{self.path}: {key} must be {wanted}")
        return content
