"""Look for changes that nothing announces: a lost database, and new logins."""

import anyio
import structlog

from pidexd.core.errors import StorageError
from pidexd.engine.store.database import StateLostError
from pidexd.server.services import Services

_PAUSE_SECONDS = 3

log = structlog.get_logger()


async def keep_up_forever(services: Services) -> None:
    """Raises StateLostError, which stops the daemon, since its lock went with the folder."""
    reported = None
    while True:
        await anyio.sleep(_PAUSE_SECONDS)
        try:
            await services.database.verify()
        except StateLostError:
            raise
        except StorageError as error:
            if error.message != reported:
                log.error("database.lost", message=error.message)
            reported = error.message
        await services.health.notice_new_logins()
