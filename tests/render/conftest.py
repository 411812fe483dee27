import shutil

import pytest

import evalbatch
from tests.helpers import ROOT
from tests.render import invented


@pytest.fixture(scope="module")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    launched = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
    yield launched
    launched.close()


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails if the page logs anything, or asks for anything but itself."""
    trouble, pages = [], []

    def open_page(path, address="", width=1100, **options):
        url = path.resolve().as_uri()
        page = browser.new_page(viewport={"width": width, "height": 700}, **options)
        page.set_default_timeout(15_000)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("request", lambda request: request.url.split("#")[0] != url and trouble.append(request.url))
        page.goto(url + address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


def _report_of(make):
    @pytest.fixture(scope="session")
    def fixture(tmp_path_factory):
        folder = tmp_path_factory.mktemp("report")
        return evalbatch.report(make(folder), out=folder / "report.html")

    return fixture


rechnung = _report_of(lambda folder: invented.rechnung(folder, rows=12_000))
nights = _report_of(lambda folder: invented.nights(folder, count=8, drop_from=5, rows=800))
airline = _report_of(invented.airline)
rag = _report_of(invented.rag)
agent = _report_of(lambda folder: evalbatch.run(ROOT / "data/agent/suite.yaml", out=folder / "run"))
