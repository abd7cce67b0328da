"""Real browsers for the tests of the front end."""

import os
import shutil
from contextlib import contextmanager

import pytest
from marionette_driver import Wait
from marionette_driver.marionette import Marionette

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"There is no {names[0]} on PATH.")
    return path


def card(page, number):
    return page.locator(f'.card[data-number="{number}"]')


@contextmanager
def firefox(folder):
    """Debian's Firefox through Mozilla's own driver, as Playwright drives only its own builds."""
    path = program("firefox-esr", "firefox")
    driver = Marionette(bin=path, port=0, headless=True, workspace=str(folder), gecko_log=str(folder / "log"))
    try:
        driver.start_session()
        driver.set_window_rect(width=1400, height=900)
        yield driver
    finally:
        driver.quit(in_app=False)
        driver.cleanup()


def found(driver, selector, text=""):
    """Waits in Firefox for an element of the interface that holds this text."""
    script = """const root = document.getElementById("treesmith").shadowRoot;
        const all = root?.querySelectorAll(arguments[0]) ?? [];
        return [...all].find(element => element.textContent.includes(arguments[1]))"""
    wait = Wait(driver, timeout=60, interval=0.05)
    return wait.until(
        lambda _: driver.execute_script(script, [selector, text]), message=f"{selector} with {text!r}"
    )
