"""Ways about the dashboard's page."""


def at(run, *parts):
    return "/".join(["runs", run["run_id"], *parts])


def row(page, run):
    return page.locator(f".run-row[href$='{run['run_id']}']")


def follow(page, name):
    page.locator(".tabs, .chips").get_by_role("link", name=name).click()
