import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.dashboard.port import Port
from tests.support.needs import need_fence, need_program

expect.set_options(timeout=60_000)


# By module, because no other event loop can run in this thread while Playwright's does.
@pytest.fixture(scope="module")
def chromium():
    need_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium


@pytest.fixture(scope="module")
def browser(chromium):
    with chromium.launch(executable_path=shutil.which("chromium")) as launched:
        yield launched


@pytest.fixture
def overlay(daemon):
    need_fence("overlay")
    daemon.set(fence="overlay")


class Visitor:
    """Opens dashboards, and notes whatever a page must never do."""

    def __init__(self, browser):
        self.browser = browser
        self.faults = []
        # Chromium reports each refused or failed request on the console.
        self.expected_errors = []
        self._contexts = []

    def __call__(self, installation, route="", **options):
        port = Port(installation)
        context = self.browser.new_context(**options)
        context.set_default_timeout(60_000)
        self._contexts.append(context)

        def on_request(request):
            if not request.url.startswith(f"{port.origin}/"):
                self.faults.append(f"a request to {request.url}")

        def on_console(message):
            if not any(text in message.text for text in self.expected_errors):
                self.faults.append(message.text)

        context.on("request", on_request)
        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.goto(f"{port.url}#/{route}")
        expect(page.locator(".connection")).to_have_text("Live")
        expect(page.locator(".loading")).to_have_count(0)
        return page

    def close(self):
        faults = list(self.faults)
        for context in self._contexts:
            context.close()
        assert not faults


@pytest.fixture
def visit(browser):
    visitor = Visitor(browser)
    yield visitor
    visitor.close()


@pytest.fixture
def visit_beside_the_provider(chromium, provider, tmp_path):
    """A browser in the provider's network namespace, where the real Pi has to run."""
    launcher = tmp_path / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(provider.prefix)} chromium "$@"\n')
    launcher.chmod(0o755)
    with chromium.launch(executable_path=launcher) as launched:
        visitor = Visitor(launched)
        yield visitor
        visitor.close()
