import pytest
from playwright.sync_api import sync_playwright

from tests.views.browsers import QUIET, program


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser, request):
    """A tab that fails the test if a script raises an error. Parametrize it with the settings of a device."""
    page, errors = browser.new_page(**getattr(request, "param", {})), []
    page.set_default_timeout(30_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def visit(page, tmp_path):
    """Opens a page from a file, and fails the test if it logs anything or asks for anything else."""
    file, troubles = tmp_path / "tree.html", []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or troubles.append(request.url))

    def open_page(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_page
    assert troubles == []
