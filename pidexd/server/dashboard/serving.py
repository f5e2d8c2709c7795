"""Put the dashboard on its port."""

import contextlib
import secrets
from collections.abc import AsyncIterator

import structlog

from pidexd.core.errors import StorageError
from pidexd.core.redact import remember_secret
from pidexd.server.api.app import make_app, serving
from pidexd.server.dashboard.guard import add_safety_headers, token_holders_only
from pidexd.server.dashboard.listener import HOST, Listener
from pidexd.server.dashboard.routes import port_routes
from pidexd.server.services import Services

_LAST_PORT = "dashboard-port"

log = structlog.get_logger()


@contextlib.asynccontextmanager
async def serving_dashboard(services: Services) -> AsyncIterator[None]:
    listener = _listen(services, await services.database.fact(_LAST_PORT))
    if listener is None:
        yield
        return
    with listener:
        port = listener.getsockname()[1]
        with contextlib.suppress(StorageError):
            await services.database.set_fact(_LAST_PORT, str(port))
        token = secrets.token_hex(24)
        remember_secret(token)
        app = make_app(services, port_routes(), token_holders_only(token, port))
        app.on_response_prepare.append(add_safety_headers)
        services.dashboard_url = f"http://{HOST}:{port}/?token={token}"
        async with serving(app, listener):
            log.info("dashboard.ready", port=port, message="`pidexd dashboard` prints its address")
            yield


def _listen(services: Services, last_port: str | None) -> Listener | None:
    """A port that cannot be had costs the dashboard, and never the reviews."""
    wanted = services.settings.current().dashboard
    if not wanted.enabled:
        return None
    # On the last port, a page from before a restart can say what happened.
    if last_port and not wanted.port:
        with contextlib.suppress(OSError):
            return Listener(int(last_port))
    try:
        return Listener(wanted.port)
    except OSError as error:
        services.dashboard_error = (
            f"the dashboard cannot listen on {HOST}:{wanted.port}: {error.strerror}; "
            "change dashboard.port in pidexd.toml (0 takes a free one) and restart the daemon"
        )
        log.error("dashboard.unavailable", message=services.dashboard_error)
        return None
