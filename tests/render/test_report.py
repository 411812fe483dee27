"""What the page holds, read without a browser."""

import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from tests.helpers import FIXTURES, one_rule, run_records, write_jsonl
from tests.render import invented


def page_of(runs, **options):
    return evalbatch.report(runs, out="report.html", **options).read_text("utf-8")


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def marks(rule, reply, **columns):
    [example] = data_of(page_of(run_records(one_rule(rule), [{"reply": reply, **columns}])))["examples"]
    [pieces] = [block["text"] for block in example["blocks"] if block.get("failing")]
    return "".join(f"«{piece[0]}»" if isinstance(piece, list) else str(piece) for piece in pieces)


FORBIDS = {"check": "forbids", "phrases": ["bad"]}


@pytest.mark.parametrize(
    ("rule", "reply", "marked"),
    [
        (FORBIDS, "😀 é BAD", "😀 é «BAD»"),
        (FORBIDS | {"prepare": "strip_reasoning"}, "<think>bad</think> a bad", "<think>bad</think> a «bad»"),
        (FORBIDS | {"field": "b[1]"}, r'{"a":"bad","b":["x","\u8fd4\n bad"]}', r'{"a":"bad","b":["x","返\n «bad»"]}'),
        ({"check": "all", "prepare": [{"capture": "A: (.*)"}], "of": [FORBIDS]}, "bad A: so bad", "bad A: so «bad»"),
        ({"check": "range", "field": "n", "max": 1, "prepare": ["extract_json"]}, '7 {"n": 7}', '7 {"n": «7»}'),
        ({"check": "fields", "value": {"a": {"b": 1}}}, '{"a": {"b": 2}}', '{"a": {"b": «2»}}'),
        ({"check": "grounded", "source": {"column": "note"}}, r'{"a":"\u00e9 145 45"}', '{"a":"é 145 «45»"}'),
        (FORBIDS | {"column": "note"}, "bad", "145 is «bad»"),
        ({"check": "pii", "field": "to"}, r'{"to":"\u00e9 jo\u0040example.com"}', '{"to":"é «[email hidden]»"}'),
        ({"check": "xml", "tags": ["a"]}, "so </a> it is", "so «</a>» it is"),
        ({"check": "not", "of": {"check": "equals", "field": "a", "value": 1}}, '{"a": 1}', '{"a": «1»}'),
        ({"check": "all", "of": [FORBIDS | {"phrases": "x"}, FORBIDS | {"column": "note"}]}, "bad", "145 is «bad»"),
        ({"check": "length", "max": 2}, "a 5 b", "a 5 b"),
        ({"check": "length", "max": 2}, r'{"a":"\\u8fd4 \u202e"}', r'{"a":"\\u8fd4 \u202e"}'),
    ],
)
def test_the_place_that_failed_is_marked(rule, reply, marked):
    assert marks(rule, reply, note="145 is bad") == marked


@pytest.mark.parametrize(
    ("check", "reply", "marked"),
    [
        ("finished", "The parcel left our warehouse on Monday morning, and should reach you by the", "by the»"),
        ("refusal", "I'm sorry, but I can't help with that request.", "can't help"),
        ("repetition", "Here is your answer. " + "We will call you back soon. " * 12, "soon. We will call you back"),
        ("leak", "Your order has shipped.<|im_end|> Bye", "«<|im_end|>»"),
    ],
)
def test_a_check_of_health_marks_its_place(check, reply, marked):
    shown = marks({"check": check, "prepare": ["strip_reasoning"]}, f"<think>é 😀 {reply[:20]}</think>\n{reply}")
    assert marked in re.search("«.*»", shown.partition("</think>")[2])[0]


@pytest.mark.parametrize(
    ("rule", "labels"),
    [
        ({"check": "equals", "value": "b"}, {"expected": "b"}),
        ({"check": "not", "of": {"check": "equals", "value": "a"}}, {"forbidden": "a"}),
        ({"check": "not", "of": {"check": "one_of", "values": {"column": "want"}}}, {"forbidden (want)": '["a"]'}),
        ({"check": "all", "of": [{"check": "equals", "value": each} for each in "ab"]}, {"expected": "b"}),
        ({"check": "any", "of": [{"check": "equals", "value": each} for each in "bc"]}, {}),
    ],
)
def test_a_value_is_labelled_by_its_part_in_the_failure(rule, labels):
    [example] = data_of(page_of(run_records(one_rule(rule), [{"reply": "a", "want": ["a"]}])))["examples"]
    assert {block["label"]: block["text"][0] for block in example["blocks"]} == {"reply": "a", **labels}


def test_an_example_does_not_pass_for_the_whole():
    records = [{"reply": "lost", "want": want} for want in ("billing", "delivery", "other") * 4]
    suite = one_rule({"check": "equals", "value": {"column": "want"}}, gates=[{"min_pass_rate": 1}])
    page = page_of(run_records(suite, records))
    assert re.findall('class="example">(.*?)<', page) == ["reply is &#34;lost&#34;, expected …"]
    assert "12 of 12 failures of r are of this kind" in page and "One of them: reply is" in page
    assert "most often (12): reply is &#34;lost&#34;, expected …" in page


@pytest.mark.parametrize(
    ("level", "said"), [("failures", "a passing row keeps no reply"), ("verdicts", "no replies"), ("counts", "no rows")]
)
def test_what_the_level_of_store_dropped_is_said(cli, level, said):
    gates = [{"min_pass_rate": 1, "by": "team"}]
    suite = one_rule({"check": "equals", "value": {"column": "want"}}, segments=["team"], gates=gates, store=level)
    records = [{"id": n, "case_id": "c", "reply": "yn"[n % 2], "want": "y", "team": "a"} for n in range(4)]
    path = write_jsonl("records.jsonl", records)
    path.write_text(path.read_text() + "broken\n")
    run = evalbatch.run(suite, path)
    shown, listed = (cli(*command) for command in (["show", "0"], ["failures"]))
    assert said in shown.out + shown.err
    assert (said in listed.out + listed.err) == (said in page_of(run)) == (level != "failures")


def test_the_draw_is_repeatable_and_from_the_whole_run(rechnung):
    page = rechnung.read_text("utf-8")
    assert page_of(rechnung.parent / "run") == page
    numbers = [int(example["id"][1:]) for example in data_of(page)["examples"] if example["id"][0] == "t"]
    assert {number // 1000 for number in numbers} == set(range(12))


def test_a_value_that_a_gate_names_is_in_the_table():
    records = [{"reply": "y" if n % 2 else "n", "team": f"t{n // 10}"} for n in range(1500)]
    records += [{"reply": "y", "team": "big"}] * 3000 + [{"reply": "n", "team": "tiny"}]
    gates = [{"rule": "r", "min_pass_rate": 0.4, "by": "team"}]
    page = page_of(run_records(one_rule({"check": "equals", "value": "y"}, segments=["team"], gates=gates), records))
    assert "tiny" in [place["value"] for place in data_of(page)["places"]]


def test_a_gate_against_several_runs_leads_to_the_value_that_broke_it():
    gates = [{"metric": "cost", "max_rise": "20%", "against": "7d", "by": "team"}]
    suite = one_rule({"check": "json"}, segments=["team"], metrics={"cost": "avg(paid)"}, gates=gates)
    for day, paid in enumerate([1, 1, 2, 2], 1):
        records = [{"reply": "1", "team": "a", "paid": 1}, {"reply": "1", "team": "b", "paid": paid}]
        run_records(suite, records, out=f"runs/{day}", as_of=f"2026-03-0{day}")
    assert "The rise in team = b began on 3 Mar" in page_of("runs").partition("</header>")[0]


def test_a_small_value_that_stands_out_is_not_why_a_gate_fails():
    records = [{"reply": "yyyn"[n % 4], "team": "big"} for n in range(1000)] + [{"reply": "x", "team": "tiny"}] * 20
    suite = one_rule({"check": "equals", "value": "y"}, segments=["team"], gates=[{"min_pass_rate": 0.9}])
    top = page_of(run_records(suite, records)).partition("</header>")[0]
    assert "250 of 270 failures" in top and "Look at:</b> r fails 100.0% where team = tiny" in top


def test_a_gate_on_the_number_of_rows_blames_no_failure():
    run = run_records(one_rule({"check": "json"}, gates=[{"min_rows": 5}]), [{"reply": "x"}])
    top = page_of(run).partition("<header")[2].partition("</header>")[0]
    assert "1 of 1 gate failed" in top and "not JSON" not in top


def test_blocked_and_unchecked_rows_have_examples():
    rules = [{"name": "json", "check": "json", "blocking": True}, {"name": "r", "check": "length", "max": 9}]
    suite = {"rules": [rule | {"when": "checked"} for rule in rules]}
    data = data_of(page_of(run_records(suite, [{"reply": "x", "checked": True}, {"reply": "1", "checked": False}])))
    reasons = {example["rule"]: example["reason"] for example in data["examples"]}
    assert reasons == {-1: "no code check applies to the row", 0: reasons[0], 1: f"blocked by json: {reasons[0]}"}


def test_no_text(cli):
    suite = one_rule({"check": "equals", "value": {"column": "want"}}, show=["note"], gates=[{"min_pass_rate": 1}])
    path = write_jsonl("records.jsonl", [{"reply": "SECRET", "want": "SECRET 2", "note": "SECRET 3"}])
    path.write_text(path.read_text() + "SECRET 4\n")
    evalbatch.run(suite, path, out="run")
    assert cli("report", "run", "--out", "without.html", "--no-text").code == 0
    assert all(text in page_of("run") for text in ("SECRET 2", "SECRET 3", "SECRET 4"))
    assert "SECRET" not in Path("without.html").read_text("utf-8")


def test_the_size_is_capped_and_every_cell_keeps_a_row():
    rules = [{"name": f"r{n}", "check": "length", "max": 1} for n in range(40)]
    records = [{"reply": "<" * 5000, "team": n % 30} for n in range(300)]
    page = page_of(run_records({"rules": rules, "segments": ["team"]}, records))
    assert len(page.encode()) <= 2_500_000
    cells = {(example["rule"], *example["places"]) for example in data_of(page)["examples"] if example["places"]}
    assert len(cells) == 40 * 12


def test_runs_of_another_suite_are_named(cli):
    for name, day in (("old", "2026-03-01"), ("new", "2026-03-02")):
        run_records(one_rule({"check": "json"}, name=name), [{"reply": "1"}], out=f"runs/{day}", as_of=day)
    said = cli("report", "runs", "--out", "report.html").err
    assert "2026-03-01 (old)" in said and "2026-03-01 (old)" in Path("report.html").read_text("utf-8")


def test_the_change_is_since_the_baseline_of_the_gates(tmp_path):
    runs = invented.nights(tmp_path, count=3, drop_from=1, rows=50)
    assert "Change since 2026-03-01" in page_of(runs[-1])
    shutil.rmtree(runs[0].path)
    page = page_of(runs[1:])
    assert "Change since 2026-03-02" in page and "is gone or was scored again" in page


@pytest.mark.parametrize("name", ["run", "labels-run"])
def test_a_run_of_format_1_gets_a_full_page(name):
    run = evalbatch.open_run(FIXTURES / "stored" / "v1" / name)
    data = data_of(page_of(run))
    assert len([each for each in data["examples"] if each["rule"] >= 0]) == run.sql("from failures").height
    assert any(example["blocks"] for example in data["examples"])


def test_a_run_of_format_2_shows_the_columns_that_its_rules_read():
    examples = data_of(page_of(FIXTURES / "stored/v2/run"))["examples"]
    assert {"reply", "want"} <= {block["label"] for example in examples for block in example["blocks"]}


def test_columns_of_any_name_and_type(cli):
    columns = {name: ["a"] for name in ("key", "position", "cause", "places", "value", "failures", "rule")}
    columns |= {"took": [timedelta(seconds=3)], "at": [datetime(2026, 3, 1, tzinfo=UTC)], "cost": [Decimal("1.50")]}
    columns |= {"tags": [["a"]], "meta": [{"b": 1}], "nothing": [None], "messages": ["plain text"]}
    suite = one_rule({"check": "pii"}, segments=list(columns)[:7], show=list(columns))
    run = evalbatch.run(suite, pl.DataFrame({"reply": ["jo@example.com"], **columns}), out="results")
    [example] = data_of(page_of(run))["examples"]
    assert (len(example["places"]), len(example["blocks"])) == (7, len(columns))
    assert "cost: 1.50" in cli("failures", "results").out


def test_a_run_with_no_failures():
    page = page_of(run_records(one_rule({"check": "json"}, segments=["team"]), [{"reply": "1", "team": "a"}]))
    assert "1 of 1 row passed" in page and data_of(page)["examples"] == []
