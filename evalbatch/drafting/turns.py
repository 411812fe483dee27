"""Records that are less than an exchange: the turns of a conversation, or the events of a program."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

from evalbatch.drafting.fields import Field
from evalbatch.drafting.names import Meaning, last_word, meaning_of, words_of
from evalbatch.logs.messages import role_named
from evalbatch.logs.parsed import as_text
from evalbatch.words import first_few

_SPEAKER = re.compile(
    r"(?:.* )?(?:role|rol|rolle|角色|speaker|sender(?: type)?|direction)|from|(?:is|from) (?:user|human|bot|ai)"
)
_MAYBE_SPEAKER = re.compile(r"author|source|who|actor|(?:user ?)?name|user|(?:.* )?(?:type|kind)")
_KIND = re.compile(r"(?:.* )?(?:type|kind|event)|event name|action|phase|stage")
_WORDS_OF_A_TURN = ("content", "text", "message", "msg", "value", "body", "utterance")
_CONVERSATION = re.compile(
    r"(?:conversation|conv|session|thread|chat|dialog|dialogue|trace)(?: id| uuid)?|(?:ticket|episode|trajectory) id"
)
_MOST_KINDS = 20


class Speakers(NamedTuple):
    field: Field
    roles: dict[Any, str | None]  # of each of its values; None where that is not known

    @property
    def unknown(self) -> list[str]:
        return [str(as_text(name)) for name, role in self.roles.items() if role is None]


def _few_values(field: Field) -> list[Any]:
    """The values of a field that sorts the records into a few kinds, or else none."""
    are_short = all(type(value) in (str, bool, int) and len(str(value)) <= 50 for value in field.present)
    distinct = list(dict.fromkeys(field.present)) if are_short and "[0]" not in field.path else []
    return distinct if len(distinct) <= _MOST_KINDS else []


def _role_of(name: str, given: dict[str, str]) -> str | None:
    by_meaning = {Meaning.PROMPT: "user", Meaning.REPLY: "assistant", Meaning.ANSWER: "assistant"}
    guess = by_meaning.get(meaning_of((name,))) if name.isalpha() and name.lower() != "message" else None
    return given.get(name.lower()) or role_named(name) or guess or given.get("*")


def find_speakers(fields: list[Field], given_roles: dict[str, str]) -> Speakers | None:
    """Where each record is one turn, the field that says whose."""
    own = {
        field.path: field.meaning for field in fields if field.is_filled and field.has_words and len(field.keys) == 1
    }
    if Meaning.REPLY in own.values() or any(field.is_transcript and field.is_filled for field in fields):
        return None
    # A `message` or a `user` is a prompt only beside some other text.
    has_an_answer = {Meaning.ANSWER, Meaning.TEXT} & set(own.values())
    prompts = {path.lower() for path, meaning in own.items() if meaning is Meaning.PROMPT}
    is_an_exchange = bool(prompts if has_an_answer else prompts - {"message", "user"})
    found = []
    for field in fields:
        roles = {name: _role_of(str(as_text(name)), given_roles) for name in _few_values(field)}
        if len(field.keys) <= 3 and _says_who_speaks(field, roles, is_an_exchange):
            found.append(Speakers(field, roles))
    return min(found, key=lambda each: (bool(each.unknown), "assistant" not in each.roles.values()), default=None)


def _says_who_speaks(field: Field, roles: dict[Any, str | None], is_an_exchange: bool) -> bool:
    key, known = words_of(field.keys[-1]), {role_named(as_text(name)) for name in roles}
    is_named, may_be = bool(_SPEAKER.fullmatch(key)), bool(_MAYBE_SPEAKER.fullmatch(key))
    if is_an_exchange:
        return is_named and {"user", "assistant"} <= known
    if {"user", "assistant"} <= (set(roles.values()) if is_named or may_be else known):
        return True
    if len(roles) < 2:
        return field.path == "role" and known == {"user"}
    changes = sum(before != after for before, after in pairwise(field.present))
    two_take_turns = len(roles) == 2 and changes >= max(3, 0.7 * len(field.present))
    return is_named or (may_be and ("user" in known or two_take_turns))


def words_of_turns(speakers: Speakers, fields: list[Field]) -> Field | None:
    """The one field that holds all that was said. None if the turns also hold blocks, or calls of tools."""
    top = [field for field in fields if len(field.keys) == 1 and field.present]
    kinds = [str(value) for field in top if _KIND.fullmatch(words_of(field.path)) for value in _few_values(field)]
    has_calls = any(re.search(r"(?i)tool|function|thinking|thought|reasoning", kind) for kind in kinds)
    has_calls = has_calls or any(re.search(r"(?i)(tool|function)_?calls?$", field.path) for field in top)
    named = [field for field in top if last_word(field.keys[0]) in _WORDS_OF_A_TURN and field.has_words]
    texts = named or [field for field in top if field.is_prose]
    if has_calls or len(speakers.field.keys) > 1 or len(texts) != 1:
        return None
    has_blocks = any(isinstance(value, list | dict) or str(value).startswith('[{"type"') for value in texts[0].present)
    return None if has_blocks else texts[0]


def conversation_key(fields: list[Field]) -> str | None:
    """The path of an id that several records share, if its name says that they are one conversation."""
    for field in fields:
        is_an_id = field.is_filled and "[0]" not in field.path and field.mostly_of(str | int) and not field.has_words
        if is_an_id and _CONVERSATION.fullmatch(words_of(field.keys[-1])) and field.repeats:
            return field.path
    return None


def kinds_of_event(fields: list[Field], replies: list[Field]) -> str | None:
    """Names the kinds of record, if they nest in one another, or if many are of kinds that never have a reply."""
    ids = {str(value) for field in fields if last_word(field.keys[-1]) == "id" for value in field.present[:1]}
    nests = any("parent" in words_of(field.path) and ids & set(map(str, field.present)) for field in fields)
    top = [field for field in fields if len(field.keys) == 1]
    has_levels = any(field.path in ("level", "levelname", "severity") for field in top)  # as a logger writes
    # A bare `text` may be in every kind of event, which then only their other keys tell apart.
    is_named = any(field.meaning in (Meaning.REPLY, Meaning.ANSWER, Meaning.PROMPT) for field in replies + top)
    telling = top if replies and not is_named else replies
    for field in top:
        kinds = _few_values(field)
        is_a_kind = _KIND.fullmatch(words_of(field.path)) or (has_levels and field.path in ("message", "msg"))
        if len(kinds) < 2 or not (is_a_kind or {"start", "started"} & set(kinds)):
            continue
        named = f"`{field.path}` is {first_few(list(map(str, kinds)), 5)}"
        # As in `llm_start` and `llm_end`, which may both have a text.
        if not is_named and any(words_of(str(kind)).endswith((" start", " started", " begin")) for kind in kinds):
            return named
        # A failed call has no reply either, and is a row like any other.
        ordinary = [kind for kind in field.present if not re.search(r"(?i)error|fail|timeout|block", str(kind))]
        for reply in telling:
            answered = {as_text(kind) for kind, value in zip(field.values, reply.values, strict=True) if value}
            silent = sum(as_text(kind) not in answered for kind in ordinary)
            if nests or (answered and silent >= max(2, len(field.values) / 3)):
                return named
    return None
