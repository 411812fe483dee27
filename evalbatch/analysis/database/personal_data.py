"""The masker of a run, which also knows the phone numbers of the countries that its `pii` rules name."""

import re
from collections.abc import Iterator
from typing import Any

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import results_table
from evalbatch.analysis.database.written_rules import as_list, column_of_option
from evalbatch.store.manifest import StoredRun
from evalbatch.text.masking import Masker
from evalbatch.text.phones import known_regions
from evalbatch.values.duck import quote_name


def masker_of(run: StoredRun, mask: bool = True) -> Masker:
    """Where the regions vary by row, those of any row count."""
    regions = fixed_regions(run.manifest.suite)
    for option in _regions_options(run.manifest.suite["rules"]) if mask else ():
        if column := column_of_option(run.manifest, option):
            regions |= _regions_in(run, column)
    return Masker(regions, on=mask)


def fixed_regions(suite: dict[str, Any]) -> set[str]:
    options = _regions_options(suite["rules"])
    return {region for option in options if not isinstance(option, dict) for region in as_list(option)}


def _regions_options(checks: Any) -> Iterator[Any]:
    for check in as_list(checks):
        yield from [check.get("regions")] if check["check"] == "pii" else _regions_options(check.get("of"))


def _regions_in(run: StoredRun, column: str) -> set[str]:
    if not run.manifest.keeps("verdicts"):
        return set()
    with Database([]) as database:
        values = database.fetch(f"select distinct upper({quote_name(column)}::varchar) from {results_table(run)}")
    codes = {code for value in values.to_series().drop_nulls() for code in re.findall(r"\w+", value)}
    return codes & set(known_regions())
