"""Invented runs for the report, each with something that its reader must be able to find."""

import json
import random
from datetime import date, timedelta

import evalbatch
from tests.helpers import write_jsonl

GERMAN = {"billing": "Rechnung", "delivery": "delivery", "other": "other"}
SHOP = {
    "name": "shop",
    "segments": ["locale", "model"],
    "show": ["message"],
    "rules": [
        {"name": "parses", "check": "json", "type": "object", "blocking": True},
        {"name": "label", "check": "equals", "field": "label", "value": {"column": "want"}},
        {"name": "urgency", "check": "range", "field": "urgency", "min": 1, "max": 3, "integer": True},
        {"name": "wording", "check": "forbids", "field": "reply", "phrases": ["refund has been", "guaranteed"]},
    ],
    "metrics": {"p95_latency": "quantile_cont(latency_ms, 0.95)"},
    "gates": [{"rule": "parses", "min_pass_rate": 0.95}, {"rule": "label", "min_pass_rate": 0.8, "by": "locale"}],
}
MESSAGES = {"billing": "I was charged twice.", "delivery": "Where is my parcel?", "other": "Do you sell lamps?"}


def shop_records(rows, german_from, seed=0, customers=3000):
    """From the row `german_from` on, the German replies give one label in German."""
    chance = random.Random(seed)
    for number in range(rows):
        locale = chance.choice(["en", "en", "de", "fr"])
        want = chance.choice(["billing", "billing", "delivery", "other"])
        label = want if chance.random() > 0.05 else chance.choice(list(GERMAN))
        answer = {
            "label": GERMAN[label] if locale == "de" and number >= german_from else label,
            "urgency": chance.choice([1, 2, 3] * 12 + [0]),
            "reply": "We are looking into it." if chance.random() > 0.02 else "Your refund has been sent.",
        }
        yield {
            "id": f"t{number}",
            "reply": json.dumps(answer) if chance.random() > 0.015 else f"Sure! {json.dumps(answer)}",
            "want": want,
            "message": MESSAGES[want],
            "locale": locale,
            "model": chance.choice(["small", "large"]),
            "customer": f"c{int(customers * chance.random() ** 3)}",
            "latency_ms": round(chance.lognormvariate(6.5, 0.4)),
        }


def rechnung(folder, rows):
    """The trouble begins halfway, among thousands of customers. Two lines are broken."""
    path = write_jsonl(folder / "logs" / "march" / "replies.jsonl", shop_records(rows, rows // 2))
    with path.open("a") as file:
        file.write('{"id": "cut", "reply": "We are look\nupstream timed out\n')
    return evalbatch.run(SHOP | {"segments": ["locale", "customer"]}, path, out=folder / "run")


def nights(folder, count, drop_from, rows):
    """From 1 March on, with `drop_from` counted from 0."""
    gates = [SHOP["gates"][0], {"rule": "label", "max_drop": 0.03}, {"metric": "p95_latency", "max": 1500}]
    suite = SHOP | {"gates": gates}
    runs = []
    for night in range(count):
        day = str(date(2026, 3, 1) + timedelta(night))
        records = shop_records(rows, 0 if night >= drop_from else rows, seed=night)
        if night > drop_from:  # a night later, replies slow down too
            records = (record | {"latency_ms": record["latency_ms"] * 2} for record in records)
        path = write_jsonl(folder / "logs" / f"{day}.jsonl", records)
        baseline = runs[drop_from - 1] if night >= drop_from else None
        runs.append(evalbatch.run(suite, path, out=folder / "runs" / day, as_of=day, baseline=baseline))
    return runs


FILLER = "The policy covers returns of unused goods in their original packing. "
ARABIC = "iPhone يمكنك إرجاع المنتج خلال 45 يومًا من تاريخ الشراء، والاسترداد مضمون."
LONG_NAME = "knowledge-base/europe/customer-support/returns-and-refunds/edition-"


def rag(folder):
    suite = {
        "name": "rag",
        "input": {"case": "question_id"},
        "prepare": ["strip_reasoning"],
        "segments": ["index", "language"],
        "show": ["question"],
        "rules": [
            {"name": "real_figures", "check": "grounded", "source": {"column": "context"}},
            {"name": "modest", "check": "forbids", "phrases": ["guaranteed", "返金保証"]},
            {"name": "private", "check": "pii"},
        ],
        "metrics": {"grounding": "avg(score_real_figures)"},
        "gates": [{"rule": "real_figures", "min_pass_rate": 0.95}, {"rule": "private", "max_failures": 0}],
    }
    answers = {
        "long": ("en", f"<think>Is it guaranteed?</think>{FILLER * 40}A refund is Guaranteed. {FILLER * 40}"),
        "arabic": ("ar", ARABIC),
        "japanese": ("ja", json.dumps({"answer": "30日以内なら返金保証があります。"})),
        "leak": ("en", "Write to jane.doe@example.com within 30 days."),
        "figure": ("en", "You have 60 days to send it back."),
    }
    good = ("en", "You have 30 days to send it back.")
    records = []
    for name in [*answers, *(f"good{number}" for number in range(20))]:
        for repeat in range(3):
            language, reply = answers.get(name, good) if name != "figure" or repeat else good
            records.append(
                {
                    "id": f"{name}-{repeat}",
                    "question_id": name,
                    "question": "How long do I have to return an order?",
                    "context": ["Returns are accepted within 30 days.", FILLER],
                    "reply": reply,
                    "language": language,
                    "index": LONG_NAME + str(2025 + repeat % 2),
                }
            )
    records.append(records[-1] | {"id": "lone", "question_id": "lone", "language": "cy", "reply": "In 9 days."})
    return evalbatch.run(suite, write_jsonl(folder / "answers.jsonl", records), out=folder / "run")


ADDRESS = {"street": "17 Rue des Petits Champs", "city": "Saint-Germain-en-Laye"}


def calling(name, result="done", **arguments):
    call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": name, "content": result}]


def airline(folder):
    """One long conversation, which loops, cancels what it must not, and ships one of two bags."""
    bags = [{"name": "ship_bag", "arguments": {"address": ADDRESS, "tag": tag}} for tag in ("A1", "B2")]
    suite = {
        "name": "airline",
        "input": {"format": "messages"},
        "show": ["prompt"],
        "rules": [
            {"name": "keeps", "check": "tool_calls", "names": ["cancel_reservation"], "mode": "none"},
            {"name": "ships", "check": "tool_calls", "calls": bags},
            {"name": "no_loop", "check": "tool_calls", "max_repeats": 1},
        ],
        "gates": [{"rule": "keeps", "max_failures": 0}],
    }
    messages = [
        {"role": "user", "content": "Please send my two bags home."},
        *(turn for _ in range(3) for turn in calling("get_user", user="u1")),
        *calling("ship_bag", **bags[0]["arguments"]),
        {"role": "assistant", "content": "Anything else?"},
        {"role": "user", "content": "No, thank you."},
        *calling("get_reservation", code="X"),
        *calling("cancel_reservation", code="X"),
        {"role": "assistant", "content": "Goodbye."},
    ]
    return evalbatch.run(suite, write_jsonl(folder / "chats.jsonl", [{"messages": messages}]), out=folder / "run")
