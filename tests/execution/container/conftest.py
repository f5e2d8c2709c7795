import shutil

import pytest

from pidexd.execution.container.container import Container
from tests.support.container import Sandbox, podman, sandbox  # noqa: F401
from tests.support.installation import Installation
from tests.support.project import Project


@pytest.fixture(scope="module", params=["debian", "busybox"])
def _shared_sandbox(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with Sandbox(Installation(folder), Project.empty(folder / "shop"), image=request.param) as one:
        yield one


@pytest.fixture
def inside(_shared_sandbox, project):
    """For tests that need no daemon: a container of each image, holding a fresh project."""
    workspace = _shared_sandbox.project.path
    for path in workspace.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    shutil.copytree(project.path, workspace, dirs_exist_ok=True)
    _shared_sandbox.hand_over()
    return _shared_sandbox


@pytest.fixture
def container(inside):
    return Container(podman().argv, inside.name)
