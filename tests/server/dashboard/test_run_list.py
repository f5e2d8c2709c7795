"""Finding a run and keeping one's place, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.dashboard.pages import PHONE, at, copy_run, go_to, row
from tests.support.installation import Installation
from tests.support.project import Project


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A daemon with 300 runs, of which the oldest alone needs attention."""
    folder = tmp_path_factory.mktemp("crowded")
    daemon, shop = Installation(folder).start(), Project.with_a_bug(folder / "shop")
    oldest = daemon.review(Project.with_a_bug(folder / "attic"), require_lanes=1)
    copy_run(daemon, daemon.review(shop, require_lanes=0), 298)
    yield daemon, oldest
    daemon.close()


def test_a_filter_searches_every_run(crowded, visit):
    daemon, oldest = crowded
    page = visit(daemon)
    expect(page.locator(".run-row")).to_have_count(50)

    page.get_by_label("Filter runs").fill("ATTIC blocked")
    expect(page.locator(".run-row")).to_have_count(1)
    expect(row(page, oldest)).to_be_visible()
    page.get_by_label("Filter runs").fill("")
    expect(page.locator(".run-row")).to_have_count(50)
    page.get_by_role("button", name="Needs attention").click()
    expect(page.locator(".run-row")).to_have_text([re.compile("attic")])


def test_the_place_survives_a_reload_back_and_other_tabs(crowded, visit):
    page = visit(crowded[0])
    rows, older = page.locator(".run-row"), page.get_by_role("button", name="Load older runs")
    page.get_by_label("Filter runs").fill("shop")
    expect(page.locator(".run-rows")).to_have_attribute("aria-busy", "false")
    older.click()
    expect(rows).to_have_count(100)
    rows.nth(80).click()

    def is_the_same_place():
        expect(page.get_by_label("Filter runs")).to_have_value("shop")
        expect(rows).to_have_count(100)
        expect(rows.nth(80)).to_have_attribute("aria-current", "true")
        expect(rows.nth(80)).to_be_in_viewport()

    is_the_same_place()
    page.wait_for_function("() => new Map(history.state?.offsets).get('list') > 0")
    page.reload()
    is_the_same_place()
    go_to(page, "Lanes")
    page.get_by_role("button", name="Year").click()
    page.reload()
    expect(page.get_by_role("button", name="Year")).to_have_attribute("aria-pressed", "true")
    page.go_back()
    is_the_same_place()
    go_to(page, "Settings")
    go_to(page, "Runs")
    is_the_same_place()

    hide = """value => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(hide, True)
    with page.expect_response("**/v1/runs?*"):
        page.evaluate(hide, False)
    older.click()
    expect(rows).to_have_count(150)


def test_a_phone_keeps_its_place_in_the_list_and_in_the_run(crowded, visit):
    page = visit(crowded[0], viewport=PHONE | {"height": 400})
    rows, last_fact = page.locator(".run-row"), page.locator(".details dd").last
    page.get_by_role("button", name="Load older runs").click()
    rows.nth(80).click()
    page.get_by_role("link", name="Details").click()
    last_fact.scroll_into_view_if_needed()
    offset = page.locator(".run").evaluate("run => run.scrollTop")
    page.wait_for_function("offset => history.state?.offsets.at(-1)[1] === offset", arg=offset)

    page.reload()
    expect(last_fact).to_be_in_viewport()
    page.go_back()
    page.go_back()
    expect(rows.nth(80)).to_be_in_viewport()
    expect(rows.first).not_to_be_in_viewport()


def test_the_keyboard_has_a_short_way_to_the_run_and_keeps_its_focus(crowded, visit):
    daemon, oldest = crowded
    page = visit(daemon, at(oldest))
    in_the_run = "() => Boolean(document.activeElement.closest('.run'))"

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate(in_the_run)
    page.get_by_role("button", name="Skip to content").focus()
    stops = 0
    while not page.evaluate(in_the_run):
        page.keyboard.press("Tab")
        stops += 1
        assert stops <= 12

    # The last page takes its own button away.
    page.goto(page.url.replace("#", "&runs=250#"))
    expect(page.locator(".run-row")).to_have_count(250)
    page.get_by_role("button", name="Load older runs").press("Enter")
    expect(page.locator(".run-row")).to_have_count(300)
    expect(page.locator(".run-rows :focus")).to_have_count(1)
