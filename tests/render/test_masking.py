import io
import json
import re
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from evalbatch.render.tables import write_table
from tests.helpers import one_rule, run_records, write_jsonl

EMAIL, CARD = "zelda.quux@example.com", "4539 1488 0343 6467"
PIECES = ("zelda", "quux", "4539", "1488", "0343", "6467")


def shown(cli, run):
    """The report, less its styles and figures, and the terminal's list."""
    page = evalbatch.report(run, out="report.html").read_text("utf-8")
    return page.partition("</style>")[2].lower(), cli("failures", run.path).out.lower()


def test_personal_data_is_masked_wherever_it_is_quoted(cli):
    rules = [
        {"name": "private", "check": "all", "of": [{"check": "not", "of": {"check": "not", "of": {"check": "pii"}}}]},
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
    assert CARD in cli("show", f"5 {EMAIL}", run.path).out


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
    write_table([pl.DataFrame({"reply": ["\x1b[2J\x9b"]})], "csv", sink, ())
    assert sink.getvalue() == b"reply\n" + cell + b"\n"
