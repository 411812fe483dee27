import json

import pytest

import evalbatch
from tests.checks.test_conversations import on_turns, talk
from tests.helpers import FIXTURES, one_rule, read_jsonl, reasons, run_records, verdicts

T, F = True, False
IDS = {"pattern": r"A-\d+"}
QUOTES, URLS = {"kinds": "quotes"}, {"kinds": "urls"}


@pytest.mark.parametrize(
    ("options", "reply", "source", "unsupported"),
    [
        ({}, "It costs $1,200.50 in 30 days.", "Price: 1200.5. Within 30 days.", None),
        ({}, "It costs 1.2.", "It costs 1,200.", "1.2"),
        ({}, "It takes 3 days, or 5.", "It takes 30 days, or 3.5.", "3"),
        ({}, "It fell to -5.", "It was 5.", "-5"),
        ({}, "[2] Steps:\n1. Wait [1].\n", "Nothing.", None),
        ({}, "Pay 200 of 100.", '{"amounts":[100,200]}', None),
        ({}, "Pay 200.", ["Pay 100.", "Or 200."], None),
        ({}, "On May 20 at 9:30.", "2024-05-20T09:30:00", None),
        ({}, "On 2024-05-21.", "2024-05-20 and 21 more", "2024-05-21"),
        ({}, "On May 20th, or 20 May 2024.", "2024/05/20", None),
        ({}, "On 2024-05-20, or 05/20/2024, or 20.05.2024.", "May 20, 2024", None),
        ({}, "On 2024-05-20.", "the 20th of May", None),
        ({}, "On May 22.", "May 20 to 22", None),
        ({}, "Am 20. Mai 2024, 5月20日", "2024-05-20", None),
        ({}, "On June\u202f20.", "2024-05-20, or May 20", "20"),
        ({}, "On May 20, 2023.", "2024-05-20, since 2023", "20"),
        ({}, "The fee is $20.", "2024-05-20 10:20", "$20"),
        ({}, "At 3 PM or 11:00 AM.", "15:00:00 or 11am", None),
        ({}, "**Step 1:** Wait.\n2. **Option 2:** Pay.", "Nothing.", None),
        ({}, "At 10:00 PM or 12:30 a.m.", "22:00:00, 00:30:00", None),
        ({}, "At 22:00, which is 10:00 PM.", "10:00pm", None),
        ({}, "At 10:00 PM.", "10:00:00", "10:00"),
        ({}, "The card ending in 1239.", "gift_card_1239", None),
        ({}, "42. That is the total.", "41", "42"),
        ({}, "(9) Wait.\n10. Pay.", "Nothing.", None),
        ({"pattern": r"HAT\d{3}"}, "HAT1234", "HAT123", "HAT1234"),
        ({"pattern": r"(?x) HAT \d{3}  # a flight"}, "HAT1234", "HAT1234", None),
        ({}, "需要３天", "3 days", None),
        ({}, "It takes 3 days.", "日本語 é 3 days", None),
        ({}, "No figures.", [], None),
        ({}, "Pay 7.", [], "7"),
        (IDS, "A-12 costs 99.", "Order A-12.", None),
        (IDS, "A-12", "A-123, BA-12, A-12B", "A-12"),
        (IDS, "A-12", json.dumps({"note": "orders:\nA-12"}), None),
        (IDS, "A-12", "订单A-12已发货", None),
        ({"pattern": r"HAT\d{3}"}, "HAT123", "HAT1234", "HAT123"),
        ({"pattern": r"\d{3}"}, "123", "123456", "123"),
        ({**IDS, "kinds": "numbers"}, "A-12 costs 99.", "Order A-12.", "99"),
        (QUOTES, "It says “We don't  refund … sale items.”", "we don’t\nrefund any sale items, ever", None),
        (QUOTES, 'It says "refund".', "nonrefundable", '"refund"'),
        (QUOTES, 'It says "one two".', ["one", "two"], '"one two"'),
        (QUOTES, 'It says "**no** money‑back".', "No [money-back](/terms) offer", None),
        (QUOTES, 'A 5" nail and a 7" one.', "nails", None),
        (QUOTES, 'It says "b c … a".', "**a** b c", '"b c … a"'),
        (QUOTES, 'It says "a – b".', "a—b", None),
        (URLS, "https://a.test/b?id=1&utm_source=x", "https://a.test/b?utm_id=2&id=1#top", None),
        (URLS, "https://a.test/b?id=2", "https://a.test/b?id=1", "https://a.test/b?id=2"),
        (URLS, "https://a.test/b#end", "https://a.test/b", "https://a.test/b#end"),
        (URLS, "See [this](https://Example.com/a/).", "At https://example.com/a, now", None),
        (URLS, "See https://example.com/a", "https://example.com/about", "https://example.com/a"),
    ],
)
def test_what_is_supported(options, reply, source, unsupported):
    for given in (source, {"column": "context"}):
        suite = one_rule({"check": "grounded", "source": given, **options})
        run = run_records(suite, [{"reply": reply, "context": source}])
        found = run.sql("select found, start, length from failure_details").rows()
        assert [each[0] for each in found] == ([unsupported] if unsupported else [])
        assert all(reply[start : start + length] == unsupported for _, start, length in found)


def test_a_non_breaking_hyphen_hides_no_id():
    assert verdicts({"check": "grounded", "source": "A-12", **IDS}, ["A‑12", "A‑13"]) == [T, F]


def test_escapes_hide_no_figure_in_a_json_reply():
    assert "500" in reasons({"check": "grounded", "source": "none"}, [json.dumps({"say": "Total:\n500"})])[0]


def test_a_row_with_no_source_fails():
    assert "no expected value" in reasons({"check": "grounded", "source": {"column": "c"}}, ["a"], c=[None])[0]


def test_the_score_is_the_share_that_is_supported():
    replies = [{"reply": reply} for reply in ("1 and 2", "1, then 3, 4 and 5", "none")]
    assert evalbatch.score(replies, one_rule({"check": "grounded", "source": "1 or 2"}))["score_r"].to_list() == [
        1,
        0.25,
        1,
    ]


def test_only_earlier_turns_of_others_are_a_source():
    told = ["user: It is 5", "assistant: 5", "tool: 7", "assistant: 7 and 5"]
    too_early = ["user: hi", "assistant: 7", "tool: 7", "assistant: 7"]
    own_word = ["user: hi", "assistant: 7", "user: and?", "assistant: 7", "user: 7"]
    rule = {"check": "grounded", "source": "conversation"}
    assert on_turns({**rule, "every_turn": "assistant"}, told, too_early, own_word) == [T, F, F]
    frame = talk(told, too_early, own_word, None).with_columns(reply=7)
    assert evalbatch.score(frame, one_rule(rule))["rule_r"].to_list() == [T, T, F, F]


def booking(first, second):
    def step(order):
        call = {"id": f"c{order}", "function": {"name": "find_v2", "arguments": json.dumps({"order": order})}}
        result = {"role": "tool", "tool_call_id": f"c{order}", "content": f"{order} replaces 52"}
        return [{"role": "assistant", "tool_calls": [call]}, result]

    asked, said = {"role": "user", "content": "Order 41"}, {"role": "assistant", "content": f"It is {first + 1}."}
    return {"messages": [asked, *step(first), *step(second), said]}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"column": "tool_calls"}, [T, F, F]),
        ({"column": "tool_calls", "field": "[*].arguments"}, [T, F, F]),
        ({"column": "tool_calls", "field": "[1].arguments"}, [T, T, F]),
        ({"column": "prompt"}, [F, F, F]),
        ({"source": {"column": "messages"}}, [F, F, T]),
    ],
)
def test_nothing_is_its_own_source(rule, expected):
    suite = one_rule({"check": "grounded", "source": "conversation", **rule}, input={"format": "messages"})
    records = [booking(41, 52), booking(52, 41), booking(41, 42)]
    assert evalbatch.score(records, suite)["rule_r"].to_list() == expected


@pytest.mark.parametrize("spelled", [list, json.dumps])
def test_a_transcript_in_any_column_gives_only_the_words_of_others(spelled):
    chat = spelled([{"role": "user", "content": "I have 5 bikes"}, {"role": "assistant", "content": "So 7 bikes"}])
    records = [{"reply": reply, "chat": chat} for reply in ("So 5 bikes", "So 7 bikes")]
    suite = one_rule({"check": "grounded", "source": {"column": "chat"}})
    assert evalbatch.score(records, suite)["rule_r"].to_list() == [T, F]


def test_portions_give_the_verdicts_of_the_whole(monkeypatch):
    monkeypatch.setattr("evalbatch.checks.grounded.check._BYTES_AT_ONCE", 20)
    sources = [f"It takes {days} days" for days in (1, 2, 1, 3, 2)]
    rule = {"check": "grounded", "source": {"column": "s"}}
    assert verdicts(rule, ["1 day", "2 days", "2 days", "none", "3 days"], s=sources) == [T, T, F, T, F]


CASES = read_jsonl(FIXTURES / "grounding-cases.jsonl")


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(case):
    suite = {**one_rule(case["rule"]), "input": case.get("input", {})}
    assert evalbatch.score([case["record"]], suite)["rule_r"].to_list() == [case["verdict"]]
