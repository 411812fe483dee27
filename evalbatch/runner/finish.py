"""The last step of a run: whole-input errors, missing rows, one schema, duplicates, the judge."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import polars as pl

from evalbatch.analysis.statistics.clusters import any_id_repeats
from evalbatch.arguments import Progress
from evalbatch.checks.compare import Equals
from evalbatch.errors import InputError
from evalbatch.options import Column
from evalbatch.runner.duplicates import count_duplicates, drop_duplicates
from evalbatch.runner.input_faults import refuse_unknown_columns, refuse_unknown_keys, refuse_unusable_input
from evalbatch.runner.kept import hidden_columns, needed_after_scoring
from evalbatch.runner.threads import in_threads
from evalbatch.scoring.names import ColumnNames
from evalbatch.scoring.scorer import Scorer
from evalbatch.sources.files.input_file import InputFile
from evalbatch.store.layout import Layout
from evalbatch.store.manifest import InputInfo, JudgeInfo, Manifest, RuleInfo, part_paths
from evalbatch.store.parts import (
    MISSING_ROWS_TASK,
    Part,
    PartNumber,
    failures_writer,
    scan,
    write_parquet,
    write_part,
)
from evalbatch.suite import Suite
from evalbatch.values.series import marked
from evalbatch.version import __version__

if TYPE_CHECKING:
    from evalbatch.judge.judging import Judging

log = logging.getLogger("evalbatch")

_MISSING_ROWS_PER_PART = 100_000
_REJECTS = {"source_file": pl.String, "source_line": pl.Int64, "raw": pl.String, "reason": pl.String}


@dataclass(frozen=True)
class _Rows:
    """The parts of a run, once they share one layout."""

    parts: list[Part]
    layout: Layout
    names: ColumnNames
    found: list[str]  # the columns and paths that some record had

    def column_of(self, name: str) -> str:
        """The column of the results that a name in the suite stands for."""
        source = self.names.resolve(name)
        return self.layout.names.get(source, source.name)


def finish(
    draft: Path,
    suite: Suite,
    scorer: Scorer,
    files: list[InputFile],
    started_at: datetime,
    judges: "Judging | None",
    progress: Progress | None,
) -> Manifest:
    """Makes the rows final. `suite` is as the user wrote it, and the scorer's may keep more columns."""
    parts = _open_parts(draft)
    found = list(dict.fromkeys(name for part in parts for name in part.receipt.found))
    refuse_unusable_input(draft, parts, suite, files)
    # What only a metric names is checked with the metric, where a mistake does not cost the parts.
    refuse_unknown_columns(scorer.names, found, excused=needed_after_scoring(suite))

    parts += _add_missing_rows(draft, scorer)
    if not any(part.receipt.unreadable for part in parts):
        write_parquet(pl.DataFrame(schema=_REJECTS), draft / "rejects" / "part-none.parquet")
    layout = Layout(parts, scorer.names)
    in_threads(layout.conform, parts)
    rows = _without_duplicates(draft, _Rows(parts, layout, scorer.names, found), suite)
    judged = judges.ask(_open_parts(draft), progress) if judges else {}
    return _manifest(suite, rows, judged, files, started_at)


def _without_duplicates(draft: Path, rows: _Rows, suite: Suite) -> _Rows:
    if not suite.input.unique_columns:
        return rows
    refuse_unknown_keys(rows.names, rows.layout.names, rows.found)
    key = [rows.column_of(name) for name in suite.input.unique_columns]
    repeat = rows.column_of("repeat") if suite.generate and "repeat" in rows.found else None
    return replace(rows, parts=drop_duplicates(_open_parts(draft), key, repeat))


def _manifest(
    suite: Suite, rows: _Rows, judged: dict[str, JudgeInfo], files: list[InputFile], started_at: datetime
) -> Manifest:
    parts, column_of = rows.parts, rows.column_of
    outcomes = sum((Counter(part.receipt.outcomes) for part in parts), Counter[str]())
    hidden = hidden_columns(suite)
    has_ids = bool(suite.input.case or suite.input.group_by or (suite.input.id or "id") in rows.found)
    # A row with no `case` is the case of its id, so ids that repeat are repeats of a case.
    cases_repeat = suite.cases_repeat or (has_ids and any_id_repeats([part.path for part in parts], outcomes.total()))
    return Manifest(
        name=suite.name,
        started_at=started_at,
        finished_at=datetime.now(UTC),
        rows=outcomes.total(),
        filtered=sum(part.receipt.filtered for part in parts),
        duplicates=count_duplicates(parts),
        joined=sum(part.receipt.joined for part in parts),
        parts=len(parts),
        outcomes=dict(sorted(outcomes.items(), key=lambda item: (-item[1], item[0]))),
        gates=[],
        baseline=None,
        rules=[_rule_info(suite, place, column_of, judged) for place in range(len(suite.rules))],
        segments={name: column_of(name) for name in suite.segments},
        correctors={corrector.name: column_of(corrector.column) for corrector in suite.correctors},
        show={name: column_of(name) for name in suite.show},
        metrics=suite.metrics,
        cases_repeat=cases_repeat,
        has_ids=has_ids,
        columns=[column for column in rows.layout.columns if column.origin != "input" or column.name not in hidden],
        suite_hash=suite.hash(),
        suite=suite.stored_definition,
        inputs=[InputInfo(file.label, file.size, file.version) for file in files],
        versions={"evalbatch": __version__, "polars": pl.__version__, "duckdb": duckdb.__version__},
    )


def _open_parts(draft: Path) -> list[Part]:
    return [Part.open(path) for path in part_paths(draft)]


def _add_missing_rows(draft: Path, scorer: Scorer) -> list[Part]:
    if not scorer.expectations or not scorer.suite.expectations:
        return []
    keys, ignore = scorer.expectations.keys, scorer.suite.expectations.missing == "ignore"
    answered = scan(sorted(draft.glob("answered/*.parquet"))).unique().sort("place").collect().to_series()
    if answered.is_empty():
        cases = scan(part_paths(draft)[:1]).select("case_id").head(3).collect().to_series().to_list()
        message = (
            f"The expectations match no reply: their keys are like {keys.head(3).to_list()}, and the"
            f" replies' cases like {cases}."
        )
        if not ignore:
            raise InputError(f"{message} Check `expectations.key` and `input.case`.")
        log.warning(message)
    if ignore:
        return []
    missing = (~marked(answered, len(keys))).arg_true()
    parts: list[Part] = []
    for start in range(0, len(missing), _MISSING_ROWS_PER_PART):
        number = PartNumber(MISSING_ROWS_TASK, len(parts))
        with failures_writer(draft, number) as sink:
            scored = scorer.score_missing(missing.slice(start, _MISSING_ROWS_PER_PART), sink)
        parts.append(write_part(draft, number, scored, scorer.names.stored(()), [], []))
    return parts


def _rule_info(suite: Suite, place: int, column_of: Callable[[str], str], judged: dict[str, JudgeInfo]) -> RuleInfo:
    rule = suite.rules[place]
    check = rule.check
    expected = column_of(check.value.name) if isinstance(check, Equals) and isinstance(check.value, Column) else None
    return RuleInfo(
        rule.name,
        check.name,
        rule.description,
        rule.points,
        suite.rule_hash(place),
        rule.reads_reply(),
        expected,
        judged.get(rule.name),
        check.gives_score(),
    )
