"""One call of the Bot API's sendMessage, and what its answer means.

The token is part of the address, so no exception leaves this module: any of them may quote it.
"""

import json
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import quote, urlsplit

import anyio

from pidexd.config.settings import TelegramSettings
from pidexd.core.hosts import user_proxy
from pidexd.core.redact import safe_message

if TYPE_CHECKING:
    import aiohttp

REQUEST_SECONDS = 10.0
_LONGEST_REPLY = 1 << 20
LONGEST_PAUSE_SECONDS = 86400
_GENERAL_TOPIC = 1


class Reply(NamedTuple):
    kind: Literal["sent", "outage", "throttled", "migrated", "refused"]
    reason: str = ""
    retry_after: float = 0
    new_chat_id: str = ""


async def send_message(settings: TelegramSettings, token: str, chat_id: str, text: str) -> Reply:
    body: dict[str, Any] = {
        "chat_id": chat_id,
        "text": text,
        "link_preview_options": {"is_disabled": True},
    }
    # Telegram refuses the General topic's id; leaving it out means the same.
    if settings.message_thread_id not in (None, _GENERAL_TOPIC):
        body["message_thread_id"] = settings.message_thread_id
    in_address = quote(token, safe=":", errors="replace")
    try:
        reply = _interpret(*await _post(settings.api_base, f"/bot{in_address}/sendMessage", body))
    except TimeoutError:
        reply = Reply("outage", f"no answer within {REQUEST_SECONDS:g} s")
    except Exception as error:
        reply = Reply("outage", f"{type(error).__name__}: {error}")
    reason = reply.reason
    for secret in (in_address, token, token.rpartition(":")[2] or token):
        reason = reason.replace(secret, "[token]")
    return reply._replace(reason=safe_message(reason))


def _import_aiohttp() -> None:
    import aiohttp_socks  # noqa: F401


def _open_session(api_base: str) -> "aiohttp.ClientSession":
    import aiohttp
    from aiohttp_socks import ProxyConnector

    address = urlsplit(api_base)
    proxy = user_proxy(address.scheme, address.hostname or "", address.port)
    if proxy is None:
        return aiohttp.ClientSession()
    if not proxy.scheme.startswith("socks"):
        return aiohttp.ClientSession(proxy=proxy.geturl())
    # The proxy always looks the name up, since a network that needs one often cannot.
    return aiohttp.ClientSession(connector=ProxyConnector.from_url(proxy.geturl(), rdns=True))


async def _post(api_base: str, path: str, body: dict[str, Any]) -> tuple[int, bytes]:
    # The first import takes a third of a second, which the event loop cannot spare.
    await anyio.to_thread.run_sync(_import_aiohttp)
    session = _open_session(api_base)
    try:
        with anyio.fail_after(REQUEST_SECONDS):
            address = api_base.rstrip("/") + path
            async with session.post(address, json=body, allow_redirects=False) as response:
                data = b""
                while len(data) < _LONGEST_REPLY and (chunk := await response.content.readany()):
                    data += chunk
                return response.status, data
    finally:
        with anyio.move_on_after(1, shield=True):
            await session.close()


def _interpret(status: int, data: bytes) -> Reply:
    try:
        answer = json.loads(data)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or not isinstance(answer.get("ok"), bool):
        # A proxy or a gateway spoke, not Telegram, so even a 403 or a 404 may pass.
        return Reply("outage", f"HTTP {status} without an answer from the Bot API")
    if answer["ok"] and status == 200:
        return Reply("sent")
    code = answer["error_code"] if isinstance(answer.get("error_code"), int) else status
    reason = f"{code} {answer.get('description', '')}"
    hints = answer["parameters"] if isinstance(answer.get("parameters"), dict) else {}
    if isinstance(moved := hints.get("migrate_to_chat_id"), int):
        return Reply("migrated", reason, new_chat_id=str(moved))
    if isinstance(pause := hints.get("retry_after"), int | float) and pause > 0:
        return Reply("throttled", reason, retry_after=min(pause, LONGEST_PAUSE_SECONDS))
    return Reply("refused" if 400 <= code < 500 and code not in (408, 429) else "outage", reason)
