"""Ways to import libraries that shorten a command's start."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def imports_without_gc() -> Iterator[None]:
    """Import with garbage collection off, which saves a sixth of the time.

    Modules live as long as the process, so later collections skip them too.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def import_without(name: str, optional: str) -> None:
    """Import a library as if its optional dependency were not installed, unless that is loaded."""
    if optional in sys.modules:
        return
    sys.modules[optional] = None  # type: ignore[assignment]
    try:
        importlib.import_module(name)
    finally:
        del sys.modules[optional]
