"""The suite's speed rests on its own helpers, and nothing else would show that they broke."""

from tests.support.fork_server import ForkedPidexd


def test_an_installation_forks_its_daemon(pidexd):
    assert isinstance(pidexd.start().process, ForkedPidexd)
