"""A call counts once, however many spans tell of it and wherever they lie."""

import json
import random

import pytest

import evalbatch
from tests.helpers import FIXTURES, one_rule, write_jsonl

TWINS = FIXTURES / "logs"
ANY_TEXT = {"check": "length", "min": 0}


def span(name, parent=None, kind="chat", text=None, trace="t", **attributes):
    attributes["gen_ai.operation.name"] = kind
    if text is not None:
        attributes["gen_ai.output.messages"] = [{"role": "assistant", "parts": [{"type": "text", "content": text}]}]
    return {"trace_id": trace, "span_id": name, "parent_span_id": parent, "attributes": attributes}


def scored(records, log_format="otel", files=1, show=(), **options):
    paths = [write_jsonl(f"log/{number}.jsonl", records[number::files]) for number in range(files)]
    return evalbatch.run(one_rule(ANY_TEXT, input={"format": log_format}, show=list(show)), paths, **options)


def counts(run):
    return run.sql("select rows, joined, filtered from runs").row(0)


@pytest.mark.parametrize(
    ("name", "log_format"),
    [
        ("nested-langfuse.json", "langfuse"),
        ("nested-mlflow.jsonl", "mlflow"),
        ("phoenix-llamaindex.jsonl", "phoenix"),
        ("otel-js-spans.json", "otel"),
        ("langsmith-usage.json", "langsmith"),
    ],
)
def test_exports_that_tell_of_each_call_twice(name, log_format):
    expected = json.loads((TWINS / "expected.json").read_text("utf-8"))[name]
    rows = evalbatch.run(one_rule(ANY_TEXT, input={"format": log_format}), TWINS / name).results.collect()
    found = {name: rows[name].to_list() for name in ("input_tokens", "output_tokens")}
    found["replies"] = rows["reply"].to_list()
    found["tool_calls"] = [[call["name"] for call in calls] for calls in rows["tool_calls"].to_list()]
    assert all(found[key] == value for key, value in expected.items() if key in found)


def test_the_inner_span_is_the_call_and_the_outer_fills_in():
    outer = span("outer", text="Wrapped.", team="a", **{"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 9})
    records = [span("inner", "between", **{"gen_ai.usage.input_tokens": 7}), span("between", "outer", "chain"), outer]
    run = scored(records, show=["team"])
    assert run.sql("select id, reply, model, input_tokens, team from results").rows() == [
        ("inner", "Wrapped.", "m", 7, "a")
    ]
    assert counts(run) == (1, 1, 1)


def test_a_span_around_several_calls_is_no_call():
    run = scored([span("outer", text="b"), span("one", "outer", text="a"), span("two", "outer", text="b")])
    assert (run.results.collect()["id"].to_list(), counts(run)) == (["one", "two"], (2, 0, 1))


def test_a_call_inside_a_tool_is_another_call():
    records = [span("agent", text="a"), span("tool", "agent", "execute_tool"), span("helper", "tool", text="b")]
    assert scored(records).results.collect()["reply"].to_list() == ["a", "b"]


def test_spans_that_are_their_own_parents_are_still_scored():
    records = [span("a", "b", text="a"), span("b", "a", text="b"), span("c", "c", text="c")]
    assert scored(records, files=3, batch_bytes=100).results.collect()["reply"].sort().to_list() == ["a", "b", "c"]


def test_the_rows_do_not_depend_on_where_the_spans_lie():
    records = []
    for trace in map(str, range(30)):
        records += [span("root", None, "invoke_agent", trace=trace), span("outer", "root", text=trace, trace=trace)]
        records += [span("inner", "outer", trace=trace)] * 2  # as in exports that overlap
    random.Random(0).shuffle(records)
    runs = [scored(records, files=4), scored(records, files=4, batch_bytes=3000)]
    for run in runs:
        rows = run.results.collect()
        assert (rows["reply"].cast(int).sort().to_list(), counts(run)) == (list(range(30)), (30, 60, 30))
    assert runs[1].stored.manifest.parts > 1


def test_a_log_with_nothing_to_join_is_read_once():
    records = [span("call", "root", text="a", trace=str(trace)) for trace in range(20)]
    records += [span("root", None, "invoke_agent", trace=str(trace)) for trace in range(20)]
    doing = set()
    run = scored(records, files=3, batch_bytes=1000, progress=lambda activity, *_: doing.add(activity))
    assert (counts(run), doing) == ((20, 0, 20), {"Scoring"})


def test_the_halves_of_a_run_are_joined_across_files():
    posts = [{"operation": "post", "id": f"r{n}", "run_type": "llm", "inputs": {"prompt": f"q{n}"}} for n in range(20)]
    posts += [{"operation": "post", "id": "c", "run_type": "chain"}]
    patches = [{"operation": "patch", "id": f"r{n}", "outputs": {"output": f"a{n}"}} for n in range(1, 21)]
    patches += [{"operation": "patch", "id": "c", "outputs": {"choices": [{"message": {"content": "a"}}]}}]
    run = scored(patches + posts, "langsmith", files=3, show=["prompt"], batch_bytes=1000)
    found = {row[0]: row[1:] for row in run.sql("select id, prompt, reply, outcome from results").rows()}
    assert found.pop("r0") == ("q0", None, "not_recorded")
    assert found.pop("r20") == (None, None, "unreadable")
    assert found == {f"r{n}": (f"q{n}", f"a{n}", "ok") for n in range(1, 20)}


def test_langfuse_drops_repeats_and_not_the_calls_that_share_the_suites_id():
    calls = [{"id": name, "traceId": "t", "type": "GENERATION", "output": name} for name in "aab"]
    suite = one_rule(ANY_TEXT, input={"format": "langfuse", "id": "traceId"})
    run = evalbatch.run(suite, write_jsonl("log.jsonl", calls))
    assert (run.results.collect()["reply"].to_list(), counts(run)) == (["a", "b"], (2, 1, 0))
