"""Keep a ChatGPT login alive, though no lane may write to it.

Codex saves a refreshed login as a new file in its real folder. A lane that could do so could plant
any config there, and one that cannot would spend the single-use refresh token and lose the new one.
So lanes never refresh. Codex does that before the lane starts, with no thread and no workspace.
"""

import base64
import contextlib
import json
import os
import signal
import subprocess
import time
from datetime import datetime
from typing import Any

import anyio
import structlog
from anyio.to_thread import run_sync

from pidexd import __version__
from pidexd.core.capture import Tail
from pidexd.core.environment import child_environment
from pidexd.core.redact import safe_message
from pidexd.core.text import decode
from pidexd.records.job import LaneJob
from pidexd.runners.codex.home import NO_EXTRAS, user_folder
from pidexd.runners.logins.stores import as_table, read_table, remember_secrets, secrets_in
from pidexd.runners.output import JsonEvents
from pidexd.source.command import send_input

log = structlog.get_logger()

# An address with no host, so that nothing is sent. Codex quotes it in its error.
NOWHERE = "pidexd-lanes-do-not-refresh:"
NO_REFRESH = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": NOWHERE}
REFUSED = "the ChatGPT login was refused, and codex could not refresh it; run `codex login`"
# Codex wants a new token five minutes early, and after eight days if it cannot read the expiry.
_MARGIN_SECONDS = 10 * 60
_ASSUMED_LIFE_SECONDS = 8 * 24 * 3600
_LONGEST_RENEWAL_SECONDS = 30
_ACCOUNT_REQUEST = 2

_one_at_a_time = anyio.Lock()


def stored() -> dict[str, Any]:
    return read_table(user_folder() / "auth.json")


def remember_credentials() -> None:
    remember_secrets(secrets_in(stored()))


class CodexRenewal:
    """For one lane."""

    def __init__(self) -> None:
        self._given: dict[str, Any] = {}
        self._has_asked = False

    async def before_start(self, job: LaneJob) -> None:
        async with _one_at_a_time:
            if await run_sync(_seconds_left) < job.timeout_seconds + _MARGIN_SECONDS:
                await self._renew(job)
            self._given = await run_sync(_tokens)

    async def after_refusal(self, job: LaneJob) -> bool:
        async with _one_at_a_time:
            if await run_sync(_tokens) == self._given:
                await self._renew(job)
            refused, self._given = self._given, await run_sync(_tokens)
            return self._given != refused

    async def _renew(self, job: LaneJob) -> None:
        """A failure is left for the lane to meet: its provider may not need this login."""
        before = await run_sync(_tokens)
        if self._has_asked or not before.get("refresh_token"):
            return
        self._has_asked = True
        try:
            # Codex refreshes an expired token unasked, and would then do it twice.
            complaint = await _read_account(
                job.command[0], refresh=await run_sync(_seconds_left) > 0
            )
        except OSError as error:
            complaint = str(error)
        await run_sync(remember_credentials)
        if await run_sync(_tokens) == before:
            log.warning("codex_login_not_renewed", reason=safe_message(complaint))


def _tokens() -> dict[str, Any]:
    return as_table(stored().get("tokens"))


def _seconds_left() -> float:
    with contextlib.suppress(LookupError, TypeError, ValueError):
        claims = str(_tokens()["access_token"]).split(".")[1]
        return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"]) - time.time()
    with contextlib.suppress(LookupError, TypeError, ValueError):
        refreshed = datetime.fromisoformat(stored()["last_refresh"]).timestamp()
        return refreshed + _ASSUMED_LIFE_SECONDS - time.time()
    return float("inf")


async def _read_account(program: str, *, refresh: bool) -> str:
    """Returns the line of Codex's log that best explains a failure."""
    client = {"name": "pidexd", "version": __version__}
    messages = (
        {"id": 1, "method": "initialize", "params": {"clientInfo": client}},
        {"method": "initialized"},
        {"id": _ACCOUNT_REQUEST, "method": "account/read", "params": {"refreshToken": refresh}},
    )
    request = "".join(f"{json.dumps(message)}\n" for message in messages)
    output, events, folder = Tail(8192), JsonEvents(), await run_sync(user_folder)
    # Shielded, since stopping Codex in the middle of a refresh would lose the new token.
    with anyio.CancelScope(shield=True):
        async with await anyio.open_process(
            [program, "app-server", *NO_EXTRAS],
            cwd="/",
            env={**child_environment(), "CODEX_HOME": str(folder)},
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            assert process.stdout
            with anyio.move_on_after(_LONGEST_RENEWAL_SECONDS):
                await send_input(process, request.encode(), close=False)
                async for chunk in process.stdout:
                    output.add(chunk)
                    if any(event.get("id") == _ACCOUNT_REQUEST for event in events.feed(chunk)):
                        break
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    lines = [line for line in decode(output.value()).splitlines() if not line.startswith('{"')]
    explaining = [line for line in lines if "refresh token" in line]
    return (explaining or lines or ["codex gave no reason"])[-1]
