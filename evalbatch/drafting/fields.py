"""The fields of sampled records, at any depth, and what their values are like."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from evalbatch.drafting.names import Meaning, meaning_of
from evalbatch.sources.calls.dialects import role_named, unwrapped
from evalbatch.sources.calls.parsed import as_dict, as_list, dig, unquoted
from evalbatch.sources.formats import fitting_formats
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
_OBJECT = re.compile(r"""[A-Z]\w+\(\s*\w+=|content=['"\[].* \w+_\w+=""", re.DOTALL)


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

    def mostly_of(self, kind: type) -> bool:
        return self.mostly(lambda value: isinstance(value, kind))

    @property
    def is_filled(self) -> bool:
        return len(self.present) * 2 > len(self.values)

    @property
    def is_text(self) -> bool:
        """Texts, other than numbers, times and ids."""
        return self.mostly(lambda value: isinstance(value, str) and not _NUMBER_OR_ID.fullmatch(value[:100]))

    @property
    def has_words(self) -> bool:
        return self.mostly(lambda value: isinstance(value, str) and _WORDS.search(value[:200]))

    @property
    def is_prose(self) -> bool:
        """Longer than a name, and more varied than a category."""
        is_long = self.mostly(lambda value: len(str(value).encode(errors="replace")) > 15)
        return self.has_words and is_long and len(set(map(str, self.present))) > min(len(self.present) // 3, 20)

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
    holds_envelopes = field.mostly(as_envelope)
    objects = [(holds_envelopes and as_envelope(value)) or as_dict(value) for value in field.values]
    for key, _ in Counter(key for each in objects for key in each).most_common(most):
        path = (field.path + path_step(key)).removeprefix(".")
        yield Field(path, (*field.keys, key), [each.get(key) for each in objects], field.list_path)


def objects_in(field: Field) -> list[dict[str, Any]]:
    """Of a field of lists."""
    return [item for value in field.present for item in as_list(value) if isinstance(item, dict)]


def rows_by_id(field: Field) -> list[dict[str, Any]]:
    """Of a field of one document: its members, if they are objects that share keys, under names that mean nothing."""
    members = as_dict(field.values[0])
    rows = [row for row in members.values() if isinstance(row, dict)]
    if field.list_path or len(rows) < max(len(members), 2) or not set(rows[0]).intersection(*rows):
        return []
    indexed = [{"index": key, **row} for key, row in members.items()]
    return indexed if share_of_ids(members) > 0.5 else []


def share_of_ids(keys: Iterable[str]) -> float:
    """How many of the keys look like the ids of rows, and not like the names of fields."""
    some = list(islice(keys, _MAX_KEYS))
    are_ids = [bool(re.search(r"[\d?]", key)) or meaning_of((key,)) is Meaning.UNKNOWN for key in some]
    return sum(are_ids) / len(some)


def as_envelope(value: Any) -> dict[str, Any] | None:
    """The body, message or wrapper that a text spells in JSON. Any other JSON may be the reply itself."""
    if not isinstance(value, str) or not value.startswith("{"):
        return None
    parsed = as_dict(exact.parse_or(value, None))
    keys = parsed.keys()
    is_body = fitting_formats(keys) or {"role", "content"} <= keys or dig(parsed, "choices", 0, "message")
    return parsed if is_body or _is_wrapper(parsed) else None


def _is_wrapper(parsed: dict[str, Any]) -> bool:
    """A text that is alone, or beside the prompt or the facts of a call."""
    texts = {key: text for key, text in parsed.items() if isinstance(text, str)}
    if not any(key in LIBRARY_KEYS or (key in _SHARED_KEYS and " " in text) for key, text in texts.items()):
        return False
    is_about_a_call = any(key in ("model", "usage") or meaning_of((key,)) is Meaning.PROMPT for key in parsed)
    return len(parsed) == 1 or is_about_a_call


def is_printed_object(value: Any) -> bool:
    """Whether a text is what a program made of an object, or of a list around one reply."""
    if not isinstance(value, str):
        return False
    parsed = unquoted(value)
    if isinstance(parsed, str):
        return bool(_OBJECT.match(value))
    only = parsed[0] if isinstance(parsed, list) and len(parsed) == 1 else None
    return not exact.parses(value) or (isinstance(only, str) and " " in only) or _is_wrapper(as_dict(only))
