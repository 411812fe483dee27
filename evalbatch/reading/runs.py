"""Stored runs: their results, SQL over them, comparison and the report."""

import logging
import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import polars as pl

from evalbatch.analysis.comparison.runs import compare_runs, compare_values
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.failing import failing_rows, rule_named
from evalbatch.analysis.database.personal_data import masker_of
from evalbatch.analysis.database.timeline import place_in_time, previous_run
from evalbatch.analysis.explain.explaining import explain
from evalbatch.analysis.figures.summary import summarise
from evalbatch.analysis.statistics.sampling import IN_SAMPLE, in_sample
from evalbatch.arguments import StrPath
from evalbatch.errors import EvalbatchError
from evalbatch.render.notebook import NotebookComparison, NotebookExplanation, NotebookSummary
from evalbatch.render.wording import other_suites
from evalbatch.store.addresses import Address, address_of
from evalbatch.store.files import write_atomically
from evalbatch.store.manifest import (
    RUNS,
    GateResult,
    StoredRun,
    all_hold,
    finished_runs,
    is_run,
    is_unfinished,
    read_run,
)
from evalbatch.store.parts import scan
from evalbatch.store.workspace import refuse_to_damage
from evalbatch.values import duck
from evalbatch.words import plural

log = logging.getLogger("evalbatch")


class Run:
    """A finished run. Opening one reads only its Parquet files and `run.json`."""

    def __init__(self, stored: StoredRun) -> None:
        self.stored = stored

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.stored.manifest.rows:,} rows>"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Address:
        """A `Path`, or for a run in an object store its URL."""
        return self.stored.path

    @property
    def results(self) -> pl.LazyFrame:
        manifest = self.stored.manifest
        shown = [*manifest.result_columns(), *(column.stored_as for column in manifest.columns)]
        results = scan([part.resolve() for part in self.stored.parts()]).select(shown)
        if not manifest.samples():
            return results
        # As in the view `results`: a row that a judge never saw is not known to pass.
        sampled = pl.col("id").map_batches(
            lambda ids: duck.select(ids.to_frame("id"), in_sample(manifest)).to_series(),
            pl.Boolean,
            is_elementwise=True,
        )
        known = pl.when(pl.col(IN_SAMPLE) | ~pl.col("passed")).then("passed")
        return results.with_columns(sampled.alias(IN_SAMPLE)).with_columns(passed=known)

    @property
    def gates(self) -> list[GateResult]:
        """The values that they name are masked."""
        return masker_of(self.stored).names_in(self.stored.manifest.gates)

    @property
    def gates_hold(self) -> bool:
        return all_hold(self.stored.manifest.gates)

    def assert_gates(self) -> None:
        """For pytest: raises an AssertionError with a line for each gate that failed."""
        __tracebackhide__ = True  # pytest then shows the user's own line
        if not self.gates:
            raise EvalbatchError(
                "The suite has no gates, so there is nothing to assert. Add one, such as {min_pass_rate: 1}."
            )
        if failed := [f"{gate.name}: {gate.detail}" for gate in self.gates if gate.status == "failed"]:
            findings = dict.fromkeys(str(finding) for finding in self.summary().gate_findings if finding)
            raise AssertionError(
                "\n".join([f"{plural(len(failed), 'gate')} failed in {self.path}:", *failed, *findings])
            )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def sql(self, query: str) -> pl.DataFrame:
        """DuckDB SQL over the views, a `.sql` file, or the name of a query."""
        return sql(query, [self])

    def summary(self, by: str | Sequence[str] | None = None, *, mask: bool = True) -> NotebookSummary:
        summary = summarise(self.stored, [by] if isinstance(by, str) else list(by or ()), mask=mask)
        return NotebookSummary(**vars(masker_of(self.stored, mask).names_in(summary)))

    def explain(
        self, rule: str | None = None, baseline: "RunSource | None" = None, *, mask: bool = True
    ) -> NotebookExplanation:
        """Where the failures are, in any column. With a `baseline`, a run or "previous", what got worse since."""
        run, masker = self.stored, masker_of(self.stored, mask)
        before = _previous(run) if baseline == "previous" else None if baseline is None else open_run(baseline).stored
        explanation = explain(run, rule and rule_named(run, rule), before, masker)
        return NotebookExplanation(**vars(masker.names_in(explanation)))

    def failures(self, rule: str | None = None, limit: int | None = None, where: str | None = None) -> pl.DataFrame:
        """Failing rows in the input's order, each with its reply and its `failures`: rule, reason, blocked."""
        return failing_rows(self.stored, rule, limit, where=where)


RunSource: TypeAlias = Run | StrPath
# None stands for the latest under runs/.
Runs: TypeAlias = RunSource | Sequence[RunSource] | None


def open_run(path: RunSource | None = None) -> Run:
    """The run in a folder. Of a folder of runs, by default `runs/`, it is the one with the latest `as_of`."""
    if isinstance(path, Run):
        return path
    if path is not None:
        return Run(_latest(_runs_at(address_of(path))))
    if runs := finished_runs(RUNS):
        return Run(_latest(runs))
    raise EvalbatchError(
        f"There is no finished run under {RUNS}/. Name a run's folder, or make one with `evalbatch run SUITE`."
    )


def _latest(runs: list[StoredRun]) -> StoredRun:
    """Of the suite that was scored last, since another suite's times say nothing about it."""
    own = [run for run in runs if run.manifest.name == runs[-1].manifest.name]
    return max(own, key=place_in_time) if len(own) > 1 else own[0]


def _previous(run: StoredRun) -> StoredRun:
    folder = run.path.resolve().parent
    if previous := previous_run(run, finished_runs(folder)):
        return previous
    raise EvalbatchError(f"{folder} has no earlier run of '{run.manifest.name}'. Name the baseline's folder.")


def _runs_at(folder: Address) -> list[StoredRun]:
    """The run itself, or those in it in the order in which they finished."""
    return (not is_run(folder) and finished_runs(folder)) or [read_run(folder)]


def open_runs(sources: Runs) -> list[StoredRun]:
    """In the order of their places in time. A folder of runs stands for all of them."""
    given = [sources] if isinstance(sources, Run | str | os.PathLike) else list(sources or [open_run()])
    runs: dict[Address, StoredRun] = {}
    for path in map(address_of, given):
        # A shell's runs/* also names the job that is still going.
        if len(given) > 1 and not is_run(path) and is_unfinished(path):
            log.warning(f"Left out {path}: it is not finished.")
            continue
        for run in _runs_at(path):
            runs.setdefault(run.path.resolve(), run)
    if not runs:
        raise EvalbatchError("None of these runs is finished.")
    return sorted(runs.values(), key=place_in_time) if len(runs) > 1 else list(runs.values())


def sql(query: str, runs: Runs = None) -> pl.DataFrame:
    """SQL over one run or many."""
    with Database(open_runs(runs), bounded=False) as database:
        return database.frame(database.users_query(query))


def compare(
    *runs: RunSource, by: str | None = None, base: Any = None, new: Any = None, mask: bool = True
) -> NotebookComparison:
    """`compare(base, new)` compares two runs, and `compare(run, by=column, base=a, new=b)` two values inside one."""
    if by is None:
        sides = [*([] if base is None else [base]), *runs, *([] if new is None else [new])]
        if len(sides) != 2:
            raise EvalbatchError("Name two runs to compare, or one with --by COLUMN --base VALUE --new VALUE.")
        before, stored = (open_run(side).stored for side in sides)
        comparison = compare_runs(before, stored)
    elif len(runs) > 1 or base is None or new is None or base == new:
        raise EvalbatchError(f"--by compares inside one run. Give --base and --new two different values of '{by}'.")
    else:
        stored = open_run(*runs).stored
        comparison = compare_values(stored, by, str(base), str(new))
    return NotebookComparison(**vars(masker_of(stored, mask).names_in(comparison)))


def report(runs: Runs = None, *, out: StrPath, text: bool = True, mask: bool = True) -> Address:
    """Write one HTML page on the newest of the runs. Without `text`, it quotes nothing from the input."""
    from evalbatch.analysis.report.history import history_of
    from evalbatch.render.report.build import render_report

    stored, path = open_runs(runs), address_of(out)
    refuse_to_damage(path, stored)
    history = history_of(stored)
    if history.of_other_suites:
        log.warning(f"The report is of '{history.newest.manifest.name}'. {other_suites(history.of_other_suites)}")
    write_atomically(path, render_report(history, text, mask).encode())
    return path
