"""Runs with real agent programs, proofs, fallbacks and containers, in Chromium."""

import socket

from playwright.sync_api import expect

from tests.server.dashboard.pages import at, follow
from tests.support.container import Sandbox
from tests.support.installation import APPROVE, writes
from tests.support.project import FINDING, routing
from tests.support.provider import API_KEY, bash, codex_review, pi_review, shell

PROVABLE = """\
### [high] total() drops the last item
- file: cart.py
- line: 2
- evidence: `return sum(items[:-1])`
- proof:
  ```sh
  python3 -c 'from cart import total; print("got", total([1, 2])); assert total([1, 2]) == 3'
  ```
- patch:
  ```diff
  --- a/cart.py
  +++ b/cart.py
  @@ -2 +2 @@
  -    return sum(items[:-1])
  +    return sum(items)
  ```
"""


def test_a_proof_and_the_next_round_are_shown(daemon, project, visit, overlay):
    project.write("cart.py", "def total(items):\n    return sum(items[:-1])\n")
    daemon.lanes(one=writes(PROVABLE + FINDING + routing("REJECTED")))
    first = daemon.review(project)
    daemon.lanes(one=APPROVE)
    page = visit(daemon, at(daemon.review(project)))
    proven = page.locator(".finding", has_text="drops the last item")

    expect(proven.locator("header")).to_contain_text("Still open")
    expect(page.locator(".finding", has_text="The query is built")).to_contain_text("Unconfirmed")
    page.get_by_role("link", name="Previous round").click()
    expect(page.locator(".meta")).to_contain_text(first["run_id"])
    expect(proven.locator("header")).to_contain_text("ProvenStops the run")
    proven.get_by_text("Proof", exact=True).click()
    parts = ["from cart import total", "got 1", "+    return sum(items)", "got 3"]
    expect(proven.locator(".proof figure")).to_contain_text(parts)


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
