"""Finding a run and keeping one's place, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.dashboard.pages import at, row
from tests.support.installation import Installation
from tests.support.project import Project


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A daemon with 300 runs, of which the oldest alone needs attention."""
    folder = tmp_path_factory.mktemp("crowded")
    daemon, shop = Installation(folder).start(), Project.with_a_bug(folder / "shop")
    oldest = daemon.review(Project.with_a_bug(folder / "attic"), require_lanes=1)
    for _ in range(299):
        daemon.submit(shop)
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
    page.wait_for_function("() => history.state?.scrolled > 0")
    page.reload()
    is_the_same_place()
    page.get_by_role("link", name="Lanes").click()
    page.get_by_role("button", name="Year").click()
    page.reload()
    expect(page.get_by_role("button", name="Year")).to_have_attribute("aria-pressed", "true")
    page.go_back()
    is_the_same_place()
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Runs", exact=True).click()
    is_the_same_place()

    hide = """value => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(hide, True)
    with page.expect_response("**/page/runs?*"):
        page.evaluate(hide, False)
    older.click()
    expect(rows).to_have_count(150)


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
