"""Starting a fix and following its tries, in Chromium."""

from playwright.sync_api import expect

from tests.server.dashboard import story
from tests.server.dashboard.pages import PHONE, at, too_wide
from tests.support.installation import APPROVE, writes
from tests.support.project import FINDING, SAFE_QUERY, routing

MEND = f"cat > app/db.py <<'EOF'\n{SAFE_QUERY}EOF\necho 'I bound <b>the name</b>.'\n"


def test_a_fix_is_started_from_its_run_and_followed_to_its_patch(daemon, tmp_path, visit, overlay):
    project = story.shop(tmp_path / "shop")
    project.write(".pidexd.toml", 'test_command = "! grep -r OOPS app"')
    project.git("add", ".pidexd.toml")
    project.git("commit", "--quiet", "--message", "Add a test")
    reject = writes(story.PROVABLE + FINDING + routing("REJECTED"))
    breaks = daemon.held_until("go") + "echo '# OOPS' >> app/db.py; echo Done.\n"
    fixes = f"if grep -q OOPS app/db.py; then\n{MEND}else\n{breaks}fi\n"
    reviews = f"if grep -q '+ name' app/db.py; then\n{reject}else\n{APPROVE}fi\n"
    daemon.lanes(handy=f'if [ "$PIDEX_LANE_ROLE" = fix ]; then\n{fixes}else\n{reviews}fi')
    run = daemon.review(project)
    page = visit(daemon, at(run), viewport=PHONE)

    expect(page.get_by_label("Mending")).to_contain_text(f"pidexd fix {run['run_id']} --apply")
    page.get_by_role("button", name="Fix…").click()
    page.get_by_role("dialog").get_by_label("Lane").select_option("script/handy")
    page.get_by_role("button", name="Start the fix").dblclick()
    first, second = (page.get_by_label(f"Try {number} of 3") for number in (1, 2))
    expect(first).to_contain_text("The lane is editing")
    expect(page.get_by_label("To mend").locator(".pill")).to_have_text(["Open"] * 2)
    daemon.release("go")

    expect(page.locator(".gate h2")).to_have_text("Mended")
    expect(page.get_by_label("To mend").locator(".pill")).to_have_text(["Fixed by the patch"] * 2)
    expect(first.locator(".checks .bad")).to_contain_text("app/db.py:# OOPS")
    expect(second.locator(".checks")).to_contain_text("Proofs that pass: 1 of 1.")
    expect(second.locator(".checks")).to_contain_text("reviewed the mended code")
    expect(second.locator(".added")).to_contain_text(["WHERE name = ?", "return sum(items)"])
    expect(second.locator(".report")).to_contain_text("I bound <b>the name</b>.")
    [fix] = [other for other in daemon.runs() if other["kind"] == "fix"]
    expect(page.locator(".command")).to_have_text(f"pidexd fix {fix['run_id']} --apply")
    assert project.read("cart.py") == story.BROKEN_CART
    assert not too_wide(page)

    second.get_by_role("link", name="Its review").click()
    expect(page.locator("h1")).to_contain_text("Review of a fix")
    page.get_by_role("link", name="The fix").click()
    page.get_by_role("link", name="The review that it mends").click()
    expect(page.get_by_label("Mending").locator(".pill")).to_have_text("Mended")
    expect(page.locator(".finding .pill.bad")).to_have_text(["Stops the run"] * 2)
    assert daemon.cli("fix", fix["run_id"], "--apply", cwd=project.path).returncode == 0
    expect(page.locator(".finding header .pill")).to_have_text(["Fixed"] * 2)
    expect(page.get_by_role("button", name="Fix…")).to_have_count(0)
    page.get_by_role("link", name="All runs").click()
    page.get_by_label("Filter runs").fill("fix mended")
    expect(page.locator(".run-row .what")).to_have_text(["shop Fix"])
