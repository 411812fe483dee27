"""The last step of a run reads the stored results, so `input.keep` and `store` must leave what it needs."""

from evalbatch.analysis.database.timeline import TIME_COLUMNS
from evalbatch.scoring.names import score_column, verdict_column
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.metric import metric_columns
from evalbatch.suite.model import RESULT_COLUMNS, StoreLevel


def needed_after_scoring(suite: Suite) -> list[str]:
    """What `input.keep` lacks. Not every one need be in the input."""
    if suite.input.keep is None:
        return []
    has_anyway = {*suite.references, *suite.input.keep, *suite.input.columns, suite.input.case}
    has_anyway |= {column(rule.name) for rule in suite.rules for column in (verdict_column, score_column)}
    # The input may have its own `outcome`, which a metric calls `input_outcome`, or mistakes for the run's.
    own = {name.removeprefix("input_") for name in _named(suite)} & {*RESULT_COLUMNS} - {"id", "reply"}
    return sorted(({*_named(suite), *TIME_COLUMNS} - {*RESULT_COLUMNS} | own) - has_anyway)


def hidden_columns(suite: Suite) -> set[str]:
    """Those that are stored only to give the run its place in time. No view shows them."""
    return set(needed_after_scoring(suite)) & {*TIME_COLUMNS} - _named(suite)


def suite_for_scoring(suite: Suite, level: StoreLevel) -> Suite:
    """Its `store` says what may be left out while rows are scored. The run gets its own level at the end."""
    changes: dict[str, object] = {}
    if lacking := needed_after_scoring(suite):
        changes["input"] = {**suite.definition["input"], "keep": [*(suite.input.keep or ()), *lacking]}
    # A judge has yet to say which rows pass, and a metric with COLUMNS(...) may read anything.
    if not suite.rules[-1].check.is_code or any("columns" in sql.lower() for sql in suite.metrics.values()):
        level = "all"
    if level != suite.store:
        changes["store"] = level
    return load_suite({**suite.definition, **changes}, suite.folder) if changes else suite


def needed_for_figures(suite: Suite) -> list[str]:
    """The columns that `store` must not drop while rows are scored."""
    if suite.store == "all":
        return []
    names = {*_named(suite), *suite.segments, *TIME_COLUMNS, "repeat", *(each.column for each in suite.correctors)}
    if suite.store == "failures":
        names |= {name for rule in suite.rules for name in rule.expected_columns()}
    else:
        names |= {*(suite.input.keep or ())}
    return sorted(names)


def _named(suite: Suite) -> set[str]:
    return {*suite.input.unique_columns, *(name for sql in suite.metrics.values() for name in metric_columns(sql))}
