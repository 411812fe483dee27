"""A batch as checks see it. Each text is prepared and parsed once, however many rules look at it."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from functools import cached_property
from typing import Any

import polars as pl

from evalbatch.checks.base.check import Lookup, ReadAs, Shared, Target
from evalbatch.checks.base.turns import Turns
from evalbatch.errors import InputError
from evalbatch.expressions.column_types import plain
from evalbatch.expressions.formulas import Formula, Outcome, Scope
from evalbatch.scoring.names import ColumnNames, Source
from evalbatch.scoring.records import Records
from evalbatch.sources.expectations import Expectations
from evalbatch.suite import Suite
from evalbatch.text.prepare import Capture, Step, apply_step
from evalbatch.values.column import Kind, Values, is_padded
from evalbatch.values.decode import Decoded
from evalbatch.values.paths import Found, Path, parse_path, pluck
from evalbatch.values.series import filtered, nulls, patched
from evalbatch.values.turns import MESSAGES
from evalbatch.words import shortened

# A column, or None for the reply, and the steps that prepare it.
Text = tuple[str | None, tuple[Step, ...]]

_NO_REPLY = {
    "no_reply": "no reply",
    "missing": "no reply: this case was expected, and never answered",
    "error": "no reply: the call failed",
    "tool_call": "no reply: the model only called a tool",
    "refusal": "no reply: the model refused",
    "blocked": "no reply: the provider blocked it",
    "truncated": "no reply: the token limit came before any text",
    "not_recorded": "no reply: the log does not record it",
}


def text_of(suite: Suite, target: Target) -> Text:
    usual = suite.prepare if target.column is None else []
    return target.column, tuple(usual if target.prepare is None else target.prepare)


def paths_by_text(suite: Suite) -> dict[Text, set[Path]]:
    paths: dict[Text, set[Path]] = defaultdict(set)
    paths[text_of(suite, Target())].update(map(parse_path, suite.extract.values()))
    for check, target in (leaf for rule in suite.rules for leaf in rule.leaves()):
        paths[text_of(suite, target)].update(map(parse_path, check.fields(target)))
    return paths


def _after(step: Step, values: Values) -> Values:
    """Steps work on text. Other values pass through them, except that `capture` reads their JSON."""
    if isinstance(step, Capture):
        return Values.all_of(Kind.CELL, apply_step(step, values.text))
    return Values(values.kind, apply_step(step, values.text_of(Kind.STRING, Kind.CELL)).fill_null(values.text))


def _where_null(values: Values, reason: str) -> pl.Series:
    return pl.select(pl.when(values.is_null()).then(pl.lit(reason))).to_series()


class BatchRows:
    noun = "reply"

    def __init__(
        self, records: Records, places: pl.Series | None, names: ColumnNames, expectations: Expectations | None
    ) -> None:
        self.records, self.places, self.names, self.expectations = records, places, names, expectations
        self.suite = names.suite
        self.height = records.core.height
        self._shared: dict[Hashable, Any] = {}
        self._prepared: dict[Text, Values] = {}
        self._parsed: dict[Text, tuple[Decoded, dict[Path, Found], pl.Series]] = {}

    def filter(self, keep: pl.Series) -> "BatchRows":
        places = None if self.places is None else self.places.filter(keep)
        return BatchRows(self.records.filter(keep), places, self.names, self.expectations)

    def series(self, source: Source) -> pl.Series:
        if source.origin == "core":
            series = self.records.core[source.name]
            # An id is stored as text, and may well be compared with a number.
            return Values.all_of(Kind.CELL, series).pack() if source.name in ("id", "case_id") else series
        if source.origin == "extract":
            return self.look_up(Target(self.suite.extract[source.name]), ReadAs.VALUE).found.by_row.pack()
        if source.origin == "derive":
            return self.derived(source.name)["value"]
        if source.origin == "expected" and self.expectations and self.places is not None:
            return self.expectations.columns[source.name].gather(self.places)
        return self.records.columns.get(source.name, nulls(self.height, pl.Null))

    def derived(self, name: str) -> pl.DataFrame:
        """Each row's `value`, and the `error` that left it null."""
        return self.shared(("derived", name), lambda: self.evaluate(self.suite.derive[name].formula))

    def column(self, name: str) -> Values:
        def read() -> Values:
            series = self.as_read(name)
            values = Values.of(series)
            if self.names.resolve(name).origin not in ("input", "expected"):
                return values
            if is_padded(series) and any(name in rule.expected_columns() for rule in self.suite.rules):
                return values.without_null_members()
            return values.json_as_cells

        return self.shared(("column", name), read)

    def as_read(self, name: str) -> pl.Series:
        """The column in the type that its file or its format gave it."""
        return self.series(self.names.resolve(name))

    def shared(self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        """What `make` gives, made once for all the rules that ask with this key."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]  # type: ignore[no-any-return]

    @cached_property
    def _conversations(self) -> pl.Series:
        messages = self.as_read("messages")
        if messages.dtype == MESSAGES:
            return messages
        if messages.null_count() == self.height:
            return nulls(self.height, MESSAGES)
        raise InputError(
            "The suite looks at turns, and the input is not read as conversations. Set `input.format: messages`."
        )

    @cached_property
    def _every_turn(self) -> pl.DataFrame:
        """The turns that have text, as in `Turns`, and for each the number of its row's `last_answer`."""
        turns = self._conversations.to_frame("turn").with_row_index("owner")
        turns = turns.with_columns(number=pl.int_ranges(1, pl.col("turn").list.len() + 1, dtype=pl.UInt32))
        turns = turns.drop_nulls().explode("turn", "number").unnest("turn")
        turns = turns.with_columns(calls_a_tool=pl.col("tool_calls").list.len() > 0).drop("tool_calls")
        last_answer = pl.when(pl.col("role") == "assistant").then("number").max().over("owner")
        turns = turns.with_columns(last_answer=last_answer)
        # Most texts start with a letter or a sign, which a comparison shows ten times faster than a regex.
        has_text = ((turns["text"] >= "!") & (turns["text"] < "\x7f")).fill_null(False)
        others = (~has_text & turns["text"].is_not_null()).arg_true()
        return filtered(turns, patched(has_text, others, turns["text"].gather(others).str.contains(r"\S")))

    def turns(self, roles: tuple[str, ...]) -> tuple[Turns, "TurnRows"]:
        def make() -> tuple[Turns, TurnRows]:
            frame = filtered(self._every_turn, self._every_turn["role"].is_in(roles))
            return Turns(frame, roles, self._conversations.is_not_null()), TurnRows(self, frame)

        return self.shared(("turns", roles), make)

    def earlier_turns(self, places: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        """For each `row` at `places`, its `owner` and its own turn, `before`; and the turns of those owners.

        A row that has no conversation is left out.
        """
        turns = filtered(self._every_turn, self._every_turn["owner"].is_in(places.implode()))
        answers = turns.unique("owner", maintain_order=True)
        return answers.select("owner", row="owner", before="last_answer"), turns

    def evaluate(self, formula: Formula, places: pl.Series | None = None, reply: Values | None = None) -> pl.DataFrame:
        """The `value` for each of the rows at `places`, or for all, or the `error` that kept it from having one."""
        value, error = self._scope(formula.names, places, reply).outcome(formula)
        return pl.DataFrame({"value": value, "error": nulls(len(value), pl.String) if error is None else error})

    def _scope(self, names: Collection[str], places: pl.Series | None, reply: Values | None) -> Scope:
        columns = {name: self._operand(name, reply) for name in names}
        if places is None or len(places) == self.height:
            return Scope(columns, self.height)
        return Scope({name: each.gather(places) for name, each in columns.items()}, len(places))

    def _operand(self, name: str, reply: Values | None) -> Outcome:
        if name == "reply" and reply is not None:
            return Outcome(reply.pack() if reply.text_of(Kind.STRING).count() < reply.text.count() else reply.text)
        return Outcome(plain(self.as_read(name))).with_errors([self.errors_of(name)])

    def errors_of(self, name: str) -> pl.Series | None:
        """For a derived column, why it has no value. That must not pass for a null."""
        if self.names.resolve(name).origin != "derive":
            return None
        return f"the derived column '{name}' has no value, since " + self.derived(name)["error"]

    def as_python(self, places: pl.Series) -> Iterator[dict[str, Any]]:
        """These rows with all their columns, as plain values."""
        names = {Source("core", name): name for name in ("id", "case_id", "outcome")}
        names |= self.names.stored(self.records.columns, everything=True)
        columns = {name: Values.of(self.series(source).gather(places)).to_python() for source, name in names.items()}
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    @cached_property
    def no_reply(self) -> pl.Series:
        """Why a row has no reply, or null where it has one."""
        core = self.records.core
        if not core["reply"].has_nulls():
            return nulls(self.height, pl.String)
        rows = core["reply"].is_null().arg_true()
        reasons = core["outcome"].gather(rows).replace_strict(_NO_REPLY, default="no reply", return_dtype=pl.String)
        return patched(nulls(self.height, pl.String), rows, reasons)

    def look_up(self, target: Target, reading: ReadAs) -> Lookup:
        text = text_of(self.suite, target)
        if target.field:
            _, found, missing_reason = self._parse(text)
            return Lookup(found[parse_path(target.field)], missing_reason)
        if reading is ReadAs.DOCUMENT or (reading is ReadAs.VALUE and target.column is None):
            decoded, _, missing_reason = self._parse(text)
            return Lookup(Found(decoded.root), missing_reason)
        values = self._prepare(text)
        return Lookup(Found(values.cells_typed if reading is ReadAs.VALUE else values), self._absence(text))

    def _absence(self, text: Text) -> pl.Series:
        """Why a row has no such text, or null where it has."""
        column, steps = text
        if steps:
            before = self._absence((column, steps[:-1]))
            if not isinstance(step := steps[-1], Capture):
                return before
            no_match = f"{column or self.noun} has no match of the capture pattern {shortened(step.pattern, 60)}"
            return before.fill_null(_where_null(self._prepare(text), no_match))
        return self.no_reply if column is None else _where_null(self.column(column), f"{column} is null")

    def _prepare(self, text: Text) -> Values:
        if text not in self._prepared:
            column, steps = text
            if steps:
                self._prepared[text] = _after(steps[-1], self._prepare((column, steps[:-1])))
            elif column is None:
                self._prepared[text] = Values.of(self.series(Source("core", "reply")))
            else:
                self._prepared[text] = self.column(column).without_nulls()
        return self._prepared[text]

    def _parse(self, text: Text) -> tuple[Decoded, dict[Path, Found], pl.Series]:
        if text not in self._parsed:
            decoded, found = pluck(self._prepare(text).text, paths_by_text(self.suite)[text])
            rows = decoded.problem.is_not_null().arg_true()
            not_json = f"{text[0] or self.noun} is not JSON: " + decoded.problem.gather(rows)
            self._parsed[text] = decoded, found, patched(self._absence(text), rows, not_json)
        return self._parsed[text]


class TurnRows(BatchRows):
    """A row for each turn. Its text stands for the reply, and its other columns are its conversation's."""

    noun = "the text"

    def __init__(self, batch: BatchRows, turns: pl.DataFrame) -> None:
        super().__init__(batch.records, batch.places, batch.names, batch.expectations)
        # The batch holds this object. A cycle would keep its memory until the garbage collector runs.
        self.batch: BatchRows = weakref.proxy(batch)
        self.frame, self.height = turns, turns.height

    def series(self, source: Source) -> pl.Series:
        if source == ("core", "reply"):
            return self.frame["text"]
        return self.batch.series(source).gather(self.frame["owner"])

    def column(self, name: str) -> Values:
        if self.names.resolve(name) == ("core", "reply"):
            return super().column(name)
        return self.batch.column(name).gather(self.frame["owner"])

    def _scope(self, names: Collection[str], places: pl.Series | None, reply: Values | None) -> Scope:
        """What does not depend on the turn is evaluated once for its conversation."""
        own = [name for name in names if self.names.resolve(name) == ("core", "reply")]
        turns = super()._scope(own, places, reply)
        owners = self.frame["owner"] if places is None else self.frame["owner"].gather(places)
        return Scope(turns.columns, turns.height, self.batch._scope(set(names) - set(own), None, None), owners)

    def as_python(self, places: pl.Series) -> Iterator[dict[str, Any]]:
        """A row is made once for all its turns, since it holds the whole conversation."""
        owners = self.frame["owner"].gather(places)
        distinct = owners.unique(maintain_order=True)
        by_owner = dict(zip(distinct, self.batch.as_python(distinct), strict=True))
        return (by_owner[owner] for owner in owners)

    @cached_property
    def no_reply(self) -> pl.Series:
        return nulls(self.height, pl.String)

    def earlier_turns(self, places: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        asked = self.frame[places].select("owner", row=places, before="number")
        return asked, self.batch.earlier_turns(asked["owner"].unique())[1]
