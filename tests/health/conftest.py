import pytest

from pidexd.config.places import Places


@pytest.fixture
def places(tmp_path, monkeypatch):
    for name in ("PIDEX_PARALLEL_AGENTS_CONFIG", "PIDEX_STATE_DIR", "RUNNING_PI_STATE_DIR"):
        monkeypatch.delenv(name, raising=False)
    return Places(str(tmp_path))
