"""The personal data that a run's `pii` rules look for."""

import re

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import results_table
from evalbatch.analysis.database.written_rules import as_list, column_of_option, written_checks
from evalbatch.store.manifest import StoredRun
from evalbatch.text.personal import KINDS
from evalbatch.text.phones import known_regions
from evalbatch.values.duck import quote_name


def kinds_and_regions(run: StoredRun) -> tuple[set[str], set[str]]:
    """Of all the rules together. Where an option varies by row, whatever any row asks for counts."""
    kinds: set[str] = set()
    regions: set[str] = set()
    for check in (check for rule in written_checks(run.manifest) for check in rule if check.name == "pii"):
        own_kinds, own_regions = check.options.get("kinds"), check.options.get("regions")
        kinds.update(KINDS if isinstance(own_kinds, dict) else as_list(own_kinds) or KINDS)
        if column := column_of_option(run.manifest, own_regions):
            regions.update(_regions_in(run, column))
        elif not isinstance(own_regions, dict):
            regions.update(as_list(own_regions))
    return kinds, regions


def _regions_in(run: StoredRun, column: str) -> set[str]:
    with Database([]) as database:
        values = database.fetch(f"select distinct upper({quote_name(column)}::varchar) from {results_table(run)}")
    codes = {code for value in values.to_series().drop_nulls() for code in re.findall(r"\w+", value)}
    return codes & set(known_regions())
