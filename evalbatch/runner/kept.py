"""The last step of a run reads the stored results, so `input.keep` must not drop the columns that it needs."""

from evalbatch.analysis.database.timeline import TIME_COLUMNS
from evalbatch.scoring.names import score_column, verdict_column
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.metric import metric_columns
from evalbatch.suite.model import RESULT_COLUMNS


def needed_after_scoring(suite: Suite) -> list[str]:
    """What `input.keep` lacks. Not every one need be in the input."""
    if suite.input.keep is None:
        return []
    has_anyway = {*RESULT_COLUMNS, *suite.references, *suite.input.keep, *suite.input.columns, suite.input.case}
    has_anyway |= {column(rule.name) for rule in suite.rules for column in (verdict_column, score_column)}
    return sorted({*_named(suite), *TIME_COLUMNS} - has_anyway)


def hidden_columns(suite: Suite) -> set[str]:
    """Those that are stored only to give the run its place in time. No view shows them."""
    return set(needed_after_scoring(suite)) - _named(suite)


def suite_for_scoring(suite: Suite) -> Suite:
    if not (lacking := needed_after_scoring(suite)):
        return suite
    source = {**suite.definition["input"], "keep": [*(suite.input.keep or ()), *lacking]}
    return load_suite({**suite.definition, "input": source}, suite.folder)


def _named(suite: Suite) -> set[str]:
    return {*suite.input.unique_columns, *(name for sql in suite.metrics.values() for name in metric_columns(sql))}
