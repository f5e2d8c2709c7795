import pytest


@pytest.fixture
def pi_folder(pidexd, provider):
    return provider.serve_pi(pidexd)
