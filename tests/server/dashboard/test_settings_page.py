"""The Settings view, in Chromium, against a real daemon."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.server.dashboard.pages import NO_AGENT_PROGRAMS, go_to
from tests.support.installation import APPROVE, CRITIC, REVIEWER


def local_file(installation):
    return installation.config / "parallel-agents.local.json"


def use_pidex(installation):
    (installation.config / "parallel-agents.json").write_text("{}")


def saved(installation):
    return json.loads(local_file(installation).read_text())


def edit(installation, change):
    config = saved(installation)
    change(config)
    local_file(installation).write_text(json.dumps(config))


def save(page):
    expect(page.locator(".save-bar")).to_contain_text("You have unsaved changes")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".save-bar")).to_contain_text("No unsaved changes")


def agent(page, name):
    return page.get_by_role("region", name=name)


def test_a_save_keeps_what_the_form_does_not_show(daemon, visit):
    def add_unknown_fields(config):
        config.update(dedupe_hours=2, team={"note": "ours"})
        config["agents"][CRITIC].update(owner="qa")
        config["agents"][CRITIC]["provider_models"][1].update(why="cheap", effort="unheard-of")

    daemon.lanes(one=APPROVE, two=APPROVE)
    edit(daemon, add_unknown_fields)
    expected = daemon.ok("GET", "/v1/config")["config"]
    page = visit(daemon, "settings")
    critic, reviewer = agent(page, CRITIC), agent(page, REVIEWER)
    expect(page.get_by_role("button", name="Add a")).to_have_count(0)

    critic.get_by_role("button", name="Remove script/one").click()
    expect(critic.get_by_label("Effort")).to_have_value("unheard-of")
    critic.get_by_role("switch", name="Enable script/two").click()
    critic.get_by_label("Time limit").fill("")
    critic.get_by_label("Time limit").press_sequentially("90.05", delay=40)
    reviewer.get_by_label("Effort").first.select_option("high")
    reviewer.get_by_role("switch", name=f"Enable {REVIEWER}").click()
    page.get_by_role("switch", name="Enable parallel agents").click()
    expect(page.locator(".status h2")).to_contain_text("Enabled until you save")
    save(page)

    expected["enabled"] = False
    expected["agents"][CRITIC]["timeout_seconds"] = 90.05
    del expected["agents"][CRITIC]["provider_models"][0]
    expected["agents"][CRITIC]["provider_models"][0]["enabled"] = False
    expected["agents"][REVIEWER]["enabled"] = False
    expected["agents"][REVIEWER]["provider_models"][0]["effort"] = "high"
    assert saved(daemon) == expected
    expect(page.locator(".status .pill")).to_have_text("Disabled")


@pytest.mark.parametrize("choice", ["Keep my edits", "Discard my edits"])
def test_a_save_does_not_overwrite_an_edit_made_meanwhile(daemon, visit, choice):
    daemon.lanes(one=APPROVE)
    page = visit(daemon, "settings")
    visit.expected_errors = ["status of 409"]

    def edit_just_before(route):
        if route.request.method == "PUT" and saved(daemon)["agents"][CRITIC]["enabled"]:
            edit(daemon, lambda config: config["agents"][CRITIC].update(enabled=False))
        route.continue_()

    page.route("**/v1/config", edit_just_before)
    page.get_by_role("switch", name="Enable parallel agents").click()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("The file has changed")
    assert saved(daemon)["enabled"] is True

    page.get_by_role("button", name=choice).click()
    keeps = choice == "Keep my edits"
    expect(page.get_by_role("switch", name=f"Enable {CRITIC}")).not_to_be_checked()
    expect(page.get_by_label("Enable parallel agents")).to_be_checked(checked=not keeps)
    if keeps:
        save(page)
    assert saved(daemon)["enabled"] is not keeps
    assert saved(daemon)["agents"][CRITIC]["enabled"] is False


def test_an_untouched_form_follows_the_file_and_can_mend_it(daemon, visit):
    daemon.lanes(one=APPROVE)
    page = visit(daemon, "settings")
    edit(daemon, lambda config: config["agents"][CRITIC].update(timeout_seconds="soon"))

    expect(page.get_by_role("alert")).to_contain_text("timeout_seconds must be a number")
    page.get_by_role("button", name="Replace the file").click()
    page.get_by_role("button", name="Replace it, and keep a backup").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert saved(daemon)["agents"][CRITIC]["timeout_seconds"] == 600
    assert "soon" in next(daemon.config.glob("*.broken-*")).read_text()


def test_keeping_my_edits_keeps_the_files_change_to_another_lane(daemon, visit):
    daemon.lanes(one=APPROVE, two=APPROVE)
    page = visit(daemon, "settings")
    agent(page, CRITIC).get_by_label("Effort").first.select_option("high")
    agent(page, REVIEWER).get_by_role("button", name="Remove script/one").click()

    def change_the_second_lanes(config):
        config["agents"][CRITIC]["provider_models"][1]["model"] = "three"
        config["agents"][REVIEWER]["provider_models"][1]["effort"] = "low"

    edit(daemon, change_the_second_lanes)
    page.get_by_role("button", name="Keep my edits").click()
    save(page)

    lanes = {name: entry["provider_models"] for name, entry in saved(daemon)["agents"].items()}
    assert {name: [(x["model"], x["effort"]) for x in lanes[name]] for name in lanes} == {
        CRITIC: [("one", "high"), ("three", "medium")],
        REVIEWER: [("two", "low")],
    }


def test_a_change_that_my_edits_would_undo_is_named(daemon, visit):
    daemon.lanes(one=APPROVE, two=APPROVE)
    page = visit(daemon, "settings")
    critic, reviewer = agent(page, CRITIC), agent(page, REVIEWER)
    critic.get_by_label("Time limit").fill("90")
    critic.get_by_label("Effort").first.select_option("high")
    critic.get_by_role("button", name="Remove script/two").click()
    reviewer.get_by_label("Effort").first.select_option("high")

    def change_the_same(config):
        config["agents"][CRITIC]["timeout_seconds"] = 300
        for lane in config["agents"][CRITIC]["provider_models"]:
            lane["effort"] = "low"
        del config["agents"][REVIEWER]["provider_models"][0]
        config["agents"][REVIEWER]["timeout_seconds"] = 45

    edit(daemon, change_the_same)

    clashes = [
        f"{REVIEWER} › script/one: the file has none, and your edits have it at high effort.",
        f"{CRITIC} › Time limit: the file has 300, and your edits have 90.",
        f'{CRITIC} › script/one › Effort: the file has "low", and your edits have "high".',
        f"{CRITIC} › script/two: the file has it at low effort, and your edits have none.",
    ]
    expect(page.locator(".clashes li")).to_have_text(clashes)
    page.get_by_role("button", name="Keep my edits").click()
    expect(page.get_by_role("button", name="Save")).to_be_visible()
    expect(page.locator(".clashes li")).to_have_text(clashes)
    critic.get_by_label("Time limit").fill("300")
    expect(page.locator(".clashes li")).to_have_count(3)
    save(page)
    expect(page.locator(".clashes")).to_have_count(0)


def test_a_broken_config_is_shown_everywhere_and_never_saved_over_unasked(daemon, visit):
    daemon.lanes(one=APPROVE)
    daemon.ok("POST", "/v1/lanes/success", {"lane": f"{CRITIC}:script:one"})
    page = visit(daemon, "lanes")
    expect(page.locator("main")).to_contain_text("Healthy")
    edit(daemon, lambda config: config.update(dedupe_hours="often"))
    expect(page.get_by_role("alert")).to_contain_text("dedupe_hours must be a number")
    expect(page.locator("main")).not_to_contain_text("Healthy")

    broken = local_file(daemon).read_text().replace(": 60", ": 10m")
    local_file(daemon).write_text(broken)
    go_to(page, "Settings")
    expect(page.get_by_role("alert")).to_contain_text("check the value of timeout_seconds")
    page.get_by_role("switch", name="Enable parallel agents").click()
    agent(page, CRITIC).get_by_label("Time limit").press("Enter")
    expect(page.get_by_role("button", name="Save")).to_have_count(0)
    page.get_by_role("button", name="Replace the file").click()
    expect(page.get_by_role("dialog")).to_contain_text("only what this form shows: 0 lanes")
    page.get_by_role("button", name="Leave it").click()
    assert local_file(daemon).read_text() == broken


def test_a_mistyped_field_is_named(daemon, visit):
    daemon.lanes(one=APPROVE)
    edit(daemon, lambda config: config["agents"][CRITIC].update(trigger="plan", max_tokens=4096))
    page = visit(daemon, "settings")
    expect(page.get_by_role("alert")).to_have_text(re.compile(f"trigger of {CRITIC} is “plan”"))

    page.get_by_role("switch", name="Enable parallel agents").click()
    limit = agent(page, CRITIC).get_by_label("Time limit")
    limit.fill("-5")
    expect(agent(page, CRITIC)).to_contain_text("Time limit must be a number of seconds above 0")
    page.get_by_role("button", name="Save").click()
    expect(limit).to_be_focused()
    assert saved(daemon)["enabled"] is True
    limit.fill("5")
    save(page)
    assert saved(daemon)["agents"][CRITIC]["max_tokens"] == 4096


def test_health_is_current_after_a_login_a_change_and_for_an_unsaved_lane(daemon, project, visit):
    login = daemon.home / ".pi/agent/auth.json"
    login.parent.mkdir(parents=True, exist_ok=True)
    login.write_text('{"acme": {"type": "api_key", "key": "old"}}')
    refusing = daemon.folder / "refusing-pi"
    refusing.write_text("#!/bin/sh\necho '401 Unauthorized' >&2; exit 1\n")
    refusing.chmod(0o755)
    daemon.set(**NO_AGENT_PROGRAMS | {"pi.program": str(refusing)})
    daemon.lanes(fine=APPROVE, models=[("acme", "m")])
    daemon.set(**{"runners.echo.command": ["echo", "OK"]})
    daemon.review(project)
    page = visit(daemon, "settings")
    reviewer = agent(page, REVIEWER)
    fine, acme = (reviewer.locator(".pair").nth(index) for index in (0, 1))

    expect(acme.locator(".pill")).to_have_text("Cooling down")
    login.write_text('{"acme": {"type": "api_key", "key": "new"}}')
    expect(acme.locator(".pill")).to_have_text("New login, not tried yet")

    fine.get_by_role("button", name="Test").click()
    expect(fine).to_contain_text(re.compile("Healthy.*Test passed"))
    fine.get_by_role("button", name="Change script/fine").click()
    page.get_by_role("option", name="echo/default").click()
    expect(fine.locator(".pair-health")).to_have_text("OnNot tried yetTest")
    fine.get_by_role("button", name="Test").click()
    expect(fine).to_contain_text(re.compile("Healthy.*Test passed"))
    daemon.ok("POST", "/v1/lanes/warn", {"lane": f"{REVIEWER}:echo:default", "message": "503"})
    expect(fine).not_to_contain_text("Test passed")

    fine.get_by_role("button", name="Change echo/default").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.evaluate("location.hash = '#/lanes'")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_lane_is_tested_and_its_warnings_cleared(daemon, visit):
    daemon.lanes(fine=APPROVE, keyless="echo '401 Unauthorized: bad API key' >&2; exit 1")
    page = visit(daemon, "settings")
    fine, keyless = (
        agent(page, CRITIC).get_by_role("group", name=f"script/{name}")
        for name in ("fine", "keyless")
    )

    fine.get_by_role("button", name="Test").click()
    expect(fine).to_contain_text(re.compile("Healthy.*Test passed"))
    keyless.get_by_role("button", name="Test").click()
    expect(keyless).to_contain_text(re.compile("Sign-in failed.*bad API key.*Test failed"))
    keyless.get_by_role("button", name="Clear warning").click()
    expect(keyless.locator(".pill")).to_have_text("Cleared")

    for lane in (f"{REVIEWER}:script:fine", f"{REVIEWER}:gone:model"):
        daemon.ok("POST", "/v1/lanes/warn", {"lane": lane, "message": "timed out"})
    expect(page.locator(".status")).to_contain_text("2 lanes")
    page.get_by_role("button", name="Clear all warnings").click()
    expect(page.locator(".status")).to_contain_text("WarningsNone")
    assert daemon.status()["warnings"] == []


def test_the_form_is_read_only_under_the_variable(pidexd, visit):
    pidexd.lanes(one=APPROVE)
    named = local_file(pidexd).rename(pidexd.folder / "managed.json")
    pidexd.environment["PIDEX_PARALLEL_AGENTS_CONFIG"] = str(named)
    page = visit(pidexd.start(), "settings")

    expect(page.locator(".callout")).to_contain_text("read-onlyPIDEX_PARALLEL_AGENTS_CONFIG")
    expect(page.locator(".status")).to_contain_text(str(named))
    usable = page.locator("form :is(input, select, button):enabled")
    expect(usable).to_have_text(["Test", "Test"])


def test_without_pi_the_picker_says_so_and_offers_command_runners(daemon, visit):
    daemon.set(**NO_AGENT_PROGRAMS)
    use_pidex(daemon)
    page = visit(daemon, "settings")
    agent(page, CRITIC).get_by_role("button", name="Add a model").click()

    expect(page.get_by_role("dialog")).to_contain_text(re.compile("no-such-pi", re.IGNORECASE))
    page.get_by_role("option", name="script/default").click()
    expect(agent(page, CRITIC)).to_contain_text("do not run while this agent is off")
    page.get_by_role("button", name="Discard").click()
    expect(page.locator(".pair")).to_have_count(0)
    assert not local_file(daemon).exists()


def test_an_edit_made_while_a_model_is_picked_is_a_conflict_too(daemon, visit):
    daemon.set(**NO_AGENT_PROGRAMS)
    use_pidex(daemon)
    page = visit(daemon, "settings")
    agent(page, CRITIC).get_by_role("button", name="Add a model").click()
    expect(page.get_by_role("option")).to_have_text(["default"])
    daemon.lanes(theirs=APPROVE)
    expect(page.locator(".status")).to_contain_text("Local file")

    page.get_by_role("option").click()
    expect(page.get_by_role("alert")).to_contain_text("The file has changed")


def test_a_new_user_picks_from_pis_models_by_keyboard(pidexd, provider, visit_beside_the_provider):
    provider.serve_pi(pidexd)
    use_pidex(pidexd)
    provider.script(m2=[{"text": "OK"}])
    page = visit_beside_the_provider(pidexd.start(), "settings")
    critic, dialog, keys = agent(page, CRITIC), page.locator("#picker"), page.keyboard
    options = dialog.locator("[role=option]")

    critic.get_by_role("button", name="Add a model").press("Enter")
    expect(options.first).to_have_attribute("aria-disabled", "false")
    models = pidexd.ok("GET", "/v1/models")["models"]
    assert options.count() == len(models) > 1600
    usable = [model for model in models if model["authenticated"]]
    expect(dialog.locator("[aria-disabled=false]")).to_have_count(len(usable))

    locked = next(model for model in models if model["provider"] == "deepseek")
    keys.insert_text(f"deepseek/{locked['model']}".upper())
    reason = re.compile(re.escape(locked["auth_reason"]), re.IGNORECASE)
    expect(dialog.get_by_role("group", name="deepseek", exact=True)).to_contain_text(reason)
    keys.press("Enter")
    options.first.click(force=True)
    expect(dialog).to_be_visible()
    dialog.get_by_role("combobox").fill("mock/ m")
    keys.press("ArrowDown")
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(critic.locator(".choice")).to_have_text(["mock/m2"])

    expect(critic.get_by_role("button", name="Add a second model")).to_be_focused()
    keys.press("Enter")
    keys.insert_text("mock/m")
    expect(dialog.get_by_role("option", name="mock/m2: Already chosen")).to_be_disabled()
    keys.press("Enter")
    expect(critic.locator(".choice")).to_have_text(["mock/m2", "mock/m1"])
    critic.locator(".choice").first.press("Enter")
    keys.press("Escape")
    expect(critic.locator(".choice").first).to_be_focused()

    page.get_by_label("Enable parallel agents").press("Space")
    page.get_by_label(f"Enable {CRITIC}").press("Space")
    save(page)
    lanes = pidexd.ok("GET", "/v1/eligible")["lanes"]
    assert [lane["lane_id"] for lane in lanes] == [f"{CRITIC}:mock:m2", f"{CRITIC}:mock:m1"]
    critic.get_by_role("button", name="Test mock/m2").press("Enter")
    expect(critic).to_contain_text("Test passed")
    assert len(provider.requests("m2")) == 1


def test_a_read_only_file_is_refused_and_a_later_save_shows_no_error(daemon, visit):
    daemon.lanes(one=APPROVE)
    before = local_file(daemon).read_text()
    local_file(daemon).chmod(0o444)
    page = visit(daemon, "settings")
    visit.expected_errors = ["Failed to load resource"]

    page.get_by_role("switch", name="Enable parallel agents").click()
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".save-bar.bad")).to_contain_text("read-only")
    assert local_file(daemon).read_text() == before

    local_file(daemon).chmod(0o644)
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".save-bar")).to_contain_text("No unsaved changes")
    assert saved(daemon)["enabled"] is False
