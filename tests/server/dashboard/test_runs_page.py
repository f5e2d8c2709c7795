"""The Runs and Lanes views, in Chromium, against a real daemon and real lanes."""

import json
import re
import socket

import pytest
from playwright.sync_api import expect

from tests.server.dashboard.pages import PHONE, at, copy_run, follow, go_to, row, too_wide
from tests.support.installation import APPROVE, REVIEWER, writes
from tests.support.project import BUGGY_LINE, FINDING, SAFE_QUERY, Project, routing

REJECT = writes(FINDING + routing("REJECTED"))
OUT_OF_QUOTA = "echo '429 You have hit your usage limit.' >&2; exit 1"


def test_a_run_is_followed_live_from_the_queue_to_its_gate(daemon, project, visit):
    daemon.set(max_concurrency=1)
    first = f"{daemon.held_until('first')}echo 'a later line'\n{REJECT}"
    daemon.lanes(first=first, second=daemon.held_until("second") + APPROVE)
    page = visit(daemon)

    run = daemon.submit(project, await_primary=True)
    row(page, run).click()
    verdicts = page.locator(".timeline .verdict")
    expect(verdicts).to_have_text(["Awaited", "Running", "Queued", "After the lanes"])
    expect(page.locator(".slots")).to_have_text("1 of 1 slot, 1 waiting")
    follow(page, "Logs")
    expect(page.locator(".log")).to_have_text("holding")

    row(page, run).focus()
    daemon.release("first")
    expect(page.locator(".log")).to_contain_text("a later line")
    daemon.release("second")
    expect(page.locator(".gate h2")).to_have_text("Waiting for the primary")
    daemon.ok("POST", f"/v1/{at(run)}/primary", {"primary_artifact": project.primary()})
    expect(page.locator(".gate")).to_contain_text(re.compile("Needs correction.*pidex-implementer"))
    expect(verdicts).to_have_text(["Approved", "Rejected", "Approved", "Rejected"])
    expect(row(page, run)).to_be_focused()
    one, two, _ = (bar.bounding_box() for bar in page.locator(".timeline .bar").all())
    assert one["x"] + one["width"] <= two["x"] + 6

    follow(page, "Findings")
    finding = page.locator(".finding")
    expect(finding.locator("h2")).to_have_text("The query is built from user input")
    expect(finding.locator("figcaption")).to_have_text("app/db.py:2Quote verified")
    expect(finding.locator("[data-number='2']")).to_have_text(BUGGY_LINE)
    follow(page, "Artifacts")
    expect(page.locator(".prose table")).to_contain_text("The query is built from user input")
    follow(page, "Primary review")
    expect(page.locator(".prose")).to_contain_text("route_to: pidex-security")
    assert page.context.cookies() == []
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_a_run_is_opened_and_cancelled_by_keyboard(daemon, project, visit):
    daemon.lanes(stuck=daemon.held_until("never"))
    run = daemon.until_holding(daemon.submit(project))
    page = visit(daemon, "lanes")

    def tab_to(locator):
        expect(locator).to_be_visible()
        for _ in range(15):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element.matches(':focus-visible')"):
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab never reached {locator}")

    tab_to(page.get_by_role("link", name="Runs", exact=True))
    tab_to(row(page, run))
    tab_to(page.get_by_role("button", name="Cancel run"))
    expect(page.get_by_role("button", name="Stop its lanes")).to_be_enabled()
    assert daemon.get(run)["state"] == "running"
    tab_to(page.get_by_role("button", name="Stop its lanes"))

    expect(page.locator(".gate h2")).to_have_text("Cancelled")
    assert daemon.get(run)["gate"] == "cancelled"


def test_a_hidden_tab_drops_its_stream_and_catches_up_later(daemon, project, visit):
    daemon.lanes(slow=daemon.held_until("go") + APPROVE)
    begun = daemon.submit(project)
    page = visit(daemon)
    set_hidden = """value => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/v1/events")):
        page.evaluate(set_hidden, True)
    daemon.release("go")
    daemon.wait(begun)
    missed = daemon.review(project)

    page.evaluate(set_hidden, False)
    for run in (begun, missed):
        expect(row(page, run)).to_contain_text("Continue")


def test_what_a_lane_wrote_stays_text(daemon, project, visit):
    with socket.create_server(("127.0.0.1", 0)) as remote:
        address = f"http://127.0.0.1:{remote.getsockname()[1]}"
        markup = f"<img src={address}/a onerror=alert(1)><script>alert(2)</script>"
        artifact = (
            f"![plot]({address}/b) [run](javascript:alert(3)) [docs]({address}/c) {markup}\n\n"
            f"<style>@import '{address}/d'</style>\n\n<iframe src='{address}/e'></iframe>\n\n"
            f"### [high] {markup}\n- file: app/db.py\n- line: 2\n- risk: Also {markup}\n"
            f"- evidence: `{BUGGY_LINE}`\n{routing('REJECTED')}"
        )
        daemon.lanes(sly=f"echo '{markup}'\n{writes(artifact)}", loud=f"echo '{markup}'>&2; exit 1")
        run = daemon.review(project)
        page = visit(daemon, at(run))

        def shows_as_text(selector):
            expect(page.locator(selector)).to_contain_text("<script>alert(2)</script>")
            assert page.locator("main :is(img, script, style, iframe, [onerror])").count() == 0

        shows_as_text(".finding .reasons")
        shows_as_text(".timeline .message")
        follow(page, "Logs")
        shows_as_text(".log")
        follow(page, "Artifacts")
        follow(page, "sly")
        expect(page.locator(".prose mark")).to_have_text("Image not loaded: plot")
        shows_as_text(".prose")
        expect(page.locator(".prose a")).to_have_attribute("href", f"{address}/c")
        expect(page.locator(".prose a")).to_have_attribute("rel", "noopener noreferrer")
        go_to(page, "Lanes")
        shows_as_text(".warning-note")

        # Were the page ever to slip, the browser would refuse.
        visit.expected_errors = ["TrustedHTML", "Content Security Policy"]
        assert page.evaluate("try { document.body.innerHTML = '<b>'; false } catch { true }")
        assert not visit.faults
        page.evaluate(
            "url => new Promise(done => Object.assign(new Image, {onerror: done, src: url}))",
            f"{address}/f",
        )
        visit.faults[:] = [fault for fault in visit.faults if not fault.endswith(f"{address}/f")]
        remote.setblocking(False)
        with pytest.raises(BlockingIOError):
            remote.accept()


def test_a_violation_shows_what_the_lane_tried_to_change(daemon, project, visit, overlay):
    daemon.lanes(meddler=f"sed -i s/find/lookup/ app/db.py; rm README.md\n{APPROVE}")
    page = visit(daemon, at(daemon.review(project)))

    expect(page.locator(".gate h2")).to_have_text("Blockedwrite-fence-violation")
    expect(page.locator(".violations h2")).to_have_text("meddler tried to change 2 files")
    expect(page.locator(".violations li")).to_have_text(["DeletedREADME.md", "Modifiedapp/db.py"])
    expect(page.locator(".violations .added")).to_have_text("+def lookup(cur, name):")


def test_a_review_that_did_not_happen_looks_like_no_approval(daemon, project, visit):
    daemon.lanes(broken="exit 1")
    blocked, failed = daemon.review(project), daemon.review(project, require_lanes=0)
    skipped = daemon.review(project, task="a quick fix", pipeline_id="quick")
    page = visit(daemon, at(blocked))
    expect(page.locator(".gate.bad")).to_contain_text(
        re.compile("too-few-lanes.*--require-lanes 0")
    )
    row(page, failed).click()
    expect(page.locator(".gate.warn h2")).to_have_text("Not reviewed")
    expect(page.locator(".panel")).to_contain_text("no approval")

    row(page, failed).press("ArrowUp")
    page.keyboard.press("Enter")
    expect(page.locator(".gate.quiet h2")).to_have_text("Skippedminimal-run")
    page.get_by_role("button", name="Needs attention").click()
    expect(row(page, skipped)).to_have_count(0)
    page.get_by_label("Filter runs").fill(f"SHOP {failed['run_id']}")
    expect(page.locator(".run-row")).to_have_count(1)


def test_a_batch_shows_its_tasks_synthesis_and_patch(daemon, project, visit, overlay, tmp_path):
    other = Project.with_a_bug(tmp_path / "other")
    daemon.script("look", APPROVE)
    other.write("app/notes.sql", "-- a/comment\n")
    secret = f"ghp_{'aB3' * 12}"
    more = f"printf 'key {secret}\\r\\n' > app/notes.sql\n"
    daemon.script("mend", f"cat > app/db.py <<'EOF'\n{SAFE_QUERY}EOF\n{more}{APPROVE}")
    agents = {name: {"provider": "script", "model": name} for name in ("look", "mend")}
    (daemon.config / "agents.json").write_text(json.dumps({"agents": agents}))
    task = {"allowedTools": ["read"], "scopeSummary": "The query", "independenceRationale": "Apart"}
    look = {"id": "look", "agentName": "look", "category": "analysis", "riskTier": "read-only"}
    look |= {"workspaceRoot": str(project), "requiresPreflight": False}
    mend = {"id": "mend", "agentName": "mend", "category": "implementation", "riskTier": "mutation"}
    mend |= {"workspaceRoot": str(other), "requiresPreflight": True, "targetPaths": ["app"]}
    parts = ("Evidence", "Conflicts", "Failures", "ResidualRisk", "NextAction")
    synthesis = {"required": True} | {f"include{part}": True for part in parts}
    plan = {"tasks": [task | look, task | mend], "synthesis": synthesis}
    run = daemon.ok("POST", "/v1/batches?wait=true", {"plan": plan, "approve": ["mend"]})

    page = visit(daemon)
    page.get_by_role("button", name="Batches").click()
    expect(page.locator(".run-row")).to_have_count(1)
    row(page, run).click()
    expect(page.locator(".timeline .who a")).to_have_text(["look", "mend"])
    expect(page.locator(".task")).to_contain_text(["The query", "May changeapp"])
    follow(page, "Artifacts")
    expect(page.locator(".prose")).to_contain_text(run["run_id"])
    follow(page, "mend (patch)")
    expect(page.locator(".document .removed")).to_contain_text([BUGGY_LINE, "--- a/comment"])
    expect(page.locator(".panel .callout.warn")).to_contain_text(["secret is hidden", "line ends"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the exact patch").click()
    patch = (other.path / run["lanes"][1]["patch"]).read_bytes()
    assert download.value.path().read_bytes() == patch and f"{secret}\r\n".encode() in patch
    expect(page.locator(".command")).to_have_text(run["lanes"][1]["task"]["apply_command"])


def test_lanes_show_health_cooldown_and_record(daemon, project, visit):
    daemon.lanes(sharp=REJECT, spent=APPROVE)
    daemon.review(project)
    page = visit(daemon, "lanes")
    sharp, spent = (page.get_by_label(f"{REVIEWER}:script:{name}") for name in ("sharp", "spent"))
    expect(spent).to_contain_text("Healthy")

    daemon.script("spent", OUT_OF_QUOTA)
    last = daemon.review(project)
    expect(spent).to_contain_text(re.compile("Cooling down.*usage limit.*for another \\d"))
    expect(spent.locator(".bars")).to_have_accessible_name(re.compile("2 runs.*Failed: 1"))
    # The second run only repeats the finding, which counts once.
    expect(sharp.locator(".bars .good")).to_have_count(1)
    expect(sharp.locator("dd")).to_have_text(["2", "0", re.compile("s$"), "1", "100%", "1"])

    spent.get_by_role("button", name="Clear warning").click()
    expect(spent.locator(".pill")).to_have_text("Cleared")
    assert daemon.status()["warnings"] == []
    spent.locator(".bars .bad").click()
    expect(page.locator(".meta")).to_contain_text(last["run_id"])


def test_every_view_fits_a_phone_in_the_dark(daemon, project, visit):
    long = "word" * 12
    daemon.lanes(**{long: writes(f"{long * 9}\n\n{FINDING}{routing()}"), "poor": OUT_OF_QUOTA})
    run = daemon.review(project)
    page = visit(daemon, viewport=PHONE, color_scheme="dark")
    expect(page.locator(".run")).to_be_hidden()
    row(page, run).click()
    expect(page.locator(".run-list")).to_be_hidden()

    views = {at(run, "findings"): ".finding", at(run, "artifacts"): ".prose"}
    views |= {at(run, "logs"): ".log", at(run, "details"): ".details", "runs": ".run-list"}
    for route, content in (
        views | {"findings": ".backlog", "lanes": ".lane", "settings": ".pair"}
    ).items():
        page.evaluate("route => location.hash = `#/${route}`", route)
        expect(page.locator(content).first).to_be_visible()
        assert not too_wide(page), route

    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 15, 19)")
    page.get_by_role("button", name="Switch to the light theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 249)")


def test_a_new_daemon_from_empty_to_many_runs_to_restarted(pidexd, project, visit):
    page = visit(pidexd.start(), "lanes")
    expect(page.locator("main")).to_contain_text("No lanes yet")
    go_to(page, "Runs")
    expect(page.locator("main")).to_contain_text(re.compile("No runs yet.*pidexd review"))

    pidexd.lanes(stuck=pidexd.held_until("never"))
    stuck = pidexd.submit(project, pipeline_id="stuck")
    copy_run(pidexd, pidexd.review(project, task="quick", pipeline_id="quick"), 54)
    page.reload()
    expect(page.locator(".run-row")).to_have_count(51)
    expect(row(page, stuck)).to_contain_text("Running")
    page.get_by_role("button", name="Load older runs").click()
    expect(page.locator(".run-row")).to_have_count(56)

    visit.expected_errors = ["Failed to load resource"]
    page.evaluate("location.hash = '#/runs/none'")
    expect(page.locator(".run")).to_contain_text("there is no run none")
    pidexd.stop()
    expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")
    pidexd.start()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("restarted.*pidexd dashboard"))
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("This address has expired")
    expect(page.locator("body")).to_contain_text("Run pidexd dashboard")
