import pytest

from tests.pidex.extension.pi_session import PiSession


@pytest.fixture
def pi_folder(pidexd, provider):
    return provider.serve_pi(pidexd, models=("boss", "m1", "child"))


@pytest.fixture
def open_pi(pidexd, provider, project, pi_folder):
    """Opens Pi in the project, with whatever extensions are installed."""
    sessions = []

    def open_session(*options, folder=project.path, **environment):
        sessions.append(PiSession(pidexd, provider, folder, options, environment))
        return sessions[-1]

    yield open_session
    for session in sessions:
        session.close()


@pytest.fixture
def installed(pidexd, pi_folder):
    done = pidexd.cli("install-extension")
    assert done.returncode == 0, done.stderr
    return pi_folder / "extensions/pidexd"
