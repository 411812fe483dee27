"""Rules whose verdict says nothing: they compare a value with itself, or take a provider's whole body for the reply."""

import re
from typing import Any

import polars as pl

from evalbatch.checks.base.check import Check, Target
from evalbatch.errors import SuiteError
from evalbatch.scoring.names import ColumnNames
from evalbatch.suite import Suite
from evalbatch.values import exact
from evalbatch.values.paths import Path, parse_path
from evalbatch.values.series import all_rows


def self_comparison(names: ColumnNames) -> SuiteError | None:
    for rule in names.suite.rules:
        for check, target in rule.leaves():
            for option, (column, _) in check.per_row().items():
                if _holds_what_is_checked(names, column.name, check, target, option):
                    return SuiteError(
                        f"The rule '{rule.name}' takes `{option}` from the column '{column.name}', which holds the very"
                        " value that it checks. Name another column; `input.columns` lifts one out of a nested record."
                    )
    return None


def _holds_what_is_checked(names: ColumnNames, column: str, check: Check, target: Target, option: str) -> bool:
    if target.in_turns or not check.is_code:
        return False
    # A field is always found in its own whole, but it may well be compared with that whole in other ways.
    field = parse_path(target.field) if target.field else ()
    for own in _places(names, target.column or "reply"):
        for given in _places(names, column):
            checked, rest = (*own, *field), own[len(given) :]
            # Of a list of turns, a check reads only those before the reply.
            is_transcript = len(rest) > 1 and isinstance(rest[0], int)
            if checked == given or (option == "source" and checked[: len(given)] == given and not is_transcript):
                return True
    return False


def _places(names: ColumnNames, column: str) -> list[Path]:
    """Where in a record a column's value may come from, whatever names it has been given."""
    suite, source = names.suite, names.resolve(column)
    if source == ("core", "reply"):
        return [("input", *parse_path(path)) for path in suite.input.reply_paths]
    if source.origin == "input":
        return [("input", *parse_path(path)) for path in suite.input.columns.get(source.name, [source.name])]
    if source.origin == "extract":
        return [(*place, *parse_path(suite.extract[source.name])) for place in _places(names, "reply")]
    if source.origin == "derive" and (copied := str(suite.derive[source.name]).strip()).isidentifier():
        return _places(names, copied)
    return [tuple(source)]


WHOLE_BODY = "the reply is a provider's whole response, and not the text in it"
_MAY_BE_STRUCTURED = r"^\s*(?:[{\[]|data: \{|\w+\()"
_SIGN_OF_A_BODY = (
    r"""finish_reason|response_metadata|\brole["']?\s*[:=]\s*["'](?:assistant|model)["']"""
    r"""|"(?:choices|candidates)":\s*\[\s*\{\s*"(?:message|content)"|"(?:output_)?text",\s*"text":"""
    r'|"done":\s*true|"text_completion"'
)
# As Python prints a body or an SDK's object, and as a server streams one.
_PRINTED_BODY = re.compile(
    r"\s*(?:(?:ChatCompletion\w*|ModelResponse|Message|Response|AIMessage|GenerateContentResponse)\(\s*\w+="
    r"|\{'\w+': .*'(?:choices|candidates|content)': |data: \{)",
    re.DOTALL,
)
_LEAD_TO_THE_MESSAGE = ("response", "result", "body", "output", "choices", "candidates", "message", "content")


def checks_whole_replies(suite: Suite) -> bool:
    """A rule with a `field` says itself where in a body to look, and a log format has already looked."""
    leaves = (leaf for rule in suite.rules for leaf in rule.leaves())
    return suite.input.format == "table" and any(
        check.reads_reply(target) and not target.field for check, target in leaves
    )


def whole_bodies(replies: pl.Series) -> pl.Series:
    """The places of the replies that are a provider's response, or a message of one."""
    places = all_rows(len(replies))
    for pattern in (_SIGN_OF_A_BODY, _MAY_BE_STRUCTURED):  # the first leaves few
        found = replies.str.contains(pattern).fill_null(False)
        places, replies = places.filter(found), replies.filter(found)
    are_bodies = [bool(_PRINTED_BODY.match(text)) or _is_body(exact.parse_or(text, None)) for text in replies]
    return places.filter(pl.Series(are_bodies, dtype=pl.Boolean))


def _is_body(value: Any) -> bool:
    match value:
        case {"role": "assistant" | "model"}:
            return bool(value.keys() & {"content", "parts", "tool_calls"})
        case (
            {"choices": [{"finish_reason": _} | {"message": {"content": _}}, *_]}
            | {"candidates": [{"content": {"parts": _}}, *_]}
            | {"response_metadata": _, "content": _}
            | {"object": "text_completion", "choices": _}
            | {"model": _, "response": str(), "done": True}
            | {"generation_id": _, "text": _, "finish_reason": _}
        ):
            return True
        case dict():
            return any(_is_body(value.get(key)) for key in _LEAD_TO_THE_MESSAGE)
        case [{"role": "user" | "system"}, *_]:
            return False  # a model may be asked to write a dialogue
        case [*_, {"type": "text" | "output_text", "text": str()}] | [{"type": "text", "text": str()}, *_]:
            return True
        case list():
            return any(map(_is_body, value))
    return False


def body_for_a_reply(suite: Suite) -> SuiteError:
    path = suite.input.reply_paths[0]
    return SuiteError(
        f"'{path}' holds a provider's whole response, so the rules would check its JSON and not what the model said."
        f" Set `input.format: bodies` and leave out `input.reply`, or give the text's own path, as in"
        f" {path}.choices[0].message.content. To check the body itself, give the rule a `field`, or `column: reply`."
    )
