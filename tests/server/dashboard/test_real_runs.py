"""Runs with real agent programs, fallbacks, pull requests and containers, in Chromium."""

import socket
from contextlib import closing

from playwright.sync_api import expect

from tests.forge.github_server import GitHubServer
from tests.forge.team import BUGGY_CART, UNPROVEN, Team, rejects
from tests.server.dashboard.pages import at, follow
from tests.support.container import Sandbox
from tests.support.installation import APPROVE, writes
from tests.support.needs import need_fence
from tests.support.project import FINDING, routing
from tests.support.provider import API_KEY, bash, codex_review, pi_review, shell


def test_a_fallback_and_a_refused_host_are_shown(daemon, project, visit, overlay):
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        host = f"127.0.0.1:{elsewhere.getsockname()[1]}"
        fetch = f"python3 -c 'import urllib.request as web; web.urlopen(\"http://{host}/\")'"
        daemon.set(
            **{
                "runners.spent.command": ["sh", "-c", "echo 429 usage limit >&2; exit 1"],
                "runners.spare.command": ["sh", "-c", f"{fetch}\n{APPROVE}"],
                "fallbacks.spent": "spare",
            }
        )
        run = daemon.review(project, lanes=["spent"], untrusted=True)
    page = visit(daemon, at(run))

    spare = page.locator(".timeline li", has_text="in place of spent")
    expect(spare).to_contain_text(f"It was refused these hosts: {host}")


def test_a_pull_requests_finding_is_dismissed_there_and_not_here(tmp_path, visit):
    need_fence("overlay")
    with closing(GitHubServer(tmp_path)) as forge, closing(Team(forge, tmp_path)) as team:
        team.push({"cart.py": BUGGY_CART})
        machine = team.machine(rejects(UNPROVEN)).start()
        run = team.review(machine=machine)
        page = visit(machine, at(run))

        subject = page.get_by_role("region", name="Subject")
        address = run["pull_request"]["url"]
        expect(subject.get_by_role("link", name="Pull request 1")).to_have_attribute(
            "href", address
        )
        expect(subject.locator(".pill")).to_have_text("Posted")
        expect(page.locator(".panel")).to_contain_text("/pidexd dismiss FINGERPRINT REASON")
        expect(page.locator(".finding").get_by_role("button")).to_have_count(0)
        page.close()


def test_pis_and_codexs_transcripts_can_be_read(
    pidexd, project, provider, visit_beside_the_provider
):
    provider.serve_pi(pidexd)
    provider.serve_codex(pidexd)
    command = "git status --short; echo $MOCK_KEY"
    provider.script(
        m1=pi_review(FINDING, "REJECTED", before=[bash(command)]),
        m2=codex_review(before=[shell(command)]),
    )
    run = pidexd.start().review(project, lanes=["mock/m1", "codex/m2"])
    page = visit_beside_the_provider(pidexd, at(run, "logs"))

    for model, verdict in (("m1", "REJECTED"), ("m2", "APPROVED")):
        follow(page, model)
        for text in ("git status --short", "M app/db.py", f"verdict: {verdict}"):
            expect(page.locator(".log")).to_contain_text(text)
        expect(page.locator(".log")).not_to_contain_text(API_KEY)


def test_a_sandboxs_artifacts_are_read_from_its_archive(pidexd, project, visit):
    pidexd.lanes(inside=writes(FINDING + routing("REJECTED")))
    with Sandbox(pidexd, project) as sandbox:
        pidexd.start()
        run = sandbox.review()
    (project.path / run["lanes"][0]["artifact"]).unlink()
    page = visit(pidexd, at(run))

    expect(page.locator(".finding h2")).to_have_text("The query is built from user input")
    follow(page, "Artifacts")
    expect(page.locator(".prose table")).to_contain_text("The query is built from user input")
    follow(page, "inside")
    expect(page.locator(".prose")).to_contain_text("Bind the name as a parameter")
