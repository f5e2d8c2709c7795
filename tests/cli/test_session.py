import pytest

from pidexd.cli import session
from pidexd.core.errors import PidexdError


def test_a_daemon_of_another_version_is_not_used(daemon, places, monkeypatch):
    places.socket = str(daemon.socket)
    with session.connect(places) as client:
        assert client.is_daemon

    monkeypatch.setattr(session, "__version__", "99.0")
    with pytest.raises(PidexdError, match="restart the daemon"), session.connect(places):
        pass
