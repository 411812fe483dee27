import re
import shutil
import socket

import pytest
from playwright.sync_api import expect

import evalbatch
from tests.helpers import one_rule, run_records
from tests.render import invented

HOSTILE = "</script><img src=http://127.0.0.1:9/x onerror=alert(1)><!--&#"
ROWS = "#examples > li"

# Follows every link that a selector finds, and reads what the panel then says.
FOLLOW = """async (selector) => {
  const seen = [];
  for (const [href, text] of [...document.querySelectorAll(selector)].map((a) => [a.hash, a.innerText])) {
    await new Promise((done) => { addEventListener("hashchange", done, {once: true}); location.hash = href; });
    const status = document.getElementById("status").textContent;
    seen.push([text, status, document.querySelectorAll("#examples > li").length]);
  }
  return seen;
}"""


def test_a_failed_gate_leads_to_the_rows_that_caused_it(visit, rechnung):
    page = visit(rechnung)
    gate = page.locator(".gates > li").first
    assert 'label is "Rechnung", expected "billing"' in gate.inner_text()
    assert "in locale = de are" in gate.inner_text()
    gate.get_by_text("See the rows").click()
    expect(page.locator("#panel-title")).to_have_text("Rows that fail label in locale = de")
    assert set(page.locator("mark").all_inner_texts()) == {'"Rechnung"'}
    row = page.locator(ROWS).first
    assert row.locator(".block > .quiet").all_inner_texts() == ["message", "reply", "expected (want)"]
    assert "logs/march/replies.jsonl:" in row.inner_text()


def test_every_cell_and_cause_has_rows_and_the_count_that_it_shows(visit, rechnung):
    page = visit(rechnung)
    assert page.locator(".heat td.clean small", has_not_text=re.compile("^0 of")).count() == 0
    cells = page.evaluate(FOLLOW, ".heat a")
    assert len(cells) > 50
    for text, status, rows in cells:
        assert rows and f" {re.search(r'([0-9,]+) of', text)[1]} failing row" in status

    causes = visit(rechnung, "#rule=label").evaluate(FOLLOW, "#causes a")
    assert "Rechnung" in causes[1][0] and any("blocked by parses" in text for text, *_ in causes)
    for text, status, rows in causes:
        assert rows and f" {text.split()[0]} failing row" in status


def test_a_segment_value_is_matched_exactly(visit, rechnung):
    page = visit(rechnung, "#rule=label")
    page.fill("#search", "customer = c1")
    assert set(page.locator(".facts bdi", has_text="customer").all_inner_texts()) == {"customer = c1"}


def test_addresses_reload_back_focus_and_scroll(visit, rechnung):
    page = visit(rechnung)
    title, body = page.locator("#panel-title"), page.locator("#panel-body")
    cell = page.locator(".heat a[href='#rule=label&segment=locale&value=de']")
    cell.click()
    expect(title).to_be_focused()
    scrolled = page.evaluate("scrollY")
    body.evaluate("body => body.scrollTop = 900")
    page.keyboard.press("Escape")
    expect(cell).to_be_focused()
    page.wait_for_url(lambda url: "#" not in url)
    assert page.evaluate("scrollY") == scrolled > 0

    page.click(".heat a[href='#rule=urgency&segment=locale&value=fr']")
    expect(title).to_have_text("Rows that fail urgency in locale = fr")
    assert body.evaluate("body => body.scrollTop") == 0
    page.select_option("#rule", "wording")
    expect(title).to_have_text("Rows that fail wording in locale = fr")
    page.fill("#search", "refund has")
    status = page.inner_text("#status")
    page.reload()
    assert (page.inner_text("#status"), page.input_value("#search")) == (status, "refund has")
    page.go_back()
    expect(title).to_have_text("Rows that fail urgency in locale = fr")
    page.go_back()
    expect(title).to_be_hidden()
    assert "no such rule or segment value" in visit(rechnung, "#rule=label&segment=locale&value=xx").inner_text(
        "#status"
    )


def test_broken_lines_are_linked_from_the_top(visit, rechnung):
    page = visit(rechnung)
    page.click("header >> text=See the lines")
    line = page.locator("#broken-lines li").last
    expect(line).to_be_in_viewport()
    assert "logs/march/replies.jsonl:12002" in line.inner_text()
    assert "upstream timed out" in line.inner_text()


def test_long_arabic_japanese_and_private_replies(visit, rag):
    page = visit(rag, "#rule=*")

    def reply(search):
        page.fill("#search", search)
        return page.locator(".failing .text").first

    long = reply("long-0")
    assert (long.locator("mark").inner_text(), long.locator(".cut").count()) == ("Guaranteed", 2)
    arabic = reply("arabic-0")
    assert (arabic.get_attribute("dir"), arabic.locator("mark").inner_text()) == ("rtl", "45")
    assert "Returns are accepted within 30 days" in page.inner_text(ROWS)
    assert reply("日以内").locator("mark").inner_text() == "返金保証"
    assert reply("leak-0").inner_text() == "Write to [email hidden] within 30 days."


def test_repeats_small_cells_and_long_values(visit, rag):
    page = visit(rag)
    assert page.locator("#repeats dfn").all_inner_texts() == ["pass@k", "pass^k"]
    assert sorted(page.locator("#never-pass a").all_inner_texts()) == ["arabic", "japanese", "leak", "lone", "long"]
    assert (
        page.get_attribute(".heat td:has(a[href='#rule=real_figures&segment=language&value=cy'])", "class") == "heat0"
    )
    assert {invented.LONG_NAME + year for year in ("2025", "2026")} < set(page.locator(".heat th").all_inner_texts())
    assert "grounding" in page.inner_text("#metrics")
    page.click("#never-pass >> text=long")
    expect(page.locator(ROWS)).to_have_count(3)


def test_a_failing_turn_stands_among_its_neighbours(visit, agent):
    page = visit(agent, "#rule=no_promise")
    labels = page.locator(".block > .quiet").all_inner_texts()
    assert page.inner_text(".failing > .quiet") == "turn 5, assistant" and "turn 4, tool" in labels
    assert page.inner_text("mark") == "guaranteed"
    assert visit(agent, "#rule=right_changes").locator("mark").all_inner_texts() == ['"Sunday"', '"Saturday"']


def test_an_agents_evidence_is_true(visit, airline):
    page = visit(airline, "#rule=keeps")

    def shown(rule):
        page.select_option("#rule", rule)
        expect(page.locator("#panel-title")).to_contain_text(rule)
        return [page.locator(each).all_inner_texts() for each in (".failing > .quiet", ".block > .quiet", ".text")]

    failing, labels, texts = shown("keeps")
    assert failing == ["turn 14, call 6"] and "expected" not in labels
    assert (labels[-1], texts[-1]) == ("forbidden", '["cancel_reservation"]')
    # The last user's turn, which is the row's `prompt`, stands in its place, after the one that opened.
    assert (labels[:2], texts[1]) == (["turn 1, user", "turn 11, user"], "No, thank you.")

    failing, labels, texts = shown("ships")
    assert failing == [] and page.locator("mark").count() == 0 and '"B2"' in texts[labels.index("missing")]
    assert 'ship_bag where tag is "B2"' in page.inner_text(".reason")

    assert shown("no_loop")[0] == ["turn 2, call 1", "turn 4, call 2", "turn 6, call 3"]


def test_a_grouped_row_is_its_conversation_with_its_failed_calls(visit, cli):
    turns = [
        {"role": "user", "content": "Cancel it."},
        *invented.calling("cancel", "Error: too late"),
        {"role": "assistant", "content": "It is cancelled."},
    ]
    grouping = {"format": "messages", "group_by": "chat", "tool_error": "^Error"}
    suite = one_rule({"check": "length", "max": 5}, input=grouping)
    run = run_records(suite, [{"chat": "c1", **turn} for turn in turns])
    page = visit(evalbatch.report(run, out="report.html"), "#rule=r")
    assert page.locator(".text").all_inner_texts() == ["Cancel it.", "cancel {}", "Error: too late", "It is cancelled."]
    assert page.inner_text(".errored > .quiet") == "turn 2, call 1, failed"
    assert "turn 2, assistant\n  call 1, failed: cancel {}\nturn 3, tool" in cli("show", "c1").out


def test_a_cause_that_a_segment_value_lacks_hides_no_rows(visit, rechnung):
    page = visit(rechnung, "#rule=label&segment=locale&value=de")
    page.locator("#causes a", has_text="Rechnung").click()
    expect(page.locator("#status")).to_contain_text("of the chosen cause")
    page.select_option("#place", label="locale = fr")
    expect(page.locator("#status")).to_contain_text("No failure here has the chosen cause. Showing")
    assert page.locator(ROWS).count()


def test_a_search_forgives_spaces_and_says_what_it_could_not_read(visit, rag):
    page = visit(rag, "#rule=modest")
    for search, found in {"language=ja": 3, " Language = 'ja' ": 3, "language=j": 0, "is  guaranteed. ": 3}.items():
        page.fill("#search", search)
        assert page.locator(ROWS).count() == found
    page.fill("#search", "nowhere")
    assert "In 3 of them, text that is cut, hidden or left out was not searched" in page.inner_text("#status")


def test_the_keyboard_scrolls_the_panel_and_a_drag_leaves_it_open(visit, rechnung):
    page = visit(rechnung, "#rule=label")
    box = page.locator(".reason").first
    box.scroll_into_view_if_needed()
    box.hover()
    page.mouse.down()
    page.mouse.move(20, 300)
    page.mouse.up()
    expect(page.locator("#panel")).to_be_visible()
    page.mouse.click(20, 300)
    expect(page.locator("#panel")).to_be_hidden()

    page.click("nav >> text=Failing rows")
    expect(page.locator("#panel-title")).to_be_focused()
    page.keyboard.press("PageDown")
    expect(page.locator("#status")).not_to_be_in_viewport()


def test_a_failed_metric_gate_says_when_it_began_and_leads_to_its_trend(visit, nights):
    page = visit(nights)
    gate = page.locator(".gates > li", has_text="p95_latency")
    assert "The rise in all rows began on 7 Mar" in gate.inner_text()
    gate.get_by_text("See the trend").click()
    expect(page.locator("figure:target")).to_contain_text("p95_latency")


def test_the_trend_says_when_and_where_a_drop_began(visit, nights):
    page = visit(nights)
    assert "where locale = de" in page.inner_text("header") and "began on 6 Mar" in page.inner_text("header")
    assert "The drop in locale = de began on 6 Mar" in page.inner_text("#trend")
    assert "percentage points" in page.inner_text(".gate-name >> nth=0")
    assert page.locator("header dfn, #rules dfn").all_inner_texts() == ["p", "blocked"]
    chart = page.locator("figure").first
    assert chart.locator(".key bdi").all_inner_texts() == ["all rows", "locale = de"]
    dates = chart.locator(".dates span").all_inner_texts()
    assert (dates[0], dates[-1]) == ("1 Mar", "8 Mar")
    assert page.locator("figure", has_text="urgency").locator(".drop").count() == 0
    assert page.locator("figure", has_text="p95_latency").count() == 1
    assert page.inner_text("#change h2") == "Change since 2026-03-05"
    assert "▲" not in page.inner_text("#change")


def test_hostile_text_stays_text(visit):
    records = [{"id": f"{HOSTILE}{n}", "reply": HOSTILE, "team": HOSTILE if n % 2 else None} for n in range(120)]
    run = run_records(one_rule({"check": "equals", "value": "y"}, segments=["team"]), records)
    page = visit(evalbatch.report(run, out="report.html"))
    assert page.inner_text("h1") == "No gates are set"
    assert {status for _, status, _ in page.evaluate(FOLLOW, ".heat a")} == {"Showing all 60 failing rows."}
    page.click("#more")
    assert page.locator(".failing .text").all_inner_texts() == [HOSTILE] * 60


def test_at_phone_width_nothing_overflows_and_headings_stay(visit, rechnung, rag, nights):
    for report in (rag, nights, rechnung):
        page = visit(report, "#rule=*", width=360)
        assert page.evaluate("document.getElementById('panel-body').scrollWidth") <= 360
        page.click("#close")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".heat a", has_text="▲").first.evaluate("cell => cell.getBoundingClientRect().right") < 360
    page.set_viewport_size({"width": 360, "height": 400})
    table = page.locator(".heat").last
    table.evaluate("table => { table.scrollIntoView(); table.scrollTo(9999, 9999); }")
    expect(table.locator("thead th").last).to_be_in_viewport(ratio=0.9)
    expect(table.locator("tbody th").last).to_be_in_viewport(ratio=0.9)


@pytest.mark.parametrize(
    ("report", "address", "scheme", "width"),
    [
        ("nights", "", "light", 1100),
        ("rechnung", "", "dark", 360),
        ("rag", "", "dark", 1100),
        ("rag", "#rule=modest&cause=1", "dark", 360),
        ("agent", "#rule=*", "light", 1100),
    ],
)
def test_axe_finds_nothing_serious(visit, request, report, address, scheme, width):
    from axe_playwright_python.sync_playwright import Axe

    # axe reads the styles with requests of its own, which the page's policy would refuse.
    page = visit(request.getfixturevalue(report), address, width, color_scheme=scheme)
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []


@pytest.mark.filterwarnings("ignore")  # Mozilla's driver has warnings of its own
def test_in_firefox(rag, tmp_path):
    """Playwright drives only its own build of Firefox, so this goes through Marionette."""
    if not (firefox := shutil.which("firefox-esr")):
        pytest.skip("needs firefox-esr on PATH")
    from marionette_driver import Wait, keys
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    browser = Marionette(bin=firefox, port=port, headless=True, gecko_log=str(tmp_path / "firefox.log"))

    def wait_for(condition):
        Wait(browser, timeout=15).until(lambda _: browser.execute_script(f"return {condition}"), message=condition)

    try:
        browser.start_session()
        browser.navigate(rag.as_uri())
        browser.find_element("link text", "modest").click()
        wait_for("document.activeElement.id === 'panel-title'")
        assert {mark.text for mark in browser.find_elements("tag name", "mark")} == {"Guaranteed", "返金保証"}
        browser.find_element("id", "close").send_keys(keys.Keys.ESCAPE)
        wait_for("!location.hash && !document.getElementById('panel').open")
        browser.go_back()
        wait_for("document.getElementById('panel').open")
        browser.refresh()
        assert len(browser.find_elements("css selector", ROWS)) == 6
    finally:
        browser.cleanup()
