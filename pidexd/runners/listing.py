"""What one agent program says of its providers, and a cache that spares asking it again."""

import contextlib
import difflib
import hashlib
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from anyio.to_thread import run_sync
from pydantic import BaseModel, ValidationError

from pidexd import __version__
from pidexd.core.environment import child_environment
from pidexd.core.errors import StorageError
from pidexd.core.files import write_atomically

# For what no stamp shows, such as an upgrade behind a version manager's shim.
_LONGEST_KEPT_SECONDS = 3600
_CHANGED_BY_ANY_SHELL = ("_", "PWD", "OLDPWD", "SHLVL")


class Provider(BaseModel):
    authenticated: bool
    reason: str
    # Those that would authenticate it.
    variables: list[str] = []
    models: list[str] = []


class Listing(BaseModel):
    # A key such as `api/openai` is the start of its models' lanes.
    providers: dict[str, Provider] = {}
    warnings: list[str] = []
    # What a lane with no model gets, if that decides its provider.
    default_model: str = ""
    # Lanes that should work here, for a user who has yet to choose.
    proposals: list[str] = []


class ModelChoice(NamedTuple):
    """A model that the config names. `user` is the lane or adjudicator that would run it."""

    user: str
    provider: str
    model: str
    enabled: bool


class _Kept(BaseModel):
    fingerprint: str
    made_at: float
    listing: Listing


def fingerprint(command: list[str], files: Iterable[str | Path]) -> str:
    """Of the command, the environment and the files. One digest of it all gives no key away."""
    environment = child_environment()
    variables = sorted(item for item in environment.items() if item[0] not in _CHANGED_BY_ANY_SHELL)
    stamps = [_stamp(path) for path in (*command, *files)]
    return hashlib.sha256(repr((__version__, command, variables, stamps)).encode()).hexdigest()


def _stamp(path: str | Path) -> tuple[int, int, int] | None:
    try:
        info = os.stat(path)
    except (OSError, ValueError):
        return None
    return info.st_ino, info.st_size, info.st_ctime_ns


async def cached(
    path: Path, current: str, ask: Callable[[], Awaitable[Listing]], *, refresh: bool
) -> Listing:
    """`current` is the fingerprint, taken before asking so that a change meanwhile is not lost."""
    with contextlib.suppress(OSError, ValidationError):
        kept = _Kept.model_validate_json(await run_sync(path.read_bytes))
        is_recent = 0 <= time.time() - kept.made_at < _LONGEST_KEPT_SECONDS
        if kept.fingerprint == current and is_recent and not refresh:
            return kept.listing
    kept = _Kept(fingerprint=current, made_at=time.time(), listing=await ask())
    await run_sync(_keep, path, kept)
    return kept.listing


def _keep(path: Path, kept: _Kept) -> None:
    # A full or read-only disk only makes the next answer slower.
    with contextlib.suppress(OSError, StorageError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, kept.model_dump_json().encode())


def suggest_model(asked: str, known: list[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(asked.lower(), by_lower_case, 3)
    names = " or ".join(by_lower_case[name] for name in close)
    return f"Did you mean {names}?" if close else "Take a name from `pidexd models`."
