"""Ways about the dashboard's page."""

import contextlib
import json
import sqlite3

from pidexd.core.clock import timestamp
from pidexd.records.run import new_run_id

PHONE = {"width": 360, "height": 740}
NO_AGENT_PROGRAMS = {
    f"{name}.program": f"no-such-{name}"
    for name in ("pi", "codex", "claude-code", "gemini-cli", "opencode-cli")
}


def at(run, *parts):
    return "/".join(["runs", run["run_id"], *parts])


def row(page, run):
    return page.locator(f".run-row[href$='{run['run_id']}']")


def go_to(page, view):
    """By the bar at the top, since another test's run in the list may have the same word."""
    page.locator(".top nav").get_by_role("link", name=view).click()


def follow(page, name):
    page.locator(".tabs, .chips").get_by_role("link", name=name).click()


def too_wide(page):
    """The classes of the parts that overflow sideways. A bench's table of cases may scroll."""
    return page.locator("html, .top, .top nav, .run, .run-rows, .card:not(.cases)").evaluate_all(
        "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.className)"
    )


def copy_run(daemon, run, times):
    """Store a finished run that many times more, which is far cheaper than making new ones."""
    path = daemon.private / "pidexd.db"
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
        database.row_factory = sqlite3.Row
        query = "SELECT * FROM runs WHERE run_id = ?"
        stored = dict(database.execute(query, (run["run_id"],)).fetchone())
        for _ in range(times):
            run_id = new_run_id()
            text = json.dumps(run | {"run_id": run_id, "created_at": timestamp()})
            row = stored | {"seq": None, "run_id": run_id, "run": text}
            database.execute(f"INSERT INTO runs VALUES (:{', :'.join(row)})", row)
