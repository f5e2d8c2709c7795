import os
import shutil
import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from pidexd.config.places import Places  # noqa: E402
from tests.support import needs  # noqa: E402
from tests.support.installation import Installation  # noqa: E402
from tests.support.needs import need_fence  # noqa: E402
from tests.support.project import Project  # noqa: E402
from tests.support.provider import Provider  # noqa: E402

# These fixtures bring an agent program, a browser, a container or an install.
SLOW_FIXTURES = {"pi_folder", "codex_folder", "chromium", "sandbox", "_shared_sandbox", "published"}
# A test that is repeated for these is quick only in the folders of the fences themselves.
FALLBACK_FENCES = ("landlock", "manifest")
FENCE_TESTS = ("tests/execution/fence/", "tests/execution/isolation/")


def pytest_configure():
    """Let commands take Ctrl-C, which they would ignore if pytest ran as a background job."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as slow the users of slow fixtures, and the repeats under a fallback fence."""
    for item in items:
        fence = item.callspec.params.get("fence") if hasattr(item, "callspec") else None
        is_a_repeat = fence in FALLBACK_FENCES and not item.nodeid.startswith(FENCE_TESTS)
        if is_a_repeat or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    needs.running_test = item


@pytest.fixture
def project(tmp_path):
    return Project.with_a_bug(tmp_path / "shop")


@pytest.fixture
def places(tmp_path, monkeypatch):
    """A root for code that runs in the test's own process, which no variable can redirect."""
    for name in [name for name in os.environ if name.startswith(("PIDEX", "RUNNING_PI"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", "/home/u")
    (tmp_path / "config").mkdir()
    return Places(str(tmp_path))


@pytest.fixture
def pidexd(tmp_path):
    """An installation whose daemon has not been started."""
    installation = Installation(tmp_path)
    yield installation
    installation.close()


@pytest.fixture(scope="module")
def _shared_daemon(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("shared")).start()
    yield installation
    installation.close()


@pytest.fixture
def daemon(_shared_daemon):
    """A running daemon that a module's tests share. Each gets fresh config, but old runs stay."""
    _shared_daemon.reset()
    return _shared_daemon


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


@pytest.fixture
def path_with(tmp_path):
    """Makes a PATH that finds these programs and no others."""

    def make(*programs):
        folder = tmp_path / f"bin-{'-'.join(programs)}"
        folder.mkdir(exist_ok=True)
        for program in programs:
            if not os.path.lexists(folder / program):
                (folder / program).symlink_to(shutil.which(program))
        return str(folder)

    return make
