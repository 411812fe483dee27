import shutil
from pathlib import Path

import pytest

import evalbatch
from tests.helpers import one_rule, run_records

HOSTILE = "</script><img src=http://127.0.0.1:9/x onerror=alert(1)><!--"
SUITE = one_rule({"check": "equals", "value": "y"}, segments=["team"])


def nights():
    records = [
        {"id": n, "reply": "y" if n % 2 else f"SECRET {n} {HOSTILE}", "team": HOSTILE if n % 4 else "a"}
        for n in range(1000)
    ]
    return [run_records(SUITE, records[:100], out="nights/mon"), run_records(SUITE, records, out="nights/tue")]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield browser.new_page(viewport={"width": 375, "height": 700})
        browser.close()


def test_in_a_browser(page):
    url = evalbatch.report(nights(), out="report.html").resolve().as_uri()
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda request: request.url != url and trouble.append(request.url))
    page.goto(url)
    assert page.inner_text("h1") == "No gates are set"
    assert page.locator(".passed").count() == 0
    assert page.locator(".trends figure").count() == 2

    page.click("details.rule summary")
    page.wait_for_selector(".examples li")
    assert page.locator(".examples li").count() == 200
    assert page.inner_text(".shown") == "Showing a sample of 200 from 500 failing rows"
    page.fill("details.rule input", "secret 12 ")
    assert page.locator(".examples pre").all_inner_texts()[0] == f"SECRET 12 {HOSTILE}"
    page.click(".heat button[data-search='team = a']")
    assert page.locator(".examples li").count() == 100
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert trouble == []


def test_no_text(cli):
    nights()
    assert (
        cli("report", "nights", "--out", "with.html").code
        == cli("report", "nights", "--out", "without.html", "--no-text").code
        == 0
    )
    assert "SECRET" in Path("with.html").read_text("utf-8")
    assert "SECRET" not in Path("without.html").read_text("utf-8")


def test_the_size_is_capped():
    rules = [{"name": f"r{n}", "check": "length", "max": 1} for n in range(30)]
    run = run_records({"rules": rules}, [{"reply": "<" * 5000}] * 300)
    assert evalbatch.report(run, out="report.html").stat().st_size < 2_000_000
