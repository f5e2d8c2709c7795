"""The socket route that tells where the dashboard is."""

from pydantic import BaseModel, Field

from pidexd.core.errors import PidexdError
from pidexd.server.api.table import Call, Reply, RouteTable

routes = RouteTable()


class DashboardAddress(BaseModel):
    url: str = Field(description="With the access token, which lasts until the daemon stops.")


@routes.add("GET", "/v1/dashboard", answer=DashboardAddress)
async def read_dashboard_address(call: Call) -> Reply:
    """What `pidexd dashboard` prints."""
    services = call.services
    if services.dashboard_url:
        return DashboardAddress(url=services.dashboard_url)
    if services.dashboard_error:
        raise PidexdError(services.dashboard_error, code="dashboard-unavailable", status=409)
    raise PidexdError(
        "the dashboard is switched off; set dashboard.enabled = true in pidexd.toml "
        "(or PIDEXD_DASHBOARD_ENABLED=true) and restart the daemon",
        code="dashboard-disabled",
        status=409,
    )
