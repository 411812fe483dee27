"""A suite's SQL: how its values are typed, dates, members and derived columns."""

import re
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from tests.helpers import one_rule, reasons, run_records, verdicts

T, F = True, False
ANY = {"check": "length", "min": 0}
# The first is 23:30 on the 9th in UTC, and the second 00:30 on the 10th.
TIMES = ["2026-03-10T01:30:00+02:00", "2026-03-09 19:30-05:00", "2026-03-10"]


@pytest.mark.parametrize(
    "sql",
    [
        "at >= '2026-03-10'",
        "at >= date '2026-03-10'",
        "at>=timestamp '2026-03-10 00:00:00'",
        "at >= '2026-03-10T02:00+02:00'",
        "'2026-03-10' <= at",
        "meta.at between '2026-03-10' and '2026-03-11'",
        "\"at\" not between '2026-03-01' and '2026-03-09 23:59:59'",
        "cast(at as date) = '2026-03-10'",
        "at::date in ('2026-03-10', '2026-03-11')",
        "date(meta->>'at') >= '2026-03-10'::date",
        "extract(day from at) = 10",
        "hour(at) < 5",
        "strftime(at, '%d') = '10'",
        "coalesce(at, meta.at) >= '2026-03-10'",
        "(at) >= ('2026-03-10')",
        "'2026-03-10' between date '2020-01-01' and meta->>'at'",
        "'2026-03-10' not between at and '2020-01-01' and not at < '2026-03-10' -- a note",
        "case when at > '2020-01-01' then at else meta.at end >= '2026-03-10'",
        "at >= date '2026-03-11' - interval '1 day'",
        "at + interval '1 day' >= '2026-03-11'",
        "cast(meta.at as date) is not distinct from '2026-03-10'",
    ],
)
def test_a_value_compared_with_a_date_is_read_as_one(sql):
    values = [*TIMES, "13/03/2026", 46094]
    found = reasons({"check": "expr", "sql": sql}, ["a"] * 5, at=values, meta=[{"at": each} for each in values])
    assert [reason is None for reason in found] == [F, T, T, F, F]
    assert ["is used as a date" in (reason or "") for reason in found] == [F, F, F, T, T]


@pytest.mark.parametrize(
    "sql",
    [
        "left(at, 10) = '2026-03-10'",
        "at like '2026-03-10%'",
        "at in ('2026-03-10', '2026-03-10-beta')",
        "cast(at as varchar) = '2026-03-10-beta' or 'at = ''2026-03-10''' = 'x'",
        "'2026' || part = '2026-03-10'",
        "case when at = '2026-03-10-beta' then '2026-03-10' end = '2026-03-10'",
    ],
)
def test_text_can_still_be_compared_as_text(sql):
    assert verdicts({"check": "expr", "sql": sql}, ["a"], at=["2026-03-10-beta"], part=["-03-10"]) == [T]


def test_a_row_with_no_date_is_not_filtered_out():
    Path("log.csv").write_text("reply,day\na,2026-03-11\nb,13/03/2026\nc,46094\nd,2026-03-01\n")
    run = evalbatch.run(one_rule(ANY, input={"filter": "day >= '2026-03-10'"}), "log.csv")
    assert run.results.collect().select("reply", "passed").rows() == [("a", T), ("b", F), ("c", F)]


def test_a_derived_column_keeps_its_type_and_serves_as_any_other(caplog):
    derive = {
        "size": "case when tokens > 2000 then 'long' else 'short' end",
        "hour": "hour(at)",
        "day": "cast(at as date)",
        "half": "tokens / 2",
        "limit": "case when size = 'long' then 5 else 1 end",
    }
    rule = {"check": "length", "max": {"column": "limit"}, "when": "hour = 23"}
    records = [{"reply": "abc", "tokens": tokens, "at": TIMES[0]} for tokens in (3000, 1.5, "many")]
    run = run_records(one_rule(rule, derive=derive, segments=["size"]), records, batch_bytes=100)
    assert run.results.collect().select(*derive, "rule_r").rows() == [
        ("long", 23, date(2026, 3, 9), 1500, 5, T),
        ("short", 23, date(2026, 3, 9), 0.75, 1, F),
        (None, 23, date(2026, 3, 9), None, None, F),
    ]
    assert {value.value for value in run.summary().segments[0].values} == {"long", "short", None}
    assert "'size' is null on the rows where it cannot be evaluated: it compares text with a number" in caplog.text


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame])
def test_score_derives_too(make):
    frame = make({"reply": ["a"], "at": [datetime(2026, 3, 10, 7, tzinfo=UTC)]})
    scored = evalbatch.score(frame, one_rule(ANY, derive={"hour": "extract(hour from at)"}))
    assert (type(scored), scored.lazy().collect()["hour"].to_list()) == (make, [7])


@pytest.mark.parametrize(
    "sql",
    [
        "array_length(list_filter(sizes, lambda n: n > 1)) = 1",
        "array_length(list_filter(turns, lambda m: m.role = 'user')) = 1",
    ],
)
def test_a_lambdas_variable_is_no_column(sql):
    columns = {"sizes": [[1, 2], [2, 3]], "turns": [[{"role": "user"}], [{"role": "tool"}]]}
    assert verdicts({"check": "expr", "sql": sql}, ["a", "b"], **columns) == [T, F]
    assert [each is None for each in reasons({"check": "expr", "sql": sql}, ["a", "b"], **columns)] == [T, F]


@pytest.mark.parametrize(
    ("derive", "message"),
    [
        ({"a": "b", "b": "1"}, "Move that one above"),
        ({"n": "n + 1"}, "write input_n"),
        ({"a": "avg(n)"}, "looks at other rows"),
        ({"a": "len(reply)"}, "use LENGTH"),
        ({"a": "list_filter(xs, x -> x > 1)"}, "written as `lambda x: x > 1`"),
        ({"passed": "1"}, "taken"),
    ],
)
def test_a_bad_derivation_is_refused(derive, message):
    with pytest.raises(evalbatch.SuiteError, match=message):
        evalbatch.load_suite(one_rule(ANY, derive=derive))


@pytest.mark.parametrize(
    "ratio",
    [
        "a / b",
        'a/"b"',
        "a / abs(b)",
        "a / (b / 1)",
        "a / -b * -1",
        "a / b::float",
        "a / m.b",
        "a / cast(b as double)",
        "a / case when a > 0 then b else 0 end",
        "a * b / b /* b/c */ / b",
        "a % b / 2 + length('a/b') - 3",
    ],
)
def test_a_division_by_zero_is_null(ratio):
    rows = [{"reply": "x", "a": a, "b": b, "m": {"b": b}} for a, b in [(1, 2), (0, 0), (0.0, 0.0), (1, 0)]]
    suite = {"derive": {"ratio": ratio}, "rules": [{"name": "r", "check": "expr", "sql": f"{ratio} > 0.4"}]}
    results = evalbatch.score(rows, suite)
    assert results["rule_r"].to_list() == [True, False, False, False]
    assert results["ratio"].to_list() == [0.5, None, None, None]


def test_two_columns_of_times_are_put_in_order_as_times():
    pairs = [("2026-03-10T23:30:00-05:00", "2026-03-11T05:00:00+02:00"), ("2026-03-10 09:00", "2026-03-10T08:00")]
    pairs += [("b", "a"), (10, 9), ("2026-03-10", "1"), ("2026-03-10", "2026-03-11"), (None, "2026-03-11")]
    rows = [{"reply": "x", "ended": ended, "began": began} for ended, began in pairs]
    suite = {"rules": [{"name": "r", "check": "expr", "sql": "ended > began"}]}
    assert evalbatch.score(rows, suite)["rule_r"].to_list() == [True] * 4 + [False] * 3


def from_csv(sql, text):
    Path("log.csv").write_text(text)
    run = evalbatch.run(one_rule({"check": "expr", "sql": sql}, input={"reply": "r"}), "log.csv")
    return run.results.collect()["rule_r"].to_list()


@pytest.mark.parametrize(
    "sql",
    [
        "if(tier = 'free', used <= cap, true)",
        "used <= cap -- it's the limit",
        "/* it's */ (used) <= (cap) or tier || '!' = 'pro!'",
        "case tier when 'free' then used else '0' end <= coalesce(cap, 'none')",
        "greatest(used, cap) = cap and tier <> ''",
        "used between '0' and cap",
        "used + cap <= '18'",
        "array_length(list_filter([1], lambda each: used <= cap and tier = 'free')) = 1",
    ],
)
def test_cells_are_typed_by_what_is_done_with_them(sql):
    assert from_csv(sql, "r,tier,used,cap\na,free,10,9\na,free,8,10\na,free,#N/A,9\n") == [F, T, F]


@pytest.mark.parametrize("sql", ["a <= b", "not a > b"])
def test_what_cannot_be_ordered_fails_the_row(sql):
    unordered = ["#N/A,5", "#N/A,#N/A", "n/a,n/a", "$10,$9", "01/04/2026,13/03/2026", "10 ms,9 ms", "5,none", "[1],[2]"]
    ordered = ["apple,pear", "09:30,10:15", "2026-03,2026-04", "-10,9", "9007199254740992,9007199254740993"]
    text = "r,a,b\n" + "".join(f"x,{pair}\n" for pair in unordered + ordered)
    assert from_csv(sql, text) == [F] * len(unordered) + [T] * len(ordered)


@pytest.mark.parametrize(
    "sql", ["if(cap = 'none', true, used <= cap)", "cap = 'none' or used <= cap", "try_cast(cap as int) is null"]
)
def test_a_value_that_is_not_needed_fails_no_row(sql):
    assert from_csv(sql, "r,used,cap\na,10,none\na,10,9\n") == [T, F]


def test_text_is_not_cut_down_to_a_whole_number():
    assert verdicts({"check": "expr", "sql": "cast(reply as int) = 2"}, ["2", "2.5", "two"]) == [T, F, F]


def test_codes_and_decimal_commas():
    assert from_csv("a = b", "r,a,b\nx,007,7\nx,7.0,7\nx,7,seven\n") == [F, T, F]
    assert from_csv("try_cast(a as double) > 2500 and length(a) = 7", "r;a\nx;2500,25\nx;2499,75\n") == [T, F]


@pytest.mark.parametrize(
    "use",
    [
        {"rules": [{"name": "r", **ANY, "when": "big"}]},
        {"rules": [{"name": "r", **ANY, "when": "big is not null and big"}]},
        {"rules": [{"name": "r", "check": "length", "min": {"column": "half"}, "optional": True}]},
        one_rule(ANY, input={"filter": "big"}),
    ],
)
def test_a_derivation_that_cannot_be_evaluated_fails_the_row(use):
    records = [{"reply": "abc", "n": n} for n in (5, "many")]
    run = run_records({"derive": {"big": "n > 2", "half": "n / 2"}, **use}, records)
    assert run.results.collect()["rule_r"].to_list() == [T, F]


@pytest.mark.parametrize("sql", ["strptime(x, '%d/%m/%Y') > '2020-01-01'", "date(x, '%d/%m/%Y') > '2020-01-01'"])
def test_a_time_in_another_form_fails_only_its_row(sql):
    found = reasons({"check": "expr", "sql": sql}, ["a", "a"], x=["13/03/2026", "2026-03-13"])
    assert found[0] is None
    assert "x is not a time in the form '%d/%m/%Y'" in found[1]


@pytest.mark.parametrize(
    "sql",
    ["exists (from read_csv('a.csv'))", "n in (from 'a.csv')", "(select 1) = 1", "n in (table a)", "n = any(from a)"],
)
def test_sql_reaches_no_file(sql):
    Path("a.csv").write_text("n\n1\n")
    with pytest.raises(evalbatch.SuiteError):
        evalbatch.load_suite(one_rule({"check": "expr", "sql": sql}))


@pytest.mark.parametrize("score", [run_records, lambda suite, rows: evalbatch.score(pl.DataFrame(rows), suite)])
@pytest.mark.parametrize(
    ("sql", "member"),
    [
        ("meta.eror is null", "meta.eror"),
        ("meta->>'eror' is null", "meta.eror"),
        ("array_length(list_filter(meta.steps, lambda s: s.eror = 'x')) = 0", "meta.steps[*].eror"),
    ],
)
def test_a_member_that_no_record_has_is_a_mistake(sql, member, score):
    rows = [{"reply": "a", "meta": {"error": None, "steps": [{"error": "y"}]}}]
    with pytest.raises(evalbatch.InputError, match=re.escape(f"member '{member}'")):
        score(one_rule({"check": "expr", "sql": sql}), rows)
    score(one_rule({"check": "expr", "sql": sql}, input={"optional": [member]}), rows)
    score(one_rule({"check": "expr", "sql": sql.replace("eror", "error")}), rows)


def test_an_expression_on_each_turn_sees_its_own_conversation():
    def chat(*texts):
        return {"messages": [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]}

    sql = "array_length(list_filter(messages, lambda m: m.text = reply)) = 1 and array_length(messages) < 5"
    suite = one_rule({"check": "expr", "sql": sql, "every_turn": "assistant"}, input={"format": "messages"})
    run = run_records(suite, [chat(*"abcb"), chat(*"abcd"), chat(*"abcdef"), chat(*"ba")])
    assert run.results.collect()["rule_r"].to_list() == [F, T, F, T]


@pytest.mark.parametrize(
    "sql",
    [
        "'x' || m->>'a' = 'xb' and length(m->'a') + m->'n'->>0 = 6",
        "m #>> '{a}' = 'b' and m['a'] = 'b' and m.n[1] = 5 and m->>'$.n[0]' = 5",
        "desc = 7 xor desc = 2",
        "not m.a ^@ 'x' and m.a ~* 'B' and `desc` <=> 7",
        "length(E'a\\n') = 2 and trim(both 'b' from m.a) = '' and position('b' in m.a) = 1",
        "desc // 2 = 3 and desc in(1, 7) and 5 = any(m.n) and desc::decimal(4, 1) = 7",
        "date '2026-01-31' + interval '1mo' = '2026-02-28' and date_diff('day', '2026-01-01', '2026-01-08') = desc",
    ],
)
def test_the_syntax_of_polars(sql):
    rows = [{"reply": "x", "desc": 7, "m": {"a": "b", "n": [5]}}]
    assert evalbatch.score(rows, one_rule({"check": "expr", "sql": sql}))["rule_r"].to_list() == [T]
