"""Which server a pull request is looked for on, and which token goes there."""

import os

import pytest
from pydantic import ValidationError

from pidexd.config.forge import ForgeSettings
from pidexd.core.errors import UsageError
from pidexd.forge.locate import locate
from pidexd.source.git import Git
from pidexd.source.host import HostWorkspace

OWN = {"kind": "gitea", "url": "https://git.example.org/code"}
ENTERPRISE = {"kind": "github", "url": "https://git.example.org"}


@pytest.fixture
def find(project, monkeypatch, path_with):
    monkeypatch.setenv("PATH", path_with("git"))
    for name in [name for name in os.environ if name.startswith(("GIT", "GH_", "CI_"))]:
        monkeypatch.delenv(name)

    async def finding(name="12", settings=None, remotes=None, **variables):
        for remote, url in (remotes or {}).items():
            project.git("remote", "add", remote, url)
        for variable, value in variables.items():
            monkeypatch.setenv(variable, value)
        return await locate(name, Git(HostWorkspace(str(project))), ForgeSettings(**settings or {}))

    return finding


@pytest.mark.parametrize(
    ("remote", "kind", "repository"),
    [
        ("https://github.com/team/shop", "github", "team/shop"),
        ("https://me:secret@GitHub.com/team/shop.git/", "github", "team/shop"),
        ("git@github.com:team/shop.js.git", "github", "team/shop.js"),
        ("git@github.com:37/shop.git", "github", "37/shop"),
        ("ssh://git@gitlab.com:22/team/web/shop.git", "gitlab", "team/web/shop"),
        ("https://git.example.org/code/team/shop.git", "gitea", "team/shop"),
        ("ssh://git@git.example.org:2222/team/shop.git", "gitea", "team/shop"),
    ],
)
async def test_the_remote_names_the_repository(find, remote, kind, repository):
    found = await find("#12", OWN, {"origin": remote})

    assert (found.kind, found.repository, found.number) == (kind, repository, 12)


async def test_a_forks_clone_means_its_upstream(find):
    remotes = {"origin": "git@github.com:me/shop.git", "upstream": "git@github.com:team/shop.git"}

    assert (await find(remotes=remotes)).repository == "team/shop"


@pytest.mark.parametrize(
    ("address", "repository"),
    [
        (" https://github.com/team/shop/pull/12/files#diff-1\n", "team/shop"),
        ("https://gitlab.com/team/web/shop/-/merge_requests/12?tab=diffs", "team/web/shop"),
        ("https://git.example.org/code/team/shop/pulls/12", "team/shop"),
    ],
)
async def test_an_address_names_everything(find, address, repository):
    found = await find(address, OWN)

    assert (found.repository, found.number) == (repository, 12)
    assert address.strip().startswith(found.url)


@pytest.mark.parametrize(
    "name",
    [
        "https://github.com.example.org/team/shop/pull/12",
        "https://github.com@example.org/team/shop/pull/12",
        "https://git.example.org:8443/code/team/shop/pulls/12",
        "https://github.com/team/shop/issues/12",
        "twelve",
    ],
)
async def test_no_unknown_server_is_called(find, name):
    with pytest.raises(UsageError, match=r"neither a number nor .* under \[forge\]"):
        await find(name, OWN, GITHUB_TOKEN="for-github-com")


async def test_a_remote_on_an_unknown_server_says_what_to_set(find):
    with pytest.raises(UsageError, match=r"no remote .* under \[forge\]"):
        await find(remotes={"origin": "https://notgithub.com/team/shop.git"})


async def test_a_token_goes_only_to_its_own_server(find):
    own = await find("https://git.example.org/a/b/pull/1", ENTERPRISE, GH_TOKEN=" enterprise\n")
    public = await find("https://github.com/a/b/pull/1", ENTERPRISE)
    other_kind = await find("https://gitlab.com/a/b/-/merge_requests/1", ENTERPRISE)

    assert (own.token, public.token, other_kind.token) == ("enterprise", None, None)


async def test_gh_is_asked_for_that_servers_token(find, path_with):
    program = f"{path_with('git')}/gh"
    with open(program, "w") as script:
        script.write('#!/bin/sh\n[ "$1 $2 $3" = "auth token --hostname" ] && echo "token-of-$4"\n')
    os.chmod(program, 0o755)

    assert (await find("https://github.com/a/b/pull/1")).token == "token-of-github.com"


@pytest.mark.parametrize(
    ("kind", "variables"),
    [
        ("github", {"GITHUB_ACTIONS": "true"}),
        ("gitea", {"GITHUB_ACTIONS": "true", "GITEA_ACTIONS": "true"}),
        ("gitlab", {"GITLAB_CI": "true"}),
    ],
)
async def test_a_forges_own_ci_needs_no_settings(find, kind, variables):
    variables |= dict.fromkeys(("GITHUB_SERVER_URL", "CI_SERVER_URL"), "https://ci.example.org")
    variables |= dict.fromkeys(("GITHUB_REPOSITORY", "CI_MERGE_REQUEST_PROJECT_PATH"), "team/shop")

    found = await find(remotes={"origin": "https://ci.example.org/fork/shop.git"}, **variables)

    assert (found.kind, found.url, found.repository) == (
        kind,
        "https://ci.example.org",
        "team/shop",
    )


@pytest.mark.parametrize(
    "url",
    ["https://Git.Example.org/", " https://git.example.org", "https://git.example.org/api/v1"],
)
def test_a_servers_address_is_taken_as_people_write_it(url):
    assert ForgeSettings(kind="Gitea", url=url).url == "https://git.example.org"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "https://git.example.org"}, "needs `kind`"),
        ({"kind": "gitea"}, "needs `url`"),
        ({"kind": "gitea", "url": "git.example.org"}, "such as https://"),
        ({"kind": "gitea", "url": "https://me:token@git.example.org"}, "no user, token"),
        ({"repository": "https://github.com/team/shop"}, 'such as "team/shop"'),
    ],
)
def test_a_wrong_setting_names_its_cause(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        ForgeSettings(**settings)
