"""A bench as a chart, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.server.dashboard import story
from tests.server.dashboard.pages import PHONE, at, follow, too_wide
from tests.support.installation import APPROVE, writes
from tests.support.project import Project, routing


def test_a_bench_is_drawn_to_scale_and_leads_to_each_review(daemon, tmp_path, visit, overlay):
    project = Project.empty(tmp_path / "shop")
    project.write("cart.py", story.CART)
    project.commit("Start")
    project.write("README.md", "# Shop\n")
    project.write("tax.py", "RATE = 19\n")
    control = project.commit("Add taxes")
    project.write("cart.py", story.BROKEN_CART)
    defect = project.commit("Speed up <b>totals</b>")
    project.write("cart.py", story.CART)
    given = [{"commit": defect, "fix_commit": project.commit("Fix the total")}]
    given.append({"commit": control, "fix_commit": None})
    reject = writes(story.PROVABLE + routing("REJECTED"))
    sharp = daemon.script("sharp", f"if grep -q ':-1' cart.py; then\n{reject}else\n{APPROVE}fi")
    request = {"project": str(project), "lanes": [daemon.script("blind", APPROVE), sharp]}
    page = visit(daemon, "lanes/bench")
    expect(page.locator("main")).to_contain_text("No bench yet")

    run = daemon.ok("POST", "/v1/benches?wait=true", request | {"given": given})

    expect(page.locator(".command")).to_have_text('lanes = ["script/sharp"]')
    rows = page.get_by_role("list", name="Lanes").get_by_role("listitem")
    expect(rows).to_contain_text(["script/sharp", "script/blind"])
    expect(rows).to_contain_text(["1 of 1 (21% to 100%)1 confirmed", "0 of 1 (0% to 79%)"])
    track, bar, whisker = (
        rows.first.locator(part).bounding_box() for part in (".track", ".confirmed", ".range")
    )
    assert bar["width"] == pytest.approx(track["width"], abs=2)
    assert whisker["x"] - track["x"] == pytest.approx(0.21 * track["width"], abs=2)
    expect(page.locator("main")).to_contain_text("too few cases to tell")
    case = page.get_by_role("row", name="Speed up <b>totals</b>")
    expect(case.get_by_role("cell")).to_have_text(["Missed", "Confirmed"])
    page.set_viewport_size(PHONE)
    assert not too_wide(page)

    case.get_by_role("link", name="Confirmed").click()
    expect(page.locator("h1")).to_have_text("shop Bench review")
    expect(page.locator(".finding h2")).to_have_text("total() drops the last item")
    expect(page.locator(".panel").get_by_role("button")).to_have_count(0)
    page.evaluate("route => location.hash = `#/${route}`", at(run))
    expect(page.locator(".gate h2")).to_have_text("Graded")
    expect(rows).to_have_count(2)
    expect(page.locator(".run-row .what")).to_have_text(["shop Bench"])
    follow(page, "Details")
    expect(page.locator(".details")).to_contain_text(str(project))
