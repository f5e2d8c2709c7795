import contextlib

import pytest

from tests.forge.gitea_server import Gitea, GiteaRepository
from tests.forge.github_server import GitHubServer
from tests.forge.gitlab_server import GitLabServer
from tests.forge.posts import Poster
from tests.forge.team import Team
from tests.support.needs import need_fence, need_program

STAND_INS = {"github": GitHubServer, "gitlab": GitLabServer}


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    need_program("gitea")
    with contextlib.closing(Gitea(tmp_path_factory.mktemp("gitea"))) as server:
        yield server


@pytest.fixture
def forge(request, tmp_path):
    """GitHub's stand-in, unless the test names other forges as indirect parameters."""
    kind = getattr(request, "param", "github")
    if kind == "gitea":
        yield GiteaRepository(request.getfixturevalue("gitea"))
        return
    with contextlib.closing(STAND_INS[kind](tmp_path)) as server:
        yield server


@pytest.fixture
def team(forge, tmp_path):
    need_fence("overlay")
    with contextlib.closing(Team(forge, tmp_path)) as made:
        yield made


@pytest.fixture
def poster(forge, tmp_path):
    return Poster(forge, tmp_path)
