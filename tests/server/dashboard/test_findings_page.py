"""A run's subject and findings, in Chromium."""

from playwright.sync_api import expect

from tests.server.dashboard import story
from tests.server.dashboard.pages import at, follow, go_to, row
from tests.support.installation import REVIEWER, writes
from tests.support.project import BUGGY_LINE, FINDING, SAFE_QUERY, routing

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
    daemon.lanes(one=daemon.held_until("go") + REJECT)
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


def test_the_open_page_and_the_lanes_record_follow_every_dismissal(daemon, project, visit):
    daemon.lanes(fussy=REJECT)
    run = daemon.review(project)
    fingerprint = run["findings"][0]["fingerprint"]
    page, lanes = visit(daemon, at(run)), visit(daemon, "lanes")
    figures = lanes.get_by_label(f"{REVIEWER}:script:fussy").locator(".figures")
    state = page.locator(".finding header .pill")

    def dismiss(*words):
        assert daemon.cli("dismiss", fingerprint, *words, cwd=project.path).returncode == 0

    page.get_by_role("button", name="Dismiss…").click()
    page.get_by_label("Reason").fill("The caller binds it.")
    page.keyboard.press("Enter")
    expect(page.locator(".fate")).to_have_text("Dismissed by a person: The caller binds it.")
    expect(page.get_by_role("button", name="Restore")).to_be_focused()
    expect(figures).to_contain_text("Accepted0%Found alone0")

    # This run has the finding as dismissed, which it no longer is once it is restored.
    row(page, later := daemon.review(project)).click()
    expect(page.locator(".meta")).to_contain_text(later["run_id"])
    page.get_by_text("1 finding cleared", exact=True).click()
    page.get_by_role("button", name="Restore").click()
    expect(state).to_have_text("Open")
    expect(page.locator(".since")).to_contain_text("has been restored since")
    expect(figures).to_contain_text("Accepted100%Found alone1")

    dismiss("--shared", "--reason", "Only tests call it.")
    expect(page.locator(".fate")).to_contain_text("Only tests call it.")
    expect(page.locator(".finding footer")).to_contain_text("take it out of .pidexd.toml")
    expect(figures).to_contain_text("Accepted0%")
    dismiss("--undo")
    expect(state).to_have_text("Open")


def test_open_findings_are_listed_across_runs_and_branches(daemon, project, visit):
    daemon.lanes(grave=writes(FINDING.replace("[high]", "[critical]") + routing("REJECTED")))
    daemon.review(project)
    project.git("switch", "--quiet", "--create", "cart")
    project.write("app/db.py", SAFE_QUERY)
    project.write("cart.py", story.BROKEN_CART)
    daemon.lanes(grave=writes(story.PROVABLE.partition("- proof")[0] + routing("REJECTED")))
    run = daemon.review(project)
    page = visit(daemon, "findings")
    rows = page.locator(".backlog-row")

    page.get_by_label("Filter findings").fill(f"{project} script/grave")
    expect(page.locator(".backlog > h2")).to_contain_text(["on main", "on cart"])
    expect(rows).to_contain_text(["criticalThe query is built", "hightotal() drops the last item"])
    rows.first.click()
    page.get_by_role("button", name="Dismiss…").click()
    page.get_by_label("Reason").fill("The caller binds it.")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(1)
    page.get_by_role("button", name="All").click()
    page.reload()
    expect(rows.locator(".pill")).to_have_text(["Stops the run", "Dismissed"])
    page.get_by_role("button", name="Restore").click()
    expect(rows.first).to_contain_text("The query is built")

    rows.last.click()
    page.get_by_role("link", name="Show it in its last run").click()
    expect(page.locator(".meta")).to_contain_text(run["run_id"])
    go_to(page, "Runs")
    page.get_by_label("Filter runs").fill(f"{project} critical")
    expect(page.locator(".run-row .what")).to_have_text(["shop main"])


def test_an_overruled_finding_names_what_overruled_it(daemon, project, visit):
    daemon.lanes(keen=REJECT)
    page = visit(daemon, at(daemon.review(project, proven_only=True)))

    expect(page.locator(".panel")).to_contain_text("No open findings in this change")
    expect(page.locator(".fate")).to_have_text("Overruled by --proven-only: it is not proven")


def test_a_reason_outlasts_a_lost_network(daemon, project, visit):
    daemon.lanes(keen=REJECT)
    page = visit(daemon, at(daemon.review(project)))
    visit.expected_errors = ["Failed to load resource"]
    page.get_by_role("button", name="Dismiss…").click()
    page.get_by_label("Reason").fill("The caller binds it.")

    page.context.set_offline(True)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("The daemon does not answer")
    page.keyboard.press("Escape")
    follow(page, "Artifacts")
    expect(page.locator(".panel")).to_contain_text("This artifact cannot be shown")

    page.context.set_offline(False)
    expect(page.locator(".prose")).to_be_visible()
    follow(page, "Findings")
    page.get_by_role("button", name="Dismiss…").click()
    expect(page.get_by_label("Reason")).to_have_value("The caller binds it.")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Restore")).to_be_visible()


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


def test_a_question_that_is_asked_again_within_one_frame_can_be_answered(daemon, project, visit):
    daemon.lanes(stuck=daemon.held_until("never"))
    page = visit(daemon, at(daemon.submit(project)))
    cancel, question = page.get_by_role("button", name="Cancel run"), page.get_by_role("dialog")
    cancel.click()

    cancel.evaluate("button => (document.querySelector('dialog[open]').close(), button.click())")

    question.get_by_role("button", name="Stop its lanes").click()
    expect(page.locator(".gate h2")).to_have_text("Cancelled")
    expect(question).to_be_hidden()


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
