"""Keep a lane's copy of an OAuth login in step with the user's own.

Some programs save a refreshed login by renaming a new file over the old one. A lane that could do
that in the real folder could plant any config there, so it gets a copy. A refresh token works once,
so new tokens are carried to the other side at once, in both directions. Nothing else is carried.
"""

import asyncio
import contextlib
import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import structlog
from anyio.to_thread import run_sync

from pidexd.core.errors import PidexdError
from pidexd.core.tasks import shielded
from pidexd.runners.logins.stores import as_table, read_table, remember_secrets, secrets_in
from pidexd.source import files

log = structlog.get_logger()

# The name of the one entry of a file that has its tokens at the top level.
WHOLE_FILE = ""
_POLL_SECONDS = 0.1
_LONGEST_TURN_SECONDS = 20
_LARGEST_LOGIN = 1024 * 1024

_syncing = threading.Lock()
_turns: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)


class TokenFields(NamedTuple):
    access: str
    refresh: str
    # In milliseconds since the epoch.
    expires: str


class LoginCopy:
    def __init__(
        self,
        real: Path,
        copy: Path,
        *,
        home: Path,
        entries: Sequence[str],
        fields: TokenFields,
        refreshes_early_seconds: float | None,
        locked_for_seconds: float = 0,
    ) -> None:
        """Writes `copy`, which lies below the lane's `home`, with those entries of `real`.

        `refreshes_early_seconds` is None if two lanes may use the same refresh token.
        `locked_for_seconds` is for a program that refreshes under a lock folder beside its login.
        A token that would not last that long is refreshed at the start, under the real lock.
        """
        self._real = real
        # The lane can replace its home with a link, but not the folder above it.
        self._root, self._copy = str(home.parent), str(copy.relative_to(home.parent))
        self._entries = entries
        self._fields = fields
        self._early = refreshes_early_seconds
        self._lasting = locked_for_seconds
        self._has_warned = False
        # Every token that the lane has held.
        self.secrets: set[str] = set()
        self._write_copy(read_table(real))

    @contextlib.asynccontextmanager
    async def kept_in_step(self) -> AsyncIterator[None]:
        """Around the program's run. Of lanes that would all refresh, one goes ahead of the rest."""
        turn = contextlib.AsyncExitStack()
        async with turn:
            if await run_sync(self.sync):
                await turn.enter_async_context(_turns[self._real])
                if self._lasting:
                    await self._take_real_lock(turn)
                if not await run_sync(self.sync):
                    await turn.aclose()
                elif self._lasting:
                    await run_sync(self._expire_copy)
            follower = asyncio.create_task(self._follow(turn))
            try:
                yield
            finally:
                follower.cancel()
                await shielded(run_sync(self.sync))

    async def _take_real_lock(self, turn: contextlib.AsyncExitStack) -> None:
        """The user's own session may be refreshing. A lock that stays is stale, and is left."""
        lock = anyio.Path(f"{await anyio.Path(self._real).resolve()}.lock")

        async def release() -> None:
            with anyio.CancelScope(shield=True), contextlib.suppress(OSError):
                await lock.rmdir()

        with anyio.move_on_after(_LONGEST_TURN_SECONDS), contextlib.suppress(OSError):
            while not await shielded(run_sync(_make_folder, lock)):
                await anyio.sleep(_POLL_SECONDS)
            turn.push_async_callback(release)

    def _expire_copy(self) -> None:
        login = read_table(self._real)
        kept = {name: {**_entry(login, name), self._fields.expires: 1} for name in self._agreed}
        files.publish(self._root, self._copy, json.dumps(kept).encode(), replace=True)

    async def _follow(self, turn: contextlib.AsyncExitStack) -> None:
        deadline, old = time.monotonic() + _LONGEST_TURN_SECONDS, self._agreed
        while True:
            await anyio.sleep(_POLL_SECONDS)
            if not await run_sync(self.sync) or self._agreed != old or time.monotonic() > deadline:
                await turn.aclose()

    def sync(self) -> bool:
        """Returns whether the program has yet to spend a single-use refresh token."""
        with _syncing:
            try:
                real = read_table(self._real)
                if self._take_refreshed(real):
                    self._write_real(real)
                    self._agreed = self._tokens(real)
                if self._tokens(real) != self._agreed:
                    self._write_copy(real)
            except (OSError, PidexdError) as error:
                if not self._has_warned:
                    log.warning("login_not_synced", file=str(self._real), reason=str(error))
                self._has_warned = True
        if self._early is None:
            return False
        soon = (time.time() + self._early + self._lasting) * 1000
        return any(expires < soon for _, _, expires in self._agreed.values())

    def _take_refreshed(self, real: dict[str, Any]) -> bool:
        """Put the lane's newer tokens into `real`, unless the user's own have changed too."""
        try:
            copy = as_table(
                json.loads(files.read_inside(self._root, self._copy, _LARGEST_LOGIN) or b"")
            )
        except (ValueError, RecursionError):
            return False
        users, is_changed = self._tokens(real), False
        for name, tokens in self._tokens(copy).items():
            old = self._agreed.get(name)
            if old and tokens[0] != old[0]:
                self._note(tokens[:2])
                if users.get(name) == old:
                    _entry(real, name).update(zip(self._fields, tokens, strict=True))
                    is_changed = True
        return is_changed

    def _tokens(self, document: dict[str, Any]) -> dict[str, tuple[str, str, float]]:
        """A program blanks a login that was refused, and that must not reach the user's file."""
        found = {}
        for name in self._entries:
            match [_entry(document, name).get(field) for field in self._fields]:
                case [str(access), str(refresh), int(expires) | float(expires)]:
                    if access and refresh and 0 < expires < 2**63:
                        found[name] = (access, refresh, expires)
        return found

    def _note(self, secrets: Iterable[str]) -> None:
        self.secrets.update(secrets)
        remember_secrets(self.secrets)

    def _write_copy(self, real: dict[str, Any]) -> None:
        kept = {k: v for k, v in real.items() if k in self._entries or WHOLE_FILE in self._entries}
        self._note(secrets_in(kept))
        self._agreed = self._tokens(real)
        files.publish(self._root, self._copy, json.dumps(kept).encode(), replace=True)

    def _write_real(self, real: dict[str, Any]) -> None:
        # In place, since other lanes' fences know the file by its inode. In one write and padded,
        # so that a reader never finds it empty or with the old text's end.
        with open(self._real, "r+b", buffering=0) as file:
            file.write(json.dumps(real).encode().ljust(os.fstat(file.fileno()).st_size))
            os.fsync(file.fileno())


def _make_folder(path: os.PathLike[str]) -> bool:
    with contextlib.suppress(FileExistsError):
        os.mkdir(path)
        return True
    return False


def _entry(document: dict[str, Any], name: str) -> dict[str, Any]:
    return document if name == WHOLE_FILE else as_table(document.get(name))
