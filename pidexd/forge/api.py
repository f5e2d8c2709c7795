"""Calls of a forge's HTTP API: the token, pages, rate limits, and errors that name their cause."""

import itertools
import time
from collections.abc import AsyncIterator
from typing import Any

import anyio
import httpx2

from pidexd import __version__
from pidexd.core.hosts import user_proxy
from pidexd.core.redact import safe_message
from pidexd.forge.base import ForgeError
from pidexd.forge.locate import Location

_TIMEOUT_SECONDS = 60
_PAUSES_AFTER_AN_OUTAGE = (0.5, 2)
# GitHub asks for a minute's pause when it names no time.
_UNNAMED_PAUSE_SECONDS = 60
_PATIENCE_SECONDS = 300


def open_client(location: Location) -> httpx2.AsyncClient:
    """Make the client, in a thread, since it reads certificates from the disk."""
    server = httpx2.URL(location.url)
    proxy = user_proxy(server.scheme, server.host, server.port)
    headers = {"User-Agent": f"pidexd/{__version__}"}
    if location.token:
        # All three forges take this form, and the client drops it on a redirect to another host.
        headers["Authorization"] = f"Bearer {location.token}"
    transport = httpx2.AsyncHTTPTransport(proxy=proxy.geturl() if proxy else None)
    return httpx2.AsyncClient(headers=headers, timeout=_TIMEOUT_SECONDS, transport=transport)


class Api:
    def __init__(self, client: httpx2.AsyncClient, location: Location) -> None:
        self.location = location
        self._client = client
        self._patience: float = _PATIENCE_SECONDS

    async def call(self, method: str, url: str, body: object = None) -> Any:
        """The JSON answer, or None if there is no content."""
        return self._json(await self.send(method, url, body))

    async def attempt(self, method: str, url: str, body: object = None, *, refusal: int) -> Any:
        """Like `call`, but None if the forge refuses with that status."""
        try:
            return await self.call(method, url, body)
        except ForgeError as error:
            if error.answered != refusal:
                raise
            return None

    async def pages(self, url: str, size: int = 100) -> AsyncIterator[Any]:
        """Each item of a list. Pages are counted here, so no answer can steer the token away."""
        seen = 0
        for page in itertools.count(1):
            response = await self.send("GET", f"{url}?page={page}&per_page={size}&limit={size}")
            items = self._json(response) or []
            for item in items:
                yield item
            seen += len(items)
            has_more = "next" in response.links or response.headers.get("x-next-page")
            if not items or not (has_more or seen < int(response.headers.get("x-total-count", 0))):
                return

    async def send(self, method: str, url: str, body: object = None) -> httpx2.Response:
        """Make a call until it succeeds, or raise.

        Only a read is repeated after an outage, because a write may have landed all the same.
        """
        is_read = method == "GET"
        pauses = list(_PAUSES_AFTER_AN_OUTAGE) if is_read else []
        while True:
            try:
                response = await self._client.request(
                    method, url, json=body, follow_redirects=is_read
                )
            except httpx2.HTTPError as error:
                cause = safe_message(str(error)) or type(error).__name__
                failure = ForgeError(f"cannot reach {self.location.url}: {cause}")
            else:
                if response.is_success:
                    return response
                if (pause := _rate_limit_pause(response)) is not None:
                    await self._sit_out(pause)
                    continue
                failure = self._refusal(response)
            if not pauses or 0 < failure.answered < 500:
                raise failure
            await anyio.sleep(pauses.pop(0))

    async def _sit_out(self, pause: float) -> None:
        self._patience -= max(pause, 10)
        if self._patience < 0:
            until = time.strftime("%H:%M UTC", time.gmtime(time.time() + pause + 59))
            raise ForgeError(f"the rate limit of {self.location.url} lasts until {until}")
        await anyio.sleep(pause)

    def _refusal(self, response: httpx2.Response) -> ForgeError:
        status, request = response.status_code, response.request
        said = f"{self.location.url} answered {status} to {request.method} {request.url.path}"
        if "json" in response.headers.get("content-type", ""):
            said += f": {safe_message(response.text[:300])}"
        if status in (401, 403, 404) and not self.location.token:
            said += f"; {self.location.token_advice}"
        elif status == 401:
            said += "; the token is wrong, or has expired"
        elif status in (403, 404) and request.method != "GET":
            said += "; the token may not write there"
        return ForgeError(said, status)

    def _json(self, response: httpx2.Response) -> Any:
        try:
            return response.json() if response.content else None
        except ValueError:
            raise ForgeError(
                f"{self.location.url} answered {response.request.url.path} with no JSON; "
                f"is it a {self.location.kind} server?"
            ) from None


def _rate_limit_pause(response: httpx2.Response) -> float | None:
    """The seconds to wait, or None if the refusal is no rate limit."""
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(1, int(reset) - time.time())
    if response.status_code == 429 or "rate limit" in response.text:
        return _UNNAMED_PAUSE_SECONDS
    return None
