"""A rule that cannot fail is a mistake in the suite."""

import json
from pathlib import Path

import pytest

import evalbatch
from tests.helpers import one_rule, reasons, run_records, verdicts

LABEL = {"type": "object", "properties": {"label": {"enum": ["a"]}}, "required": ["label"]}
NAMED = {"name": "label", "strict": True, "schema": LABEL}
REPLIES = ['{"label": "a"}', '{"label": "b"}', "[]"]


@pytest.mark.parametrize(
    "schema",
    [
        NAMED,
        {"type": "json_schema", **NAMED},
        {"response_format": {"type": "json_schema", "json_schema": NAMED}},
        {"type": "function", "function": {"name": "f", "description": "", "parameters": LABEL}},
        {"name": "f", "input_schema": LABEL},
    ],
)
def test_a_providers_wrapper_is_unwrapped(schema):
    Path("schema.json").write_text(json.dumps(schema))
    for given in (schema, "schema.json", {"column": "s"}):
        found = verdicts({"check": "json_schema", "schema": given}, REPLIES, s=[json.dumps(schema)] * 3)
        assert found == [True, False, False]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"label": "string"}, "'label' is no rule"),
        ({"title": "string"}, "'title' is no rule"),
        ({"label": {"type": "string"}}, "'label' is no rule"),
        ({**NAMED, "schema": {"label": "string"}}, "'label' is no rule"),
        ({}, "constrains nothing"),
        (True, "constrains nothing"),
        ({"format": "email"}, "constrains nothing"),
        ({"properties": {"label": {"description": "a"}}, "required": []}, "constrains nothing"),
        ({"anyOf": [{"type": "string"}, {}]}, "constrains nothing"),
        ({"type": "object", "label": {"type": "string"}}, "'label' is no keyword"),
        ({"type": "object", "fields": {"label": {"type": "string"}}}, "'fields' is no keyword"),
        ({"type": "object", "requried": ["label"]}, "Did you mean 'required'"),
        ({"type": "array", "items": {"min_length": 1}}, "Did you mean 'minLength'"),
    ],
)
def test_a_schema_that_says_less_than_was_meant_is_refused(schema, cause):
    with pytest.raises(evalbatch.SuiteError, match=cause):
        evalbatch.load_suite(one_rule({"check": "json_schema", "schema": schema}))


def test_other_tools_keywords_and_members_with_a_wrappers_name_are_no_mistake():
    extras = {"nullable": True, "example": {}, "propertyOrdering": ["label"], "x-typ": "string", "name": "n", "id": "i"}
    assert verdicts({"check": "json_schema", "schema": LABEL | extras}, REPLIES) == [True, False, False]
    schema = {"properties": {"schema": {"type": "string"}}}
    assert verdicts({"check": "json_schema", "schema": schema}, ['{"schema": "a"}', '{"schema": 1}']) == [True, False]


def test_a_rows_own_schema_that_is_none_fails_the_row():
    rule = {"check": "not", "of": {"check": "json_schema", "schema": {"column": "s"}}}
    assert "constrains nothing" in reasons(rule, ["{}"], s=[{"label": "string"}])[0]


@pytest.mark.parametrize(
    "rule",
    [
        r'check: regex, pattern: "\bbad\b", max: 0',
        r'check: forbids, phrases: [fine, "\frac"]',
        r"""check: expr, sql: "not regexp_like(reply, '\bbad')" """,
        r'check: not, of: {check: regex, pattern: "\P{L}"}',
    ],
)
def test_a_backslash_that_double_quotes_swallowed_is_refused(rule):
    Path("suite.yaml").write_text(f"rules:\n  - {{name: r, {rule}}}\n")
    with pytest.raises(evalbatch.SuiteError, match=r"suite.yaml:2: .* in double quotes. Use single quotes"):
        evalbatch.load_suite("suite.yaml")


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"check": "regex", "pattern": "yes|no|"}, "every reply"),
        ({"check": "regex", "pattern": "[^a]*"}, "every reply"),
        ({"check": "regex", "pattern": r"\\bbad\\b", "max": 0}, "looks for backslashes"),
        ({"check": "regex", "pattern": "/bad/gi", "max": 0}, "JavaScript"),
        ({"check": "forbids", "phrases": ["a", r"\bbad\b"]}, "whole_word"),
    ],
)
def test_a_pattern_that_matches_everything_or_nothing_is_refused(rule, cause):
    with pytest.raises(evalbatch.SuiteError, match=cause):
        evalbatch.load_suite(one_rule(rule))


def test_an_anchored_pattern_may_match_the_empty_text():
    assert verdicts({"check": "regex", "pattern": "^[^!]*$"}, ["", "a", "a!"]) == [True, True, False]


def test_control_characters_can_still_be_looked_for():
    assert verdicts({"check": "regex", "pattern": "[\x01-\x08]", "max": 0}, ["a\b", "a"]) == [False, True]
    rule = {"check": "regex", "pattern": {"column": "p"}, "max": 0}
    assert verdicts(rule, ["bad", "good"], p=["\bbad\b", r"\bbad\b"]) == [False, True]


RECORD = {"out": {"text": '{"a": "7"}', "context": "7"}, "said": "7", "gold": "7"}
NESTED = {"reply": "out.text", "columns": {"again": "out.text", "context": "out.context"}}


@pytest.mark.parametrize(
    ("rule", "suite"),
    [
        ({"check": "equals", "value": {"column": "said"}}, {"input": {"reply": "said"}}),
        ({"check": "equals", "value": {"column": "reply"}}, {"input": {"reply": "said"}}),
        ({"check": "equals", "column": "gold", "value": {"column": "gold"}}, {"input": NESTED}),
        ({"check": "any", "of": [{"check": "similarity", "min": 1, "value": {"column": "again"}}]}, {"input": NESTED}),
        ({"check": "contains", "phrases": {"column": "copy"}}, {"input": NESTED, "derive": {"copy": "reply"}}),
        ({"check": "equals", "field": "a", "value": {"column": "a"}}, {"input": NESTED, "extract": {"a": "a"}}),
        ({"check": "grounded", "source": {"column": "out"}}, {"input": NESTED}),
        ({"check": "grounded", "field": "a", "source": {"column": "reply"}}, {"input": NESTED}),
    ],
)
def test_a_value_is_not_compared_with_itself(rule, suite):
    with pytest.raises(evalbatch.SuiteError, match="holds the very value that it checks"):
        run_records(one_rule(rule, **suite), [RECORD])


@pytest.mark.parametrize(
    "rule",
    [
        {"check": "grounded", "source": {"column": "context"}},
        {"check": "grounded", "column": "gold", "source": {"column": "reply"}},
        {"check": "equals", "field": "a", "value": {"column": "gold"}},
    ],
)
def test_a_value_is_compared_with_its_neighbours(rule):
    assert run_records(one_rule(rule, input=NESTED), [RECORD]).summary().passed == 1


MESSAGE = {"role": "assistant", "content": ""}
COMPLETION = {"choices": [{"message": MESSAGE, "finish_reason": "stop"}]}
ANSWERED = {"check": "length", "min": 1}


@pytest.mark.parametrize(
    "body",
    [
        COMPLETION,
        json.dumps(COMPLETION, indent=2),
        str(COMPLETION),
        {"status_code": 200, "body": COMPLETION},
        MESSAGE,
        {"choices": [{"text": "", "finish_reason": "stop"}]},
        {"type": "message", "role": "assistant", "content": [], "stop_reason": "end_turn"},
        [{"type": "text", "text": ""}],
        {"object": "text_completion", "choices": [{"text": ""}]},
        {"model": "llama3", "response": "", "done": True},
        {"generation_id": "a", "text": "", "finish_reason": "COMPLETE"},
        {"object": "response", "output": [{"type": "reasoning"}, {"type": "message", **MESSAGE}]},
        {"candidates": [{"content": {"parts": [{"text": ""}], "role": "model"}}]},
        {"output": {"message": MESSAGE}, "stopReason": "end_turn"},
        "ChatCompletion(id='a', choices=[Choice(finish_reason='stop', message=ChatCompletionMessage(content=''))])",
    ],
)
def test_a_providers_body_is_not_taken_for_the_reply(body):
    with pytest.raises(evalbatch.SuiteError, match=r"whole response.*input.format: bodies"):
        evalbatch.score([{"reply": body}], one_rule(ANSWERED))


def test_one_body_among_replies_fails_its_row_and_json_that_a_model_wrote_does_not():
    quiz = {"choices": [{"text": "finish_reason"}], "role": "assistant"}
    dialogue = {"output": [{"role": "user", "content": "Hi"}, MESSAGE]}
    found = reasons(ANSWERED, [COMPLETION, quiz, dialogue, f"It looks like {json.dumps(COMPLETION)}"])
    assert found == ["the reply is a provider's whole response, and not the text in it", None, None, None]


@pytest.mark.parametrize("rule", [{"field": "choices[0].finish_reason"}, {"column": "reply"}])
def test_a_body_can_be_checked_on_purpose(rule):
    assert verdicts(ANSWERED | rule, [json.dumps(COMPLETION)]) == [True]


def test_a_conversation_is_not_taken_for_the_reply():
    with pytest.raises(evalbatch.InputError, match=r"input\.format: messages"):
        run_records(one_rule(ANSWERED, input={"reply": "messages"}), [{"messages": [{"role": "user"}, MESSAGE]}])
