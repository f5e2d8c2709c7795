"""Load the daemon's libraries without the collector's help, which takes a sixth of the time."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """What they build stays to the end, so no later collection walks it either."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
