import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def serving(*arguments):
    """Gives the tab's address."""
    command = [sys.executable, "-m", "minigpt", "board", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@contextmanager
def serving_plain_tensorboard(*arguments):
    """Gives the address of a TensorBoard that finds the tab as an installed plugin."""
    command = [sys.executable, "-m", "tensorboard.main", *arguments, "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen([*command, "--load_fast=false"], stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(word for line in server.stderr for word in line.split() if word.startswith("http://127."))
        finally:
            server.terminate()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=quiet)


BARE_PAGE = """<!doctype html><body style="margin: 0">
<iframe src="data/plugin_entry.html?name=decoding" style="display: block; border: 0; width: 100vw; height: 100vh">"""


def open_tab(browser, address, bare=False, **options):
    """Returns the page, and the frame that the tab is in. `bare` leaves out TensorBoard's own page, which is slow."""
    page = browser.new_page(**{"viewport": {"width": 1024, "height": 768}} | options)
    if bare:
        page.route(re.compile(r":\d+/(\?|#|$)"), lambda route: route.fulfill(body=BARE_PAGE, content_type="text/html"))
    page.goto(address)
    frame = page.wait_for_selector("iframe").content_frame()
    frame.wait_for_selector("nav")
    return page, frame


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("The tab's browser tests need Chromium on the PATH.")
    with chromium() as found:
        yield found
