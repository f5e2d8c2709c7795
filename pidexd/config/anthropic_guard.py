"""PIDEX's guard against surprise charges: Pi bills an Anthropic subscription's use as extra."""

import os
import re

from pidexd.config.places import Places
from pidexd.runners.registry import DEFAULT_PROGRAM

VARIABLE = "PIDEX_ALLOW_ANTHROPIC"
_ANTHROPIC_MODEL = re.compile(r"^anthropic/|(?:^|/)claude|^(?:opus|sonnet|haiku)$", re.IGNORECASE)


def covers(runner: str, model: str) -> bool:
    """It leaves other runners alone: whoever names one has chosen how to pay."""
    return runner == DEFAULT_PROGRAM and bool(_ANTHROPIC_MODEL.search(model.strip()))


def refusal(places: Places, model: str) -> str | None:
    """Why a model that the guard covers may not run on the host, if it may not."""
    if os.environ.get(VARIABLE) == "1" or not places.is_pidex_checkout():
        return None
    return f"PIDEX lets Pi run {model} only with {VARIABLE}=1, since it may be billed as extra use"
