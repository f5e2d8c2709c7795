"""The one file outside its own that a lane may rewrite, wherever the user keeps it."""

import pytest

from pidexd.execution.fence.overlay.backend import UNSHARED_LOCK
from pidexd.runners.base import Home, Login
from pidexd.runners.pi.home import KEY_COMMAND
from pidexd.runners.registry import RUNNERS
from tests.execution.rig import under, violations


@pytest.fixture
def log_in(monkeypatch):
    def log_in(folder):
        login = folder / "auth.json"
        (folder / "extensions").mkdir(parents=True)
        login.write_text("{}")
        home = Home(
            {"AGENT": str(folder)},
            Login(str(login), locked=True, command_pattern=KEY_COMMAND),
            (f"{folder}/extensions",),
        )
        monkeypatch.setattr(RUNNERS["command"], "make_home", lambda *_: home)
        return login

    return log_in


REFRESH = 'mkdir "$AGENT/auth.json.lock" && echo new > "$AGENT/auth.json"; rmdir "$AGENT"/*.lock\n'


@pytest.mark.parametrize("folder", ["home/agent", "shop/agent", "."])
async def test_a_refresh_is_kept_and_opens_nothing_beside_it(rig, log_in, folder):
    login = log_in(rig.folder / folder)

    refreshed = await rig.run(REFRESH)
    assert (refreshed.status, login.read_text()) == ("success", "new\n")

    planted = await rig.run('echo x > "$AGENT/extensions/a.ts"; echo x >> README.md')
    reached = [(login.parent / "extensions/a.ts").exists(), "x" in rig.project.read("README.md")]
    assert reached == [rig.backend == "manifest"] * 2
    if rig.backend == "manifest":
        assert (f"{login.parent}/extensions/a.ts", "created") in violations(planted)


@pytest.mark.parametrize("padding", ["", "yes '' | head -c 5000000;"], ids=["plain", "padded"])
async def test_a_command_planted_in_the_login_is_a_violation(rig, log_in, padding):
    login = log_in(rig.home / "agent")
    login.write_text('{"a": {"key": "!pass show a"}}')
    assert (await rig.run("")).status == "success"

    outcome = await rig.run(f"""({padding} echo '{{"a": {{"key": "!true"}}}}') > {login}""")

    assert violations(outcome) == {(str(login), "modified")}


@under("overlay")
async def test_without_landlock_the_file_is_shared_but_not_its_lock(rig, log_in, monkeypatch):
    monkeypatch.setattr("pidexd.execution.fence.kernel.landlock_version", lambda: 0)
    login = log_in(rig.home / "agent")

    finish = await rig.hold('mkdir "$AGENT/auth.json.lock" && echo new > "$AGENT/auth.json"')

    assert login.read_text() == "new\n"
    assert not (login.parent / "auth.json.lock").exists()
    assert (await finish()).fence.warnings == [UNSHARED_LOCK]
