"""The ways to read some records as they are: by a log format, as turns, or by the field that holds the reply."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evalbatch.drafting.fields import Field, fields_of, replies_in
from evalbatch.drafting.names import INPUTS, Meaning
from evalbatch.drafting.replies import ASK, TAKE, Candidate, Verdict, best_candidates
from evalbatch.drafting.sampling import Documents, Record, Settings, trial_suite
from evalbatch.drafting.turns import Speakers, conversation_key, find_speakers, kinds_of_event, words_of_turns
from evalbatch.errors import EvalbatchError
from evalbatch.logs.formats import NOT_LOGS, fitting_formats
from evalbatch.logs.formats.providers import is_body
from evalbatch.logs.messages import role_named
from evalbatch.logs.parsed import as_text
from evalbatch.scoring.records import to_records
from evalbatch.sources.files.pieces import Lines, Piece
from evalbatch.values import exact
from evalbatch.values.duck import quote_name, quote_text
from evalbatch.values.paths import parse_path, path_step
from evalbatch.words import first_few

# The providers' own formats are faster, but find a body only under `response`.
BODY_FORMATS = ("openai", "anthropic", "gemini", "bodies")
USE_A_FUNCTION = "A format function can read any log, in some ten lines: see docs/extending.md."


@dataclass(frozen=True)
class Proposal:
    settings: Settings
    fields: list[Field]  # of its records
    replies: list[Any]
    field: Field | None = None  # that holds the replies; a log format has none
    verdict: Verdict = TAKE
    speakers: Speakers | None = None  # if it keeps the assistant's turns with a filter
    could_group_by: str | None = None  # and so give a row for each conversation instead
    obstacle: str | None = None  # why these records cannot be read

    @property
    def is_enough(self) -> bool:
        """Whether it can be taken without asking, if it has no rival."""
        return not self.verdict.asks

    @property
    def is_likely(self) -> bool:
        """Whether more than its prose makes it a candidate."""
        return self.is_enough or self.verdict.is_first_rank

    @property
    def is_first_of_several(self) -> bool:
        return self.field is not None and self.field.list_path is not None

    def asking(self) -> "Proposal":
        return replace(self, verdict=self.verdict._replace(asks=True))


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

    def blocked(self, obstacle: str) -> Proposal:
        records = f"The records at `{self.path}`" if self.path else "Its records"
        return Proposal(self.settings, self.fields, [], verdict=ASK, obstacle=f"{records} {obstacle}")


def by_log_format(level: Level) -> Proposal | None:
    """The one that the user named, or else one whose keys the records have."""
    if name := level.given.get("format"):
        return None if name in NOT_LOGS else _read_with(level, {"format": name})
    if "reply" in level.given or any("reply" in record for record in level.records):
        return None
    return next((found for name in level.formats if (found := _read_with(level, {"format": name}))), None)


def _read_with(level: Level, settings: Settings) -> Proposal | None:
    """None unless most of the records can be read so. It is enough if it finds more than failures."""
    file = level.documents.file
    pieces: list[Piece] = level.documents.pieces
    if file.is_json:
        pieces = [Lines(file, "\n".join(map(exact.dump, level.records)).encode(errors="replace"), 1)]
    try:
        core = to_records(pieces, trial_suite(settings)).core
    except EvalbatchError:
        return None
    if core["problem"].null_count() * 2 < core.height:
        return None
    found = Proposal(settings | level.settings, level.fields, core["reply"].to_list())
    all_failed = core.height and core["outcome"].is_in(["error", "no_reply", "unreadable"]).all()
    return found.asking() if all_failed else found


def as_turns(level: Level) -> Proposal | None:
    """None unless each record is one turn. Plain turns give a row for each reply, and others for each conversation."""
    given = level.given
    speakers = find_speakers(level.fields, {name.lower(): role for name, role in given.get("roles", {}).items()})
    if speakers is None or given.get("format", "table") not in NOT_LOGS:
        return None
    words = _named_by_the_user(level) if "reply" in given else words_of_turns(speakers, level.fields)
    if words and (speakers.unknown or "assistant" not in speakers.roles.values()):
        if "reply" in given and "assistant" not in speakers.roles.values():
            return None
        if not speakers.unknown:
            return level.blocked(f"are turns, and `{speakers.field.path}` gives none of them to the assistant.")
        return level.blocked(
            f"are turns, and it is not known who `{speakers.field.path}` means by"
            f" {first_few(list(map(repr, speakers.unknown)), 8)}."
            " Give each a role with --roles NAME=ROLE, where ROLE is user, assistant, system or tool."
        )
    if words and len(speakers.field.keys) == 1 and "group_by" not in given and given.get("format") != "messages":
        spelled = [name for name, role in speakers.roles.items() if role == "assistant"]
        listed = ", ".join(quote_text(name) if isinstance(name, str) else exact.dump(name) for name in spelled)
        [column] = speakers.field.keys
        column = column if re.fullmatch(r"(?!from$)[a-z_]+", column) else quote_name(column)
        settings = {"reply": words.path, "filter": f"{column} in ({listed})"}
        said = [text for name, text in zip(speakers.field.values, words.values, strict=True) if name in spelled]
        key = conversation_key(level.fields)
        key = key if key and as_conversations(level, speakers) else None
        return Proposal(level.settings | settings, level.fields, said, words, speakers=speakers, could_group_by=key)
    return as_conversations(level, speakers) or level.blocked(
        f"are the turns or events of a conversation, in a form that is not known. {USE_A_FUNCTION}"
    )


def as_conversations(level: Level, speakers: Speakers) -> Proposal | None:
    # With no id, a file is one conversation, unless each of its documents is.
    by_file = "source_file" if not level.path or level.documents.has_one_a_file else None
    key = level.given.get("group_by") or conversation_key(level.fields) or by_file
    roles = {as_text(name): role for name, role in speakers.roles.items() if role and role != role_named(as_text(name))}
    holder = "".join(map(path_step, speakers.field.keys[:-1])).removeprefix(".")
    places: list[Settings] = [{}, {"messages": holder}] if holder else [{}]
    for more in [*places, *(place | {"roles": roles} for place in places if roles)] if key else ():
        found = _read_with(level, {"format": "messages", "group_by": key} | more)
        if found and found.is_enough and found.replies:
            return found
    return None


def by_field(level: Level) -> list[Proposal]:
    """The likeliest of those in which each record has its reply in some field."""
    found = [_proposal_of(each, level) for each in _candidates(level)]
    if "reply" in level.given:
        return found
    if kinds := kinds_of_event(level.fields, [each.field for each in found if each.field]):
        return [level.blocked(f"are events or spans, of which not all are replies: {kinds}. {USE_A_FUNCTION}")]
    found = [each.asking() if _is_a_stray(each, level) else each for each in found]
    return found if "format" in level.given else _with_bodies(found, level)


def _named_by_the_user(level: Level) -> Field | None:
    reply = level.given["reply"]
    named = (each for each in level.fields if parse_path(each.path) == parse_path(reply) or each.keys == (reply,))
    return next(named, None)


def _candidates(level: Level) -> list[Candidate]:
    fields, wanted = level.fields, level.given.get("format")
    if wanted and wanted not in NOT_LOGS:
        return []
    if "reply" in level.given:
        return [Candidate(field, TAKE)] if (field := _named_by_the_user(level)) else []
    if wanted:
        fields = [field for field in fields if field.is_transcript == (wanted == "messages")]
    # A wrapper may name the model for all its records, which tells them from a data set's.
    wrapper = level.documents.records[0] if level.path and not level.given.get("records") else {}
    shared = [Field(key, (key,), []) for key in wrapper if key.lower() in ("model", "model_name")]
    return best_candidates(fields + shared)


def _proposal_of(candidate: Candidate, level: Level) -> Proposal:
    field = candidate.field
    is_transcript = field.is_transcript and level.given.get("format") != "table"
    where = {"format": "messages", "messages": field.path} if is_transcript else {"reply": field.path}
    return Proposal(level.settings | where, level.fields, replies_in(field), field, candidate.verdict)


def _is_a_stray(proposal: Proposal, level: Level) -> bool:
    """Whether the reply may be a scrap beside, or inside, something that was not understood."""
    field = proposal.field
    if not field or "reply" not in proposal.settings:
        return False
    has_rows = any(
        each.list_path and each.mostly_of(dict) and each.meaning is not Meaning.CONTEXT for each in level.fields
    )
    # Some formats have keys as common as `key, response`, so a text near the top is still taken.
    is_plain_text = len(field.keys) <= 2 and "[0]" not in field.path and field.mostly_of(str)
    is_in_a_log = bool(level.formats) and "format" not in level.given and not is_plain_text
    return (level.is_lone and has_rows) or is_in_a_log


def _with_bodies(found: list[Proposal], level: Level) -> list[Proposal]:
    """A provider's body also tells how the call ended and what it called, so it replaces the text inside it."""
    if len(found) == 1 and "messages" in found[0].settings and found[0].verdict.is_first_rank:
        return found  # a transcript has the earlier turns too
    holders = [
        field
        for field in level.fields
        if "[0]" not in field.path and field.meaning not in (*INPUTS, Meaning.DETAIL) and field.mostly(is_body)
    ]
    tries = (_read_with(level, {"format": name}) for name in BODY_FORMATS if holders)
    log = next((each for each in tries if each and each.is_enough), None)
    if log is None:
        return found
    in_bodies = set(log.replies)

    def is_rival(field: Field) -> bool:
        is_inside = any(field.is_at_or_inside(each.path) or each.is_inside(field) for each in holders)
        texts = [as_text(reply) for reply in replies_in(field) if reply]
        is_copy = sum(text in in_bodies for text in texts) * 2 > len(texts)
        return not is_inside and not is_copy

    return [log, *(each for each in found if each.verdict.is_first_rank and each.field and is_rival(each.field))]
