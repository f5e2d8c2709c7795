import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.installation import Installation  # noqa: E402
from tests.support.needs import need_fence  # noqa: E402
from tests.support.project import Project  # noqa: E402
from tests.support.provider import Provider  # noqa: E402


@pytest.fixture
def project(tmp_path):
    return Project.with_a_bug(tmp_path / "shop")


@pytest.fixture
def pidexd(tmp_path):
    """An installation whose daemon has not been started."""
    installation = Installation(tmp_path)
    yield installation
    installation.close()


@pytest.fixture
def overlay(pidexd):
    need_fence("overlay")
    pidexd.set(fence="overlay")


@pytest.fixture(params=["overlay", "landlock", "manifest"])
def fence(request, pidexd):
    """Runs the test under each backend."""
    need_fence(request.param)
    pidexd.set(fence=request.param)
    return request.param


@pytest.fixture
def provider(tmp_path):
    started = Provider(tmp_path / "provider")
    yield started
    started.close()
