"""The rules of a draft. They look for faults that need no expected answer, and set no limit from the sample."""

import json
import re
from collections import Counter
from typing import Any

import polars as pl

from evalbatch.drafting.columns import ChosenColumns
from evalbatch.drafting.trial import Trial
from evalbatch.errors import EvalbatchError
from evalbatch.runner.frames import score
from evalbatch.text.personal import personal_spans
from evalbatch.text.prepare import extract_json, strip_reasoning, unwrap_fence
from evalbatch.values import exact
from evalbatch.values.paths import path_step

Rule = dict[str, Any]

_TYPE_NAMES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}
_BLANK = "coalesce(trim(reply), '') = ''"
_NO_TURN_HAS_TEXT = "array_length(list_filter(messages, lambda t: t.role = 'assistant' and trim(t.text) != '')) = 0"
_LABEL = re.compile(r"[^\W\d][\w-]{0,29}")
_OF_A_PERSON = re.compile(r"(?i)name|user|customer|author|address|city|password|token|secret")


def rule_lines(trial: Trial, columns: ChosenColumns, log_format: str) -> list[str]:
    """The blocks `prepare`, `derive` and `rules`."""
    steps, documents = _as_json(trial.replies)
    is_conversation, has_calls = log_format == "messages", bool(trial.field("tool_calls").present)
    derived = {}
    if log_format != "table":
        derived["only_calls"] = f"outcome = 'tool_call' and {_BLANK}"
    elif has_calls or trial.field("finish_reason").values or "finish_reason" in columns.lifted:
        derived["only_calls"] = _BLANK  # `finished` fails a blank row that has no call
    on_reply = on_turns = {"when": "not only_calls"} if derived else {}
    if is_conversation:
        derived["never_speaks"] = f"only_calls and {_NO_TURN_HAS_TEXT}"
        on_turns = {"when": "not never_speaks", "every_turn": "assistant"}

    rules: list[Rule] = [{"name": "finished", "check": "finished"}]
    ideas: list[Rule] = [{"name": "no_promise", "check": "forbids", "phrases": ["guaranteed"], **on_turns}]
    if not documents or is_conversation or has_calls:
        rules += [
            # An agent often declines one wish on its way to a good answer.
            {"name": "no_refusal", "check": "refusal", **on_reply},
            {"name": "no_repetition", "check": "repetition", **on_turns},
            {"name": "no_leak", "check": "leak", **_system_prompt(trial), **on_turns},
            {"name": "no_personal_data", "check": "pii", **on_turns},
        ]
    if documents:
        # What a model says as it calls a tool is not its answer.
        on_answers = {"when": "outcome != 'tool_call'"} if log_format != "table" and has_calls else on_reply
        of_form, of_values = _json_rules(documents, trial)
        rules += [rule | on_answers for rule in of_form]
        ideas += [rule | on_answers for rule in of_values]
    elif columns.prompt and columns.prompt[1].has_words:  # a code has no language
        name, prompts = columns.prompt
        language = {"name": "same_language", "check": "language", "like": {"column": name}, "optional": True}
        applies = _answers_in_kind(trial.replies, prompts.values)
        (rules if applies else ideas).append(language | on_reply)
    if is_conversation:
        ideas.append({"name": "answered", "check": "equals", "column": "last_role", "value": "assistant"})
        ideas.append({"name": "real_figures", "check": "grounded", "source": "conversation", **on_turns})
    if has_calls:
        ideas.append({"name": "no_loop", "check": "tool_calls", "max_repeats": 2})
        ideas.append({"name": "no_failed_call", "check": "tool_calls", "max_failed": 0})
    return [
        *([f"prepare: {as_yaml(steps)}  # applied to each reply before the rules"] if steps else []),
        *(["derive:  # so that the rules on text pass over a row that only calls a tool"] if derived else []),
        *(f"  {name}: {as_yaml(sql)}" for name, sql in derived.items()),
        "rules:",
        *(f"  - {as_yaml(rule)}" for rule in rules),
        *(f"  # - {as_yaml(idea)}" for idea in ideas),
    ]


def _system_prompt(trial: Trial) -> Rule:
    columns = [
        each.path for each in map(trial.field, ("system", "system_prompt")) if each.has_words and all(each.values)
    ]
    if trial.has_system_turns:
        return {"source": "system"}
    return {"source": {"column": columns[0]}} if columns else {}


def _answers_in_kind(replies: pl.Series, prompts: list[Any]) -> bool:
    """Whether the replies keep to their prompts' language, as a translator's or a coder's do not."""
    frame = pl.DataFrame({"reply": replies, "prompt": list(map(str, prompts))}).drop_nulls().head(200)
    try:
        passed = score(frame, {"rules": [{"name": "r", "check": "language", "like": {"column": "prompt"}}]})["rule_r"]
    except EvalbatchError:  # the check needs an extra
        return False
    failed = (~passed).sum()
    return bool(failed <= max(2, len(passed) / 50) and passed.sum() > 4 * failed)


def _as_json(replies: pl.Series) -> tuple[list[str], list[Any]]:
    """The `prepare` steps, and each reply parsed if most are JSON."""
    steps = ["strip_reasoning"] if replies.str.contains(r"^\s*<think>").any() else []
    texts = strip_reasoning(replies)
    for more in ([], [unwrap_fence], [extract_json]):
        prepared = more[0](texts) if more else texts
        parsed = [exact.parse_or(text, None) if re.match(r"\s*[\[{]", text or "") else None for text in prepared]
        if sum(isinstance(each, dict) or (bool(each) and not more) for each in parsed) * 2 > texts.count():
            return [*steps, *(step.__name__ for step in more)], parsed
    return steps, []


def _json_rules(documents: list[Any], trial: Trial) -> tuple[list[Rule], list[Rule]]:
    """Rules for the form that most replies have, and ideas for rules on their values."""
    objects = [each for each in documents if isinstance(each, dict)]
    usual = "object" if len(objects) >= sum(isinstance(each, list) for each in documents) else "array"
    rules: list[Rule] = [{"name": "parses", "check": "json", "type": usual, "blocking": True}]
    ideas: list[Rule] = []
    for key, count in Counter(key for each in objects for key in each).most_common(20) if usual == "object" else ():
        values = [each.get(key) if isinstance(each, dict) else None for each in documents]
        seen = [value for value in values if value is not None]
        if count * 2 <= len(objects) or not seen or personal_spans(key):
            continue
        name, field = re.sub(r"\W+", "_", key).strip("_").lower() or "field", path_step(key).lstrip(".")
        while name == "finished" or any(rule["name"] == name for rule in rules):
            name += "_"
        [(kind, _)] = Counter(_TYPE_NAMES.get(type(value), "number") for value in seen).most_common(1)
        rules.append({"name": name, "check": "json", "field": field, "type": kind})
        labels = sorted({value for value in seen if isinstance(value, str)})
        # Only plain labels are copied, since a draft gets committed.
        are_labels = all(_LABEL.fullmatch(each) and not personal_spans(each) for each in labels)
        if column := _expected_column(values, trial):
            ideas.append({"name": f"{name}_is_right", "check": "equals", "field": field, "value": {"column": column}})
        elif (
            kind == "string" and len(labels) <= min(10, len(seen) // 2) and are_labels and not _OF_A_PERSON.search(key)
        ):
            ideas.append({"name": f"{name}_is_known", "check": "one_of", "field": field, "values": labels})
    return rules, ideas


def _expected_column(values: list[Any], trial: Trial) -> str | None:
    for field in trial.fields:
        agreeing = sum(own == value is not None for own, value in zip(field.values, values, strict=True))
        if agreeing * 2 > trial.replies.count() and re.fullmatch(r"\w+", field.path):
            return field.path
    return None


def as_yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{as_yaml(key)}: {as_yaml(item)}' for key, item in value.items())}}}"
    is_plain = isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|null)$)(?:[^\W\d]|/|\.\./)[\w./=-]*", value)
    return value if is_plain else json.dumps(value, ensure_ascii=not str(value).isprintable())
