"""These tests drive the PIDEX that PIDEX_CHECKOUT names, or else the stand-in."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.pidex.extension.conftest import open_pi, pi_folder  # noqa: F401
from tests.support.needs import unavailable

STAND_IN = Path(__file__).parents[1] / "stand_in"


@pytest.fixture
def checkout(pidexd, pi_folder):  # noqa: F811
    """A copy of PIDEX as pidexd's root, and installed in Pi as its installer leaves it."""
    source = Path(os.environ.get("PIDEX_CHECKOUT") or STAND_IN)
    if not (source / "extensions/pidex/index.ts").is_file():
        unavailable(f"PIDEX_CHECKOUT: {source} is no checkout of PIDEX")
    # What the checkout's owner has configured or run stays out of it.
    private = shutil.ignore_patterns(".git", "node_modules", "state", "*.local.json", "pidexd.*")
    shutil.copytree(source, pidexd.root, ignore=private, dirs_exist_ok=True)
    (pidexd.config / "agents.json").write_text("{}")
    # PIDEX's agents get their routes from here, so that a daemon merges without a model.
    routes = pidexd.folder / "routes.json"
    routes.write_text(json.dumps({"defaults": {"provider": "pi", "model": "mock/child"}}))
    settings = json.loads((pi_folder / "settings.json").read_text())
    settings["packages"] = [str(pidexd.root)]
    (pi_folder / "settings.json").write_text(json.dumps(settings))
    assert pidexd.cli("install-extension").returncode == 0
    return {
        "PIDEX_HOME_ROOT": str(pidexd.root),
        "PIDEX_CONFIG_FILE": str(routes),
        "PI_OFFLINE": "1",
    }
