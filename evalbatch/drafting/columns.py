"""The columns that a draft names beside the reply: the id, the segments and those shown with a failure."""

import re
from dataclasses import dataclass

from evalbatch.drafting.fields import Field
from evalbatch.drafting.names import Meaning, is_an_ending, last_word
from evalbatch.drafting.proposals import BODY_FORMATS, Proposal
from evalbatch.logs.entry import STANDARD_COLUMNS
from evalbatch.logs.formats.providers import is_body
from evalbatch.suite.model import RESULT_COLUMNS
from evalbatch.text.personal import personal_spans

_ID_NAMES = ("id", "custom_id", "request_id", "requestid", "uuid", "_id", "message_id", "key")
_LIKELY_SEGMENT = re.compile(
    r"(?i)model|locale|lang|version|variant|env|region|country|team|channel|scenario|category|topic|task|prompt_name"
)
_NEVER_SEGMENTS = ("finish_reason", "timestamp", "trace_id", "last_role", "model_calls")
_MAX_SEGMENTS = 4


@dataclass(frozen=True)
class ChosenColumns:
    id: str | None
    segments: list[str]
    shown: list[str]
    lifted: dict[str, str]  # the paths of those that are nested, by their names
    prompt: tuple[str, Field] | None  # the name and the values of what was asked


def choose_columns(proposal: Proposal, scored: list[Field]) -> ChosenColumns:
    """`scored` are the fields of the rows that the records become."""
    settings, own = proposal.settings, proposal.fields
    log_format = None if settings.keys() & {"reply", "messages"} else settings.get("format")
    has_own_ids = log_format in (None, "bodies")
    identifier = _guess_id([field for field in own if field.path != settings.get("reply")], not has_own_ids)
    labels = [field for field in own if log_format and field.keys[:-1] == ("request", "labels")]
    # A record that only carries a body is otherwise the user's own row.
    if log_format == "bodies" or (log_format in BODY_FORMATS and any(field.mostly(is_body) for field in own)):
        taken = {"error", "status", *STANDARD_COLUMNS, *(field.path for field in scored)}
        labels += [field for field in own if len(field.keys) == 1 and field.path not in taken]
    others = _outside(scored + labels, [identifier, settings.get("reply"), settings.get("messages")])
    others = [field for field in others if not personal_spans(field.path)]
    shown = _guess_shown(others)
    segments = _guess_segments(_outside(others, [field.path for field in shown]))
    names = _column_names(segments + shown, scored)
    lifted = {name: field.path for field, name in names.items() if len(field.keys) > 1}
    ending = _guess_ending(proposal.field, own) if proposal.field else None
    if ending and ending.path != "finish_reason":
        lifted["finish_reason"] = ending.path
    return ChosenColumns(
        None if "group_by" in settings else identifier,
        [names[field] for field in segments if field in names],
        [names[field] for field in shown if field in names],
        lifted,
        next(((names[field], field) for field in shown if field in names and field.meaning is Meaning.PROMPT), None),
    )


def _guess_ending(reply: Field, fields: list[Field]) -> Field | None:
    """The field nearest to the reply that says why its call ended."""

    def nearness(field: Field) -> tuple[int, bool]:
        shared = sum(field.keys[:depth] == reply.keys[:depth] for depth in range(len(field.keys)))
        return shared, "finish" in field.path.lower()  # vLLM's `stop_reason` is the text that it stopped at

    endings = [field for field in fields if is_an_ending(field.keys) and field.is_text]
    return max(endings, key=nearness, default=None)


def _outside(fields: list[Field], paths: list[str | None]) -> list[Field]:
    return [field for field in fields if not any(path and field.is_at_or_inside(path) for path in paths)]


def _guess_id(fields: list[Field], is_log: bool) -> str | None:
    unique = [
        field.path
        for field in fields
        if all(type(value) in (str, int) for value in field.values) and len(set(field.values)) == len(field.values)
    ]
    if is_log:  # of which only Vertex has no id
        return next((path for path in unique if path.startswith("request.labels.")), None)
    if any(field.path == "id" for field in fields):
        return None
    known = [path for name in _ID_NAMES for path in unique if path.lower() == name]
    known += [path for path in unique if re.fullmatch(r"\w+(?:[_ ](?i:id)|Id)", path)]
    return next(iter(known), "index" if "index" in unique else None)


def _guess_segments(fields: list[Field]) -> list[Field]:
    """Fields with a few short values."""
    found = []
    for field in fields:
        is_likely = bool(_LIKELY_SEGMENT.search(field.keys[-1]))
        kinds = (str, bool, int) if is_likely else (str, bool)
        is_short = all(type(value) in kinds and len(str(value)) <= 80 for value in field.present)
        if not field.present or not is_short or "[0]" in field.path or field.path in _NEVER_SEGMENTS:
            continue
        if is_an_ending(field.keys):
            continue
        distinct = len(set(field.present))
        repeats = 2 <= distinct <= min(20, len(field.present) // 2)
        repeats = repeats and len(field.keys) <= 2 and last_word(field.keys[-1]) != "id"
        is_content = field.meaning not in (Meaning.DETAIL, Meaning.UNKNOWN)
        if (is_likely and distinct <= 50 and not (is_content and field.has_words)) or (repeats and not is_content):
            found.append((distinct == 1, not is_likely, distinct, field.path, field))
    return [each[-1] for each in sorted(found, key=lambda each: each[:-1])[:_MAX_SEGMENTS]]


def _guess_shown(fields: list[Field]) -> list[Field]:
    """What was asked and what was expected, which explain a failure best."""
    plain = [field for field in fields if field.present and not field.is_transcript and "[0]" not in field.path]
    plain.sort(key=lambda field: field.path != "prompt")
    asked = [field for field in plain if field.meaning is Meaning.PROMPT and field.is_text]
    given = [field for field in plain if field.meaning is Meaning.CONTEXT and field.is_prose]
    expected = [field for field in plain if field.meaning is Meaning.EXPECTED]
    return (asked or given)[:1] + expected[:1]


def _column_names(chosen: list[Field], fields: list[Field]) -> dict[Field, str]:
    """The name that a suite can call each chosen field."""
    taken = {field.keys[0].lower() for field in fields} | set(RESULT_COLUMNS)
    names = {}
    for field in chosen:
        name = field.keys[-1]
        if len(field.keys) > 1:
            name = "_".join(field.keys) if name.lower() in taken else name
            if name.lower() in taken:
                continue
            taken.add(name.lower())
        if name.lower() not in RESULT_COLUMNS and re.match(r"[^\W_]", name):
            names[field] = name
    return names
