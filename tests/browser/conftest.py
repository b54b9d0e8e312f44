import shutil
import subprocess
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from tests.servers import SLOTWISE, environment, running

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def site(tmp_path):
    """A real server with the demo loaded and no account yet."""
    env = environment(tmp_path / "data")
    with running([*SLOTWISE, "serve", "--demo", "--port", "0"], r"http://\S+/setup/\S+", env=env) as server:
        link = server.match
        yield SimpleNamespace(
            url=link.partition("/setup/")[0],
            setup_link=link,
            token=lambda: subprocess.check_output([*SLOTWISE, "token", "owner"], env=env, text=True).strip(),
        )


@pytest.fixture
def page(site):
    """Chromium, logged in through the setup link. An error in its console fails the test."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_context(base_url=site.url).new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append((page.url, message.text)))
        page.goto(site.setup_link)
        page.get_by_label("Username").fill("owner")
        page.get_by_label("Password", exact=True).fill("a long password")
        page.get_by_label("Password confirmation").fill("a long password")
        page.get_by_role("button", name="Create account").click()
        yield page
        browser.close()
    assert not errors
