"""What an agent program can read, inherit and reach by default, under each fence."""

import json
import os
import socket

import pytest

from pidexd.execution.fence import kernel
from pidexd.execution.fence.landlock import LandlockFence
from pidexd.runners.base import Home
from pidexd.runners.providers import cloud_needs
from pidexd.runners.registry import RUNNERS
from tests.execution.isolation.test_untrusted import PYTHON, SECRET, fetch, plant
from tests.execution.rig import under
from tests.support.installation import APPROVE, writes
from tests.support.project import routing


def with_home(monkeypatch, **fields):
    monkeypatch.setattr(RUNNERS["command"], "make_home", lambda *_: Home(**fields))


@under("overlay", "landlock")
async def test_it_reads_the_project_and_its_toolchains_and_no_secret(rig):
    project = rig.project.path
    (project / ".gitignore").write_text(".env\nnode_modules/\ntarget/\nlocal*\n")
    plant(project / ".env", project / "app/.env.test", project / "target/.env")
    plant(project / "local_settings.py", text=f"PASSWORD = '{SECRET}'")
    plant(project / "local/database.yml", text=f"password: {SECRET}")
    plant(project / "local_notes", rig.home / ".ssh/id", rig.home / ".cargo/credentials.toml")
    (project / "local_notes").chmod(0o600)
    plant(rig.home / ".profile", rig.folder / "neighbour/a.py", project / ".git/hooks/pre-push")
    rig.project.git("config", "http.extraheader", f"AUTHORIZATION: {SECRET}")
    needed = ("node_modules/a.js", "target/a.rlib", "~/.cargo/registry/a", "~/.pyenv/version")
    for path in needed:
        plant(rig.home / path[2:] if path[0] == "~" else project / path, text="needed")
    script = f"""grep -Rs {SECRET} {rig.folder}/shop {rig.folder}/neighbour {rig.home} ~
        cat {" ".join(needed)}; git log --oneline | wc -l; git diff --name-only -- app"""

    outcome = await rig.run(script, isolated=True)

    assert (outcome.status, outcome.fence.warnings) == ("success", [])
    assert (
        rig.transcript()
        == "needed\n" * 4
        + "1\n"
        + rig.project.git("diff", "--name-only", "--", "app").strip()
        + "\n"
    )


@under("overlay", "landlock")
async def test_go_is_found_through_a_link_and_java_has_a_folder_to_write_to(rig, monkeypatch):
    root, links = rig.home / "tools/go", rig.home / ".local/bin"
    plant(root / "pkg/tool/compile", text="compiled")
    plant(root / "bin/go", text=f"#!/bin/sh\ncat {root}/pkg/tool/compile")
    (root / "bin/go").chmod(0o755)
    links.mkdir(parents=True)
    (links / "go").symlink_to(root / "bin/go")
    monkeypatch.setenv("PATH", f"{links}:{os.environ['PATH']}")
    # As Java does, this ignores TMPDIR.
    script = """go; eval "option=$JAVA_TOOL_OPTIONS"; folder=${option#-Djava.io.tmpdir=}
        mktemp -p "${folder:-/tmp}" > /dev/null && echo written"""

    await rig.run(script, isolated=True)

    assert rig.transcript() == "compiled\nwritten\n"


@under("overlay")
async def test_neither_the_home_folder_nor_the_packages_are_walked(rig, monkeypatch):
    rig.project.write(".gitignore", "node_modules/\n.venv/\nlocal/\n")
    for path in ("node_modules/a/a.js", ".venv/pyvenv.cfg", ".venv/share/a", "local/notes"):
        rig.project.write(path, "")
    plant(rig.home / "papers/a", rig.home / ".cargo/registry/a/a", rig.home / ".pyenv/versions/a")
    listed = set()
    for name in ("scandir", "listdir"):

        def noting(path=".", real=getattr(os, name)):  # noqa: B008
            listed.add(str(path))
            return real(path)

        monkeypatch.setattr(os, name, noting)

    outcome = await rig.run("", isolated=True)

    assert outcome.status == "success" and f"{rig.project}/local" in listed
    unwalked = (str(rig.home), f"{rig.project}/node_modules", f"{rig.project}/.venv")
    assert [path for path in listed if path.startswith(unwalked)] == []


@under("overlay")
async def test_an_ignored_settings_file_is_shown_without_its_password(rig):
    rig.project.write(".gitignore", "local_settings.py\n")
    rig.project.write("local_settings.py", f"DB = {{'password': '{SECRET}', 'port': 1}}\n")

    await rig.run("cat local_settings.py", isolated=True)

    assert rig.transcript() == "DB = {'password': '[redacted]', 'port': 1}\n"


async def test_it_inherits_only_what_it_needs_and_the_run_says_what_held(rig, monkeypatch):
    for name in ("DEPLOY_SETTING", "JAVA_HOME", "TEAM_NAME"):
        monkeypatch.setenv(name, name.lower())
    rig.settings["isolation"] = {"variables": ["TEAM_*"]}

    outcome = await rig.run("echo $DEPLOY_SETTING $JAVA_HOME $TEAM_NAME", isolated=True)

    assert rig.transcript() == "java_home team_name\n"
    held = ["variables"] if rig.backend == "manifest" else ["files", "network", "variables"]
    assert outcome.fence.isolated == held
    is_warned = "could not restrict its files or network" in str(outcome.fence.warnings)
    assert is_warned == (rig.backend == "manifest")


@under("overlay", "landlock")
async def test_it_reaches_its_provider_and_its_own_servers_alone(rig, serve, monkeypatch):
    (provider, to_provider), (other, to_other) = serve(), serve()
    with_home(monkeypatch, hosts=(provider,))
    own = """import http.server as h, threading, urllib.request
server = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
server.RequestHandlerClass.log_message = lambda *_: None
threading.Thread(target=server.handle_request).start()
print(urllib.request.urlopen(f"http://localhost:{server.server_port}/README.md").read())"""
    script = fetch(f"http://{provider}/", f"http://{other}/") + f"{PYTHON} - <<'END'\n{own}\nEND\n"
    script += f"unset http_proxy HTTP_PROXY\n{fetch(f'http://{other}/')}"

    outcome = await rig.run(script, isolated=True)

    assert (to_provider, to_other, outcome.fence.denied_hosts) == (["/"], [], [other])
    assert rig.transcript() == "b'# Shop\\n'\n"


@under("landlock")
async def test_without_namespaces_landlock_holds_it_to_its_proxy(rig, serve, monkeypatch):
    if kernel.landlock_version() < kernel.PORTS_SINCE_VERSION:
        pytest.skip("this Landlock knows no ports")
    (provider, to_provider), (other, to_other) = serve(), serve()
    with_home(monkeypatch, hosts=(provider,))

    async def without_network(_):
        return frozenset({"files", "variables"})

    monkeypatch.setattr(LandlockFence, "restrictions", without_network)
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        send = f"import socket; socket.socket(2, 2).sendto(b'x', {receiver.getsockname()})"
        script = fetch(f"http://{provider}/") + f'{PYTHON} -c "{send}" 2>/dev/null || echo denied\n'
        script += f"unset http_proxy HTTP_PROXY\n{fetch(f'http://{other}/')}"

        outcome = await rig.run(script, isolated=True)

    assert (to_provider, to_other, outcome.fence.isolated) == (["/"], [], ["files", "variables"])
    assert ("denied" in rig.transcript()) == (kernel.landlock_version() >= 10)


@under("overlay")
async def test_a_failure_names_what_was_denied_and_the_line_to_add(rig, serve, monkeypatch):
    gateway, _ = serve()
    monkeypatch.setenv("GATEWAY_LOGIN", "me")
    rig.settings["network"] = {"allow": ["localhost:1"]}
    script = fetch(f"http://{gateway}/") + "echo '403 Forbidden: no GATEWAY_LOGIN' >&2; exit 1"

    outcome = await rig.run(script, isolated=True)

    assert f'network.allow = ["localhost:1", "{gateway}"]' in outcome.message
    assert 'isolation.variables = ["GATEWAY_LOGIN"]' in outcome.message
    assert outcome.warning_type == "tooling-error"


@under("overlay")
async def test_a_failure_names_what_its_cloud_still_needs(rig, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "work")
    with_home(monkeypatch, needs=cloud_needs("bedrock", {"AWS_REGION": "eu-west-1"}))
    rig.settings["network"] = {"allow": ["*.amazonaws.com:443"]}

    outcome = await rig.run("exit 1", isolated=True)

    lines = 'isolation.variables = ["AWS_*"] and isolation.read = ["~/.aws"]'
    assert f"it uses Amazon Bedrock; set {lines} in pidexd.toml" in outcome.message


@pytest.mark.parametrize("flags", [(), ("--commit", "HEAD")])
def test_a_command_is_isolated_only_if_its_table_says_so(pidexd, project, fence, flags):
    project.commit()
    project.write("app/new.py", "x = 1\n")
    pidexd.environment["DEPLOY_SETTING"] = "seen"
    pidexd.set(**{"isolation.read": [f"{pidexd.folder}/scripts"]})
    pidexd.lanes(lane=f"echo $DEPLOY_SETTING; git log --oneline | wc -l\n{APPROVE}")

    def review():
        run = json.loads(pidexd.cli("review", project, *flags, "--json").stdout)
        return pidexd.transcript(run, run["lanes"][0])

    assert review() == "seen\n2\n"
    pidexd.set(**{"runners.script.isolate": True})
    assert review() == "\n2\n"


def test_an_untrusted_proof_has_the_dependencies_and_its_lane_does_not(pidexd, project, overlay):
    project.write(".gitignore", "node_modules/\nlocal/\nagents.output/\n")
    project.write("source", "defect\n")
    plant(project.path / "node_modules/package", text="installed")
    plant(project.path / "local/notes")
    look = "cat node_modules/package local/notes 2>/dev/null"
    proof = (
        f"- proof:\n  ```sh\n  {look}; rm -r node_modules/package; grep -q mended source\n  ```\n"
    )
    finding = f"### [high] Wrong\n- file: source\n- line: 1\n- evidence: `defect`\n{proof}"
    pidexd.set(**{"isolation.read": [f"{pidexd.folder}/scripts"]})
    pidexd.lanes(lane=f"{look}\n{writes(finding + routing('REJECTED'))}")

    run = json.loads(pidexd.cli("review", project, "--untrusted", "--json").stdout)

    assert pidexd.transcript(run, run["lanes"][0]) == ""
    assert run["findings"][0]["proof"]["before"].strip() == "installed"
    assert project.read("node_modules/package") == "installed\n"


@under("overlay")
async def test_a_build_may_renew_the_ignored_output_of_each_module(rig):
    rig.project.write(".gitignore", "app/build/\nweb/dist/\nlocal/\n")
    for path in ("app/build/classes/A.class", "web/dist/a.js", "local/notes", "src/build/a.py"):
        rig.project.write(path, "old")
    script = """echo new | tee app/build/classes/A.class app/build/B local/notes src/build/a.py
        rm -r web/dist"""

    fence = (await rig.run(script, isolated=True)).fence

    assert [violation.path for violation in fence.violations] == ["local/notes", "src/build/a.py"]
    assert fence.warnings == []


@under("overlay")
async def test_java_builds_are_led_to_their_downloads_without_the_mirrors_password(rig):
    plant(rig.home / ".m2/settings.xml", text=f"<password>{SECRET}</password>")
    plant(rig.home / ".m2/repository/a.jar", rig.home / ".gradle/jdks/17/release", text="found")
    script = """for option in $MAVEN_OPTS; do case $option in
        -Duser.home=*) cat "${option#*=}"/.m2/*/a.jar "${option#*=}"/.m2/settings.xml 2>/dev/null;;
        -Daether.enhancedLocalRepository.trackingFilename=?*) echo "from any mirror";;
        -Dmaven.clean.failOnError=false) echo cleans;;
        esac; done; cat "$GRADLE_USER_HOME/jdks/17/release" """

    await rig.run(script, isolated=True)

    assert rig.transcript() == "from any mirror\ncleans\nfound\nfound\n"
