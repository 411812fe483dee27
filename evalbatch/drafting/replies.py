"""Which fields of some records could hold the replies. docs/init.md states the rules."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from evalbatch.drafting.fields import LIBRARY_KEYS, Field, is_printed_object, roles_in
from evalbatch.drafting.names import (
    Meaning,
    is_an_answer,
    is_the_reply_itself,
    last_word,
    names_a_model,
    tells_of_a_model,
    tells_of_a_run,
)
from evalbatch.sources.calls.conversations import reply_place
from evalbatch.sources.calls.dialects import parse_transcript, role_named
from evalbatch.sources.calls.parsed import NotUnderstood, as_text, unquoted

# An object with one of these keys is about a call, and is not what the model wrote.
_ENVELOPE_KEYS = {"status", "status_code", "statusCode", "headers", "usage", "error", "model", "role", "tokens"}
_ROLE_KEYS = ("role", "from", "speaker", "sender", "author", "type")


class Rank(IntEnum):
    POSSIBLE = 1  # nothing says that it is something else
    NAMED = 2  # its name or its shape says that a model wrote it


@dataclass(frozen=True)
class Candidate:
    field: Field
    rank: Rank
    is_enough: bool  # whether it can be taken without asking, if it has no rival


def best_candidates(fields: list[Field]) -> list[Candidate]:
    has_expected = _has_expected(fields)
    found = [each for field in fields if (each := _candidate(field, fields, has_expected))]
    found = _without_copies(_innermost(found))
    best = max((each.rank for each in found), default=None)
    chosen = [each for each in found if each.rank is best]
    if len(chosen) == 1 and _may_have_rivals(chosen[0].field, fields):
        unnamed = [each for each in found if each.field.meaning in (Meaning.UNKNOWN, Meaning.TEXT)]
        chosen += [each for each in unnamed if _is_rival(each, chosen[0])]
    return chosen


def _may_have_rivals(reply: Field, fields: list[Field]) -> bool:
    """Whether prose beside it may be another model's reply, or the whole text that a short answer was cut from."""
    is_cut_out = not reply.has_words and any(field.meaning is Meaning.PROMPT for field in fields)
    return is_cut_out or names_a_model(reply.keys[-1]) or _is_beside_an_instruction(reply, fields)


def _is_rival(other: Candidate, chosen: Candidate) -> bool:
    field = other.field
    if field.meaning is Meaning.TEXT and (chosen.field.has_words or is_an_answer(field.keys[-1])):
        return False
    return other is not chosen and len(field.keys) == 1 and field.list_path is None


def _is_beside_an_instruction(reply: Field, fields: list[Field]) -> bool:
    """Data sets in Alpaca's layout have the expected answer in `output`."""
    has_instruction = any(field.path == "instruction" for field in fields)
    return reply.path == "output" and has_instruction and not _has_expected(fields)


def _is_alpacas(reply: Field, fields: list[Field]) -> bool:
    return _is_beside_an_instruction(reply, fields) and not _come_from_a_run(fields)


def _has_expected(fields: list[Field]) -> bool:
    return any(field.meaning is Meaning.EXPECTED and field.present for field in fields)


def _come_from_a_run(fields: list[Field]) -> bool:
    """Whether the records say that a model was called, as those of a data set do not."""
    return any(tells_of_a_run(field.keys[-1]) for field in fields)


def _candidate(field: Field, fields: list[Field], has_expected: bool) -> Candidate | None:
    if field.meaning in (Meaning.PROMPT, Meaning.CONTEXT, Meaning.EXPECTED):
        return None
    if field.is_transcript and field.meaning is not Meaning.DETAIL:
        return _transcript(field)
    if field.mostly_of(list):
        return None  # its first element is a field too
    is_alone = field.list_path is None and not (field.keys[1:] and speaker_field(field, fields))
    is_alone = is_alone and not field.mostly(is_printed_object)
    if field.meaning is Meaning.REPLY:
        if _holds_replies(field, has_expected):
            is_named = field.is_filled and not _is_in_a_list_of_others(field, fields)
            is_enough = is_alone and not _has_several_in_a_cell(field) and not _is_alpacas(field, fields)
            return Candidate(field, Rank.NAMED if is_named else Rank.POSSIBLE, is_enough)
        # An empty column of replies, say, must not hand its place to the expected answers.
        may_be_meant = field.is_text or (len(field.keys) == 1 and is_the_reply_itself(field.keys[0]))
        return Candidate(field, Rank.POSSIBLE, False) if may_be_meant else None
    if field.meaning is Meaning.DOUBTFUL and field.is_text:
        return Candidate(field, Rank.NAMED if field.has_words else Rank.POSSIBLE, False)
    if field.meaning is Meaning.TEXT:
        is_answer = is_an_answer(last_word(field.keys[-1]))
        # A short `answer` is usually the expected one, unless that has a column of its own.
        if field.has_words or (is_answer and has_expected and field.present and not field.mostly_of(dict)):
            return Candidate(field, Rank.POSSIBLE, is_alone and _is_a_models(field, fields))
    # With no column of expected answers, `answer` may be that, and the reply may go by any name.
    may_be_a_reply = field.meaning is not Meaning.DETAIL or (not has_expected and len(field.keys) == 1)
    return Candidate(field, Rank.POSSIBLE, False) if may_be_a_reply and field.is_prose else None


def _transcript(field: Field) -> Candidate | None:
    if not any(set(roles_in(value)) - {"system", "user"} for value in field.present):
        return None
    # One that ends on the user's turn may be the request, with the reply in another field.
    is_answered = field.mostly(lambda value: roles_in(value)[-1:] != ["user"])
    is_alone = field.list_path is None
    return Candidate(field, Rank.NAMED if is_answered and is_alone else Rank.POSSIBLE, is_alone)


def _holds_replies(field: Field, has_expected: bool) -> bool:
    """Whether the values of a field with a reply's name bear that name out."""
    if field.has_words:
        return True
    if not field.present or not is_the_reply_itself(field.keys[-1]):
        return False
    if field.is_text:
        return True
    if field.keys[1:] and not field.is_filled:
        return False
    if field.mostly_of(dict):
        return not field.mostly(lambda value: isinstance(value, dict) and value.keys() & _ENVELOPE_KEYS)
    # A number beside the expected one is a result. Elsewhere it is more likely a count or a code.
    return has_expected or field.path == "reply"


def _has_several_in_a_cell(field: Field) -> bool:
    """A list under `responses` is a list of replies. Under `response` it is a reply in JSON."""
    return last_word(field.keys[-1]).endswith("s") and field.mostly(lambda value: isinstance(unquoted(value), list))


def _is_a_models(text: Field, fields: list[Field]) -> bool:
    """Whether an `answer` or a `text` is a reply, and not part of a data set such as `question, answer`."""
    others = [field for field in fields if field is not text and not text.is_inside(field)]
    if is_an_answer(text.keys[-1]):
        return _has_expected(others) or _come_from_a_run(others)
    meanings = {field.meaning for field in others}
    if speaker_field(text, fields) or Meaning.PROMPT in meanings:
        return True
    if Meaning.CONTEXT in meanings:  # as in `article, summary`
        return _has_expected(others) or _come_from_a_run(others)
    if Meaning.EXPECTED in meanings:
        return False
    details = [field.keys[-1] for field in others if field.meaning is Meaning.DETAIL]
    return any(map(tells_of_a_model, details)) or all(last_word(field.keys[-1]) == "id" for field in others)


def _is_in_a_list_of_others(field: Field, fields: list[Field]) -> bool:
    """As `steps[0].output` is, unlike `responses[0].text`."""
    holder = next((each for each in fields if each.path == field.list_path), None)
    return holder is not None and holder.meaning is not Meaning.REPLY and holder.keys[-1] != "choices"


def speaker_field(reply: Field, fields: list[Field]) -> Field | None:
    """Where each record is one turn of a conversation, the field that says whose."""
    for field in fields if reply.meaning is Meaning.TEXT or len(reply.keys) > 1 else ():
        is_a_role = field.keys[:-1] == reply.keys[:-1] and field.keys[-1].lower() in _ROLE_KEYS
        if is_a_role and {"user", "assistant"} <= {role_named(as_text(value)) for value in field.present}:
            return field
    return None


def _innermost(found: list[Candidate]) -> list[Candidate]:
    """An object gives way to a named reply inside it. Any other text inside it is its rival."""
    for outer in [each for each in found if each.field.meaning is Meaning.REPLY]:
        inner = [each for each in found if each.field.is_inside(outer.field)]
        rest = [each for each in found if each not in inner]
        named = [
            each.field.keys[-1] for each in inner if each.field.meaning is Meaning.REPLY or each.field.is_transcript
        ]
        texts = [value for value in outer.field.present if isinstance(value, str)]
        is_a_librarys = bool(LIBRARY_KEYS.intersection(named)) or any(each.field.is_transcript for each in inner)
        # A model may have written JSON such as {"answer": ...} itself.
        may_be_the_reply = any(text[0] != "{" for text in texts) or (bool(texts) and not is_a_librarys)
        if outer.field.path == "reply" and not LIBRARY_KEYS.intersection(named):
            found = rest  # `run` reads this column whole, unaided
        elif named and not may_be_the_reply:
            found = [each for each in found if each is not outer]
        else:
            found = rest + [replace(each, rank=max(each.rank, outer.rank)) for each in inner]
    return found


def _without_copies(found: list[Candidate]) -> list[Candidate]:
    """Of fields that hold the same replies, a transcript says the most, and then the best named."""
    kept: list[tuple[Candidate, list[Any]]] = []
    for each in sorted(found, key=lambda each: (not each.field.is_transcript, -each.rank, not each.is_enough)):
        replies = replies_in(each.field)
        # Under the same key they are different records, which happen to agree.
        if not any(replies == seen and each.field.keys[-1] != other.field.keys[-1] for other, seen in kept):
            kept.append((each, replies))
    return [each for each in found if any(each is other for other, _ in kept)]


def replies_in(field: Field) -> list[Any]:
    return list(map(_last_reply, field.values)) if field.is_transcript else field.values


def _last_reply(transcript: Any) -> str | None:
    try:
        turns = parse_transcript(as_text(transcript) or "[]")
    except NotUnderstood:
        return None
    place = reply_place(turns)
    return None if place is None else turns[place].content
