"""The SQL views over one run or many. Each run's part of a view is built from its own `run.json`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

import polars as pl

from evalbatch.analysis.database.tables import (
    KEY,
    cases_table,
    details_table,
    failures_table,
    figures_table,
    is_blocked,
    keyed_results,
    parts_table,
    results_table,
    verdict_of,
)
from evalbatch.analysis.database.timeline import as_of
from evalbatch.analysis.statistics.sampling import IN_SAMPLE, in_sample
from evalbatch.scoring.names import BLOCKED_FROM, HAS_REPLY, fields_column
from evalbatch.sources.files.cells import COMMA_NUMBER
from evalbatch.store.columns import SPELLED_TYPES, KeptColumn
from evalbatch.store.manifest import METRICS, TALLIES, StoredRun
from evalbatch.store.parts import scan
from evalbatch.suite.model import StoreLevel
from evalbatch.values.duck import quote_name, quote_text, unquoted
from evalbatch.words import first_few

log = logging.getLogger("evalbatch")

VIEWS = (
    "results",
    "verdicts",
    "failures",
    "failure_details",
    "runs",
    "rejects",
    "tallies",
    "metrics",
    "gates",
    "failed_rules",
    "cases",
    "labels",
    "field_verdicts",
)
# The lowest level of `store` that has a view's rows, where that is not `verdicts`.
_LEVELS: dict[str, StoreLevel] = {
    **dict.fromkeys(("runs", "tallies", "metrics", "gates"), "counts"),
    **dict.fromkeys(("labels", "field_verdicts"), "failures"),
}
# The views use these names themselves, so a segment that has one gets the prefix `input_`.
_TAKEN_NAMES = ("run", "rule", "rules", "verdict", "reason", "blocked", "id", "case_id")


def run_names(runs: Sequence[StoredRun]) -> list[str]:
    """The folders' names, or their paths where two share a name."""
    names = [run.name for run in runs]
    uses = Counter(names)
    return [name if uses[name] == 1 else str(run.path) for name, run in zip(names, runs, strict=True)]


def with_folder_names(sql: str, runs: Sequence[StoredRun]) -> str:
    """For users, `run` is the folder's name whatever else is queried. The path that stood there becomes `run_path`."""
    labelled = list(zip(map(quote_text, run_names(runs)), runs, strict=True))
    names = " ".join(f"when {label} then {quote_text(run.name)}" for label, run in labelled)
    paths = " ".join(f"when {label} then {quote_text(str(run.path))}" for label, run in labelled)
    return f"select * replace (case run {names} end as run), case named.run {paths} end as run_path from ({sql}) named"


def view_sql(view: str, runs: Sequence[StoredRun]) -> str:
    level = _LEVELS.get(view, "verdicts")
    having = [run for run in runs if has_view(run, view)]
    if not having:
        runs[-1].require(level, f"rows for the view `{view}`")
    if lacking := [run.name for run in runs if not has_view(run, view)]:
        log.warning(f"The view `{view}` leaves out the runs that are stored below `{level}`: {first_few(lacking, 3)}.")
    columns, names = _KeptColumns(having), dict(zip(map(id, runs), run_names(runs), strict=True))
    return _union([getattr(_RunViews(run, names[id(run)], columns), view)() for run in having])


def has_view(run: StoredRun, view: str) -> bool:
    return run.manifest.keeps(_LEVELS.get(view, "verdicts"))


def _union(selects: Sequence[str]) -> str:
    """In halves, since the time to plan a chain of unions grows with the square of its length."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_union(selects[:half])}) union all by name ({_union(selects[half:])})"


class _KeptColumns:
    """Gives each kept column a type that the other runs' columns of that name can be joined with."""

    def __init__(self, runs: Sequence[StoredRun]) -> None:
        self.runs = runs

    @cached_property
    def result_names(self) -> set[str]:
        return {name.lower() for run in self.runs for name in run.manifest.result_columns()}

    @cached_property
    def _schemas(self) -> dict[int, pl.Schema]:
        return {id(run): scan(run.parts()[:1]).collect_schema() for run in self.runs}

    @cached_property
    def _types(self) -> dict[str, set[tuple[pl.DataType, bool]]]:
        """Each type that a column has in some run, and whether it is nested JSON there."""
        types = defaultdict(set)
        for run in self.runs:
            for column in run.manifest.columns:
                if (dtype := self._schemas[id(run)][column.stored_as]) != pl.Null:
                    types[column.stored_as].add(
                        (SPELLED_TYPES.get(column.spelled or "", dtype), column.encoding == "nested")
                    )
        return types

    def of(self, run: StoredRun) -> dict[str, str]:
        """SQL for each of the run's kept columns."""
        kept = {}
        for column in run.manifest.columns:
            name, sql = column.stored_as, _plain_value(column, self._schemas[id(run)][column.stored_as])
            own, types = self._schemas[id(run)][name], self._types[name]
            if own == pl.Null:
                kept[name] = "null" if types else "null::varchar"
            elif len(types) > 1 and not all(dtype.is_numeric() for dtype, _ in types):
                kept[name] = f"to_json({sql})::varchar" if own.is_nested() else f"{sql}::varchar"
            elif column.spelled:
                kept[name] = _as_spelled(sql, column.spelled)
            else:
                kept[name] = f"{sql}::json" if column.encoding == "nested" else sql
        return kept


def _plain_value(column: KeptColumn, dtype: pl.DataType) -> str:
    """SQL for a stored value as a check saw it: NaN is null, text has no quotes, and a decimal comma is a point."""
    value = quote_name(column.stored_as)
    if column.encoding == "mixed":
        return unquoted(value)
    if column.decimal_comma:
        with_point = f"replace(replace({value}, '.', ''), ',', '.')"
        return f"if(regexp_matches({value}, {quote_text(COMMA_NUMBER)}), {with_point}, {value})"
    if dtype == pl.Float32:  # by way of its text, so that 0.7 stays 0.7
        value += "::varchar::double"
    return f"nullif({value}, 'nan')" if dtype.is_float() else value


def _as_spelled(cells: str, kind: str) -> str:
    if kind.endswith("[]"):
        return f"{cells}::json::{kind}"
    return f"nullif(try_cast({cells} as double), 'nan')" if kind == "double" else f"try_cast(trim({cells}) as {kind})"


def results_where(run: StoredRun, condition: str, more: list[str]) -> str:
    """The view `results` with `more` columns. Those, and the condition, are SQL over the columns as they are stored."""
    return f"{_RunViews(run, run.name, _KeptColumns([run])).results(more)} where {condition}"


def keyed_view(run: StoredRun) -> str:
    """The view `results`, with the hidden columns that say which row it is and why it failed."""
    key = KEY if run.manifest.format_version > 1 else f"row_number() over () as {KEY}"
    return f"({results_where(run, 'true', [key, BLOCKED_FROM, HAS_REPLY])})"


class _RunViews:
    """One run's rows of each view. `view_sql` finds each method by the view's name."""

    def __init__(self, run: StoredRun, name: str, columns: _KeptColumns) -> None:
        self.run, self.manifest, self.columns = run, run.manifest, columns
        self.as_run = f"{quote_text(name)} as run"

    @cached_property
    def stored(self) -> str:
        return results_table(self.run)

    @cached_property
    def _identity(self) -> str:
        """The run, the row and its segments."""
        kept, columns = self.columns.of(self.run), [self.as_run, "id", "case_id"]
        for column in self.manifest.segments.values():
            if column not in ("id", "case_id"):
                name = f"input_{column}" if column.lower() in _TAKEN_NAMES else column
                columns.append(f"{kept.get(column, quote_name(column))} as {quote_name(name)}")
        return ", ".join(columns)

    def results(self, more: Sequence[str] = ()) -> str:
        columns = [quote_name(name) for name in self.manifest.result_columns()]
        if self.manifest.samples():
            # A row that a judge never saw is not known to pass.
            sampled = in_sample(self.manifest)
            columns[columns.index(quote_name("passed"))] = f"if(passed and not {sampled}, null, passed) as passed"
            more = [f"{sampled} as {IN_SAMPLE}", *more]
        for name, sql in self.columns.of(self.run).items():
            is_taken = name.lower() in self.columns.result_names
            columns.append(f"{sql} as {quote_name(f'input_{name}' if is_taken else name)}")
        return f"select {', '.join([*columns, self.as_run, *more])} from {self.stored}"

    def verdicts(self) -> str:
        names = [rule.name for rule in self.manifest.rules]
        return f"""
            select {self._identity}, unnest([{", ".join(map(quote_text, names))}]) as rule,
                unnest([{", ".join(map(verdict_of, names))}]) as verdict
            from {self.stored}"""

    def failures(self) -> str:
        return f"select {self._identity}, {_of_failure('rule reason blocked')} from {failures_table(self.run)}"

    def failure_details(self) -> str:
        details = _of_failure("rule reason blocked cause found turn field start length")
        return f"select {self.as_run}, id, case_id, source_file, source_line, {details} from {failures_table(self.run)}"

    def runs(self) -> str:
        manifest = self.manifest
        return f"""
            select {self.as_run}, {quote_text(manifest.name)} as suite, {_time(manifest.started_at)} as started_at,
                {quote_text(manifest.suite_hash)} as suite_hash, {manifest.rows}::bigint as rows,
                {manifest.filtered}::bigint as filtered, {manifest.duplicates}::bigint as duplicates,
                {manifest.joined}::bigint as joined,
                {_time(as_of(self.run))} as as_of"""

    def rejects(self) -> str:
        return f"select {self.as_run}, * from {parts_table(self.run, 'rejects')}"

    def tallies(self) -> str:
        not_in_format_1 = ", false as estimated" if self.manifest.format_version == 1 else ""
        return f"select {self.as_run}, *{not_in_format_1} from {figures_table(self.run, TALLIES)}"

    def metrics(self) -> str:
        if not self.manifest.metrics:
            return _no_rows(metric="varchar", segment="varchar", value="varchar", figure="double")
        return f"select {self.as_run}, metric, segment, value, figure from {figures_table(self.run, METRICS)}"

    def gates(self) -> str:
        selects = [_no_rows(gate="varchar", status="varchar", figure="double", limit="double", baseline="double")]
        for gate in self.manifest.gates:
            numbers = (
                "null" if each is None else f"'{each}'::double" for each in (gate.figure, gate.limit, gate.baseline)
            )
            selects.append(f"select {self.as_run}, {quote_text(gate.name)}, '{gate.status}', {', '.join(numbers)}")
        return " union all ".join(selects)

    def failed_rules(self) -> str:
        names = ", ".join(
            f"if(not {verdict_of(rule.name)} and not {is_blocked(place)}, {quote_text(rule.name)}, null)"
            for place, rule in enumerate(self.manifest.rules)
        )
        return f"""
            select {self._identity}, list_filter([{names}], lambda name: name is not null) as rules
            from {self.stored} where not passed"""

    def cases(self) -> str:
        # A row that a judge never saw is not known to pass, and leaving out only those would favour failures.
        known = f"(from {self.stored} where {in_sample(self.manifest)})" if self.manifest.samples() else self.stored
        return f"select {self.as_run}, * from {cases_table(self.manifest, known)}"

    def labels(self) -> str:
        selects = [_no_rows(rule="varchar", expected="varchar", got="varchar", verdict="boolean")]
        for position, rule in enumerate(self.manifest.rules):
            if rule.expected_column:
                verdict = f"results.{verdict_of(rule.name)}"
                expected = f"results.{quote_name(rule.expected_column)}::varchar"
                selects.append(f"""
                    select {self.as_run}, {quote_text(rule.name)}, {expected}, if({verdict}, {expected}, details.found),
                        {verdict}
                    from {keyed_results(self.run)} results
                    left join (from {details_table(self.run)} where position = {position}) details using ({KEY})
                    where {verdict} is not null""")
        return " union all ".join(selects)

    def field_verdicts(self) -> str:
        selects = [_no_rows(id="varchar", case_id="varchar", rule="varchar", field="varchar", verdict="boolean")]
        for rule in self.manifest.rules:
            if rule.check == "fields":
                leaves = quote_name(fields_column(rule.name))
                selects.append(f"""
                    select {self.as_run}, id, case_id, {quote_text(rule.name)}, leaf.field, leaf."right"
                    from (select id, case_id, unnest({leaves}) as leaf from {self.stored})""")
        return " union all ".join(selects)


def _no_rows(**types: str) -> str:
    columns = ", ".join(f"null::{kind} as {quote_name(name)}" for name, kind in {"run": "varchar", **types}.items())
    return f"select {columns} where false"


def _time(moment: datetime) -> str:
    return f"timestamp '{moment:%Y-%m-%d %H:%M:%S.%f}'"


def _of_failure(names: str) -> str:
    return ", ".join(f'"$failure".{name} as {name}' for name in names.split())
