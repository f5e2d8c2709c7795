"""A run's subject and findings, in Chromium."""

from playwright.sync_api import expect

from tests.server.dashboard.pages import at, follow
from tests.support.installation import REVIEWER, writes
from tests.support.project import BUGGY_LINE, FINDING, routing

REJECT = writes(FINDING + routing("REJECTED"))


def test_the_gutter_has_the_pinned_files_own_numbers(daemon, project, visit):
    lines = [f"step_{number}(order)" for number in range(1, 41)]
    project.write("app/steps.py", "\n".join(lines) + "\n")
    quote = f"```\n{lines[19]}\n...\n{lines[23]}\n```"
    card = f"### [high] Steps clash\n- file: app/steps.py\n- line: 20\n- evidence:\n{quote}\n"
    daemon.lanes(one=writes(card + routing("REJECTED")))
    run = daemon.review(project)
    project.write("app/steps.py", "rewritten\n" * 40)

    page = visit(daemon, at(run))

    numbered = page.locator(".finding [data-number]")
    expect(page.locator(".finding .cited").first).to_have_text(lines[19])
    for line in numbered.all():
        assert line.inner_text().strip() == lines[int(line.get_attribute("data-number")) - 1]
    expect(page.locator(".finding figure")).to_contain_text("As quoted")


def test_the_subject_says_what_was_left_out_and_that_it_moved_on(daemon, project, visit):
    project.write("logo.png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4)
    reworded = FINDING.replace("The query is built from", "SQL injection: the query takes")
    daemon.lanes(one=daemon.held_until("go") + REJECT, two=writes(reworded + routing("REJECTED")))
    run = daemon.until_holding(daemon.submit(project))
    project.write("app/later.py", "x = 1\n")
    daemon.release("go")
    run = daemon.wait(run)

    page = visit(daemon, at(run))

    subject = page.get_by_role("region", name="Subject")
    expect(subject).to_contain_text(f"tree {run['subject']['tree'][:10]}")
    expect(subject).to_contain_text("Changed during the review")
    subject.get_by_text("1 changed file left out").click()
    expect(subject.get_by_role("listitem")).to_have_text(["binarylogo.png"])
    reports = page.locator(".finding .reports li")
    expect(reports).to_contain_text(["script/one", "script/two"])
    expect(reports).to_contain_text(["The query is built", "SQL injection: the query"])


def test_a_dismissal_and_its_undoing_reach_the_lanes_record(daemon, project, visit):
    daemon.lanes(keen=REJECT)
    run = daemon.review(project)
    page = visit(daemon, at(run))

    def record_shows(accepted, alone):
        page.get_by_role("link", name="Lanes").click()
        figures = page.get_by_label(f"{REVIEWER}:script:keen").locator(".figures")
        expect(figures).to_contain_text(f"Accepted{accepted}Found alone{alone}")
        page.go_back()

    page.get_by_role("button", name="Dismiss…").click()
    page.get_by_label("Reason").fill("The caller binds it.")
    page.keyboard.press("Enter")
    expect(page.locator(".finding")).to_contain_text("DismissedThe caller binds it.")
    expect(page.get_by_role("button", name="Restore")).to_be_focused()
    record_shows("0%", 0)

    page.get_by_role("button", name="Restore").click()
    expect(page.get_by_role("button", name="Dismiss…")).to_be_visible()
    record_shows("100%", 1)
    assert daemon.ok("GET", f"/v1/dismissals?project={project}")["dismissals"] == []


def test_a_double_tap_only_asks_and_a_cancelled_run_keeps_what_is_known(daemon, project, visit):
    daemon.lanes(done=REJECT, stuck=daemon.held_until("never"))
    run = daemon.until(daemon.submit(project), lambda run: run["lanes"][0]["status"] == "success")
    page = visit(daemon, at(run))
    cancel, question = page.get_by_role("button", name="Cancel run"), page.get_by_role("dialog")

    cancel.dblclick()
    expect(question).to_contain_text("Cancel this run?")
    question.get_by_role("button", name="Keep running").click()
    expect(cancel).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(question.get_by_role("button", name="Stop its lanes")).to_be_enabled()
    assert daemon.get(run)["state"] == "running"
    question.get_by_role("button", name="Stop its lanes").click()

    expect(page.locator(".gate h2")).to_have_text("Cancelled")
    expect(page.locator(".finding h2")).to_have_text("The query is built from user input")
    expect(page.locator(".finding")).to_contain_text(BUGGY_LINE)


def test_a_review_that_was_not_read_is_not_shown_as_clean(daemon, project, visit):
    daemon.lanes(vague=writes("I had a look at the change, and have some thoughts."))
    page = visit(daemon, at(daemon.review(project)))

    expect(page.locator(".panel")).to_contain_text("That is no approval")
    expect(page.locator(".panel")).not_to_contain_text("No findings")
    page.locator(".panel .callout").get_by_role("link").click()
    expect(page.locator(".prose")).to_contain_text("some thoughts")


def test_a_live_log_goes_on_past_its_cap(daemon, project, visit):
    flood = "yes 'a line of ordinary output' | head -c 1200000; echo; echo past the cap\n"
    later = daemon.held_until("more") + "echo a later line\n" + daemon.held_until("end")
    daemon.lanes(loud=flood + later + REJECT)
    run = daemon.submit(project)
    page = visit(daemon, at(run))
    follow(page, "Logs")

    def log_ends_with(text):
        ends = "text => document.querySelector('.log').textContent.trimEnd().endsWith(text)"
        page.wait_for_function(ends, arg=text)

    log_ends_with("past the cap\nholding")
    daemon.release("more")
    log_ends_with("a later line\nholding")
    daemon.release("end")
    expect(page.locator(".document .pill")).to_have_text("Rejected")
    page.wait_for_function(
        "() => document.querySelector('.log').textContent.split('a later line').length === 2"
    )
    assert not list(daemon.private.glob(f"transcripts/{run['run_id']}/*.end"))
