"""Who may use the dashboard's port, and what a browser may do with the answers."""

import hmac
import weakref

import anyio
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from pidexd.core.errors import PidexdError
from pidexd.server.dashboard.callers import may_be_a_lane

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to parse any string as HTML.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    # Addresses hold the token, so none may reach a cache on disk or another site.
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}
_NEEDS_TOKEN = (
    "the access token is missing, or is from before the daemon's last start: "
    "open the address that `pidexd dashboard` prints"
)
# The style sheets need the token too, so this page has none.
_EXPIRED_PAGE = """<!doctype html><html lang="en"><title>pidexd</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<h1>This address has expired</h1>
<p>The dashboard gets a new address each time that the daemon starts. Your runs are all kept.
<p>Run <code>pidexd dashboard</code> in a terminal, and open the address that it prints."""

log = structlog.get_logger()


async def add_safety_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def token_holders_only(token: str, port: int) -> Middleware:
    """No cookie is used: a browser would send it to every port of 127.0.0.1, a lane's too."""
    names = ("127.0.0.1", "localhost")
    hosts = {f"{name}:{port}" for name in names} | set(names if port == 80 else ())
    admitted: weakref.WeakSet[object] = weakref.WeakSet()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if host not in hosts:
            message = f"the dashboard answers only as 127.0.0.1:{port} or localhost:{port}"
            raise PidexdError(message, code="wrong-host", status=403)
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise PidexdError("another site may not call pidexd", code="wrong-origin", status=403)
        if not hmac.compare_digest(_offered(request).encode("ascii", "replace"), token.encode()):
            if request.headers.get("Sec-Fetch-Dest") == "document":
                return web.Response(text=_EXPIRED_PAGE, content_type="text/html", status=401)
            raise PidexdError(_NEEDS_TOKEN, code="token-required", status=401)
        transport = request.transport
        if transport is None:
            raise ConnectionResetError
        if transport not in admitted:
            ends = map(transport.get_extra_info, ("peername", "sockname"))
            if await anyio.to_thread.run_sync(may_be_a_lane, *ends):
                if transport.is_closing():
                    raise ConnectionResetError
                log.warning("request.refused", message="a lane has the dashboard's token")
                message = "a lane may not command pidexd"
                raise PidexdError(message, code="caller-is-a-lane", status=403)
            admitted.add(transport)
        return await handler(request)

    return guard


def _offered(request: web.Request) -> str:
    """A module's imports carry neither a header nor a query, so its path has the token."""
    return (
        request.match_info.get("token")
        or request.query.get("token")
        or request.headers.get("Authorization", "").removeprefix("Bearer ")
    )
