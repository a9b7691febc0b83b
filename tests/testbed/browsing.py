"""Headless Chromium, for the tests of pages."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

HOSTILE = ["<script>alert(1)</script>", "=1+1", "a_b%&#$^~{}\\", "x.y[0]'\"", "constructor", "__proto__"]
_QUIET = "gpu quic background-networking component-update sync"


@contextmanager
def chromium(need_tools):
    need_tools("chromium")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in _QUIET.split())]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser
        browser.close()


def visit(browser, url):
    """The page, the URLs that it asks for, and its dialogs and errors."""
    page, requests, faults = browser.new_page(viewport={"width": 1040, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.goto(url)
    return page, requests, faults
