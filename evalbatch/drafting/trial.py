"""Reads a sample with the chosen settings, so that a draft is written only if `run` can use it."""

from dataclasses import dataclass

import polars as pl

from evalbatch.drafting.fields import Field, fields_of
from evalbatch.drafting.proposals import USE_A_FUNCTION, Proposal
from evalbatch.drafting.sampling import SAMPLE_BYTES, SAMPLE_ROWS, python_columns, read_sample, trial_suite
from evalbatch.errors import EvalbatchError, InputError
from evalbatch.logs.parsed import as_text
from evalbatch.scoring.records import GROUPS_FOUND, Records, to_records
from evalbatch.suite.files import input_files
from evalbatch.values.column import Values
from evalbatch.values.turns import MESSAGES
from evalbatch.words import plural


@dataclass(frozen=True)
class Trial:
    outcomes: pl.Series  # of each row that `run` would score
    is_whole: bool
    left_out: int
    replies: pl.Series  # of some of the rows
    fields: list[Field]  # of the same rows
    has_system_turns: bool  # whether some row has one, and each row has a conversation

    def field(self, path: str) -> Field:
        return next((field for field in self.fields if field.path == path), Field(path, (path,), []))


def try_out(proposal: Proposal, patterns: list[str], size: int = SAMPLE_BYTES) -> Trial:
    source = ", ".join(patterns)
    suite = trial_suite(proposal.settings, show=["prompt", "messages"])
    sample = read_sample(suite, input_files(suite, patterns), size)
    if not sample.pieces:
        raise InputError(f"There is no record in {source}.")
    read = to_records(sample.pieces, suite)
    records = _scored(read, proposal, suite.input.unique_columns)
    core, left_out = records.core, read.not_calls + read.core.height - records.core.height

    where = source if sample.is_whole else f"the start of {source}"
    if suite.input.group_by and not core.is_empty() and GROUPS_FOUND not in read.found:
        raise InputError(f"No record in {where} has a value at {suite.input.group_by!r} to be grouped by.")
    problems = core.drop_nulls("problem")
    if core.is_empty():
        raise InputError(
            f"Read as {suite.input.format}, {where} has {plural(left_out, 'record')} and no model call among them."
            f" Any calls are logged in a way that is not known. {USE_A_FUNCTION}"
        )
    if problems.height * 2 > core.height:
        file, line, problem = problems.select("source_file", "source_line", "problem").row(0)
        raise InputError(
            f"Read as {suite.input.format}, most of {where} is unreadable: {problems.height:,} of"
            f" {plural(core.height, 'record')}. The first is {file}:{line}: {problem}."
        )
    if core["outcome"].is_in(["no_reply", "unreadable"]).all():
        place = suite.input.messages or " or ".join(suite.input.reply or ())
        raise InputError(f"No record in {where} has a reply{f' at {place!r}' if place else ''}.")

    rows = core["problem"].is_null().arg_true().gather_every(core.height // SAMPLE_ROWS | 1)
    columns = python_columns({name: records.columns[name] for name in records.columns if name != "messages"}, rows)
    fields = fields_of([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])
    messages = records.columns.get("messages", core["id"]).gather(rows)
    has_system_turns = messages.dtype == MESSAGES and not messages.has_nulls()
    has_system_turns = has_system_turns and "system" in messages.explode().struct["role"]
    return Trial(core["outcome"], sample.is_whole, left_out, core["reply"].gather(rows), fields, has_system_turns)


def works(proposal: Proposal, patterns: list[str]) -> bool:
    try:
        return not try_out(proposal, patterns, SAMPLE_BYTES // 16).replies.is_null().all()
    except EvalbatchError:
        return False


def _scored(records: Records, proposal: Proposal, unique: list[str]) -> Records:
    """Without the rows that `input.filter` and `input.unique` leave out."""
    keep = records.core.select(unique or "id").to_struct().is_first_distinct() | (not unique)
    if proposal.speakers:
        field, roles = proposal.speakers
        names = [as_text(name) for name, role in roles.items() if role == "assistant"]
        keep &= Values.of(records.columns[field.keys[0]]).text.is_in(names).fill_null(False)
    return records.filter(keep | records.core["problem"].is_not_null())
