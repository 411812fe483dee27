import random

import polars as pl
import pytest

from evalbatch.text.json_in_prose import _extract_one
from evalbatch.text.prepare import STEPS, Capture
from evalbatch.values import exact
from tests.helpers import one_rule, run_records, verdicts

SAME = object()


@pytest.mark.parametrize(
    ("step", "text", "prepared"),
    [
        ("trim", "\u00a0 a b\n", "a b"),
        ("strip_reasoning", " <think>a</think>\n b </think>", "b </think>"),
        ("strip_reasoning", '<think>so {"n": 1}', ""),
        ("strip_reasoning", "a <think>b</think>", SAME),
        ("strip_reasoning", "[THINK]a[/THINK] <Thinking>b</Thinking>c", "c"),
        ("strip_reasoning", "Hm.</think>b", "b"),
        ("strip_reasoning", "hm </think>\nb", "b"),
        ("strip_reasoning", "</think>\n\nb", "b"),
        ("strip_reasoning", "◁think▷a◁/think▷b", "b"),
        ("strip_reasoning", "End with `</think>` or a </think> tag.", SAME),
        ("strip_reasoning", '{"a": "x</think>y"}', SAME),
        ("strip_reasoning", "\ufeff<think>a</think>b", "b"),
        ("strip_reasoning", "<|channel>thought\na<channel|>b", "b"),
        ("strip_reasoning", "<think>I end with </think> here.\n</think>\nb", "b"),
        ("strip_reasoning", "a\n</think>\nmore\n</think>\n\nb", "b"),
        ("strip_reasoning", "<think>a</think>So:\n```\n</think>\n```", "So:\n```\n</think>\n```"),
        ("extract_json", 'Like {"a": 1}. So: {"a": 2, "b": "cu', '{"a": 2, "b": "cu'),
        ("extract_json", '```json\n{"a": 1}\n```\nUse:\n```python\n{"b": 2}\n```', '{"a": 1}'),
        ("extract_json", 'See [1]. {"a": 1} Tags: ["x", "y", "z"], or {}.', '{"a": 1}'),
        ("extract_json", "Here: [1, 2, 3]\nSource: [1]", "[1, 2, 3]"),
        ("extract_json", 'Take ["a"] from data["abc"]', '["a"]'),
        ("extract_json", "No idea [1].\n- [ ] ask", SAME),
        ("extract_json", "The result is []", "[]"),
        ("extract_json", 'So: {"a": 1,} [1]', '{"a": 1,} [1]'),
        ("extract_json", 'So:\n```json\n{"a": 1,}\n```\nIn [0, 1].', '{"a": 1,}'),
        ("extract_json", '{"a": 1}\n```\n[0]\n```', '{"a": 1}'),
        ("extract_json", "It is:\n```\n42\n```", "42"),
        ("unwrap_fence", '\n```json\r\n{"a": 1}\r\n```\n', '{"a": 1}'),
        ("unwrap_fence", '```json {"a": 1}```', '{"a": 1}'),
        ("unwrap_fence", "~~~\n`a`\n~~~", "`a`"),
        ("unwrap_fence", "````\n```\na\n```\n````", "```\na\n```"),
        ("unwrap_fence", "```\na\n```\n```\nb\n```", SAME),
        ("unwrap_fence", "Here:\n```\na\n```", SAME),
        ("unwrap_fence", "```\nnever closed", SAME),
        ("extract_json", " 42 ", SAME),
        ("extract_json", '{"t": "say "hi }" now", "y": {"a": 1}}', SAME),
        ("extract_json", '```\n{"a": 1}\n```\n```\n{"a": 2}\n```\n```\n{oops\n``` {"a": 3}', '{"a": 2}'),
        ("extract_json", '{"a": 1} then {"a": [2]} bye', '{"a": [2]}'),
        ("extract_json", '{"a": 1} then {"a": {"b": 2},} bye', '{"a": 1}'),
        ("extract_json", "{'a': {\"b\": 1}}", SAME),
        ("extract_json", '[{"a": 1}, {"a": 2}, {"a"', SAME),
        ("extract_json", 'On [0, 1) it is 5" :-[ so {"a": 1}', '{"a": 1}'),
        ("extract_json", "{x " * 20_000, SAME),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "same",
)
def test_step(step, text, prepared):
    assert STEPS[step](pl.Series([text, None])).to_list() == [text if prepared is SAME else prepared, None]


@pytest.mark.parametrize(
    ("pattern", "text", "captured"),
    [
        (r"(?m)^(\w)\)", "A) x B) y\nC) z", "C"),
        (r"is (?P<letter>\w)", "is A, is é", "é"),
        (r"is (\w*)", "it is ?", None),
        (r"is (\d)|none", "none", None),
        (r"(\d)", "none", None),
    ],
)
def test_capture(pattern, text, captured):
    assert Capture(pattern)(pl.Series([text, None])).to_list() == [captured, None]


def test_the_quick_routes_of_extract_json_agree_with_the_full_one():
    pieces = [
        '{"a": 1}',
        '{"a": [2],}',
        '[{"b": 2}]',
        "\n```json\n",
        "\n```\n",
        "```",
        "So: ",
        "\n",
        "[1]",
        "{",
        "}",
        '"',
    ]
    rng = random.Random(1)
    texts = ["So " + "".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(5000)]
    for text, quick in zip(texts, STEPS["extract_json"](pl.Series(texts)), strict=True):
        assert exact.parse_or(quick, None) == exact.parse_or(_extract_one(text), None), text


def test_a_captured_letter_reaches_the_confusion_table():
    rule = {"check": "equals", "prepare": [{"capture": r"\b([A-D])\b"}], "value": {"column": "want"}}
    run = run_records(one_rule(rule), [{"reply": reply, "want": "B"} for reply in ("Not A, so B.", "C", "ABBA")])
    assert run.sql("select got from labels order by got")["got"].to_list() == ["B", "C", None]
    assert "no match of the capture pattern" in run.sql("select reason from failures where id like '%:3'").item()


def test_capture_takes_the_first_or_the_last_match():
    reply = "The answer is (B).\n\nQuestion: What is 2+2?\nThe answer is (D)."
    for which, letter in [("first", "B"), ("last", "D")]:
        rule = {"check": "equals", "value": letter, "prepare": [{"capture": r"answer is \(?([A-D])", "which": which}]}
        assert verdicts(rule, [reply, "No idea."]) == [True, False]
