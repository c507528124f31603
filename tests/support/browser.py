"""A dashboard server and Chromium, both kept on loopback. The page benchmark uses them too."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
TOKEN = "of-the-tests"
_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # The one name that resolves stands for a site that points its own name at this machine.
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium(token=TOKEN):
    """Its contexts are those of someone who has opened the link that `server` printed."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)
        new_context = browser.new_context

        def with_token(**options):
            context = new_context(**options)
            context.add_cookies([{"name": "healthlib", "value": token, "domain": "127.0.0.1", "path": "/"}])
            return context

        browser.new_context, browser.new_page = with_token, lambda **options: with_token(**options).new_page()
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def server(config, command=None, checkout=None, token=TOKEN):
    """Yields the address of a new server that has had no request yet. `command` ends with its port's flag.

    `checkout` is the folder of another version to run.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = command or ["healthlib", "dashboard", "--port"]
    settings = {
        "HEALTHLIB_CONFIG": str(config),
        "STREAMLIT_SERVER_HEADLESS": "true",
        "HEALTHLIB_DASHBOARD_TOKEN": token,
    }
    log = config.with_name("server.log")
    with (
        log.open("w") as output,
        subprocess.Popen(
            [sys.executable, "-m", *command, str(port)],
            env=os.environ | settings,
            cwd=checkout,
            stdout=output,
            stderr=output,
        ) as process,
    ):
        try:
            while not any(sign in log.read_text() for sign in ("server started", "URL:")):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def settle(page, selector):
    """Wait until an element is there and the script has ended."""
    page.locator(selector).first.wait_for()
    page.locator('[data-test-script-state="notRunning"]').wait_for()
