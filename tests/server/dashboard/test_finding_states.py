"""What became of each finding, and what each lane said, in Chromium."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.engine.store import dump
from tests.server.dashboard import story
from tests.server.dashboard.pages import at, follow, go_to, row
from tests.support.installation import Installation
from tests.support.needs import need_fence


@pytest.fixture(scope="module")
def rounds(tmp_path_factory):
    """Two finished rounds, which the tests only read."""
    need_fence("overlay")
    folder = tmp_path_factory.mktemp("rounds")
    daemon, project = Installation(folder).start(), story.shop(folder / "shop")
    first, second = story.first_round(daemon, project), story.second_round(daemon, project)
    yield SimpleNamespace(daemon=daemon, first=first, second=second)
    daemon.close()


def card(page, title):
    return page.locator(".finding", has=page.locator("h2", has_text=title))


def test_a_finding_shows_its_own_code_each_report_and_its_proof(rounds, visit):
    page = visit(rounds.daemon, at(rounds.first))

    removed = card(page, "A refund can exceed")
    expect(removed.locator(".cited")).to_have_text("if amount > order.paid:")
    expect(removed.locator("figcaption")).to_contain_text("Before the change")
    expect(removed.locator("header .pill")).to_have_text(["Open"])
    removed.get_by_text("patch, which nobody has tried").click()
    expect(removed.locator(".added")).to_have_text("+    assert amount <= order.paid")

    reports = card(page, "the query").locator(".reports li")
    expect(reports).to_contain_text(["script/one", "script/two"])
    expect(reports.locator(".reasons")).to_have_text(
        [
            "RiskSQL injectionFixBind the name as a parameter.",
            "RiskA crafted name reads every user.FixUse a placeholder.",
        ]
    )

    proven = card(page, "drops the last item")
    expect(proven.locator("header .pill")).to_have_text(["Proven", "Stops the run"])
    expect(proven).to_contain_text("This worked before your change")
    expect(proven.locator(".trials li")).to_have_text(
        ["Before the change, it passes", "With the change, it fails", "With the patch, it passes"]
    )
    proven.get_by_text("Proof", exact=True).click()
    parts = ["from cart import total", "got 1", "+    return sum(items)", "got 3"]
    expect(proven.locator(".proof figure")).to_contain_text(parts)


def test_a_lane_shows_its_notes_its_follow_up_and_its_isolation(rounds, visit):
    page = visit(rounds.daemon, at(rounds.first))

    verdicts = page.locator(".timeline .verdict")
    expect(verdicts).to_have_text(["Rejected", "Rejected", "No review", "Answered"])
    expect(page.get_by_label("Notes")).to_contain_text("I could not reach the <b>database</b>.")
    expect(page.get_by_label("Isolation").locator("span")).to_have_text(
        ["Not isolated: one, two, idle", "Isolated files, network and variables: unsure"]
    )
    page.get_by_text("1 finding cleared").click()
    withdrawn = card(page, "A shell runs")
    expect(withdrawn.locator(".fate")).to_have_text("Withdrawn by unsure: I misread it.")
    expect(withdrawn.get_by_role("button")).to_have_count(0)

    unsure = page.locator(".timeline li", has_text="Asked once more, about 1 finding")
    expect(unsure.locator(".bar")).to_have_count(2)
    unsure.get_by_role("link", name="First answer").click()
    expect(page.locator(".prose")).to_contain_text("os.system(order)")
    unsure.get_by_role("link", name="Follow-up").click()
    expect(page.locator(".prose")).to_contain_text("withdrawn: I misread it.")
    follow(page, "Logs")
    follow(page, "unsure (asked again)")

    row(page, rounds.second).click()
    expect(page.locator(".timeline li", has_text="not in the asked form")).to_have_count(1)
    go_to(page, "Lanes")
    expect(page.get_by_label("script:idle").locator(".bars .bad")).to_have_count(1)


def test_a_mended_finding_reads_fixed_in_both_rounds(rounds, visit):
    page = visit(rounds.daemon, at(rounds.first))
    mended = card(page, "the query")

    expect(mended.locator(".fate")).to_contain_text("Fixed: its quoted code is gone")
    expect(mended.get_by_role("button")).to_have_count(0)
    expect(mended).to_contain_text("It stopped this run, and was fixed in a later round.")
    mended.get_by_role("link", name="a later round").click()

    expect(page.locator(".meta")).to_contain_text(rounds.second["run_id"])
    expect(mended).to_be_in_viewport()
    expect(mended.locator("header .pill")).to_have_text(["Fixed"])
    expect(mended.locator("figcaption")).to_contain_text("As it was quoted earlier")
    expect(card(page, "drops the last item")).to_contain_text("Still open from an earlier round")
    expect(card(page, "A refund can exceed")).to_contain_text("nobody has cleared it")
    expect(row(page, rounds.second)).to_contain_text("2 findings")


def test_the_filter_knows_lanes_and_findings_as_the_page_names_them(rounds, visit):
    page = visit(rounds.daemon)

    for words, run in {
        "script/two": rounds.first,
        "script/one rejected high app/db.py:2": rounds.first,
        "withdrawn": rounds.first,
        "idle no review": rounds.first,
        "fixed query": rounds.second,
    }.items():
        page.get_by_label("Filter runs").fill("no such run")
        expect(page.locator(".run-row")).to_have_count(0)
        page.get_by_label("Filter runs").fill(words)
        expect(row(page, run)).to_be_visible()
        expect(page.locator(".run-row")).to_have_count(1)


@pytest.mark.parametrize("version", [1, 2])
def test_the_runs_of_a_released_version_open(pidexd, tmp_path, visit, version):
    need_fence("overlay")
    run, *_ = dump.install_dump(pidexd, dump.shop(tmp_path / "shop"), version)
    page = visit(pidexd.start(), "runs")

    row(page, run).click()
    expect(card(page, run["findings"][0]["title"])).to_contain_text("checked by the caller")
    for tab in ("Logs", "Details"):
        follow(page, tab)
        expect(page.get_by_role("region", name=tab)).to_be_visible()
