"""The Settings view while the `lanes` setting is in use, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.server.dashboard.pages import NO_AGENT_PROGRAMS, go_to

LANES = '# Ours.\nlanes = [\n  "lint",  # cheap\n  "script/one",\n  "script/two",\n]  # all\n'
NAMES = ["lint", "script/one", "script/two"]


@pytest.fixture
def file(daemon):
    runners = {f"runners.{name}.command": ["true"] for name in ("lint", "style")}
    daemon.set(**NO_AGENT_PROGRAMS, **runners)
    path = daemon.config / "pidexd.toml"
    path.write_text(LANES + path.read_text())
    return path


@pytest.fixture
def page(daemon, file, visit):
    visit.expected_errors = ["Failed to load resource"]
    return visit(daemon, "settings")


def names(page):
    return page.locator(".listed-lane strong")


def press(page, name):
    page.get_by_role("button", name=name).click()


def slow_double_click(page, control, between):
    """Click twice at one place, with time for the page to change in between."""
    control.click()
    between()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_the_setting_is_edited_in_place(page, file):
    press(page, "Change script/one")
    file.write_text(file.read_text().replace("script/two", "script/theirs"))
    expect(page.get_by_role("option", name="lint/default: Already chosen")).to_be_disabled()
    page.get_by_role("option", name="style/default").click()

    expect(names(page)).to_have_text(["lint", "style/default", "script/theirs"])
    expected = LANES.replace("script/one", "style/default").replace("script/two", "script/theirs")
    assert file.read_text().startswith(expected)


def test_a_lane_that_the_file_has_gained_under_another_spelling_is_refused(page, file):
    press(page, "Add a lane")
    file.write_text(before := file.read_text().replace("script/two", "style"))
    page.get_by_role("option", name="style/default").click()

    expect(page.locator(".notices")).to_contain_text("style/default is already chosen")
    assert file.read_text() == before


def test_a_picker_that_is_opened_again_within_one_frame_takes_its_choice(page):
    add = page.get_by_role("button", name="Add a lane")
    add.click()

    add.evaluate("button => (document.querySelector('dialog[open]').close(), button.click())")

    page.get_by_role("option", name="style/default").click()
    expect(names(page)).to_have_text([*NAMES, "style/default"])


def test_a_double_click_makes_one_change_which_can_be_undone(page, file):
    before = file.read_text()
    remove = page.get_by_role("button", name="Remove lint")
    slow_double_click(page, remove, lambda: expect(names(page)).to_have_text(NAMES[1:]))
    press(page, "Undo")
    expect(names(page)).to_have_text(NAMES)
    assert file.read_text() == before

    option = page.get_by_role("option", name="style/default")
    slow_double_click(page, page.get_by_role("button", name="Add a lane"), option.hover)
    expect(page.get_by_role("combobox")).to_be_focused()
    page.keyboard.press("Escape")

    remove.focus()
    page.keyboard.down("Enter")
    expect(names(page)).to_have_text(NAMES[1:])
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    file.write_text(edited := file.read_text().replace("script/two", "script/theirs"))
    press(page, "Undo")
    expect(page.locator(".notices")).to_contain_text("The lanes have changed again")
    expect(names(page)).to_have_text(["script/one", "script/theirs"])
    assert file.read_text() == edited


@pytest.mark.parametrize(
    ("fault", "cause"), [("[[broken\n", "line"), ("max_concurency = 2\n", "max_concurency")]
)
def test_broken_settings_leave_the_last_good_lanes_read_only(page, file, fault, cause):
    good = file.read_text()
    press(page, "Add a lane")
    file.write_text(good + fault)
    page.get_by_role("option", name="style/default").click()

    expect(page.locator(".notices .bad")).to_contain_text(cause)
    assert file.read_text() == good + fault
    expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(names(page)).to_have_text(NAMES)
    expect(page.locator("main button")).to_have_text(["Test"] * 3)
    go_to(page, "Lanes")
    expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(page.locator(".lane h3")).to_contain_text(["default", "one", "two"])

    file.write_text(good)
    page.go_back()
    expect(page.get_by_role("button", name="Add a lane")).to_be_visible()


def test_a_read_only_file_is_refused_and_a_later_change_shows_no_error(page, file):
    before = file.read_text()
    file.chmod(0o444)
    press(page, "Remove lint")
    expect(page.locator(".notices .bad")).to_contain_text("read-only")
    assert file.read_text() == before

    file.chmod(0o644)
    press(page, "Remove lint")
    expect(names(page)).to_have_text(NAMES[1:])
    assert page.locator(".notices .bad").count() == 0


def test_a_new_user_without_pidex_gets_the_setting_and_no_lane_file(daemon, visit):
    daemon.set(**NO_AGENT_PROGRAMS)
    page = visit(daemon, "settings")
    expect(page.locator("main")).to_contain_text("No lane is set up")

    press(page, "Add a lane")
    page.get_by_role("option", name="script/default").click()

    expect(names(page)).to_have_text(["script/default"])
    assert [path.name for path in daemon.config.iterdir()] == ["pidexd.toml"]
    assert daemon.ok("GET", "/v1/status")["config_source"] == "settings"
    go_to(page, "Lanes")
    expect(page.locator(".lane-group h2")).to_have_text(["Code reviews", "Plan reviews"])
