"""The fields of sampled records, at any depth, and what their values are like."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from types import UnionType
from typing import Any

from evalbatch.drafting.names import Meaning, meaning_of
from evalbatch.logs.entry import reply_place
from evalbatch.logs.formats import fitting_formats
from evalbatch.logs.messages import read_messages, role_named, unwrapped
from evalbatch.logs.parsed import NotUnderstood, as_dict, as_list, as_text, dig, unquoted
from evalbatch.text.personal import personal_spans
from evalbatch.values import exact
from evalbatch.values.paths import path_step

_MAX_DEPTH = 8
_MAX_KEYS = 200
_MAX_INNER_KEYS = 30
_MAX_FIELDS = 2000
_WORDS = re.compile(r"[^\W\d]\S*\s+\S*[^\W\d]|[\u0e00-\u0eff\u2e80-\ud7ff]{2}|^\s*[\[{]")
_NUMBER_OR_ID = re.compile(r"[-+\d\s.,:%eTZ/]+|(?i:true|false)|(?=.*\d)[\w-]{16,}", re.ASCII)
# Libraries put a reply under these keys.
LIBRARY_KEYS = {"output", "generated_text", "text", "content"}
# They use these too, but so does a model that was asked for JSON.
_SHARED_KEYS = {"response", "answer", "result", "completion", "generation", "prediction"}
# An object with one of these keys is about a call, and is not what the model wrote.
_ENVELOPE_KEYS = {"status", "status_code", "statusCode", "headers", "usage", "error", "model", "role", "tokens"}
_OF_A_CALL = re.compile(
    r'(?i)"(?:(?:finish|stop)_?reason|tool_?calls|(?:input|output|prompt|completion)_?tokens)":'
    r'|^\[\s*\{[^{}]*"type":\s*"(?:text|tool|thinking|output_|stream)'
)
_DIALOGUE = re.compile(r"(?is)\s*(?:<\|im_start\|>|(?:<s>)?\[INST]|(?:human|user):.*\n\W*(?:assistant|ai|bot|agent):)")
_PRINTED = re.compile(r"""[A-Z]\w+\(\s*\w+=|content=['"\[].* \w+_\w+=""", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Field:
    path: str
    keys: tuple[str, ...]
    values: list[Any]  # one for each record
    list_path: str | None = None  # of the outermost list in which this is only the first of several

    @cached_property
    def present(self) -> list[Any]:
        return [value for value in self.values if value not in (None, "", [], {})]

    @cached_property
    def meaning(self) -> Meaning:
        return meaning_of(self.keys)

    def mostly(self, holds: Callable[[Any], object]) -> bool:
        return sum(bool(holds(value)) for value in self.present) * 2 > len(self.present)

    def mostly_of(self, kind: type | UnionType) -> bool:
        return self.mostly(lambda value: isinstance(value, kind))

    @property
    def is_filled(self) -> bool:
        return len(self.present) * 2 > len(self.values)

    @cached_property
    def is_text(self) -> bool:
        """Texts, other than numbers, times and ids."""
        return self.mostly(lambda value: isinstance(value, str) and not _NUMBER_OR_ID.fullmatch(value[:100]))

    @cached_property
    def has_words(self) -> bool:
        return self.mostly(lambda value: isinstance(value, str) and _WORDS.search(value[:200]))

    @property
    def is_prose(self) -> bool:
        """Longer than a name, and more varied than a category."""
        is_long = self.mostly(lambda value: len(str(value).encode(errors="replace")) > 15)
        return self.has_words and is_long and len(set(map(str, self.present))) > min(len(self.present) // 3, 20)

    @property
    def repeats(self) -> bool:
        return len(set(map(str, self.present))) < len(self.present)

    @cached_property
    def is_wrapped(self) -> bool:
        """Whether its values are what a program made of a response, and more than the model's words."""
        return not self.is_transcript and self.mostly(_is_wrapped)

    @cached_property
    def is_transcript(self) -> bool:
        return self.mostly(lambda value: {"system", "user", "assistant"} & set(roles_in(value)))

    def is_inside(self, other: "Field") -> bool:
        return self.path != other.path and self.is_at_or_inside(other.path)

    def is_at_or_inside(self, path: str) -> bool:
        return f"{self.path}.".startswith((f"{path}.", f"{path}["))


def roles_in(transcript: Any) -> list[str | None]:
    turns = unquoted(transcript)
    if not isinstance(turns, list):
        return []
    return [role_named(unwrapped(turn)[0]) for turn in turns if isinstance(turn, dict | list)]


def replies_in(field: Field) -> list[Any]:
    return list(map(_last_reply, field.values)) if field.is_transcript else field.values


def _last_reply(transcript: Any) -> str | None:
    try:
        turns = read_messages(as_text(transcript) or "[]")
    except NotUnderstood:
        return None
    place = reply_place(turns)
    return None if place is None else turns[place].content


def fields_of(records: list[dict[str, Any]], lists_may_grow: bool = False) -> list[Field]:
    """Each comes before those inside it. With `lists_may_grow`, a list of one counts as a list of several."""
    found = list(_members(Field("", (), records), _MAX_KEYS))
    fields = []
    for _ in range(_MAX_DEPTH):
        fields += found
        found = [inner for field in found for inner in _inside(field, lists_may_grow)][:_MAX_FIELDS]
    return fields


def _inside(field: Field, lists_may_grow: bool) -> Iterator[Field]:
    if field.is_transcript:
        return
    yield from _members(field, _MAX_INNER_KEYS)
    if lists := [value for value in field.present if isinstance(value, list)]:
        has_several = max(map(len, lists)) > 1 or (lists_may_grow and isinstance(lists[0][0], dict))
        firsts = [dig(value, 0) for value in field.values]
        yield Field(f"{field.path}[0]", field.keys, firsts, field.list_path or (field.path if has_several else None))


def _members(field: Field, most: int) -> Iterator[Field]:
    holds_envelopes = field.mostly(_as_envelope)
    objects = [(holds_envelopes and _as_envelope(value)) or as_dict(value) for value in field.values]
    for key, _ in Counter(key for each in objects for key in each).most_common(most):
        path = (field.path + path_step(key)).removeprefix(".")
        yield Field(path, (*field.keys, key), [each.get(key) for each in objects], field.list_path)


def objects_in(field: Field) -> list[dict[str, Any]]:
    """Of a field of lists."""
    return [item for value in field.present for item in as_list(value) if isinstance(item, dict)]


def rows_by_id(field: Field) -> list[dict[str, Any]]:
    """Of a field of one document: its members, if they are all alike, under names that mean nothing."""
    members = as_dict(field.values[0])
    if field.list_path or not members or share_of_ids(members) <= 0.5:
        return []
    values = Field("value", ("value",), list(members.values()))
    is_private = bool(personal_spans(next(iter(members))))  # and so must not become a path in the draft
    if all(isinstance(row, dict) for row in values.values):
        are_alike = (len(members) > 1 or is_private) and set(values.values[0]).intersection(*values.values)
        return [{"index": key, **row} for key, row in members.items()] if are_alike else []
    are_conversations = values.is_transcript and all(isinstance(each, list) for each in values.values)
    are_texts = len(members) > 1 and all(isinstance(each, str) and " " in each for each in values.values)
    is_numbered = bool(field.path and re.search(r"\d", next(iter(members))))
    is_plain_key = len(members) == 1 and not is_numbered and not is_private  # such as `history`
    rows = [{"index": key, "value": value} for key, value in members.items()]
    return rows if (are_conversations or are_texts) and not is_plain_key else []


def lists_by_id(field: Field) -> list[dict[str, Any]]:
    """Of a field of one document: the objects in its members, if those are lists under numbered keys."""
    members = {} if field.list_path else as_dict(field.values[0])
    are_lists = len(members) > 1 and all(
        isinstance(each, list) and re.search(r"[\d@]", key) for key, each in members.items()
    )
    return objects_in(Field("", (), list(members.values()))) if are_lists else []


def share_of_ids(keys: Iterable[str]) -> float:
    """How many of the keys look like the ids of rows, and not like the names of fields."""
    some = list(islice(keys, _MAX_KEYS))
    are_ids = [bool(re.search(r"[\d?]", key)) or meaning_of((key,)) is Meaning.UNKNOWN for key in some]
    return sum(are_ids) / len(some)


def _as_envelope(value: Any) -> dict[str, Any] | None:
    """The body, message or wrapper that a text spells in JSON. Any other JSON may be the reply itself."""
    if not isinstance(value, str) or not value.startswith("{"):
        return None
    parsed = as_dict(exact.parse_or(value, None))
    keys = parsed.keys()
    is_body = (
        fitting_formats(keys)
        or ("content" in keys and role_named(unwrapped(parsed)[0]))
        or dig(parsed, "choices", 0, "message")
    )
    return parsed if is_body or _wraps_a_text(parsed) else None


def _wraps_a_text(parsed: dict[str, Any]) -> bool:
    """A text that is alone, or beside the prompt or the facts of a call."""
    texts = {key: text for key, text in parsed.items() if isinstance(text, str)}
    if not any(key in LIBRARY_KEYS or (key in _SHARED_KEYS and " " in text) for key, text in texts.items()):
        return False
    is_about_a_call = any(key in ("model", "usage") or meaning_of((key,)) is Meaning.PROMPT for key in parsed)
    return len(parsed) == 1 or is_about_a_call


def _is_wrapped(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, dict) and any(key in _ENVELOPE_KEYS or _OF_A_CALL.match(f'"{key}":') for key in value)
    parsed = unquoted(value)
    if isinstance(parsed, str):
        return bool(_PRINTED.match(value) or _DIALOGUE.match(value))
    only = parsed[0] if isinstance(parsed, list) and len(parsed) == 1 else None
    is_a_list_of_one = (isinstance(only, str) and " " in only) or _wraps_a_text(as_dict(only))
    return is_a_list_of_one or not exact.parses(value) or bool(_OF_A_CALL.search(value))
