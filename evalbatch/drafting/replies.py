"""Which fields of some records could hold the replies."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from evalbatch.drafting import names
from evalbatch.drafting.fields import LIBRARY_KEYS, Field, replies_in, roles_in
from evalbatch.drafting.names import Meaning
from evalbatch.logs.parsed import unquoted


class Verdict(NamedTuple):
    """Only the fields of the best rank count. One of them is taken if it is alone there, and is no question."""

    is_first_rank: bool
    asks: bool


TAKE, ASK = Verdict(True, asks=False), Verdict(True, asks=True)
TAKE_AS_SECOND, ASK_AS_SECOND = Verdict(False, asks=False), Verdict(False, asks=True)
NEVER = None

_QUESTION = re.compile(r"[^.!。\n]{,300}[?？]\s*")  # and nothing else, since many replies end in one
_ANY_NAME = "reply output answer text doubtful unknown"
_WORDS = "prose words questions"
_PLAIN = f"{_WORDS} word objects"

# The first row that fits a field decides. It fits if the field has one of the names, one of the kinds of value,
# and all the circumstances. `_name`, `_values`, `_neighbours` and `_place` define those words.
_TABLE: list[tuple[str, str, str, Verdict | None]] = [
    (_ANY_NAME, "conversations unanswered", "first_of_several", ASK_AS_SECOND),
    (_ANY_NAME, "conversations", "", TAKE),
    (_ANY_NAME, "unanswered", "", TAKE_AS_SECOND),  # it may be the request, with the reply in another field

    ("reply output", _PLAIN, "in_steps", ASK_AS_SECOND),
    ("reply output", _PLAIN, "sparse first_of_several", ASK_AS_SECOND),
    ("reply output", "objects", "sparse nested", NEVER),
    ("reply output", _PLAIN, "sparse", TAKE_AS_SECOND),
    ("reply output", _PLAIN, "first_of_several", ASK),
    ("output", _PLAIN, "alpaca no_run", ASK),  # Alpaca's data sets have the expected answer in `output`
    ("reply output", _PLAIN, "", TAKE),
    ("reply output", "numbers", "expected filled single", TAKE),  # otherwise more likely a count or a code
    ("reply", "numbers", "default_column", TAKE),
    # These are no use as replies, but must not hand their place to the expected answers.
    ("reply output", "numbers nothing", "top", ASK_AS_SECOND),
    ("reply output answer text", "wrappers", "", ASK_AS_SECOND),
    ("about_a_reply", "word", "", ASK_AS_SECOND),
    ("doubtful", _WORDS, "", ASK),
    ("doubtful", "word", "", ASK_AS_SECOND),

    # Prose that may be another model's reply, or the whole text that a short answer was cut from.
    ("unknown", "prose", "top single model_column", ASK),
    ("unknown", "prose", "top single alpaca", ASK),
    ("unknown text", "prose", "top single prompt short_reply", ASK),

    ("answer text", _WORDS, "first_of_several top", ASK_AS_SECOND),
    ("answer text unknown", _WORDS, "first_of_several", NEVER),  # the first of some turns is usually the user's
    ("answer", f"{_WORDS} word numbers", "expected single", TAKE_AS_SECOND),
    ("answer", _WORDS, "run", TAKE_AS_SECOND),  # a bare `question, answer` is as often a data set
    ("text", _WORDS, "prompt", TAKE_AS_SECOND),
    ("text", "questions", "", NEVER),
    ("text", _WORDS, "context expected", TAKE_AS_SECOND),  # and so is a bare `article, summary`
    ("text", _WORDS, "context run", TAKE_AS_SECOND),
    ("text", _WORDS, "label", ASK_AS_SECOND),  # in `text, label`, the text is what was labelled
    ("text", _WORDS, "model", TAKE_AS_SECOND),
    ("text", _WORDS, "only_ids", TAKE_AS_SECOND),
    ("answer text", _WORDS, "", ASK_AS_SECOND),
    ("unknown", "prose", "", ASK_AS_SECOND),
    ("detail", "prose", "top no_expected", ASK_AS_SECOND),  # such as `llm`, beside an `answer` that is the expected one
]  # fmt: skip


@dataclass(frozen=True)
class Candidate:
    field: Field
    verdict: Verdict


def best_candidates(fields: list[Field]) -> list[Candidate]:
    neighbours = _neighbours(fields)
    found = [Candidate(field, verdict) for field in fields if (verdict := _verdict(field, fields, neighbours))]
    found = _without_copies(_innermost(found))
    return [each for each in found if each.verdict.is_first_rank] or found


def _verdict(field: Field, fields: list[Field], neighbours: set[str]) -> Verdict | None:
    if field.meaning in names.INPUTS:
        return NEVER
    name, values, circumstances = _name(field), _values(field), neighbours | _place(field, fields)
    for for_names, for_values, needs, verdict in _TABLE:
        if name in for_names.split() and values in for_values.split() and circumstances.issuperset(needs.split()):
            return verdict
    return NEVER


def _name(field: Field) -> str:
    """Its `Meaning` in small letters, or a finer one."""
    if field.path == "output":
        return "output"
    is_about_it = not (field.has_words or field.is_transcript or names.is_the_reply_itself(field.keys[-1]))
    if field.meaning in (Meaning.REPLY, Meaning.ANSWER) and is_about_it:
        return "about_a_reply"
    return field.meaning.name.lower()


def _values(field: Field) -> str:
    if field.is_transcript:
        if not any(set(roles_in(value)) - {"system", "user"} for value in field.present):
            return "requests"
        return "conversations" if field.mostly(lambda value: roles_in(value)[-1:] != ["user"]) else "unanswered"
    kinds = {
        "nothing": not field.present,
        "lists": field.mostly_of(list),  # whose first element is a field too
        "wrappers": field.is_wrapped,
        "objects": field.mostly_of(dict),
        "questions": sum(bool(_QUESTION.fullmatch(str(value))) for value in field.present) * 3 >= len(field.present),
        "prose": field.is_prose,
        "words": field.has_words,
        "word": field.is_text,
    }
    return next((kind for kind, fits in kinds.items() if fits), "numbers")


def _neighbours(fields: list[Field]) -> set[str]:
    """What else the records hold."""
    keys = [field.keys[-1] for field in fields if not field.mostly_of(dict)]
    replies = [field for field in fields if field.meaning is Meaning.REPLY and field.is_filled and field.is_text]
    has_expected = any(field.meaning is Meaning.EXPECTED and field.present for field in fields)
    has_run = any(names.tells_of_a_run(field.keys[-1]) for field in fields)
    facts = {
        "prompt": any(
            field.meaning is Meaning.PROMPT and (field.has_words or field.path != "user") for field in fields
        ),
        "context": any(field.meaning is Meaning.CONTEXT for field in fields),
        "expected": has_expected,
        "no_expected": not has_expected,
        "label": any(names.last_word(key) == "label" for key in keys),
        "run": has_run,
        "no_run": not has_run,
        "model": any(field.meaning is Meaning.DETAIL and names.tells_of_a_model(field.keys[-1]) for field in fields),
        "only_ids": sum(names.last_word(key) != "id" for key in keys) == 1,
        "alpaca": {"instruction", "output"} <= set(keys) and not has_expected,
        "model_column": any(names.names_a_model(field.keys[-1]) for field in replies),
        "short_reply": bool(replies) and not any(field.has_words for field in replies),
    }
    return {fact for fact, holds in facts.items() if holds}


def _place(field: Field, fields: list[Field]) -> set[str]:
    holder = next((each for each in fields if each.path == field.list_path), None) if field.list_path else None
    # A list under `responses` is a list of replies. Under `response` it is one reply in JSON.
    is_plural = names.last_word(field.keys[-1]).endswith("s") and not field.is_transcript
    has_several = holder or (is_plural and field.mostly(lambda value: isinstance(unquoted(value), list)))
    place = {
        "top" if len(field.keys) == 1 else "nested",
        "filled" if field.is_filled else "sparse",
        "first_of_several" if has_several else "single",
    }
    if holder and holder.meaning is not Meaning.REPLY and holder.keys[-1] != "choices":
        place.add("in_steps")  # as `steps[0].output` is, unlike `responses[0].text`
    return place | {"default_column"} if field.path == "reply" else place


def _innermost(found: list[Candidate]) -> list[Candidate]:
    """An object gives way to a named reply inside it. Any other text inside it has at least its rank."""
    for outer in [each for each in found if each.field.meaning is Meaning.REPLY or each.field.is_wrapped]:
        inner = [each for each in found if each.field.is_inside(outer.field)]
        rest = [each for each in found if each not in inner]
        named = [each.field for each in inner if each.field.meaning is Meaning.REPLY or each.field.is_transcript]
        is_a_librarys = any(field.keys[-1] in LIBRARY_KEYS or field.is_transcript for field in named)
        # A model may have written JSON such as {"answer": ...} itself.
        texts = [value for value in outer.field.present if isinstance(value, str)]
        may_be_the_reply = any(text[0] != "{" for text in texts) or (bool(texts) and not is_a_librarys)
        if outer.field.path == "reply" and not is_a_librarys and not outer.field.is_wrapped:
            found = rest  # `run` reads this column whole, unaided
        elif inner and (outer.field.is_wrapped or (named and not may_be_the_reply)):
            found = [each for each in found if each is not outer]
        elif outer.verdict.is_first_rank:
            found = rest + [replace(each, verdict=each.verdict._replace(is_first_rank=True)) for each in inner]
    return found


def _without_copies(found: list[Candidate]) -> list[Candidate]:
    """Of fields that hold the same replies, a transcript says the most, and then the best named."""

    def worth(each: Candidate) -> tuple[bool, ...]:
        return each.field.is_transcript, each.verdict.is_first_rank, not each.verdict.asks

    kept: list[tuple[Candidate, list[Any]]] = []
    for each in sorted(found, key=worth, reverse=True):
        replies = replies_in(each.field)
        # Under the same key they are different records, which happen to agree.
        if not any(replies == seen and each.field.keys[-1] != other.field.keys[-1] for other, seen in kept):
            kept.append((each, replies))
    return [each for each in found if any(each is other for other, _ in kept)]
