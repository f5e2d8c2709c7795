import pytest

from tests.pidex.events.stream import Stream
from tests.support.installation import APPROVE, Installation


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """One running daemon for a module's cases, each of which has a pipeline of its own."""
    installation = Installation(tmp_path_factory.mktemp("daemon"))
    installation.set(**{"limits.row_kb": 16})
    installation.lanes(approver=APPROVE)
    yield installation.start()
    installation.close()


@pytest.fixture
def stream(daemon, project):
    return Stream(daemon, project)


@pytest.fixture
def own_stream(pidexd, project):
    """For a case that starts and stops a daemon of its own."""
    pidexd.lanes(approver=APPROVE)
    return Stream(pidexd, project)
