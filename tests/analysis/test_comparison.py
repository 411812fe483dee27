import json
import random
from itertools import pairwise

import pytest

import evalbatch
from evalbatch.render.comparison_wording import findings
from tests.helpers import one_rule, run_records

RULE = {"check": "equals", "value": "y"}
SUITE = one_rule(RULE, segments=["env", "model", "locale"])


def night(seed, chance, german=0.25):
    rng = random.Random(seed)
    rows = [
        {
            "id": f"{seed}-{n}",
            "env": "prod" if rng.random() < 0.95 else "test",
            "model": rng.choice(["s", "m", "l"]),
            "locale": "de" if rng.random() < german else rng.choice(["en", "fr"]),
        }
        for n in range(6000)
    ]
    return run_records(SUITE, [row | {"reply": "ny"[rng.random() < chance(row)]} for row in rows]).path


@pytest.mark.parametrize(("segment", "value"), [("locale", "de"), ("model", "s"), ("env", "test"), ("env", "prod")])
def test_a_planted_drop_is_named_first(segment, value, cli):
    base, new = night(1, lambda _: 0.9), night(2, lambda row: 0.7 if row[segment] == value else 0.9)
    assert cli("compare", base, new).out.startswith(f"Worse in {segment} = {value}: r fell")
    [rule] = json.loads(cli("compare", base, new, "--json").out)["rules"]
    assert (rule["regressed"], rule["fixed"], rule["traffic_mix"]) == (None, None, None)


def test_a_change_of_mix_is_named_as_such(cli):
    def chance(row):
        return 0.6 if row["locale"] == "de" else 0.95

    assert cli("compare", night(1, chance), night(2, chance, german=0.6)).out.startswith(
        "Only the traffic mix changed: r fell"
    )


def test_noise_is_seldom_called_a_change():
    nights = [night(seed, lambda row: 0.6 if row["locale"] == "de" else 0.95) for seed in range(11)]
    assert sum(findings(evalbatch.compare(*pair)) == ["No change is more than noise"] for pair in pairwise(nights)) >= 7


def test_shared_cases_are_paired():
    base = run_records(one_rule(RULE), [{"id": n, "reply": "ny"[n >= 2]} for n in range(100)])
    new = run_records(one_rule(RULE), [{"id": n, "reply": "ny"[n < 88]} for n in reversed(range(100))])
    [rule] = evalbatch.compare(base, new).rules
    assert (rule.base_rate, rule.new_rate, rule.regressed, rule.fixed, round(rule.p_value, 5)) == (
        0.98,
        0.88,
        12,
        2,
        0.01294,
    )
    assert rule.fixed_cases == ["0", "1"]


def test_line_numbers_are_not_shared_cases():
    base, new = (run_records(one_rule(RULE), [{"reply": reply}] * count) for reply, count in (("y", 9), ("n", 10)))
    assert not evalbatch.compare(base, new).paired


def test_rules_added_removed_and_redefined(cli):
    def run(**rules):
        return run_records(
            {"rules": [{"name": name, **rule} for name, rule in rules.items()]}, [{"id": 1, "reply": "y"}]
        ).path

    base, new = (
        run(same=RULE, gone=RULE, other=RULE),
        run(same=RULE | {"description": "x"}, other=RULE | {"trim": True}, fresh=RULE),
    )
    assert {rule.name: rule.definition for rule in evalbatch.compare(base, new).rules} == {
        "same": "same",
        "other": "redefined",
        "fresh": "added",
        "gone": "removed",
    }
    assert "The rule other was redefined" in cli("compare", base, new).out


@pytest.mark.parametrize(("good", "bad", "odd"), [("en", "de", 7), (0, 1, 0.5), (0.0, 1.0, "x")])
@pytest.mark.parametrize("case", [None, "id"])
def test_one_odd_value_renames_no_segment(good, bad, odd, case):
    suite = one_rule(RULE, segments=["m"], input={"case": case})
    rows = [{"id": n, "m": [good, bad][n % 2], "reply": "y"} for n in range(400)]
    worse = [row | {"reply": "yn"[row["id"] % 4 == 1]} for row in rows] + [{"id": 400, "m": odd, "reply": "y"}]
    comparison = evalbatch.compare(run_records(suite, rows), run_records(suite, worse))
    assert findings(comparison)[0].startswith(f"Worse in m = {'de' if bad == 'de' else 1}: r fell from 100.0% of 200")


def test_a_rule_renamed_only_in_case_is_the_same_rule():
    base, new = (
        run_records({"rules": [{"name": name, **RULE}]}, [{"id": n, "reply": reply} for n in range(20)])
        for name, reply in (("ok", "y"), ("OK", "n"))
    )
    [rule] = evalbatch.compare(base, new).rules
    assert (rule.name, rule.verdict, rule.regressed, rule.definition) == ("OK", "worse", 20, "same")


def test_the_verdict_goes_the_way_of_the_printed_rates():
    def run(small, large):
        cases = {f"small{n}": small for n in range(30)} | {f"large{n}": large for n in range(3)}
        rows = [{"c": case, "reply": reply} for case, replies in cases.items() for reply in replies]
        return run_records(one_rule(RULE, input={"case": "c"}), rows)

    overall = evalbatch.compare(run("yy", "yn" * 50), run("yn", "y" * 100)).overall
    assert (overall.regressed, overall.fixed, overall.difference > 0) == (30, 3, True)
    assert overall.verdict != "worse"


def test_the_worse_lines_allow_for_the_number_of_rules():
    def verdict(other_rules):
        rules = [{"name": f"other{n}", "check": "length", "max": 9} for n in range(other_rules)]
        suite = {"rules": [{"name": "r", **RULE}, *rules]}
        runs = (run_records(suite, [{"id": n, "reply": "ny"[n >= fails]} for n in range(50)]) for fails in (0, 6))
        return evalbatch.compare(*runs).rules[0].verdict

    assert (verdict(0), verdict(5)) == ("worse", "noise")


def test_two_values_inside_one_run(cli):
    rows = [
        {"id": n, "model": model, "team": n % 2, "ms": fails, "reply": "ny"[n >= fails]}
        for model, fails in (("a", 2), ("b", 14), ("c", 100))
        for n in range(100)
    ]
    suite = one_rule(RULE, segments=["team"], metrics={"time": "avg(ms)"})
    run = run_records(suite, rows)
    inside = evalbatch.compare(run, by="model", base="a", new="b")
    apart = evalbatch.compare(run_records(suite, rows[:100]), run_records(suite, rows[100:200]))
    assert inside.to_dict() == apart.to_dict() | {"base": "model = a", "new": "model = b"}
    assert (inside.overall.regressed, inside.metrics[0].difference) == (12, 12)
    assert evalbatch.compare(run, by="ms", base=2, new=14.0).overall == inside.overall
    assert "Worse: r fell from 98.0%" in cli("compare", run.path, "--by", "model", "--base", "a", "--new", "b").out
    assert "No row has 'x'" in cli("compare", run.path, "--by", "model", "--base", "a", "--new", "x").err
    assert cli("compare", run.path).code == cli("compare", run.path, "--by", "model").code == 2


@pytest.mark.parametrize(
    ("values", "typed"),
    [((0.0, 0.7), ("0.0", "0.70")), ((False, True), ("False", "True")), (("1.10", "1.1"), ("1.10", "1.1"))],
)
def test_values_are_found_as_people_type_them(values, typed):
    records = [{"reply": reply, "setting": value} for reply, value in zip("yn", values, strict=True)]
    run = run_records(one_rule({"check": "equals", "value": "y"}), records)
    overall = evalbatch.compare(run, by="setting", base=typed[0], new=typed[1]).overall
    assert (overall.base_rate, overall.new_rate) == (1, 0)
