import pytest

from tests.support.pins import Pinner


@pytest.fixture
def pins(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    # Git separates alternate object folders with colons.
    return Pinner(tmp_path / "pidexd: state")
