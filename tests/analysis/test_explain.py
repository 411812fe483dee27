"""Causes are planted in seeded nights, and must be found first. Noise must be found seldom."""

import json
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import polars as pl
import pytest

import evalbatch
from evalbatch.analysis.explain import in_rows
from tests.helpers import FIXTURES, one_rule, run_records, write_jsonl, write_suite

OK = one_rule({"check": "equals", "value": "ok"})
CAUSES = {
    "value": (0.37, lambda row: row["index"] == "kb-b", "index = 'kb-b'"),
    "customer": (0.7, lambda row: row["customer"] == "c217", "customer = 'c217'"),
    "pair": (0.89, lambda row: row["index"] == "kb-b" and row["meta"]["sdk"] == "4.2", "meta->>'sdk' = '4.2'"),
    "top_tenth": (0.25, lambda row: row["input_tokens"] >= 2080, "input_tokens >= 2"),
    "hour": (0.3, lambda row: "T14:" in row["timestamp"], ") = 14"),
}


def night(seed, rows=20_000):
    """Sixteen columns that have no bearing on anything."""
    random, midnight = Random(seed), datetime(2026, 3, seed, tzinfo=UTC)
    return [
        {
            "id": f"{seed}-{number}",
            "timestamp": (midnight + timedelta(days=number / rows)).isoformat(),
            "index": f"kb-{random.choice('abcdefgh')}",
            "customer": f"c{random.randrange(400)}",
            "meta": {"sdk": random.choice(["3.9", "4.0", "4.1", "4.1", "4.1", "4.2"]), "app": {"beta": number % 2}},
            "input_tokens": int(random.lognormvariate(7, 0.5)),
            "temperature": random.random(),
            "retries": random.randrange(6),
            "tier": random.choice([None, "free", "pro"]),
            "streamed": random.random() < 0.5,
            "request": f"{random.getrandbits(64):x}",
            "note": " ".join(random.choices(["where", "is", "my", "red", "parcel"], k=9)),
            **{name: f"{name}-{random.randrange(3)}" for name in ("model", "locale", "region", "channel")},
        }
        for number in range(rows)
    ]


def scored(records, chances, seed=0, suite=None, **options):
    """`chances` has, for each rule, a function that gives a row's chance of failing it."""
    random = Random(seed)
    rules = [{"name": name, "check": "equals", "field": name, "value": True} for name in chances]
    rows = [
        {**row, "reply": json.dumps({name: random.random() >= chance(row) for name, chance in chances.items()})}
        for row in records
    ]
    return run_records({"rules": rules, **(suite or {})}, rows, **options)


def planted(chance, is_hit):
    return lambda row: chance if is_hit(row) else 0.02


def assert_selects_its_rows(run, finding):
    verdict = f"rule_{finding.rule}" if finding.rule else "passed"
    counts = f"select count(*), count(*) filter (not {verdict}), count({verdict}) from results where"
    assert run.sql(f"{counts} {finding.where}").row(0)[:2] == (finding.rows, finding.failed)
    _, failed, rows = run.sql(f"{counts} ({finding.where}) is not true").row(0)
    assert finding.rest_rate == pytest.approx(failed / rows)


def wheres(explanation):
    return [finding.where for finding in explanation.findings]


def test_each_planted_cause_is_the_one_finding_of_its_rule():
    run = scored(night(2), {name: planted(chance, is_hit) for name, (chance, is_hit, _) in CAUSES.items()})
    findings = run.explain().findings
    assert sorted(finding.rule for finding in findings) == sorted(CAUSES)
    for finding in findings:
        assert CAUSES[finding.rule][2] in finding.where
        assert finding.where.count(" and ") == (finding.rule == "pair")
        assert finding.failure_rate == pytest.approx(CAUSES[finding.rule][0], rel=0.2)
        assert_selects_its_rows(run, finding)


def test_noise_is_seldom_found():
    chances = {f"r{number}": lambda _, rate=(0.005, 0.05, 0.3)[number % 3]: rate for number in range(40)}
    run = scored(night(3, 1500), chances)
    assert sum(bool(run.explain(rule).findings) for rule in chances) <= 2


def test_what_is_new_is_found_and_what_was_always_bad_is_not():
    always = planted(0.6, lambda row: row["locale"] == "locale-0" or "T03:" in row["timestamp"])
    usual = planted(0.25, lambda row: row["model"] == "model-0")
    before = scored(night(1, 4000), {"new": always, "evened": usual, "all_over": always})
    chances = {
        "new": lambda row: 0.9 if (row["locale"], row["meta"]["sdk"]) == ("locale-0", "4.2") else always(row),
        "evened": lambda row: 0.25 if row["model"] == "model-1" else usual(row),  # no worse than another model
        "all_over": lambda row: 1 - 0.9 * (1 - always(row)),
    }
    late = {**night(1, 1)[0], "id": "late"}
    run = scored([*night(2, 4000), late], chances, seed=1)
    assert "locale = 'locale-0'" in wheres(run.explain("new"))[0]
    found = {finding.rule: finding for finding in run.explain(baseline="previous").findings}
    assert {rule: finding.where for rule, finding in found.items()} == {
        "new": "meta->>'sdk' = '4.2' and locale = 'locale-0'",
        "evened": "model = 'model-1'",
    }
    assert found["new"].base_rate == pytest.approx(0.6, abs=0.1)
    assert before.explain(baseline=before).findings == []


def test_a_value_that_the_baseline_lacks_is_new_and_columns_may_change_type():
    before = [{"reply": "no" if at % 50 == 0 else "ok", "sdk": 4 + at % 2} for at in range(400)]
    now = [{"reply": "no" if at % 4 == 0 else "ok", "sdk": f"v{at % 4}", "added": at % 3} for at in range(400)]
    base = run_records(OK, before)
    [finding] = run_records(OK, now).explain(baseline=base).findings
    assert (finding.where, finding.base_rate, finding.is_new) == ("sdk = 'v0'", None, True)


def test_a_sample_finds_it_and_the_counts_are_of_all_rows(monkeypatch):
    monkeypatch.setattr(in_rows, "_SAMPLED_FAILURES", 100)
    monkeypatch.setattr(in_rows, "_SAMPLED_PASSES", 300)
    run = scored(night(2, 4000), {"r": planted(*CAUSES["value"][:2])})
    [finding] = run.explain().findings
    assert finding.where == "index = 'kb-b'"
    assert_selects_its_rows(run, finding)


def test_echoes_of_the_reply_and_the_verdict_are_never_blamed():
    random = Random(1)
    records = []
    for at in range(600):
        wrong = random.random() < 0.3
        reply = json.dumps({"label": "other" if wrong else "billing", "why": "x" * (wrong * 200 + at % 20)})
        echoes = {"finish_reason": str(wrong), "usage": {"completion_tokens": int(wrong)}, "passed": wrong}
        echoes |= {"is_correct": not wrong, "predicted": "other" if wrong else "billing", "copy": reply.upper()}
        echoes |= {"size": len(reply), "session_id": f"s{at // 40}" if wrong else "s"}
        records.append({"reply": reply, "latency_ms": random.randrange(1000), "team": at % 3, **echoes})
    suite = {
        "extract": {"got": "label"},
        "derive": {"gave_up": "got = 'other'", "slow": "latency_ms > 700"},
        "segments": ["got"],
        "rules": [
            {"name": "label", "check": "equals", "field": "label", "value": "billing"},
            {"name": "quick", "check": "range", "column": "latency_ms", "max": 800},
            {"name": "quicker", "check": "expr", "sql": "latency_ms < 500"},
        ],
    }
    run = run_records(suite, records)
    assert run.explain().findings == run.summary().findings == []


def test_the_length_of_a_reply_is_not_blamed_though_it_takes_few_values():
    replies = ["Sorry, no" if at % 7 == 0 else "{}" for at in range(200)]
    records = [{"reply": reply, "chars": len(reply), "words": len(reply.split())} for reply in replies]
    assert run_records({"rules": [{"name": "parses", "check": "json"}]}, records).explain().findings == []


def test_columns_that_say_the_same_and_blocked_rules_give_one_finding():
    records = [
        {"reply": "{" if at % 5 == 0 and at % 3 else '{"a": 1}', "kb": f"kb{at % 5}", "shard": at % 5, "when": at % 7}
        for at in range(600)
    ]
    rules = [
        {"name": "parses", "check": "json", "blocking": True},
        {"name": "a", "check": "equals", "field": "a", "value": 1},
    ]
    run = run_records({"rules": rules, "segments": ["shard", "kb"]}, records)
    for findings in (run.explain().findings, run.summary().findings):
        assert [(each.rule, each.where, each.segment) for each in findings] == [("parses", "shard = 0", "shard")]
    assert [(each.rule, each.failed) for each in run.explain("A").findings] == [("a", 80)]


def test_a_rise_with_a_number_is_one_finding_and_single_conversations_are_none():
    lengths = Random(1).sample(range(3000), 3000)
    records = [{"length": length, "chat": f"c{at // 8}"} for at, length in enumerate(lengths)]
    chances = {"ramp": lambda row: (row["length"] / 3000) ** 2, "chats": lambda row: row["chat"].endswith("7")}
    findings = scored(records, chances).explain().findings
    assert [(each.rule, each.where[:10]) for each in findings] == [("ramp", "length >= ")]


def test_repeats_of_a_few_cases_are_no_finding():
    cases = [
        {"case": at, "topic": "tax" if at < 2 else f"t{at % 4}", "reply": "no" if at in (0, 1, 9, 30) else "ok"}
        for at in range(40)
    ]
    assert wheres(run_records(OK, cases * 30).explain())[0] == "topic = 'tax'"
    run = run_records(OK | {"input": {"case": "case"}, "segments": ["topic"]}, cases * 30)
    assert run.explain().findings == run.summary().findings == []


@pytest.mark.parametrize(
    ("usual", "bad"),
    [
        ("fine", 'it\'s "$odd"\n'),
        ("fine", None),
        (1.5, 7.0),
        (True, False),
        ("7", 8),
        ({"a b": {"c/d": 1}}, {"a b": {"c/d": 2}}),
        ({"x": 1}, {"x": 1, "beta": True}),
        ('{"sdk": "4.1"}', '{"sdk": "4.2"}'),
        (["a", "b"], ["a", "b", "beta"]),
        ("2026-03-02 10:30:00", "2026-03-05T16:05:00+02:00"),
    ],
)
def test_where_selects_just_the_rows_of_any_kind_of_value(usual, bad, cli):
    records = [
        {"reply": "ok" if at % 4 else "no", "order by": usual if at % 4 else bad, "on": at % 7 > 0} for at in range(90)
    ]
    path = write_jsonl("log.jsonl", records)
    path.write_text(path.read_text() + "{broken\n")
    run = evalbatch.run(one_rule({"check": "equals", "value": "ok", "when": '"on"'}), path)
    [finding] = [finding for finding in run.explain().findings if finding.rule]
    assert finding.rows == finding.failed == 19
    assert_selects_its_rows(run, finding)
    assert run.explain().not_searched == ["The search leaves out 1 unreadable row."]
    suggested = shlex.split(cli("explain").out.splitlines()[1])
    assert "19 of 19 failing rows" in cli(*suggested[1:]).out


def test_typed_columns_are_searched():
    rows = pl.int_range(600, eager=True)
    start = datetime(2026, 3, 2, tzinfo=UTC)
    frame = pl.DataFrame({"created": [start + timedelta(minutes=10 * at) for at in rows], "n": rows % 10})
    frame = frame.select("created", meta=pl.struct("n"), blob=pl.lit(b"\xff"), at_ms=pl.col("created").dt.epoch("ms"))
    late, seventh = frame["created"] >= start + timedelta(hours=80), rows % 10 == 7
    for hit, where in ((late, "created >= '2026-03-05 08:00'"), (seventh, "to_json(meta)->>'n' = '7'")):
        run = evalbatch.run(OK, frame.with_columns(reply=hit.replace_strict({True: "no", False: "ok"})))
        assert wheres(run.explain()) == [where]


@pytest.mark.parametrize(("usual", "bad"), [("False", "True"), ("2.25", "1.50"), ("010", "007"), ("x", "")])
def test_where_selects_the_rows_of_a_csv_file(usual, bad):
    Path("log.csv").write_text("reply,kind\n" + f"no,{bad}\nok,{usual}\nok,{usual}\n" * 20)
    run = evalbatch.run(OK | {"segments": ["kind"]}, "log.csv")
    for [finding] in (run.explain().findings, run.summary().findings):
        assert_selects_its_rows(run, finding)
        assert run.failures(where=finding.where).height == 20


def test_personal_data_is_masked_and_selected_by_its_hash(cli):
    users = [f"user{at % 6}@example.org" for at in range(300)]
    said = ["Write to anna.berg@example.org for help." if at % 9 == 1 else "Done." for at in range(300)]
    suite = one_rule({"check": "forbids", "phrases": ["no"]}, segments=["user"], gates=[{"min_pass_rate": 1}])
    base = run_records(suite, [{"user": user, "reply": "Done."} for user in users])
    run = run_records(
        suite, [{"user": user, "reply": "no" if "2" in user else text} for user, text in zip(users, said, strict=True)]
    )
    explanation = run.explain(baseline=base)
    assert_selects_its_rows(run, explanation.findings[0])
    assert "Write to [email hidden] for help." in [each.phrase for each in explanation.phrases]
    evalbatch.report(run, out="report.html")
    printed = [cli("explain", "--baseline", base.path, *form).out for form in ([], ["--json"])]
    assert "example.org" not in "".join([*printed, cli("summary", "--json").out, Path("report.html").read_text()])
    assert "user = 'user2@example.org'" in cli("explain", "--no-mask").out


@pytest.mark.parametrize(
    "fallback", ["I'm sorry, I cannot find that in the knowledge base.", "抱歉，我无法回答这个问题。"]
)
def test_a_new_wording_that_breaks_no_rule_is_found(fallback):
    words = ["I", "cannot", "find", "the", "parcel", "that", "is", "in", "your", "base", "order"]

    def replies(seed, share):
        random = Random(seed)
        texts = (fallback if random.random() < share else " ".join(random.choices(words, k=20)) for _ in range(1500))
        return [
            {"reply": json.dumps({"text": f"Hello. {text}", "on": f"day {seed}"}, ensure_ascii=False)} for text in texts
        ]

    base, quiet, run = (
        run_records(one_rule({"check": "json"}), replies(*each)) for each in ((1, 0), (2, 0), (3, 0.06))
    )
    [phrase] = run.explain(baseline=base).phrases
    assert (phrase.phrase, phrase.base_share) == (fallback, 0)
    assert (
        phrase.share == run.results.select(pl.col("reply").str.contains(fallback, literal=True).mean()).collect().item()
    )
    assert quiet.explain(baseline=base).phrases == []


@pytest.mark.parametrize(
    ("store", "found", "said"),
    [
        ("failures", ["kb = 'kb0'"], ["shown", "Phrases were not searched"]),
        ("verdicts", ["team = 0"], ["Others were not searched"]),
        ("counts", ["team = '0'"], ["Only single values of the segments"]),
    ],
)
def test_a_lower_level_is_searched_as_far_as_it_goes(store, found, said):
    suite = OK | {"store": store, "segments": ["team"], "show": ["shown"], "gates": [{"min_pass_rate": 1}]}
    records = [{"kb": f"kb{at % 4}", "team": at % 2, "shown": "x"} for at in range(400)]
    base = run_records(suite, [{**row, "reply": "ok"} for row in records])
    run = run_records(suite, [{**row, "reply": "no" if row["kb"] == "kb0" else "ok"} for row in records])
    explanation = run.explain(baseline=base)
    assert wheres(explanation) == found == [run.summary().gate_findings[0].where]
    assert all(words in " ".join(explanation.not_searched) for words in said)


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("stored/**/run.json")), ids=lambda path: path.parent.name)
def test_runs_of_every_format_are_searched(folder):
    run = evalbatch.open_run(folder.parent)
    assert run.explain(baseline=run).findings == []
    assert run.explain().failed == run.summary().failed


def test_a_column_that_the_baseline_dropped_is_not_taken_for_new():
    records = [{"kb": at % 4, "reply": "ok" if at % 4 else "no"} for at in range(200)]
    base = run_records(OK | {"store": "verdicts"}, records)
    explanation = run_records(OK, records).explain(baseline=base)
    assert explanation.findings == []
    assert f"{base.path} is stored at the level `verdicts`" in explanation.not_searched[0]


def test_only_a_failed_gate_pays_for_all_columns(cli):
    write_jsonl("log.jsonl", [{"reply": "ok" if at % 10 else "no", "kb": at % 10, "team": at % 2} for at in range(300)])
    for limit, where in ((0.5, "team = 0"), (0.95, "kb = 0")):
        write_suite("suite.yaml", **OK, segments=["team"], gates=[{"min_pass_rate": limit}])
        printed = cli("run", "suite.yaml", "log.jsonl").out
        assert printed.count(" fails ") == 1
        assert f"where {where} (30 of" in printed
    evalbatch.report(out="report.html")
    assert "where kb = 0 (30 of" in Path("report.html").read_text()
    evalbatch.report(out="report.html", text=False)
    assert "kb = 0" not in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("replies", "said"),
    [(["ok"], "No row fails"), (["no"], "Nothing found"), (["ok", "no"], "Nothing found. In team")],
)
def test_it_says_when_it_finds_nothing(cli, replies, said):
    run_records(OK, [{"reply": reply, "team": at % 3} for at, reply in enumerate(replies * 30)])
    assert said in cli("explain").out
    assert json.loads(cli("explain", "--json").out)["findings"] == []
