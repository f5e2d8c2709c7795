"""Read the primary reviewer's verdict."""

from anyio.to_thread import run_sync

from pidexd.core.errors import UsageError
from pidexd.core.text import decode
from pidexd.records.routing import REJECTING, read_routing
from pidexd.records.run import Primary
from pidexd.source.base import Workspace

_LONGEST_PRIMARY = 16 * 1024 * 1024


async def read_primary(workspace: Workspace, primary: Primary) -> Primary:
    """Fill in the artifact's verdict. A rejection already known, from an event row, stands."""
    if primary.artifact is None:
        return primary
    data = (await workspace.read([primary.artifact], _LONGEST_PRIMARY)).get(primary.artifact)
    if data is None:
        raise UsageError(
            f"primary_artifact: {primary.artifact} is not a file in {workspace.root}",
            code="expected-input-missing",
        )
    routing = await run_sync(lambda: read_routing(decode(data)))
    if routing and routing.verdict and (routing.verdict in REJECTING or not primary.rejected):
        update = {"verdict": routing.verdict, "route_to": routing.route_to or primary.route_to}
        return primary.model_copy(update=update)
    return primary
