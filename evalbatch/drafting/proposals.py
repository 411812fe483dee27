"""The ways to read some records as they are: by a log format, or by the field that holds the reply."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evalbatch.drafting.fields import Field, fields_of
from evalbatch.drafting.names import Meaning
from evalbatch.drafting.replies import Candidate, Rank, best_candidates, replies_in, speaker_field
from evalbatch.drafting.sampling import Documents, Record, Settings, trial_suite
from evalbatch.scoring.records import to_records
from evalbatch.sources.calls.dialects import role_named
from evalbatch.sources.calls.parsed import as_text
from evalbatch.sources.files.pieces import Lines, Piece
from evalbatch.sources.formats import NOT_LOGS, fitting_formats
from evalbatch.sources.formats.bodies import is_body
from evalbatch.values import exact
from evalbatch.values.duck import quote_name
from evalbatch.values.paths import parse_path

# The providers' own formats are faster, but find a body only under `response`.
BODY_FORMATS = ("openai", "anthropic", "gemini", "bodies")
_NOT_THE_MODELS = (Meaning.PROMPT, Meaning.CONTEXT, Meaning.EXPECTED, Meaning.DETAIL)


@dataclass(frozen=True)
class Proposal:
    settings: Settings
    fields: list[Field]  # of its records
    replies: list[Any]
    field: Field | None = None  # that holds the replies; a log format has none
    rank: Rank = Rank.NAMED
    is_enough: bool = True  # whether it can be taken without asking, if it has no rival
    is_named: bool = True  # whether its name, and not only its prose, makes it a candidate
    speakers: tuple[str, list[str]] | None = None  # a column, and those of its values that mean the assistant

    @property
    def is_first_of_several(self) -> bool:
        return self.field is not None and self.field.list_path is not None


@dataclass(frozen=True)
class Level:
    """The records at one place in an export: its documents, or those at a path inside them."""

    documents: Documents
    given: Settings  # what the user has passed
    records: list[Record]
    path: str | None
    is_lone: bool = False  # whether the one record is a whole document

    @cached_property
    def fields(self) -> list[Field]:
        return fields_of(self.records, lists_may_grow=self.is_lone)

    @cached_property
    def formats(self) -> list[str]:
        """The log formats whose keys the records have."""
        keys = {key for record in self.records for key in record}
        return [name for name in fitting_formats(keys) if name not in NOT_LOGS]

    @property
    def settings(self) -> Settings:
        return {"records": self.path} if self.path else {}


def log_reading(level: Level) -> Proposal | None:
    """By the format that the user named, or else by one whose keys the records have."""
    if name := level.given.get("format"):
        return None if name in NOT_LOGS else _read_as(level, name)
    if "reply" in level.given or any("reply" in record for record in level.records):
        return None
    return next((reading for name in level.formats if (reading := _read_as(level, name))), None)


def _read_as(level: Level, name: str) -> Proposal | None:
    """None unless the format reads most of the records. It is enough if it finds more than failures."""
    file = level.documents.file
    pieces: list[Piece] = level.documents.pieces
    if file.is_json:
        pieces = [Lines(file, "\n".join(map(exact.dump, level.records)).encode(errors="replace"), 1)]
    core = to_records(pieces, trial_suite({"format": name})).core
    if core["problem"].null_count() * 2 < core.height:
        return None
    all_failed = core["outcome"].is_in(["error", "no_reply", "unreadable"]).all()
    settings = {"format": name, **level.settings}
    return Proposal(settings, level.fields, core["reply"].to_list(), is_enough=core.is_empty() or not all_failed)


def field_readings(level: Level) -> list[Proposal]:
    """The likeliest of those in which each record has its reply in some field."""
    readings = [_as_reading(each, level) for each in _candidates(level)]
    if "reply" in level.given:
        return readings
    readings = [replace(each, is_enough=False) if _is_a_stray(each, level) else each for each in readings]
    return readings if "format" in level.given else _with_bodies(readings, level)


def _candidates(level: Level) -> list[Candidate]:
    fields, wanted = level.fields, level.given.get("format")
    if wanted and wanted not in NOT_LOGS:
        return []
    if reply := level.given.get("reply"):
        named = [each for each in fields if parse_path(each.path) == parse_path(reply) or each.keys == (reply,)]
        return [Candidate(field, Rank.NAMED, True) for field in named[:1]]
    if wanted:
        fields = [field for field in fields if field.is_transcript == (wanted == "messages")]
    # A wrapper may name the model for all its records, which tells them from a data set's.
    wrapper = level.documents.records[0] if level.path and not level.given.get("records") else {}
    shared = [Field(key, (key,), []) for key in wrapper if key.lower() in ("model", "model_name")]
    return best_candidates(fields + shared)


def _as_reading(candidate: Candidate, level: Level) -> Proposal:
    field = candidate.field
    is_transcript = field.is_transcript and level.given.get("format") != "table"
    where = {"format": "messages", "messages": field.path} if is_transcript else {"reply": field.path}
    reading = Proposal(
        level.settings | where,
        level.fields,
        replies_in(field),
        field,
        candidate.rank,
        candidate.is_enough,
        is_named=candidate.is_enough or candidate.rank is Rank.NAMED,
    )
    if len(field.keys) == 1 and not field.is_transcript and (speaker := speaker_field(field, level.fields)):
        names = sorted({name for name in speaker.present if role_named(as_text(name)) == "assistant"})
        listed = ", ".join(f"'{name}'" for name in names)
        settings = reading.settings | {"filter": f"{quote_name(speaker.path)} in ({listed})"}
        return replace(reading, settings=settings, speakers=(speaker.path, names))
    return reading


def _is_a_stray(reading: Proposal, level: Level) -> bool:
    """Whether the reply may be a scrap beside, or inside, something that was not understood."""
    if not reading.field or "reply" not in reading.settings:
        return False
    has_rows = any(
        each.list_path and each.mostly_of(dict) and each.meaning is not Meaning.CONTEXT for each in level.fields
    )
    # Some formats have keys as common as `key, response`, so a text near the top is still taken.
    is_plain_text = len(reading.field.keys) <= 2 and "[0]" not in reading.field.path and reading.field.mostly_of(str)
    is_in_a_log = bool(level.formats) and "format" not in level.given and not is_plain_text
    return (level.is_lone and has_rows) or is_in_a_log


def _with_bodies(readings: list[Proposal], level: Level) -> list[Proposal]:
    """A provider's body also tells how the call ended and what it called, so it replaces the text inside it."""
    if len(readings) == 1 and "messages" in readings[0].settings and readings[0].rank is Rank.NAMED:
        return readings  # a transcript has the earlier turns too
    holders = [
        field
        for field in level.fields
        if "[0]" not in field.path and field.meaning not in _NOT_THE_MODELS and field.mostly(is_body)
    ]
    tries = (_read_as(level, name) for name in BODY_FORMATS if holders)
    log = next((each for each in tries if each and each.is_enough), None)
    if log is None:
        return readings
    in_bodies = set(log.replies)

    def is_rival(field: Field) -> bool:
        is_inside = any(field.is_at_or_inside(each.path) or each.is_inside(field) for each in holders)
        texts = [as_text(reply) for reply in replies_in(field) if reply]
        is_copy = sum(text in in_bodies for text in texts) * 2 > len(texts)
        return not is_inside and not is_copy

    return [log, *(each for each in readings if each.rank is Rank.NAMED and each.field and is_rival(each.field))]
