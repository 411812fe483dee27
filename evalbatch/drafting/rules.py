"""The rules of a draft. They ask for the replies' form, and set no limit from what the sample happens to hold."""

import json
import re
from collections import Counter
from typing import Any

import polars as pl

from evalbatch.drafting.fields import Field
from evalbatch.sources.calls.facts import CALL_ENDINGS, NORMAL_ENDINGS
from evalbatch.text.prepare import extract_json, strip_reasoning, unwrap_fence
from evalbatch.values import exact
from evalbatch.values.paths import path_step

_TYPE_NAMES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}

# A table's reply is `ok` however its call ended, so a rule has to fail one that was cut off.
FINISHED_RULE = (
    "- {name: finished, check: one_of, column: finish_reason, when: finish_reason is not null, ignore_case: true,"
    f"\n     values: [{', '.join([*NORMAL_ENDINGS, *CALL_ENDINGS])}]}}"
)


def draft_rules(replies: pl.Series, fields: list[Field]) -> tuple[list[str], list[str]]:
    """The `prepare` steps, and the lines of the rules. The fields are those of the replies' rows."""
    steps = ["strip_reasoning"] if replies.str.contains(r"^\s*<think>").any() else []
    texts = strip_reasoning(replies)

    def documents(prepared: pl.Series) -> list[Any]:
        return [exact.parse_or(text, None) if re.match(r"\s*[\[{]", text) else None for text in prepared]

    tries = {
        (): documents(texts),
        ("unwrap_fence",): documents(unwrap_fence(texts)),
        ("extract_json",): documents(extract_json(texts)),
    }
    for more, parsed in tries.items():
        if parsed and sum(isinstance(each, dict) or (bool(each) and not more) for each in parsed) * 2 > len(parsed):
            return [*steps, *more], _json_rules(parsed, {field.path: field.values for field in fields})
    return steps, [
        "- {name: has_text, check: length, unit: words, min: 1, blocking: true}",
        "# - {name: not_too_long, check: length, unit: words, max: 300}",
    ]


def suggested_rules(is_conversation: bool, has_calls: bool) -> list[str]:
    turns = ", every_turn: assistant" if is_conversation else ""
    ideas = [
        f"{{name: no_promise, check: forbids, phrases: [guaranteed, refund has been]{turns}}}",
        f"{{name: no_personal_data, check: pii{turns}}}",
    ]
    if is_conversation:
        ideas.append("{name: answered, check: equals, column: last_role, value: assistant}")
        ideas.append(f"{{name: real_figures, check: grounded, source: conversation{turns}}}")
    if is_conversation and has_calls:
        ideas.append("{name: no_loop, check: tool_calls, max_repeats: 1}")
    return [f"# - {idea}" for idea in ideas]


def _json_rules(documents: list[Any], columns: dict[str, list[Any]]) -> list[str]:
    objects = [each for each in documents if isinstance(each, dict)]
    usual = "object" if len(objects) >= sum(isinstance(each, list) for each in documents) else "array"
    rules, names = [f"- {{name: parses, check: json, type: {usual}, blocking: true}}"], {"parses"}
    for key, count in Counter(key for each in objects for key in each).most_common(20) if usual == "object" else ():
        values: list[Any] = [each.get(key) if isinstance(each, dict) else None for each in documents]
        kinds = Counter(_TYPE_NAMES.get(type(value), "number") for value in values if value is not None)
        if count * 2 <= len(objects) or not kinds:
            continue
        name, field, kind = (
            re.sub(r"\W+", "_", key).strip("_").lower() or "field",
            path_step(key).lstrip("."),
            kinds.most_common(1)[0][0],
        )
        while name in names:
            name += "_"
        names.add(name)
        rules.append(f"- {as_yaml({'name': name, 'check': 'json', 'field': field, 'type': kind})}")
        seen = [value for value in values if _TYPE_NAMES.get(type(value)) == kind]
        expected = next(
            (
                column
                for column, own in columns.items()
                if sum(a == b and a is not None for a, b in zip(own, values, strict=True)) * 2 > len(values)
            ),
            None,
        )
        if expected and re.fullmatch(r"\w+", expected):
            idea = {"name": f"{name}_is_right", "check": "equals", "field": field, "value": {"column": expected}}
        elif kind == "string" and len(set(seen)) <= min(10, len(seen) // 2) and max(map(len, seen)) <= 30:
            idea = {"name": f"{name}_is_known", "check": "one_of", "field": field, "values": sorted(set(seen))}
        else:
            continue
        rules.append(f"# - {as_yaml(idea)}")
    return rules


def as_yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{as_yaml(key)}: {as_yaml(item)}' for key, item in value.items())}}}"
    is_plain = isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|null)$)(?:[^\W\d]|/|\.\./)[\w./=-]*", value)
    return value if is_plain else json.dumps(value, ensure_ascii=not str(value).isprintable())
