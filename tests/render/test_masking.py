import io
import json
import re
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from evalbatch.render.tables import write_table
from evalbatch.store.manifest import GateResult
from evalbatch.text import masking
from evalbatch.text.masking import Masker
from tests.helpers import one_rule, run_records, write_jsonl, write_suite

EMAIL, CARD = "zelda.quux@example.com", "4539 1488 0343 6467"
PIECES = ("zelda", "quux", "4539", "1488", "0343", "6467")


def shown(cli, run):
    """The report, less its styles and figures, and the terminal's list."""
    page = evalbatch.report(run, out="report.html").read_text("utf-8")
    return page.partition("</style>")[2].lower(), cli("failures", run.path).out.lower()


def test_personal_data_is_masked_wherever_it_is_quoted(cli):
    rules = [
        {"name": "same", "check": "equals", "value": {"column": "want"}},
        {"name": "ends", "check": "ends_with", "value": "a long ending"},
        {"name": "figures", "check": "grounded", "source": {"column": "want"}},
        {"name": "name", "check": "regex", "pattern": "[a-z]+ux", "max": 0},
        {"name": "own", "check": "python", "row": lambda row: {"passed": False, "reason": f"to {row['unseen'][:8]}"}},
    ]
    suite = {"rules": rules, "show": ["note"], "segments": ["owner"], "gates": [{"min_pass_rate": 1, "by": "owner"}]}
    replies = [f"{'x' * cut} {secret}" for secret in (EMAIL, CARD) for cut in (1, 45, 50, 53, 790)]
    replies.append(json.dumps({"to": EMAIL}).replace("@", "\\u0040"))
    records = [
        {"id": f"{n} {EMAIL}", "reply": reply, "want": f"{'y' * 50} {EMAIL}", "note": [CARD], "unseen": EMAIL}
        | {"owner": f"{'z' * 28} {n % 2}{EMAIL}"}
        for n, reply in enumerate(replies)
    ]
    path = write_jsonl("records.jsonl", records)
    path.write_text(path.read_text() + f'{{"a": "{EMAIL}", "b": "{CARD[:14]}\n{{"to": "{EMAIL[:8]}\n')
    run = evalbatch.run(suite, path)
    page, listed = shown(cli, run)
    for text in (page, listed):
        assert "[email hidden]" in text and "[card hidden]" in text
        assert [piece for piece in PIECES if piece in text] == []
    assert len(set(re.findall(r"z \[email hidden #\w+\]", page))) == 2
    assert CARD in cli("show", re.search(r"^5 \[.*?\]", listed, re.MULTILINE)[0], run.path).out
    assert EMAIL in cli("failures", run.path, "--no-mask").out
    assert EMAIL in evalbatch.report(run, out="report.html", mask=False).read_text("utf-8")


def test_what_is_no_secret_stays_as_it_is():
    sources = ["no-reply@example.com", {"to": ["billing@example.com"]}, "billing"]
    for reason in ('reply is "We are looking into…", expected "billing"', "has 1488 words, expected at most 1200"):
        assert Masker().reason(reason, sources) == reason


@pytest.mark.parametrize(
    "secret",
    [
        EMAIL,
        CARD,
        f"eyJ{'q1' * 200}.eyJ{'q2' * 900}.{'q3' * 40}",
        "-----BEGIN PRIVATE KEY-----\n" + f"{'q1+/' * 16}\n" * 50 + "-----END PRIVATE KEY-----",
    ],
    ids=["email", "card", "token", "key"],
)
def test_no_cut_and_no_edge_of_a_block_lets_a_secret_out(secret):
    masker = Masker()
    for before in range(1000, 1030):
        text = f"{'.' * before} {secret} ..."
        for cut in (before + 4, before + len(secret) // 2, before + len(secret) - 2):
            for piece in (masker.text(text, 0, cut), masker.text(text, cut)):
                assert re.fullmatch(r"\[\w+ hidden\]", piece.strip(". "))


def test_a_value_that_an_older_gate_cut_short_is_hidden_and_a_name_is_not():
    gate = GateResult("r", "failed", "owner = zelda.quux@exa…: 0 of 5; order = Ticket 1234567…")
    assert "zelda" not in Masker().names_in(gate).detail
    assert Masker().name("Ticket 1234567…") == "Ticket 1234567…"


def test_only_what_is_shown_is_searched(monkeypatch):
    searched = []
    monkeypatch.setattr(masking, "personal_spans", lambda text, *_: searched.append(len(text)) or [])
    turns = [{"role": role, "content": f"{n} " + "word " * 2000} for n in range(50) for role in ("user", "assistant")]
    suite = one_rule({"check": "length", "max": 1}, input={"format": "messages"})
    evalbatch.report(run_records(suite, [{"messages": turns}]), out="report.html")
    assert 0 < sum(searched) < 30_000  # of a million


def owners(reply):
    """Two long values that differ only in an address, each with a flaky case."""
    for n in range(80):
        owner = f"{'z' * 35} {n % 2}{EMAIL}"
        yield {"id": f"{n}", "case_id": f"{n % 4}{EMAIL}", "owner": owner, "reply": reply if n % 8 < 3 else "1"}


GATED = one_rule(
    {"check": "json"},
    segments=["owner"],
    gates=[{"min_pass_rate": 1, "by": "owner"}, {"max_drop": 0.01, "by": "owner"}],
    input={"path": "records.jsonl", "case": "case_id"},
)


def test_values_and_ids_are_masked_in_every_figure_and_stay_apart(cli):
    write_suite("suite.yaml", **GATED)
    run_records(GATED, owners("1"), out="before")
    write_jsonl("records.jsonl", owners("x"))
    commands = [
        ["run", "suite.yaml", "--out", "after", "--junit", "junit.xml"],
        *(["summary", "after", *form] for form in ([], ["--json"], ["--markdown"])),
        *(["compare", "before", "after", *form] for form in ([], ["--json"])),
    ]
    for text in [*(cli(*command).out for command in commands), Path("junit.xml").read_text()]:
        assert "zelda" not in text and len(set(re.findall(r"email hidden \\?#(\w+)", text))) >= 2
    for command in commands:
        assert "zelda" in cli(*command, "--no-mask", *["--force"] * (command[0] == "run")).out
    assert "zelda" not in evalbatch.report(["before", "after"], out="report.html").read_text("utf-8")

    refused = cli("compare", "after", "--by", "case_id", "--base", "a", "--new", "b").err
    assert "[email hidden #" in refused and "zelda" not in refused

    tag = re.search(r"hidden #(\w+)", cli("summary", "before", "--by", "case_id").out)[1]
    assert len(evalbatch.sql(f"from results where left(sha256(case_id), 10) = '{tag}'", "before")) == 20


def test_a_scorecard_is_masked_and_compares_with_one_that_was_not(cli, monkeypatch):
    write_suite("suite.yaml", **GATED, scorecard={"path": "scores.yaml", "watch": ["records.jsonl"]})
    write_jsonl("records.jsonl", owners("1"))
    with monkeypatch.context() as unmasked:
        unmasked.setattr(masking, "personal_spans", lambda *_: [])
        cli("scorecard", "update", "suite.yaml")
    assert EMAIL in Path("scores.yaml").read_text()
    assert "zelda" not in (checked := cli("scorecard", "check", "suite.yaml")).out and checked.code == 0

    write_jsonl("records.jsonl", owners("x"))
    said = cli("scorecard", "update", "suite.yaml").out
    assert "zelda" not in said + Path("scores.yaml").read_text()
    assert "zelda" not in evalbatch.report(out="report.html").read_text("utf-8")
    assert "was 100.0% (40 of 40)" in said and "absent" not in said


def test_a_broken_line_of_csv_is_masked_cell_by_cell(cli):
    Path("rows.csv").write_text("id,reply\n1,fine\n2,212-555-0123,7,extra\n3,fine\n")
    page, _ = shown(cli, evalbatch.run(one_rule({"check": "pii"}), "rows.csv"))
    assert "[phone hidden]" in page and "555-0123" not in page


def test_turns_and_tool_arguments_are_masked(cli):
    call = {"id": "1", "type": "function", "function": {"name": "send", "arguments": json.dumps({"to": EMAIL})}}
    messages = [
        {"role": "user", "content": f"My card is {CARD}"},
        {"role": "assistant", "content": f"I will write to {EMAIL}", "tool_calls": [call]},
    ]
    rules = [
        {"name": "private", "check": "pii", "every_turn": "assistant"},
        {"name": "calls", "check": "tool_calls", "calls": [{"name": "send", "arguments": {"to": "nobody"}}]},
    ]
    run = run_records({"input": {"format": "messages"}, "rules": rules}, [{"messages": messages}])
    for text in shown(cli, run):
        assert "[email hidden]" in text and not any(piece in text for piece in PIECES)


@pytest.mark.parametrize("regions", ["US", {"column": "country"}])
def test_the_regions_of_a_pii_rule_are_masked_too(cli, regions):
    rule = {"check": "pii", "kinds": "phone", "regions": regions}
    for text in shown(cli, run_records(one_rule(rule), [{"reply": f"2125550123 or {EMAIL}", "country": "us"}])):
        assert "[phone hidden]" in text and EMAIL not in text and "2125550123" not in text


@pytest.mark.parametrize(("is_terminal", "cell"), [(True, rb"\x1b[2J\x9b"), (False, "\x1b[2J\x9b".encode())])
def test_csv_has_no_control_characters_on_a_terminal(is_terminal, cell):
    sink = type("Sink", (io.BytesIO,), {"isatty": lambda _: is_terminal})()
    write_table([pl.DataFrame({"reply": ["\x1b[2J\x9b"]})], "csv", sink, (), escape=True)
    assert sink.getvalue() == b"reply\n" + cell + b"\n"
