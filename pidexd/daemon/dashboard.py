"""Put the dashboard on its port."""

import contextlib
from collections.abc import AsyncIterator

from pidexd.services import Services


@contextlib.asynccontextmanager
async def serving_dashboard(services: Services) -> AsyncIterator[None]:
    yield
